"""`trimtab status --watch`."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, product

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.segment import SegmentLines

from trimtab.api.base import Json
from trimtab.cli.common.printing import console, print_data, show, text
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.status.output import MOST_NODES, draw

Frame = tuple[list[Json], str | None]  # the last good reading, and what has gone wrong since

_FEWEST_NODES = 6


def keep_showing(read: Callable[[], list[Json]], interval: float, output: str, full: bool) -> None:
    """Until Ctrl-C, which is its ordinary end. Only the first reading has to succeed."""
    frames, terminal = _frames(read, interval), console()
    with suppress(KeyboardInterrupt):
        first = next(frames)
        if output == "table" and terminal.is_terminal and not terminal.is_dumb_terminal:
            _redraw(chain([first], frames), terminal, full)
        else:
            _append(chain([first], frames), output, full)


def _frames(read: Callable[[], list[Json]], interval: float) -> Iterator[Frame]:
    pools, error, took = read(), None, 0.0
    while True:
        yield pools, error
        time.sleep(max(interval, took))  # A large pool must not keep the API server busy all the time.
        start = time.monotonic()
        try:
            pools, error = read(), None
        except Failure as failure:
            error = failure.message.splitlines()[0]
        took = time.monotonic() - start


def _redraw(frames: Iterator[Frame], terminal: Console, full: bool) -> None:
    read_at = ""
    with Live(console=terminal, screen=True, auto_refresh=False) as live:
        for pools, error in frames:
            read_at = read_at if error else time.strftime("%H:%M:%S")
            head = text(f"As of {read_at}. Press Ctrl-C to quit.", "dim")
            head = text(f"As of {read_at}, and trying again: {error}", "red") if error else head
            live.update(_fitted(head, pools, terminal, full), refresh=True)


def _fitted(head: RenderableType, pools: list[Json], terminal: Console, full: bool) -> RenderableType:
    """With as many rows as fit in the window. In a small one, moves and blockers are only counted."""
    sizes = [None] if full else [*range(terminal.height, _FEWEST_NODES, -3), _FEWEST_NODES]
    for brief, most in product([False] if full else [False, True], sizes):
        lines = terminal.render_lines(Group(head, draw(pools, terminal, most, brief)), pad=False)
        if len(lines) <= terminal.height:
            return SegmentLines(lines, new_lines=True)
    note = text(f"and {len(lines) - terminal.height + 1} more lines that do not fit in the window", "dim")
    return Group(SegmentLines(lines[: terminal.height - 1], new_lines=True), note)


def _append(frames: Iterator[Frame], output: str, full: bool) -> None:
    """For a pipe: the whole status again after each change."""
    shown: Frame | None = None
    for pools, error in frames:
        if error and shown and error != shown[1]:
            warn(f"{error}; trying again")
        if shown is None or pools != shown[0]:
            if output == "json":
                click.echo(json.dumps({"pools": pools}))
            elif output == "yaml":
                click.echo("---")
                print_data({"pools": pools}, output)
            else:
                click.echo("\n" * bool(shown) + f"As of {time.strftime('%H:%M:%S')}")
                show(draw(pools, console(), None if full else MOST_NODES))
        shown = pools, error
