"""The nodes' loads with every workload at its peak of each recent interval, wherever it ran at the time.

A workload that is idle now but was busy lately will be busy again, and so will those that were busy together with it.
"""

import numpy as np

from trimtab.model.arrays import MEASURED, Floats, Ints, sum_by_node
from trimtab.model.load_history import PEAKS
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.state import measures
from trimtab.planning.state.state import State


class Peaks:
    """Loads have the shape (..., balanced resources, intervals). Where no peak is known, the newest sample counts."""

    def __init__(self, state: State) -> None:
        self._state, columns = state, measures.balanced_columns(state)
        self._loads, self.capacity = [MEASURED[column] for column in columns], state.nodes.capacity[:, columns, None]

        def sums() -> tuple[Floats, Ints, Floats]:
            above = state.workloads.above(state.workloads.load)[:, columns, PEAKS]
            above = above if above.any() else above[:, :, :1]  # Without a history, all intervals are alike.
            return above, state.at.copy(), self._by_node(state.at, above)

        self._above, self._at, self._totals = state.once(Peaks, sums)

    def utilisation(self) -> Floats:
        """Of the nodes, after the state's steps."""
        state, totals = self._state, self._totals
        if len(moved := np.flatnonzero(state.at != self._at)):
            arrived, left = (self._by_node(at[moved], self._above[moved]) for at in (state.at, self._at))
            totals = totals + arrived - left
        return (state.totals.expected[:, self._loads, None] + totals) / self.capacity

    def loads(self, groups: MigrationGroups) -> Floats:
        return groups.total(self._state.workloads.load[:, self._loads, None] + self._above)

    def _by_node(self, nodes: Ints, loads: Floats) -> Floats:
        count, (rows, *shape) = len(self.capacity), loads.shape
        return sum_by_node(nodes, loads.reshape(rows, shape[0] * shape[1]), count).reshape(count, *shape)
