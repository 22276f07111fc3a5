"""The amounts that add up on a node, side by side, so that a move is one subtraction and one addition."""

from dataclasses import dataclass
from enum import IntEnum

from trimtab.model.arrays import Floats


class Column(IntEnum):
    BOOKED_CPU, BOOKED_MEMORY, SHARED_CPU = 0, 1, 2
    CAUTIOUS_CPU, CAUTIOUS_MEMORY, CAUTIOUS_MEASURED_CPU = 3, 4, 5
    EXPECTED_CPU, EXPECTED_MEMORY, EXPECTED_MEASURED_CPU = 6, 7, 8
    TREND_CPU, TREND_MEMORY, TREND_MEASURED_CPU = 9, 10, 11


@dataclass(frozen=True)
class Totals:
    """Views of one table, with a row for each node or each workload. `Nodes` says what each amount is."""

    table: Floats  # (rows, Column)
    booked: Floats
    shared_cpu: Floats
    cautious: Floats
    expected: Floats
    trend: Floats

    @classmethod
    def of(cls, table: Floats) -> "Totals":
        loads = (table[:, first : first + 3] for first in (Column.CAUTIOUS_CPU, Column.EXPECTED_CPU, Column.TREND_CPU))
        return cls(table, table[:, : Column.SHARED_CPU], table[:, Column.SHARED_CPU], *loads)
