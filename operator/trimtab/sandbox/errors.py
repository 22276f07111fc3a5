"""How the sandbox reports failure."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.wording import how_to_install


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message is written for a person."""


@contextmanager
def needs_extra(package: str) -> Iterator[None]:
    """Turn a failed import of an optional package into advice."""
    try:
        yield
    except ImportError as error:
        raise SandboxError(f"The sandbox needs {package}: {how_to_install('sandbox')}.") from error
