"""What the commands that change a pool share: their options, and where their output goes."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import click

from trimtab.cli.common.options import Duration, F, cluster_options, namespace_option, output_option
from trimtab.cli.common.printing import print_data
from trimtab.cli.common.terminal import Failure
from trimtab.wording import plain

PAUSED_WARNING = "The policy's mode is Paused, so nothing moves until that changes."

timeout_option = click.option(
    "--timeout",
    type=Duration(),
    default="1h",
    show_default=True,
    callback=lambda ctx, param, seconds: seconds or math.inf,
    help="How long to follow the moves. 0 sets no limit.",
)


def acting_options(command: F) -> F:
    dry_run = click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
    return dry_run(output_option(cluster_options(namespace_option(command))))


@contextmanager
def reporting(output: str) -> Iterator[dict[str, Any]]:
    """With JSON or YAML, messages go to standard error, and what is put in here is printed at the end."""
    data: dict[str, Any] = {}
    try:
        with nullcontext() if output == "table" else redirect_stdout(sys.stderr):
            yield data
    finally:
        if data and output != "table":
            print_data(data, output)


def exit_with(message: str, status: int = 1) -> click.exceptions.Exit:
    """Print why the command did not succeed, and return the exit to raise."""
    click.echo(plain(message), err=True)
    return click.exceptions.Exit(status)


def can_ask() -> bool:
    """Piped input is not taken for an answer: it is more likely the rest of a script, or of a list of nodes."""
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str) -> None:
    """Exit unless the answer is yes."""
    if not can_ask():
        raise Failure(
            "cannot ask for confirmation without a terminal, so nothing was changed: pass --yes, or --dry-run"
        )
    if not click.confirm(question, err=True):
        raise exit_with("Nothing was changed.")
