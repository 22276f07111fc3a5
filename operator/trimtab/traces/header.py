"""Finding the header of a CSV file, and with it the delimiter and the columns."""

import csv
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.api.policy import ResourceName
from trimtab.traces.amounts import unit_factor
from trimtab.traces.reading import TraceError, quote

_SEARCHED_LINES = 50
_REQUIRED = ("time", "workload")
_RESOURCES: tuple[ResourceName, ...] = ("cpu", "memory")
# A column's own name wins over its other names.
_NAMES = {
    "time": ("time", "timestamp", "datetime", "date"),
    "workload": ("workload", "vm", "name", "vmname", "guest", "vmid", "series", "metric", "id"),
    "cpu": ("cpu",),
    "memory": ("memory", "mem", "ram"),
}
_IGNORED_WORDS = {"usage", "used", "in", "utc"}
_VALUE = re.compile(r"_?value( #[a-z]+)?")  # as Grafana and InfluxDB head it
_METRIC = "__name__"


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    positions: dict[str, int]
    units: dict[ResourceName, str]  # of the resources that have a column
    series: tuple[int, ...] = ()  # if there is a column for each workload, their positions

    @property
    def in_utc(self) -> bool:
        return bool(re.search(r"(?<![a-z])utc\W*$", self.cells[self.positions["time"]].lower()))

    @property
    def date(self) -> int | None:
        """The position of the date column, if date and time have a column each."""
        places = (place for place, cell in enumerate(self.cells) if _words(cell) == ["date"])
        return next((place for place in places if place != self.positions["time"]), None)


def find_header(label: str, lines: Sequence[str], resource: ResourceName, naming: str | None) -> Header:
    """Lines above it, such as a title, are skipped. Values whose header names no resource are of `resource`.

    `naming` is the column of the workloads' names, if the user has chosen one.
    """
    nearest: tuple[int, list[str], list[str]] = (0, [], [])
    wide: Header | None = None
    for number, line in enumerate(lines[:_SEARCHED_LINES], 1):
        for delimiter in ",;\t|":
            try:
                cells = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:  # A long line, taken for one cell.
                continue
            found = {column: places for column in _NAMES if (places := _places(column, cells))}
            if naming and not _named("workload", cells) and (chosen := _named(naming.lower(), cells)):
                found["workload"] = chosen
            if found.keys() == set(_REQUIRED) and (values := _values(cells)):
                found[resource] = values
            if len(found) > len(_REQUIRED) and found.keys() >= set(_REQUIRED):
                return _header(f"{label}:{number}", number, delimiter, cells, found)
            if wide is None and "workload" not in found and (series := _series(cells, found.get("time", []))):
                wide = Header(number, delimiter, cells, {"time": found["time"][0]}, {resource: ""}, series)
            if len(found) > len(nearest[2]) and len(cells) > 1:
                nearest = number, cells, list(found)
    if wide:
        return wide
    number, cells, known = nearest
    if not cells:
        raise TraceError(f"{label}: {_why_no_header(lines[:_SEARCHED_LINES])}")
    missing = next(column for column in _NAMES if column not in known)
    advice = "; give --label with the column that names the workloads" if missing == "workload" else ""
    raise TraceError(f"{label}:{number}: the header has no column {missing}{_spelling_hint(missing, cells) or advice}")


def _why_no_header(lines: Sequence[str]) -> str:
    if any(re.fullmatch(r'"(time|series)[,;].*"', line.lower()) for line in lines):
        return "has its whole header in one cell, as when a spreadsheet expects another delimiter; give the original"
    return f"has no header like time,workload,cpu,memory or time,web,db in its first {_SEARCHED_LINES} lines"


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
        units[resource] = "" if _values([cell]) else " ".join(_words(cell)[1:])
        if unit_factor(resource, units[resource]) is None:
            known = "cores, millicores or %" if resource == "cpu" else "bytes, MiB or GiB"
            raise TraceError(f"{where}: the unit of the column {quote(cell)} is not known; use {known}")
    positions = {column: places[0] for column, places in found.items()}
    if "cpu" in found and (sizes := _named("maxcpu", cells)):
        positions["maxcpu"] = sizes[0]
    if metrics := _named(_METRIC, cells):
        positions["metric"] = metrics[0]
    return Header(line, delimiter, cells, positions, units)


def _series(cells: list[str], times: list[int]) -> tuple[int, ...]:
    """The columns after the time, unless they are those of a table with a row for each workload."""
    if not times or times[0] > 1 or _values(cells) or any(map(_is_resource, cells)):
        return ()
    if times[0] and not (_named("date", cells[:1]) or not cells[0].strip()):
        return ()
    return tuple(place for place, cell in enumerate(cells) if place > times[0] and cell.strip())


def _values(cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if _VALUE.fullmatch(cell.strip().lower())]


def _is_resource(cell: str) -> bool:
    """`CPU usage (cores)` is. `cpu-1` may be a workload."""
    first, *unit = _words(cell) or [""]
    return any(first == each and unit_factor(each, " ".join(unit)) for each in _RESOURCES)


def _named(name: str, cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip().lower() == name]


def _words(cell: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+|%", cell.lower()) if word not in _IGNORED_WORDS]


def _places(column: str, cells: list[str]) -> list[int]:
    words = [[] if cell == _METRIC else _words(cell) for cell in cells]
    for name in _NAMES[column]:
        if exact := [place for place, each in enumerate(words) if "".join(each) == name]:
            return exact
    if column in _REQUIRED:
        return []
    return [place for place, each in enumerate(words) if each and each[0] in _NAMES[column]]


def _spelling_hint(column: str, cells: list[str]) -> str:
    close = difflib.get_close_matches(column, [cell.strip().lower() for cell in cells], n=1, cutoff=0.65)
    return f"; is {quote(close[0])} a misspelling of it?" if close else ""
