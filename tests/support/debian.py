"""Programs that conda-forge lacks, unpacked from Debian's packages into the cache."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from trimtab.sandbox import cache


def unpacked(name, choose):
    """The files of the packages that `choose` picks, given a test of whether one exists. None without apt."""
    root = cache.Package(f"debian-{name}").prefix / "files"
    if root.exists() or not shutil.which("apt-get"):
        return root if root.exists() else None
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as directory:
        # With lists of its own, apt needs no root and changes nothing on the machine.
        Path(directory, "lists", "partial").mkdir(parents=True)
        own = ["-o", f"Dir::State::lists={directory}/lists", "-o", f"Dir::Cache={directory}"]
        run("apt-get", *own, "update", cwd=directory)
        packages = choose(lambda package: run("apt-cache", *own, "search", "--names-only", f"^{package}$"))
        run("apt-get", *own, "download", *packages, cwd=directory)
        for package in Path(directory).glob("*.deb"):
            run("dpkg-deb", "--extract", package, "files", cwd=directory)
        if not root.exists():  # Another process may have been quicker.
            Path(directory, "files").replace(root)
    return root


def run(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
