"""Samples from a CSV file with a row for each time and workload, or a column for each workload."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from itertools import count, islice

import numpy as np

from trimtab.api.policy import ResourceName
from trimtab.traces.amounts import Amounts, Column
from trimtab.traces.header import Header, find_header
from trimtab.traces.reading import (
    MAX_LINE_LENGTH,
    MAX_ROWS,
    MAX_WIDE_LINE_LENGTH,
    WARNING_PREFIX,
    Reading,
    TraceError,
)
from trimtab.traces.samples import Samples
from trimtab.traces.series_names import Labels, labels_in, metrics_of, workload_names
from trimtab.traces.times import read_times

# Small, because the garbage collector walks the rows that are alive again and again.
_BATCH_ROWS = 500
_CLOCK_ALONE = re.compile(r"\s*\d\d?:\d\d(?!.*\d[-/.]\d+[-/.]\d)")
_DIGIT = re.compile(r"\d")
# Comments, Markdown's fences, the rule under a table's header, and Excel's line in a file that was joined on.
_NO_DATA = re.compile(r"#|```|sep=.$|[|: ]*--[-+|: ]*$")

_Rows = Iterator[tuple[int, Sequence[str]]]


def read_table(label: str, text: str, resource: ResourceName, reading: Reading) -> list[Samples]:
    """Values whose header names no resource are of `resource`."""
    lines, header = _lines_and_header(label, text, resource, reading.label)
    if header.in_utc:
        reading = replace(reading, zone=UTC)
    rows, positions = _rows(label, lines, header), header.positions
    if header.series:
        rows, positions = _row_for_each_cell(rows, header), {"time": 0, "workload": 1, resource: 2}
    amounts = Amounts(label, header.delimiter, reading)
    columns: dict[str, Column] = {each: Column(each, unit) for each, unit in header.units.items()}
    if "maxcpu" in positions:
        columns["maxcpu"] = Column("cpu")
    # Times and names repeat, so each spelling is read once.
    numbering: dict[str, dict[str, int]] = {key: defaultdict(count().__next__) for key in ("time", "workload")}
    numbers: dict[str, list[int]] = {"time": [], "workload": []}
    row_lines, metrics = list[int](), set[str]()
    while batch := list(islice(rows, _BATCH_ROWS)):
        at, cells = [line for line, _ in batch], list(zip(*(row for _, row in batch), strict=False))
        row_lines += at
        for key, seen in numbering.items():
            numbers[key] += map(seen.__getitem__, cells[positions[key]])
        for key, column in columns.items():
            amounts.add(column, cells[positions[key]], at)
        if "metric" in positions:
            metrics.update(cells[positions["metric"]])
    if not row_lines:
        raise TraceError(f"{label}: has no rows under its header")
    time_of, name_of, line_of = np.array(numbers["time"]), np.array(numbers["workload"]), np.array(row_lines)
    first_lines = line_of[np.unique(time_of, return_index=True)[1]].tolist()
    times = np.array(read_times(label, dict(zip(numbering["time"], first_lines, strict=True)), reading))[time_of]
    names, series = _names(label, [name.strip() for name in numbering["workload"]], reading)
    all_metrics = metrics_of(label, [*series, *({"__name__": metric} for metric in metrics)])
    sizes = amounts.finish(columns.pop("maxcpu")) if "maxcpu" in columns else None
    saved = (line.removeprefix(WARNING_PREFIX) for line in lines[: header.line] if line.startswith(WARNING_PREFIX))
    warnings = tuple(f"{label}: {warning}" for warning in saved)
    return [
        Samples(
            label,
            column.resource,
            names,
            name_of,
            times,
            amounts.finish(column),
            lambda row: f"{label}:{line_of[row]}",
            amounts.cpu_unit(column) if column.resource == "cpu" else None,
            all_metrics,
            sizes,
            warnings,
        )
        for column in columns.values()
    ]


def _names(label: str, names: list[str], reading: Reading) -> tuple[tuple[str, ...], list[Labels]]:
    """The workloads' names, and the labels of the series that have any."""
    series = {name: own for name in names if (own := labels_in(name))}
    labels = list(series.values())
    found = dict(zip(series, workload_names(label, labels, reading.label), strict=True)) if series else {}
    return tuple(found.get(name, name) for name in names), labels


def _lines_and_header(label: str, text: str, resource: ResourceName, naming: str | None) -> tuple[list[str], Header]:
    if text.count("\n") > MAX_ROWS + 1:
        raise TraceError(f"{label}: has more than the limit of {MAX_ROWS:,} rows")
    lines = text.split("\n")
    longest = max(lines, key=len)

    def check_length(limit: int) -> None:
        if len(longest) > limit:
            number = lines.index(longest) + 1
            raise TraceError(f"{label}:{number}: the line is longer than the limit of {limit:,} characters")

    check_length(MAX_WIDE_LINE_LENGTH)
    header = find_header(label, lines, resource, naming)
    if not header.series:
        check_length(MAX_LINE_LENGTH)
    elif sum(map(bool, lines[header.line :])) * len(header.series) > MAX_ROWS:
        raise TraceError(f"{label}: has more than the limit of {MAX_ROWS:,} samples")
    return lines, header


def _row_for_each_cell(rows: _Rows, header: Header) -> _Rows:
    time = header.positions["time"]
    return ((line, (row[time], header.cells[place], row[place])) for line, row in rows for place in header.series)


def _titles(row: Sequence[str]) -> list[str]:
    return "\t".join(cell.strip().lower() for cell in row).rstrip("\t").split("\t")


def _rows(label: str, lines: list[str], header: Header) -> _Rows:
    """Each row of data with its line, at least as wide as the header."""
    reader = csv.reader(islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True)
    width, time = len(header.cells), header.positions["time"]
    workload = header.positions.get("workload", time)
    while not header.cells[width - 1].strip():
        width -= 1
    title, end, date = header.cells[time], header.line, header.date
    try:
        for row in reader:
            line, end = end + 1, header.line + reader.line_num
            if _NO_DATA.match(lines[line - 1]) and line == end:
                continue
            if title in row and not _DIGIT.search("".join(row[time : time + 1])):  # Joined files repeat their header.
                if _titles(row) != _titles(header.cells)[: len(_titles(row))]:
                    raise TraceError(
                        f"{label}:{line}: this header has other columns than that on line {header.line}; "
                        "give each file by itself"
                    )
                continue
            if end > line and sum(cell.count(header.delimiter) for cell in row) >= width - 1:
                raise TraceError(
                    f"{label}:{line}: a quotation mark is not closed, so the next rows are read as one cell"
                )
            if len(row) != width:
                if "".join(row[width:]).strip():
                    advice = "; put numbers with a comma in quotes" if header.delimiter == "," else ""
                    raise TraceError(f"{label}:{line}: has {len(row)} cells, but the header has {width}{advice}")
                row += [""] * (width - len(row))
            if row[time].strip() and row[workload].strip():
                if date is not None and _CLOCK_ALONE.match(row[time]):
                    row[time] = f"{row[date].strip()} {row[time].strip()}"
                yield line, row
            elif "".join(row).strip():
                raise TraceError(f"{label}:{line}: {'workload' if row[time].strip() else 'time'}: is empty")
    except csv.Error as error:
        raise TraceError(f"{label}:{end + 1}: is not valid CSV, perhaps for an open quotation mark: {error}") from error
