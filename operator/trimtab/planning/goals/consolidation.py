"""Consolidation: empty the least used nodes, and say which empty ones are free to switch off."""

from bisect import bisect_left
from dataclasses import replace
from itertools import compress

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import MEASURED_CPU, MEMORY, TOLERANCE, Mask, rank
from trimtab.planning.goals.base import BalancingGoal
from trimtab.planning.search.headroom import survives_node_loss
from trimtab.planning.search.packing import pack
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.measures import empty_nodes
from trimtab.planning.state.purpose import Purpose, Step, moves_of
from trimtab.planning.state.state import State

_MOST_TRIED = 10  # nodes in one plan


class Consolidation(BalancingGoal):
    name = "Consolidation"
    noun = "consolidation"

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        ceiling = min(policy.rebalancing.overload_percent, policy.consolidation.up_to_percent)
        return replace(
            super().purpose(policy), load_percent=ceiling, keeps_preferred_rules=True, keeps_gpu_nodes_free=True
        )

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        return f"Empties {state.nodes.names[step.sources[0]]}"

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        empty = empty_nodes(self.state) & self.state.policy.consolidation.enabled
        return [step for step in self.own(proposals) if empty[step.sources,].all()]

    def search(self) -> None:
        """Whole nodes, least important and least used first, if each frees one more. An uneven pool goes first."""
        state, nodes, settings = self.state, self.state.nodes, self.state.policy.consolidation
        if not settings.enabled:
            return
        use = state.utilisation()[:, [MEASURED_CPU, MEMORY]].max(axis=1)
        idle = np.flatnonzero(nodes.steady & ~empty_nodes(state) & (use < settings.below_percent / 100 - TOLERANCE))
        due = [n for n in idle[rank(use[idle])].tolist() if self.window.has_lasted(f"Consolidation/{nodes.names[n]}")]
        if not due or self.budget <= 0 or any(isinstance(g, BalancingGoal) and g.triggered for g in self.earlier):
            return
        fixed, free, tries = self.fit.blockers() != 0, _free_nodes(state).sum(), _MOST_TRIED
        for node in sorted(due, key=lambda node: state.workloads.importance[state.at == node].max(initial=0)):
            residents = np.flatnonzero(state.at == node)
            if not tries or len(residents) > self.budget or (fixed | state.claimed)[residents].any():
                continue
            tries -= 1
            targets = Targets(self.fit, nodes.steady & ~empty_nodes(state) & (np.arange(len(nodes)) != node))
            with state.savepoint() as attempt:
                left = pack(targets, self.fit.rules.preferred_bundles.split(residents.tolist()))
                if not left and (now_free := _free_nodes(state).sum()) > free:
                    free = now_free
                    if state.workloads.needs_approval[residents].any():  # Half of it would free nothing.
                        attempt.replace([Step.of(moves_of(attempt.steps), self.fit.purpose)])
                    attempt.commit()


def free_to_switch_off(state: State) -> tuple[str, ...]:
    return tuple(compress(state.nodes.names, _free_nodes(state))) if state.policy.consolidation.enabled else ()


def _free_nodes(state: State) -> Mask:
    """The empty nodes that the pool can do without. As many as its headroom needs are kept, the largest first."""
    empty = empty_nodes(state)
    if not empty.any() or not state.policy.consolidation.keep_headroom:
        return empty
    order = np.flatnonzero(empty)[rank(-state.nodes.allocatable[empty, MEMORY])]

    def without(kept: int) -> Mask:
        return np.isin(np.arange(len(empty)), order[kept:])

    return without(bisect_left(range(len(order)), True, key=lambda kept: survives_node_loss(state, without(kept))))
