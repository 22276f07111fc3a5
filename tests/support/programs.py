"""Programs that only tests need."""

from pathlib import Path

from trimtab.sandbox import cache


def program(package, name=None, series=None):
    """From conda-forge, through the sandbox's cache."""
    wanted = cache.Package(package, series)
    cache.ensure_installed([wanted])
    return wanted.prefix / "bin" / (name or package)


def scripts(directory: Path, *names: str, body: str = "") -> Path:
    """Write a shell script under each name, as fakes of those programs."""
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (directory / name).chmod(0o755)
    return directory
