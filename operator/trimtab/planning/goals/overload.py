"""Overload: take load off the nodes above overloadPercent, and those at risk of it. Only the method Steady knows it."""

from collections.abc import Sequence

import numpy as np

from trimtab.model.arrays import MEASURED, Floats, Mask
from trimtab.planning.goals.base import BalancingGoal, Goal
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.search.making_way import MakingWay
from trimtab.planning.search.quality import KEEP_SHARE
from trimtab.planning.search.relief import Relief, is_at_risk, is_worth_relieving, risk
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step, count_moves
from trimtab.planning.state.state import State


class Overload(BalancingGoal):
    name = "Overload"
    evens_load = True
    waits_for_maintenance = False

    def __init__(self, state: State, window: StabilisationWindow, earlier: Sequence[Goal] = ()) -> None:
        super().__init__(state, window, earlier)
        self._applies = state.policy.rebalancing.method == "Steady"

        def among(hot: Mask) -> Mask:
            return hot.any(axis=1) & ~state.nodes.draining & self._applies

        def due(nodes: Mask, trigger: str) -> Mask:
            lasted = nodes.copy()
            lasted[nodes] = [window.due(f"{trigger}/{state.nodes.names[node]}") for node in np.flatnonzero(nodes)]
            return lasted

        self._overloaded = among(measures.excess(state) > 0)
        self._due = due(self._overloaded, "Overload")
        # The window runs on while a node's samples go back and forth across overloadPercent.
        self._at_risk = due(self._overloaded | among(is_worth_relieving(state)), "risk") if self._applies else self._due
        self.triggered, self.due = bool(self._overloaded.any()), bool(self._due.any())

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        name = state.nodes.names[source := step.sources[0]]
        if measures.excess(state)[source].any():
            return f"Reduces the overload of {name}"
        if is_at_risk(state)[source].any() or not measures.excess(state).any():
            return f"Lowers the risk of overload on {name}"
        return f"Frees capacity on {name} to end an overload"

    @classmethod
    def utilisation(cls, state: State) -> Floats:
        return np.maximum(state.totals.expected[:, :2], 0) / state.nodes.capacity

    def hot_nodes(self) -> Mask:
        return self._overloaded

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        """The bar is lower than for planning them, so that proposals do not flicker."""
        state, policy = self.state, self.state.policy.rebalancing
        with state.without(proposals):
            load = measures.newest_or_smoothed(state)
            hot = (load > policy.overload_percent / 100 - policy.threshold * KEEP_SHARE) | is_at_risk(state)
        hot = hot[:, measures.balanced_columns(state)]
        return [step for step in self.own(proposals) if self._applies and hot[step.sources,].any()]

    def search(self) -> None:
        self._relieve(self.budget)

    def shortfall(self, added: list[Step]) -> tuple[float, float]:
        excess, near = measures.excess(self.state)[self._due], risk(self.state)[self._at_risk]
        return round(float(excess.sum()), 9), round(float(near.sum()), 9)

    def is_blocked_by(self, proposals: list[Step], added: list[Step]) -> bool:
        """Not even an approved proposal is waited for, nor are less urgent ones that have spent the budget."""
        if self.locked(proposals):
            return True
        if self.budget > 0 or count_moves(added) or self.own(proposals) == proposals or not self.due:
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

    def _relieve(self, budget: int) -> None:
        state = self.state
        overloaded, risky = (nodes & ~state.nodes.unsettled for nodes in (self._due, self._at_risk))
        if budget <= 0 or not risky.any():
            return
        # Preferred rules give way to overload, but only for what cannot be relieved while keeping them.
        with self.state.savepoint() as plan:
            Relief(self.fit.changed(keeps_preferred_rules=True), overloaded, risky).run(budget)
            if self.fit.rules.preferred.all and overloaded.any():
                Relief(self.fit, overloaded, np.zeros_like(risky)).run(budget - count_moves(plan.steps))
            # That takes several moves, so the smoothed load has to be above the limit too.
            lasting = state.utilisation()[:, MEASURED] > state.policy.rebalancing.overload_percent / 100
            stuck = overloaded & (measures.excess(state) * lasting).any(axis=1)
            if stuck.any() and (left := budget - count_moves(plan.steps)) > 1:
                MakingWay(self.fit.changed(keeps_preferred_rules=True)).run(stuck, left)
            plan.commit()
