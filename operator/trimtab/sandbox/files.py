"""Private files that are whole or absent, even after a power cut."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def temporary_path(path: Path) -> Path:
    """The temporary file that is renamed to `path`. It is always the same, so crashes leave at most one."""
    return path.with_name(f".{path.name}.new")


def unused_path(path: Path) -> Path:
    """That path, or if it is taken, the first free one of PATH.2, PATH.3 and so on."""
    paths = itertools.chain([path], (path.with_name(f"{path.name}.{number}") for number in itertools.count(2)))
    return next(each for each in paths if not os.path.lexists(each))


@contextmanager
def replacing(path: Path, temporary: Path | None = None) -> Iterator[BinaryIO]:
    temporary = temporary or temporary_path(path)
    try:
        temporary.touch(mode=0o600)
        with temporary.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        rename(temporary, path)
    except OSError as error:
        error.filename = str(path)  # A failed write names no file.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_private(path: Path, content: bytes) -> Path:
    if not (path.is_file() and path.read_bytes() == content):
        with replacing(path) as stream:
            stream.write(content)
    return path


def link(path: Path, target: Path) -> None:
    temporary_path(path).unlink(missing_ok=True)
    temporary_path(path).symlink_to(target)
    rename(temporary_path(path), path)


def rename(source: Path, target: Path) -> None:
    source.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
