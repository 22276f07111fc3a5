"""The amounts of a CSV file: quantities, or numbers with a decimal point or comma and marks between thousands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from trimtab.api import quantities
from trimtab.api.policy import ResourceName
from trimtab.model.arrays import Floats
from trimtab.traces.reading import CpuUnit, Reading, TraceError, quote

LIMITS = {"cpu": quantities.MAX_CORES, "memory": quantities.MAX_BYTES}

_MAX_CACHED = 100_000
_UNKNOWN = {"", "-", "\u2013", "\u2014", "nan", "na", "n/a", "#n/a", "null", "none", "undefined", "\\n"}
_AMOUNT = re.compile(r"\+?([0-9.,]+)([eE][-+]?[0-9]{1,3})?\s*([A-Za-z]*|%)")
_SPACED_THOUSANDS = re.compile(r"(?<=[0-9])[ '\u00a0\u2009\u202f\u2019](?=[0-9]{3}(?![0-9]))")
_GROUPED = {mark: re.compile(rf"[1-9][0-9]{{0,2}}([{mark}][0-9]{{2,3}})*[{mark}][0-9]{{3}}") for mark in ".,"}
_MEMORY_ADVICE = "; a file of memory goes to --memory-trace"
_OTHER = {".": ",", ",": "."}
_WORDS = {".": "point", ",": "comma"}
_UNIT_NAMES = {
    "cpu": dict.fromkeys(["core", "cores", "cpu", "cpus", "vcpu", "vcpus"], "") | {"millicores": "m"},
    "memory": dict.fromkeys(["b", "byte", "bytes"], "")
    | {f"{p.lower()}{b}": f"{p}i" for p in "KMGT" for b in ("i", "ib")}
    | {f"{p.lower()}b": p for p in "kMGT"}
    | {"k": "k", "mil": "M", "bil": "G", "tri": "T"},  # Grafana's unit "short"
}
_RELATIVE: dict[str, CpuUnit] = {
    "%": "percent",
    "percent": "percent",
    "pct": "percent",
    "ratio": "share",
    "share": "share",
}


@lru_cache(maxsize=64)
def unit_factor(resource: ResourceName, unit: str) -> float | None:
    """Cores or bytes in one of a unit, or None if there is no such unit."""
    if resource == "cpu" and unit in _RELATIVE:
        return 0.01 if _RELATIVE[unit] == "percent" else 1
    if unit and not unit.isalpha():  # The 5m of `cpu_5m` would make 15m.
        return None
    one = "1" + _UNIT_NAMES[resource].get(unit.lower(), unit)
    try:
        return quantities.parse_cores(one) if resource == "cpu" else quantities.parse_bytes(one)
    except ValueError:
        return None


@dataclass
class Column:
    resource: ResourceName
    unit: str = ""  # the header's, for numbers without one
    units: dict[str, int] = field(default_factory=dict)  # those of the amounts above 0, with the first line of each
    parts: list[Floats] = field(default_factory=list)
    rows: int = 0
    known: dict[str, tuple[float, str]] = field(default_factory=dict)  # cells that were read before
    # Where a mark, as in 1.234, was taken for the decimal one, although it may stand between thousands.
    ambiguous_rows: dict[str, list[int]] = field(default_factory=lambda: {".": [], ",": []})

    @property
    def factor(self) -> float:
        return unit_factor(self.resource, self.unit) or 1


class Amounts:
    """Reads columns a batch of rows at a time. The first unambiguous number sets the file's decimal mark."""

    def __init__(self, label: str, delimiter: str, reading: Reading) -> None:
        self._label, self._delimiter = label, delimiter
        self._mark = {"point": ".", "comma": ",", None: ""}[reading.decimal]
        self._evidence = f"--decimal {reading.decimal} was given"
        self._first_ambiguity: dict[str, str] = {}

    def add(self, column: Column, cells: Sequence[str], lines: Sequence[int]) -> None:
        values = self._read_plain_numbers(column, cells)
        if values is None:
            known, values = column.known, np.empty(len(cells))
            if len(known) > _MAX_CACHED:
                known.clear()
            for row, cell in enumerate(cells):
                if cell not in known:
                    known[cell] = self._read(column, cell.strip(), lines[row])
                values[row], ambiguous_mark = known[cell]
                if ambiguous_mark:
                    column.ambiguous_rows[ambiguous_mark].append(column.rows + row)
        elif (values > 0).any():
            column.units.setdefault(column.unit, lines[int(np.argmax(values > 0))])
        column.parts.append(values)
        column.rows += len(values)

    def finish(self, column: Column) -> Floats:
        values = np.concatenate(column.parts)
        if not self._mark:
            # Semicolons come from the countries where 1.234 is a thousand and more.
            for mark in ",." if self._delimiter == ";" else ",":
                if mark in self._first_ambiguity:
                    raise TraceError(self._first_ambiguity[mark])
        else:
            values[column.ambiguous_rows[_OTHER[self._mark]]] *= 1000
        return values

    def cpu_unit(self, column: Column) -> CpuUnit | None:
        """As the file states it. Numbers without a unit are cores beside `500m`, but are not known beside `50%`."""
        kinds = {_RELATIVE.get(unit, "cores"): line for unit, line in column.units.items()}
        if len(kinds) > 1:
            first, second = sorted(kinds.values())[:2]
            raise TraceError(f"{self._label}:{second}: cpu: has another unit than line {first}; use cores or % for all")
        return next(iter(kinds), None) if any(column.units) else None

    def _read_plain_numbers(self, column: Column, cells: Sequence[str]) -> Floats | None:
        """The fast path. None unless all cells are unambiguous numbers without a unit."""
        joined = "\n".join(cells)
        if any(mark in joined for mark in ".," if mark != self._mark) or "_" in joined:
            return None
        try:
            values = np.array([float(cell or "nan") for cell in joined.replace(",", ".").split("\n")]) * column.factor
        except ValueError:
            return None
        return None if ((values < 0) | (values > LIMITS[column.resource])).any() else values

    def _read(self, column: Column, text: str, line: int) -> tuple[float, str]:
        """The amount, and its mark if that is ambiguous."""
        if text.lower() in _UNKNOWN:
            return np.nan, ""
        match = _AMOUNT.fullmatch(text) or _AMOUNT.fullmatch(_SPACED_THOUSANDS.sub("", text))
        factor = None if match is None else unit_factor(column.resource, match[3]) if match[3] else column.factor
        try:
            if match is None or factor is None:
                raise ValueError(text)
            digits, mark, sure = _digits(match[1])
            value = float(digits + (match[2] or "")) * factor
        except ValueError:
            like = "cores, as in 0.5 or 500m" if column.resource == "cpu" else "bytes, or a quantity such as 512Mi"
            cause = "is negative" if re.match(r"-[0-9.,]", text) else f"is not an amount; write {like}"
            if column.resource == "cpu" and match and match[3] and unit_factor("memory", match[3]):
                cause += _MEMORY_ADVICE
            raise TraceError(self._message(column, text, line, cause)) from None
        if value:
            column.units.setdefault(match[3] or column.unit, line)
        if value > LIMITS[column.resource]:
            limit = f"{quantities.MAX_CORES} cores{_MEMORY_ADVICE}" if column.resource == "cpu" else "1Pi"
            raise TraceError(self._message(column, text, line, f"is above the limit of {limit}"))
        if mark and not sure and not match[2]:
            if mark not in self._first_ambiguity:
                cause = f"is ambiguous, as the {_WORDS[mark]} may mark decimals or thousands"
                cause += "; give --decimal point or --decimal comma"
                self._first_ambiguity[mark] = self._message(column, text, line, cause)
            return value, mark
        if mark and not self._mark:
            self._mark, self._evidence = mark, f"line {line} has {quote(text)}"
        elif mark and mark != self._mark:
            cause = f"is written for a decimal {_WORDS[mark]}, but {self._evidence}"
            raise TraceError(self._message(column, text, line, cause))
        return value, ""

    def _message(self, column: Column, text: str, line: int, cause: str) -> str:
        return f"{self._label}:{line}: {column.resource}: {quote(text)} {cause}"


def _digits(number: str) -> tuple[str, str, bool]:
    """The number as Python spells it, the decimal mark that it implies if any, and whether that is sure."""
    if number.isdigit():
        return number, "", True
    last = max(".,", key=number.rfind)
    whole, _, fraction = number.rpartition(last)
    if _GROUPED[last].fullmatch(number):
        return (number.replace(last, ""), _OTHER[last], True) if last in whole else (f"{whole}.{fraction}", last, False)
    if _GROUPED[_OTHER[last]].fullmatch(whole):
        whole = whole.replace(_OTHER[last], "")
    return f"{whole}.{fraction}", last, True
