"""Suggestions for misspelt names."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

_LONGEST_NAME = 253


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {each.casefold(): each for each in sorted(known)}
    folded = unicodedata.normalize("NFKC", name[:_LONGEST_NAME]).casefold()
    matches = difflib.get_close_matches(folded, by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message that says that `name` is unknown. Empty if nothing is like it."""
    return f"; did you mean {match}?" if (match := nearest(name, known)) else ""


def field_suggestion(model: type[BaseModel], path: Sequence[int | str]) -> str:
    """A suggestion for the unknown field at `path`, which may also be a known field that is indented wrongly."""
    *above, name = (part for part in path if isinstance(part, str))
    paths = [known for known in _paths(model) if known[0] != "status"]
    siblings = [known[-1] for known in paths if list(known[:-1]) == above]
    # One level up or down.
    elsewhere = [
        known
        for known in paths
        if known[-1] == name and (list(known[:-1]) == above[:-1] or (len(known) > 1 and list(known[:-2]) == above))
    ]
    if elsewhere and not nearest(name, siblings, cutoff=0.8):
        return f"; did you mean {'.'.join(elsewhere[0])}?"
    return suggestion(name, siblings)


@cache
def _paths(model: type[BaseModel]) -> list[tuple[str, ...]]:
    paths: list[tuple[str, ...]] = []
    for name, field in model.model_fields.items():
        if not field.exclude:
            paths.append((key := field.alias or name,))
            paths += [(key, *below) for inner in _models_in(field.annotation) for below in _paths(inner)]
    return paths


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
