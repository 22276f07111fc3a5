"""The method Steady: even the pool out in one plan, and come to rest well below the threshold."""

from collections.abc import Collection

import numpy as np

from trimtab.model.arrays import CPU, TOLERANCE, Mask
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.lasting import lasting_gaps
from trimtab.planning.search.local_search import LocalSearch
from trimtab.planning.search.objective import Objective
from trimtab.planning.search.quality import KEEP_SHARE, PlanScorer, Quality
from trimtab.planning.search.usable import usable_nodes
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step


class SteadyMethod:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._state, state = fit, fit.state, fit.state
        self._threshold, self._floor = state.policy.rebalancing.threshold, state.policy.rebalancing.floor_percent / 100
        self._usable = usable_nodes(fit)
        self._scorer: PlanScorer | None = None
        self._steady = self._usable & state.nodes.steady
        uneven = [] if state.policy.packs else measures.uneven(state, self._usable, self._threshold, self._floor)
        uneven = uneven and [column for column in lasting_gaps(state, self._usable) if column in uneven]
        self.triggers = {f"Imbalance/{column}": column for column in uneven}
        # The pool is evened out only if the gap among the nodes that can take part calls for it.
        self._columns = uneven and measures.uneven(state, self._steady, self._threshold, self._floor)

    def confirmed(self, trigger: str) -> bool:
        """CPU comes and goes, so the first dated samples of a pool do not show that a gap in it lasts."""
        return bool(self.triggers[trigger] != CPU or np.nanmax(self._state.workloads.observed, initial=-1) != 0)

    def hot_nodes(self) -> Mask:
        state, (lowest, _) = self._state, measures.extremes(self._state, self._usable)
        high = state.utilisation()[:, :2] > np.maximum(lowest + self._threshold, self._floor) + TOLERANCE
        return self._usable & high[:, list(self.triggers.values())].any(axis=1)

    def worthwhile(self, proposals: list[Step]) -> bool:
        """The bar is lower than for planning them, so that a plan is carried through and proposals do not flicker."""
        state = self._state
        objective = Objective(state, self._usable, measures.balanced_columns(state))
        after = objective.value()
        with state.without(proposals):
            uneven = measures.uneven(state, self._usable, self._threshold * KEEP_SHARE, self._floor / 2)
            return bool(uneven) and not state.policy.packs and after < objective.value()

    def even_out(self, due: Collection[str], budget: int, barred: Mask) -> None:
        """Apply steps of `budget` moves at most, and none of the `barred` workloads."""
        if columns := self._due_columns(due):
            LocalSearch(self._fit, PlanScorer(self._state, self._steady, columns), budget, barred).run()

    def quality(self, due: Collection[str], steps: list[Step], budget: int) -> Quality | int:
        """Of the state, which these steps of any goals have led to. 0 if there is nothing to even out."""
        if self._scorer is None and (columns := self._due_columns(due)):
            with self._state.without(steps):
                self._scorer = PlanScorer(self._state, self._steady, columns)
        return self._scorer.quality(steps, budget) if self._scorer else 0

    def _due_columns(self, due: Collection[str]) -> set[int]:
        return {self.triggers[trigger] for trigger in due}.intersection(self._columns)
