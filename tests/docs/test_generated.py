"""The generated reference pages are up to date. tests/api/test_crds.py checks the field reference."""

import subprocess
import sys

from tests.support.manual import DOCS
from tests.support.shared import ROOT


def test_the_committed_pages_match_their_sources(tmp_path):
    subprocess.run([sys.executable, "-m", "docs.generate", tmp_path], cwd=ROOT, check=True)
    pages = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert pages
    assert {name: (DOCS / "reference" / name).read_text() for name in pages} == pages, "run `make generate`"
