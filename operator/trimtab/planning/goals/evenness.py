"""Evenness: bring the nodes' loads closer together by the policy's method, without giving up headroom."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import Mask
from trimtab.planning.goals.base import BalancingGoal, Goal
from trimtab.planning.goals.overload import Overload
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.search.headroom import survives_node_loss
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.search.proxmox import ProxmoxMethod
from trimtab.planning.search.quality import Quality
from trimtab.planning.search.steady import SteadyMethod
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Purpose, Step, count_moves
from trimtab.planning.state.state import State

_HEADROOM_TRIES = 3  # searches, each without the workloads whose moves gave up headroom in the last


class Evenness(BalancingGoal):
    name = "Imbalance"
    evens_load = True

    def __init__(self, state: State, window: StabilisationWindow, earlier: Sequence[Goal] = ()) -> None:
        super().__init__(state, window, earlier)
        method = state.policy.rebalancing.method
        self._method = SteadyMethod(self.fit) if method == "Steady" else ProxmoxMethod(self.fit, method)
        confirmed = {trigger: self._method.confirmed(trigger) for trigger in self._method.triggers}
        self._due = [trigger for trigger in confirmed if window.due(trigger, confirmed[trigger])]
        self.awaits_samples = not all(confirmed.values())
        self.triggered, self.due, self._searched = bool(self._method.triggers), bool(self._due), False

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        return replace(super().purpose(policy), keeps_preferred_rules=True, keeps_preferred_nodes=True)

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        return "Reduces the imbalance"

    def hot_nodes(self) -> Mask:
        return self._method.hot_nodes()

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        state, own = self.state, self.own(proposals)
        if not self._method.worthwhile(own):
            return []
        # Headroom that a plan passes through half-way is not the pool's own, and no reason to leave the plan half done.
        if self._has_begun(own) or survives_node_loss(state):
            return own
        with state.without(own):
            return [] if survives_node_loss(state) else own

    def search(self) -> None:
        if self.due and not self._searched and (budget := self.budget) > 0:
            with self.state.savepoint() as plan:
                plan.replace(self._keeping_headroom(budget))
                plan.commit()
        self._searched = True

    def shortfall(self, added: list[Step]) -> Quality | int:
        if isinstance(self._method, SteadyMethod) and self.due:
            return self._method.quality(self._due, added, self.budget + count_moves(added))
        return 0

    def wants_first(self, added: list[Step]) -> bool:
        """Overload relief is limited by the free capacity. Balancing first may free more, and give a better plan."""
        if self.state.workloads.has_varied:  # Then only relief goes by the newest samples and the peaks.
            return False
        # Where relief was complete, it has spared the important workloads, and a more even pool is no reason not to.
        spares = self.state.workloads.importance.any() and not measures.excess(self.state).any()
        return {step.purpose.goal for step in added} == {Overload.name, self.name} and not spares

    def search_first(self) -> None:
        """Steps that relieve overload get the reason Overload."""
        [overload] = (goal for goal in self.earlier if isinstance(goal, Overload))
        with self.state.savepoint() as plan:
            self.search()
            for step in plan.rollback():
                self.state.apply(replace(step, purpose=overload.fit.purpose) if overload.relieves(step) else step)
            plan.commit()

    def _keeping_headroom(self, budget: int) -> list[Step]:
        state, barred, safe = self.state, np.zeros(len(self.state.workloads), bool), list[Step]()

        def survives(steps: list[Step]) -> bool:
            with state.savepoint():
                state.apply(*steps)
                return survives_node_loss(state)

        for attempt in range(_HEADROOM_TRIES):
            with state.savepoint() as plan:
                state.apply(*safe)
                self._method.even_out(self._due, budget - count_moves(safe), barred)
                steps = plan.steps
            if attempt and steps == safe:
                break
            if not steps or survives(steps) or not (attempt or survives([])):  # There may be none to give up.
                return steps
            # Keep each step that keeps the headroom, and try others in the place of the rest.
            for step in steps[len(safe) :]:
                if len(more := in_safe_order(state, [*safe, step])) > len(safe) and survives(more):
                    safe = more
                else:
                    barred[step.workloads,] = True
        self.kept_headroom = True
        return safe

    def _has_begun(self, steps: list[Step]) -> bool:
        state, names = self.state, {name for step in steps for name in step.migrations}
        proposed = min(m.first_seen_time or state.now for m in state.snapshot.migrations if m.name in names)
        return bool(state.workloads.moving.any() or (state.workloads.moved_time > proposed).any())
