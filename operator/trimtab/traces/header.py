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
    "workload": ("workload", "vm", "name", "guest", "series", "metric", "vmid", "id"),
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
    units: dict[ResourceName, str]  # of the resources that have a column
    series: tuple[int, ...] = ()  # if there is a column for each workload, their positions

    @property
    def date(self) -> int | None:
        """The position of the date column, if date and time have a column each."""
        places = (place for place, cell in enumerate(self.cells) if _words(cell) == ["date"])
        return next((place for place in places if place != self.positions["time"]), None)


def find_header(label: str, lines: Sequence[str], resource: ResourceName) -> Header:
    """Lines above it, such as a title, are skipped. Values whose header names no resource are of `resource`."""
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    wide: Header | None = None
    for number, line in enumerate(lines[:_SEARCHED_LINES], 1):
        for delimiter in ",;\t|":
            try:
                cells = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:  # A long line, taken for one cell.
                continue
            found = {column: places for column in _NAMES if (places := _places(column, cells))}
            if found.keys() == set(_REQUIRED) and (values := _named("value", cells)):
                found[resource] = values
            if len(found) > len(_REQUIRED) and found.keys() >= set(_REQUIRED):
                return _header(f"{label}:{number}", number, delimiter, cells, found)
            if wide is None and "workload" not in found and (series := _series(cells, found.get("time", []))):
                wide = Header(number, delimiter, cells, {"time": found["time"][0]}, {resource: ""}, series)
            if len(found) > nearest[0] and len(cells) > 1:
                nearest = len(found), number, cells
    if wide:
        return wide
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
    units = {}
    for resource in _RESOURCES:
        if resource not in found:
            if hint := _spelling_hint(resource, cells):
                raise TraceError(f"{where}: the header has no column {resource}{hint}")
            continue
        cell = cells[found[resource][0]]
        units[resource] = " ".join(_words(cell)[1:])
        if unit_factor(resource, units[resource]) is None:
            known = "cores, millicores or %" if resource == "cpu" else "bytes, MiB or GiB"
            raise TraceError(f"{where}: the unit of the column {quote(cell)} is not known; use {known}")
    positions = {column: places[0] for column, places in found.items()}
    if "cpu" in found and (sizes := _named("maxcpu", cells)):
        positions["maxcpu"] = sizes[0]
    return Header(line, delimiter, cells, positions, units)


def _series(cells: list[str], times: list[int]) -> tuple[int, ...]:
    """The columns after the time, unless they are those of a table with a row for each workload."""
    if not times or times[0] > 1 or any(_named(name, cells) for name in ("value", "cpu", "memory")):
        return ()
    if times[0] and not (_named("date", cells[:1]) or not cells[0].strip()):
        return ()
    return tuple(place for place, cell in enumerate(cells) if place > times[0] and cell.strip())


def _named(name: str, cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip().lower() == name]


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
