"""Refusing a file that cannot be written, before the work for it is done."""

import os
from collections.abc import Iterable
from pathlib import Path

from trimtab.cli.common.terminal import Failure


def check_writable(option: str, path: Path, inputs: Iterable[str | Path | None], replaced: bool = False) -> None:
    """A file that is `replaced` is written beside the old one, so it cannot be a device or a pipe."""
    target = path.resolve() if replaced else path
    if str(path) == "-" or (replaced and path.exists() and not path.is_file()):
        raise Failure(f"{option}: give the name of a file")
    if not target.parent.is_dir():
        raise Failure(f"{option}: there is no folder {target.parent}")
    needed = [target, *[target.parent] * replaced] if os.path.lexists(target) else [target.parent]
    if not all(os.access(each, os.W_OK) for each in needed):
        raise Failure(f"{option}: {path} cannot be written")
    if path.resolve() in [Path(given).resolve() for given in inputs if given]:
        raise Failure(f"{option}: {path} is also an input, and would be overwritten")
