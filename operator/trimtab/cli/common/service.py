"""What the operator and the drivers share as processes: logs, the monitoring address, and how they end."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from trimtab.cli.common.options import F
from trimtab.cli.common.signals import leave, on_signal
from trimtab.cli.common.terminal import Failure
from trimtab.monitoring import logs
from trimtab.monitoring.monitor import Monitor
from trimtab.monitoring.server import Server

logger = logging.getLogger("trimtab.cli.service")  # JSON logs show this name.

Address = tuple[str, int]
_LAST_SECONDS = 1  # for threads that still wait for an answer when the work is over


class AddressType(click.ParamType[Address]):
    name = "address"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|((?:[\w-]{1,63}(?:\.|(?=:)))*)):([0-9]{1,5})", value, re.ASCII)
        if not match or int(match[3]) > 65535:
            self.fail(f"{value!r} is not an address such as :8080, 127.0.0.1:8080 or [::1]:8080", param, ctx)
        return match[1] or match[2], int(match[3])


def service_options(command: F) -> F:
    listen = click.option(
        "--listen",
        type=AddressType(),
        help="Serve /metrics, /healthz and /readyz at this address, such as :8080. Default: off.",
    )
    log_format = click.option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        show_default=True,
        help="The format of the log, on standard error.",
    )
    return listen(log_format(command))


@contextmanager
def service(component: str, listen: Address | None, log_format: str, verbose: bool = False) -> Iterator["Monitor"]:
    """Until the work sets handlers of its own, nothing is at stake, and a signal ends the process at once."""
    on_signal(leave)
    logs.configure(log_format, verbose)
    monitor = Monitor(component)
    try:
        if listen:
            try:
                logger.info("Metrics and probes are on %s.", Server(monitor, *listen).address)
            except OSError as error:
                raise Failure(f"--listen: cannot listen on port {listen[1]} ({error.strerror})") from error
        yield monitor
    except Exception as error:
        if log_format != "json":
            raise
        expected = isinstance(error, click.ClickException)
        logger.error("%s", error, exc_info=not expected)
        raise click.exceptions.Exit(2) from error
    on_signal(leave)
    deadline = time.monotonic() + _LAST_SECONDS
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
    leave()
