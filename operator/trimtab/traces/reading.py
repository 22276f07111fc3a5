"""What the readers share: their limits, their error, and the options that resolve an ambiguous file."""

from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal

MAX_BYTES = 256 << 20  # of one file, unpacked
MAX_ROWS = 5_000_000  # of one file; in a Prometheus reply, samples
MAX_LINE_LENGTH = 10_000
MAX_WIDE_LINE_LENGTH = 1_000_000  # of a file with a column for each workload
MAX_STEPS = 100_000
MAX_CELLS = 30_000_000  # steps times workloads
LATEST_TIME = 7_258_118_400  # the year 2200

WARNING_PREFIX = "# Warning: "  # of the first lines of a trace that Trimtab saved

CpuUnit = Literal["cores", "share", "percent"]


class TraceError(Exception):
    """A trace that cannot be used. The message names the file, the line and the cause."""


@dataclass(frozen=True)
class Reading:
    """None leaves a choice to the file, and makes it an error if the file does not tell."""

    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first", "seconds", "spreadsheet"] | None = None
    zone: tzinfo = UTC  # of times that name none
    label: str | None = None  # the Prometheus label that names the workload
    duplicates: Literal["first", "last", "max", "sum"] | None = None
    cpu_unit: CpuUnit | None = None  # where a file does not say cores


@dataclass
class Remarks:
    warnings: list[str] = field(default_factory=list)  # what may make the result wrong
    notes: list[str] = field(default_factory=list)  # what was assumed


def quote(text: object) -> str:
    return repr(text) if len(repr(text)) <= 60 else repr(text)[:57] + "..."
