"""Overload: take load off the nodes that are above overloadPercent. Only the method Steady knows it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trimtab.model.arrays import MEASURED_CPU, MEMORY, Mask
from trimtab.planning.goals.base import BalancingGoal, Goal
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.search.best_move import MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.objective import Objective
from trimtab.planning.search.quality import REST_SHARE
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step, count_moves
from trimtab.planning.state.state import State

# A point of overload that a move removes counts this much against the objective, whose gains stay below 1.
_RELIEF_WEIGHT = 4
# A move for overload must take off at least this many points for each point of memory that it copies.
_LEAST_RELIEF = 0.05
# And it must take off this part of the excess, unless it moves as much load as the average workload has.
_LEAST_PART = 0.25
_MEASURED = [MEASURED_CPU, MEMORY]


class Overload(BalancingGoal):
    name = "Overload"
    evens_load = True

    def __init__(self, state: State, window: StabilisationWindow, earlier: Sequence[Goal] = ()) -> None:
        super().__init__(state, window, earlier)
        self._applies = state.policy.rebalancing.method == "Steady"
        self._overloaded: Mask = (measures.excess(state) > 0).any(axis=1) & ~state.nodes.draining & self._applies
        self._due = np.zeros(len(state.nodes), bool)
        for node in np.flatnonzero(self._overloaded):
            self._due[node] = window.due(f"Overload/{state.nodes.names[node]}")
        self.triggered, self.due = bool(self._overloaded.any()), bool(self._due.any())

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        return f"Reduces the overload of {state.nodes.names[step.sources[0]]}"

    def hot_nodes(self) -> Mask:
        return self._overloaded

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        """The bar is lower than for planning them, so that proposals do not flicker."""
        state, policy = self.state, self.state.policy.rebalancing
        with state.without(proposals):
            utilisation = state.utilisation()[:, _MEASURED][:, measures.balanced_columns(state)]
        hot = utilisation > policy.overload_percent / 100 - policy.threshold * REST_SHARE / 2
        return [step for step in self.own(proposals) if self._applies and hot[step.sources,].any()]

    def search(self) -> None:
        self._relieve(self.budget)

    def shortfall(self, added: list[Step]) -> float:
        return round(float(measures.excess(self.state)[self._due].sum()), 9)

    def is_blocked_by(self, proposals: list[Step], added: list[Step]) -> bool:
        """Not even an approved proposal is waited for, nor are less urgent ones that have spent the budget."""
        if self.locked(proposals):
            return True
        if self.budget > 0 or count_moves(added) or self.own(proposals) == proposals:
            return False
        with self.state.savepoint() as attempt:
            self._relieve(1)
            return bool(attempt.steps)

    def relieves(self, step: Step) -> bool:
        """Whether a step of another goal, if it were taken now, would do this one's work."""
        with self.state.savepoint():
            before = measures.excess(self.state)[source := step.sources[0]].sum()
            self.state.apply(step)
            return bool(self._due[source] and measures.excess(self.state)[source].sum() < before)

    @cached_property
    def _objective(self) -> Objective:
        return Objective(self.state, self.state.nodes.steady, measures.balanced_columns(self.state))

    def _relieve(self, budget: int) -> None:
        state, sources = self.state, self._due & ~self.state.nodes.unsettled
        if budget <= 0 or not sources.any():
            return
        average = state.workloads.trend[:, _MEASURED].sum(axis=0) / max(state.workloads.running.sum(), 1)
        # Preferred rules give way to overload, but only for what cannot be relieved while keeping them.
        for keeps in (True, False) if self.fit.rules.preferred.all else (False,):
            groups = MigrationGroups(self.fit.changed(keeps_preferred_rules=keeps), sources)
            search, capacity = (
                MoveSearch(groups, self._objective, state.nodes.steady),
                state.nodes.capacity[groups.source],
            )
            shares = search.load[:, _MEASURED] / capacity
            while (excess := measures.excess(state)[groups.source]).any():
                taken_off = (shares * (excess > 0)).max(axis=1)
                useful = (taken_off > 0) & (taken_off >= _LEAST_RELIEF * shares[:, MEMORY]) & (groups.count <= budget)
                useful &= ((excess > 0) & (shares >= np.minimum(_LEAST_PART * excess, average / capacity))).any(axis=1)
                if not (
                    choice := search.best(useful, -np.inf, _RELIEF_WEIGHT * np.minimum(shares, excess).sum(axis=1))
                ):
                    break
                state.apply(state.step(groups.members(choice.group), choice.target, self.fit.purpose))
                budget -= int(groups.count[choice.group])
