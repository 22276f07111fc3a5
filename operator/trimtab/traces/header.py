"""Finding the header of a CSV file, and with it the delimiter and the columns."""

import csv
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.traces.amounts import unit_factor
from trimtab.traces.reading import ResourceName, TraceError, quote

_SEARCHED_LINES = 50
_REQUIRED = ("time", "workload")
_RESOURCES: tuple[ResourceName, ...] = ("cpu", "memory")
# A column's own name wins over its other names.
_NAMES = {
    "time": ("time", "timestamp", "datetime", "date"),
    "workload": ("workload", "vm", "name"),
    "cpu": ("cpu",),
    "memory": ("memory", "mem", "ram"),
}
_IGNORED_WORDS = {"usage", "used", "in", "utc"}


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    positions: dict[str, int]
    factors: dict[ResourceName, float]  # of the resources that have a column

    @property
    def date(self) -> int | None:
        """The position of the date column, if date and time have a column each."""
        places = (place for place, cell in enumerate(self.cells) if _words(cell) == ["date"])
        return next((place for place in places if place != self.positions["time"]), None)


def find_header(label: str, lines: Sequence[str]) -> Header:
    """Lines above it, such as a title, are skipped."""
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for number, line in enumerate(lines[:_SEARCHED_LINES], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True), [])
            found = {column: places for column in _NAMES if (places := _places(column, cells))}
            if len(found) > len(_REQUIRED) and found.keys() >= set(_REQUIRED):
                return _header(f"{label}:{number}", number, delimiter, cells, found)
            if len(found) > nearest[0] and len(cells) > 1:
                nearest = len(found), number, cells
    _, number, cells = nearest
    if not cells:
        raise TraceError(f"{label}: has no header like time,workload,cpu,memory in its first {_SEARCHED_LINES} lines")
    missing = next(column for column in _NAMES if not _places(column, cells))
    raise TraceError(f"{label}:{number}: the header has no column {missing}{_spelling_hint(missing, cells)}")


def _header(where: str, line: int, delimiter: str, cells: list[str], found: dict[str, list[int]]) -> Header:
    for column, places in found.items():
        if len(places) > 1:
            first, second = (quote(cells[place]) for place in places[:2])
            raise TraceError(f"{where}: both {first} and {second} may be the column {column}; rename one")
    factors = {}
    for resource in _RESOURCES:
        if resource not in found:
            if hint := _spelling_hint(resource, cells):
                raise TraceError(f"{where}: the header has no column {resource}{hint}")
            continue
        cell = cells[found[resource][0]]
        factor = unit_factor(resource, " ".join(_words(cell)[1:]))
        if factor is None:
            units = "cores or millicores" if resource == "cpu" else "bytes, MiB or GiB"
            raise TraceError(f"{where}: the unit of the column {quote(cell)} is not known; use {units}")
        factors[resource] = factor
    return Header(line, delimiter, cells, {column: places[0] for column, places in found.items()}, factors)


def _words(cell: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+|%", cell.lower()) if word not in _IGNORED_WORDS]


def _places(column: str, cells: list[str]) -> list[int]:
    words = [_words(cell) for cell in cells]
    for name in _NAMES[column]:
        if exact := [place for place, each in enumerate(words) if "".join(each) == name]:
            return exact
    if column in _REQUIRED:
        return []
    return [place for place, each in enumerate(words) if each and each[0] in _NAMES[column]]


def _spelling_hint(column: str, cells: list[str]) -> str:
    close = difflib.get_close_matches(column, [cell.strip().lower() for cell in cells], n=1, cutoff=0.65)
    return f"; is {quote(close[0])} a misspelling of it?" if close else ""
