"""Keeping Steady from chasing load that comes and goes.

A workload that is idle now but was busy lately will be busy again. So a move for evenness has to help twice: with the
load as it is, and with every workload at its recent peak.
"""

from collections.abc import Callable, Sequence

import numpy as np

from trimtab.model.arrays import MEASURED_CPU, MEMORY, Floats, Ints, Mask, sum_by_node
from trimtab.planning.search.best_move import MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.objective import Objective
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step

_MEASURED = [MEASURED_CPU, MEMORY]


class Peaks:
    def __init__(self, groups: MigrationGroups, among: Mask, least_gain: Callable[[MoveSearch], Floats]) -> None:
        self._state = state = groups.state
        self._columns = measures.balanced_columns(state)
        self._search = MoveSearch(groups, Objective(state, among, self._columns, at_peak=True), among)
        # Shuffling the smallest workloads cannot make up for a large one that is busy, however long it goes on.
        least = least_gain(self._search)
        self._least_gain = np.maximum(least, least.mean()) if len(least) else least

    def checks(self) -> tuple[Mask, Callable[[Ints], Mask]]:
        """For the state as it is: the groups that may have a move, and a check of some as (groups, targets)."""
        state, search, capacity = self._state, self._search, self._state.nodes.capacity
        leaving, arriving = search.terms(search.targets)
        load = state.utilisation()[:, _MEASURED] * capacity + sum_by_node(
            state.at, state.workloads.surge, len(capacity)
        )
        free = state.policy.rebalancing.overload_percent / 100 * capacity - load
        free, needs = np.maximum(free[search.targets], 0), search.load[:, _MEASURED]

        def check(batch: Ints) -> Mask:
            allowed = leaving[batch, None] - search.features[batch] @ arriving >= self._least_gain[batch, None]
            for column in self._columns:
                allowed &= needs[batch, column, None] <= free[:, column]
            return allowed

        return search.most_gain(leaving, arriving) >= self._least_gain, check

    def favour(self, steps: Sequence[Step], groups: list[int]) -> bool:
        """Whether these steps, taken together, help as much at the peaks as each must by itself."""
        before = self._search.objective.value()
        with self._state.savepoint():
            self._state.apply(*steps)
            return bool(before - self._search.objective.value() >= self._least_gain[groups].sum())
