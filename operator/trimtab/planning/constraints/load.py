"""A move that can wait does not push its target's load past a ceiling, now or on average."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import CPU, MEMORY, Floats
from trimtab.model.totals import Column
from trimtab.planning.constraints.base import Constraint, Limit
from trimtab.planning.state.purpose import Purpose
from trimtab.planning.state.state import State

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
        for resource, ceiling, column in load_ceilings(self.state, self.purpose):
            # A drain only prefers to stay below the ceiling, so admission does not check it: the average has to.
            lenient = self.purpose.optional or column < Column.EXPECTED_CPU
            yield Limit(Reason.OVERLOAD, resource, ceiling + lenient * self.state.nodes.overcount[:, resource], column)


def load_ceilings(state: State, purpose: Purpose) -> Iterator[tuple[int, Floats, Column]]:
    if percent := purpose.load_percent:
        ceilings = np.floor(state.nodes.capacity * percent / 100)
        yield from ((resource, ceilings[:, resource], column) for column, resource in _LOADS.items())
