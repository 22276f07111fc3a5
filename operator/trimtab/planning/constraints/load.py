"""A move that can wait does not push its target's load past a ceiling, now or on average."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import CPU, MEMORY
from trimtab.model.totals import Column
from trimtab.planning.constraints.base import Constraint, Limit

# CPU that is only counted by size never overloads.
_LOADS = {
    Column.CAUTIOUS_MEASURED_CPU: CPU,
    Column.CAUTIOUS_MEMORY: MEMORY,
    Column.TREND_MEASURED_CPU: CPU,
    Column.TREND_MEMORY: MEMORY,
}


class Load(Constraint):
    remedies = {Reason.OVERLOAD: "Take load off {nodes}, or raise the policy's rebalancing.overloadPercent."}

    def concerns(self) -> bool:
        return False

    def limits(self) -> Iterator[Limit]:
        if percent := self.purpose.load_percent:
            ceilings = np.floor(self.state.nodes.capacity * percent / 100)
            yield from (Limit(Reason.OVERLOAD, each, ceilings[:, each], column) for column, each in _LOADS.items())
