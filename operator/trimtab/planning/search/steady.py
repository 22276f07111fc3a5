"""The method Steady: even the pool out in one plan, and come to rest well below the threshold."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from trimtab.model.arrays import TOLERANCE, Mask
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.best_move import MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.local_search import REST_SHARE, LocalSearch, Quality
from trimtab.planning.search.objective import Objective
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step


class SteadyMethod:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._state, state = fit, fit.state, fit.state
        self._threshold, self._floor = state.policy.rebalancing.threshold, state.policy.rebalancing.floor_percent / 100
        uneven = [] if state.policy.packs else measures.uneven(state, state.nodes.open, self._threshold, self._floor)
        self.triggers = {f"Imbalance/{column}": column for column in uneven}
        # The pool is evened out only if the gap among the nodes that can take part calls for it.
        self._columns = uneven and measures.uneven(state, state.nodes.steady, self._threshold, self._floor)

    def hot_nodes(self) -> Mask:
        state, (lowest, _) = self._state, measures.extremes(self._state, self._state.nodes.open)
        high = state.utilisation()[:, :2] > np.maximum(lowest + self._threshold, self._floor) + TOLERANCE
        return state.nodes.open & high[:, list(self.triggers.values())].any(axis=1)

    def worthwhile(self, proposals: list[Step]) -> bool:
        """The bar is lower than for planning them, so that a plan is carried through and proposals do not flicker."""
        state = self._state
        objective = Objective(state, state.nodes.open, measures.balanced_columns(state))
        after = objective.value()
        with state.without(proposals):
            uneven = measures.uneven(state, state.nodes.open, self._threshold * REST_SHARE / 2, self._floor / 2)
            return bool(uneven) and not state.policy.packs and after < objective.value()

    def even_out(self, due: Collection[str], budget: int, barred: Mask) -> None:
        """Apply steps of `budget` moves at most, and none of the `barred` workloads."""
        if self._due_columns(due):
            self._search(due, barred).run(budget)

    def quality(self, due: Collection[str], steps: list[Step], budget: int) -> Quality:
        return self._search(due, np.zeros(len(self._state.workloads), bool)).quality(steps, budget)

    @cached_property
    def _objective(self) -> Objective:
        return Objective(self._state, self._state.nodes.steady, measures.balanced_columns(self._state))

    def _due_columns(self, due: Collection[str]) -> set[int]:
        return {self.triggers[trigger] for trigger in due}.intersection(self._columns)

    def _search(self, due: Collection[str], barred: Mask) -> LocalSearch:
        steady = self._state.nodes.steady
        search = MoveSearch(MigrationGroups(self._fit, steady), self._objective, steady)
        return LocalSearch(search, steady, self._due_columns(due), barred)
