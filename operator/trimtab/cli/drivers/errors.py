"""How a driver's or an importer's command reports a PlatformError."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.cli.common.terminal import Failure
from trimtab.drivers.platform import PlatformError


@contextmanager
def reporting_platform_errors() -> Iterator[None]:
    try:
        yield
    except PlatformError as error:
        raise Failure(*str(error).splitlines()) from error
