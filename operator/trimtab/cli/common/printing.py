"""Tables, data and manifests on standard output."""

import errno
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

import click
import yaml
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from trimtab.wording import plain

_UNBOUNDED_WIDTH = 1000
_CHUNKS_PER_WRITE = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which here means a failed check."""
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")


def console() -> Console:
    result = _Console(markup=False, highlight=False, emoji=False)
    if not result.is_terminal:
        result.width = _UNBOUNDED_WIDTH  # A pipe gets whole lines.
    return result


def print_data(data: object, output: str) -> None:
    """It is streamed, and an iterator in it is printed as a list. So the data need never be in memory all at once."""
    if output == "json":
        chunks = json.JSONEncoder(indent=2, default=list).iterencode(data)
        while part := "".join(islice(chunks, _CHUNKS_PER_WRITE)):
            sys.stdout.write(part)
        sys.stdout.write("\n")
    else:  # yaml.dump would first build a node for every value.
        start, end = (
            (yaml.StreamStartEvent(), yaml.DocumentStartEvent()),
            (yaml.DocumentEndEvent(), yaml.StreamEndEvent()),
        )
        yaml.emit(chain(start, _yaml_events(data), end), sys.stdout, getattr(yaml, "CSafeDumper", yaml.SafeDumper))
    sys.stdout.flush()


def _yaml_events(value: object) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=False)
        for item in chain.from_iterable(value.items()):
            yield from _yaml_events(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, str | float) or not isinstance(value, Iterable):
        yield _yaml_scalar(value)
    else:
        yield yaml.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _yaml_events(item)
        yield yaml.SequenceEndEvent()


@lru_cache(maxsize=4096, typed=True)
def _yaml_scalar(value: object) -> yaml.ScalarEvent:
    node = yaml.representer.SafeRepresenter().represent_data(value)
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, node.value, (True, False))
    spelling = node.value.encode(errors="backslashreplace").decode()  # libyaml rejects lone surrogates.
    return yaml.ScalarEvent(None, node.tag, (tag == node.tag, isinstance(value, str)), spelling)


class _ManifestDumper(yaml.SafeDumper):
    """kubectl reads more words as numbers and booleans than PyYAML does, such as `n` and `1e3`."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        doubtful = len(data) < 2 or data[0] in "0123456789+-."
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if doubtful else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_ManifestDumper.add_representer(str, _ManifestDumper.represent_str)


def print_manifests(manifests: Iterable[object]) -> None:
    click.echo(yaml.dump_all(manifests, Dumper=_ManifestDumper, sort_keys=False), nl=False)


def text(content: object, style: str = "") -> Text:
    return Text(plain(content), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> Table:
    """Cells wrap and are never cut, so that names can be copied. Without any header text, there is no header."""
    result = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for header in headers:
        result.add_column(header, overflow="fold", justify="right" if header in right else "left")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return result


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    show(table(headers, rows))


def show(renderable: RenderableType) -> None:
    output = console()
    with output.capture() as capture:
        output.print(renderable, crop=False)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))
