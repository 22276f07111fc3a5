"""Build a release's files: `python -m tests.install.release TAG IMAGE FOLDER`. It publishes nothing."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import yaml

from tests.install.tools import CHART, helm
from tests.support.shared import ROOT


def check_versions(tag):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    versions = {
        "version in pyproject.toml": tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"],
        "version in Chart.yaml": chart["version"],
        "appVersion in Chart.yaml": chart["appVersion"],
    }
    if wrong := [f"{place} is {version}" for place, version in versions.items() if tag != f"v{version}"]:
        sys.exit(f"The tag is {tag}, but {', and '.join(wrong)}.")


def package_chart(image, folder):
    """`helm package` cannot set a value, and rewriting the file as YAML would lose its comments."""
    with tempfile.TemporaryDirectory() as directory:
        values = shutil.copytree(CHART, Path(directory, "chart")) / "values.yaml"
        # The comment above it says that no image is published.
        text, count = re.subn(r"(?m)^(  #.*\n)*  repository: trimtab$", f"  repository: {image}", values.read_text())
        assert count == 1, "values.yaml has no line `repository: trimtab`"
        values.write_text(text)
        helm("package", values.parent, "--destination", folder)


if __name__ == "__main__":
    tag, image, folder = sys.argv[1:]
    check_versions(tag)
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    package_chart(image, folder)
