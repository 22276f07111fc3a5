"""Samples from a CSV file of time, workload, cpu and memory."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from trimtab.traces.amounts import Amounts, Column
from trimtab.traces.header import Header, find_header
from trimtab.traces.reading import MAX_LINE_LENGTH, MAX_ROWS, Reading, TraceError
from trimtab.traces.samples import Samples
from trimtab.traces.times import read_times

# Small, because the garbage collector walks the rows that are alive again and again.
_BATCH_ROWS = 500
_CLOCK_ALONE = re.compile(r"\s*\d\d?:\d\d(?!.*\d[-/.]\d+[-/.]\d)")


def read_table(label: str, text: str, reading: Reading) -> list[Samples]:
    lines = _lines(label, text)
    header = find_header(label, lines)
    amounts = Amounts(label, header.delimiter, reading)
    columns = [Column(resource, factor) for resource, factor in header.factors.items()]
    # Times and names repeat, so each spelling is read once. The line of its first occurrence serves as its id.
    first_lines: dict[str, dict[str, int]] = {"time": {}, "workload": {}}
    numbers: dict[str, list[int]] = {"time": [], "workload": []}
    row_lines = list[int]()
    rows = _rows(label, lines, header)
    while batch := list(islice(rows, _BATCH_ROWS)):
        at, cells = [line for line, _ in batch], list(zip(*(row for _, row in batch), strict=False))
        row_lines += at
        for key, seen in first_lines.items():
            numbers[key] += map(seen.setdefault, cells[header.positions[key]], at)
        for column in columns:
            amounts.add(column, cells[header.positions[column.resource]], at)
    if not row_lines:
        raise TraceError(f"{label}: has no rows under its header")
    time_of, name_of = (np.searchsorted(list(seen.values()), numbers[key]) for key, seen in first_lines.items())
    times = np.array(read_times(label, first_lines["time"], reading))[time_of]
    names, line_of = tuple(name.strip() for name in first_lines["workload"]), np.array(row_lines)
    return [
        Samples(column.resource, names, name_of, times, amounts.finish(column), lambda row: f"{label}:{line_of[row]}")
        for column in columns
    ]


def _lines(label: str, text: str) -> list[str]:
    if text.count("\n") > MAX_ROWS + 1:
        raise TraceError(f"{label}: has more than the limit of {MAX_ROWS:,} rows")
    lines = text.split("\n")
    if len(longest := max(lines, key=len)) > MAX_LINE_LENGTH:
        number = lines.index(longest) + 1
        raise TraceError(f"{label}:{number}: the line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
    return lines


def _rows(label: str, lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row of data with its line, at least as wide as the header."""
    reader = csv.reader(islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True)
    width, time, workload = len(header.cells), header.positions["time"], header.positions["workload"]
    while not header.cells[width - 1].strip():
        width -= 1
    title, end, date = header.cells[time], header.line, header.date
    try:
        for row in reader:
            line, end = end + 1, header.line + reader.line_num
            if lines[line - 1].startswith(("#", "```")) and line == end:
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
                if row[time] != title:  # Files that were joined repeat their header.
                    yield line, row
            elif "".join(row).strip():
                raise TraceError(f"{label}:{line}: {'workload' if row[time].strip() else 'time'}: is empty")
    except csv.Error as error:
        raise TraceError(f"{label}:{end + 1}: is not valid CSV, perhaps for an open quotation mark: {error}") from error
