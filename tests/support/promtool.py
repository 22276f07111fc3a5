"""promtool, which conda-forge's Prometheus lacks: from PATH, or from Debian's package."""

import shutil

import pytest

from tests.support.debian import run, unpacked


def _find():
    if found := shutil.which("promtool"):
        return found
    # Since Debian 13 it is a package of its own.
    root = unpacked("promtool", lambda exists: ["promtool" if exists("promtool") else "prometheus"])
    return root / "usr/bin/promtool" if root else pytest.skip("promtool is not on PATH, and there is no apt-get")


def promtool(*arguments, **options):
    run(_find(), *arguments, **options)
