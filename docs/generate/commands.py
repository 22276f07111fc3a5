"""Every command, from the same texts as `--help`."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from textwrap import dedent
from typing import NamedTuple

import click

from trimtab.cli.drivers.common import why_not_under_serve
from trimtab.cli.main import main

from .markdown import codes, fenced, prose, table

SOURCE = "the commands' help texts"
_MIN_SHARING = 4  # An option that so many commands of a group have is described once, under the group.


class Option(NamedTuple):
    flag: str
    usage: str
    text: str


def blocks() -> Iterator[str]:
    yield "# Command reference"
    yield "This page lists every command with its options and examples. `trimtab COMMAND --help` prints the same text."
    root = click.Context(main, info_name="trimtab")
    yield from _help(root)
    rows = ([_link(each), prose(main.commands[each.info_name or ""].get_short_help_str())] for each in _below(root))
    yield table(["Command", "What it does"], rows)
    yield "## Common options"
    yield "Each command says which of these options it takes."
    yield from _group(root)


def _group(group: click.Context) -> Iterator[str]:
    counts = Counter(option for each in _below(group) for option in _options(each))
    # Commands may word one flag differently. Only its most usual wording is shared.
    usual = {option.flag: option for option, count in reversed(counts.most_common()) if count >= _MIN_SHARING}
    shared = [option for option in counts if usual.get(option.flag) == option]
    if shared and group.parent:
        yield "The subcommands share these options."
    yield from _table(shared)
    for each in _below(group):
        yield f"{'#' * len(each.command_path.split())} {each.command_path}"
        yield fenced("text", " ".join([each.command_path, *each.command.collect_usage_pieces(each)]))
        yield from _help(each)
        options = _options(each)
        yield from _table([option for option in options if option not in shared])
        if driver := _installed_driver(each):
            yield f"It takes the options of {_link(driver)}, except `--kubeconfig` and `--context`."
        if flags := [option.flag for option in options if option in shared]:
            where = f"Options of {_link(group)}" if group.parent else "[Common options](#common-options)"
            yield f"{where}: {codes(flags)}."
        if isinstance(each.command, click.Group):
            yield from _group(each)


def _below(context: click.Context) -> Iterator[click.Context]:
    assert isinstance(context.command, click.Group)
    found = (_child(context, name) for name in context.command.list_commands(context))
    return (each for each in found if not _only_refuses(each))


def _only_refuses(context: click.Context) -> bool:
    driver = _installed_driver(context)
    return bool(driver and why_not_under_serve(driver.command))


def _child(context: click.Context, name: str) -> click.Context:
    assert isinstance(context.command, click.Group)
    command = context.command.get_command(context, name)
    assert command is not None
    return click.Context(command, context, name)


def _installed_driver(context: click.Context) -> click.Context | None:
    match context.command_path.split():
        case [_, "install", platform]:
            return _child(_child(context.find_root(), "driver"), platform)
    return None


def _options(context: click.Context) -> list[Option]:
    """Without those that `trimtab install` passes on to a driver."""
    driver = _installed_driver(context)
    passed_on = _options(driver) if driver else []
    found = (
        Option(next(flag for flag in each.opts if flag.startswith("--")), *record)
        for each in context.command.params
        if isinstance(each, click.Option) and (record := each.get_help_record(context))
    )
    return [option for option in found if option not in passed_on]


def _table(options: Iterable[Option]) -> Iterator[str]:
    if rows := [[f"`{option.usage}`", prose(option.text)] for option in options]:
        yield table(["Option", "Description"], rows)


def _help(context: click.Context) -> Iterator[str]:
    for paragraph in inspect.cleandoc(context.command.help or "").split("\n\n"):
        if not paragraph.startswith("\b\n"):  # click's mark for text that keeps its layout
            yield prose(paragraph)
            continue
        title, _, body = paragraph.removeprefix("\b\n").partition("\n")
        if title.startswith("Example"):
            yield fenced("sh", dedent(body))
        elif title.endswith(":"):
            yield from (prose(title), fenced("text", dedent(body)))
        else:
            yield fenced("text", f"{title}\n{body}")


def _link(context: click.Context) -> str:
    return f"[`{context.command_path}`](#{context.command_path.replace(' ', '-')})"
