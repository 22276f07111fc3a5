"""How the program starts and ends, whatever the command: its name, colour, Ctrl-C, and output that fails."""

import errno
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from trimtab.cli.common.terminal import Failure
from trimtab.cli.lazy import KUBECTL_NAME, LazyGroup, reword_for_kubectl

# As a shell reports SIGINT and SIGPIPE. click would exit with 1, which here means that a check failed.
INTERRUPTED, PIPE_CLOSED = 130, 141


class Program(LazyGroup):
    def main(self, *args: Any, **settings: Any) -> Any:
        if Path(sys.argv[0]).stem == "kubectl-trimtab":
            settings |= {"prog_name": KUBECTL_NAME, "complete_var": "_KUBECTL_TRIMTAB_COMPLETE"}
            reword_for_kubectl(self)
        if os.environ.get("NO_COLOR"):
            settings["color"] = False
        if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        # A large pool is millions of objects that stay. By default Python would keep walking them while they load.
        # This saves 6% of the CPU of `plan` on 20,000 workloads, and 4% of the operator's in placing 5,000.
        gc.set_threshold(50_000, 20, 20)
        return super().main(*args, **settings)

    def make_context(self, *args: Any, **settings: Any) -> click.Context:
        with _orderly_end():  # --help and --version print from here.
            return super().make_context(*args, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        with _orderly_end():
            return super().invoke(ctx)


@contextmanager
def _orderly_end() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, click.Abort) as error:
        # At a prompt, click makes an Abort of Ctrl-C, as it does of a "no".
        if isinstance(error, click.Abort) and not isinstance(error.__context__, KeyboardInterrupt):
            raise
        click.echo("\nInterrupted.", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    except OSError as error:
        _drop_unwritable_output()
        if error.errno == errno.EPIPE:
            raise click.exceptions.Exit(PIPE_CLOSED) from None
        raise Failure(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error) from error


def _drop_unwritable_output() -> None:
    """Python flushes once more as it exits, and would complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
