"""Refill: even the pool out after a maintenance has emptied its last nodes. It waits for no window or cooldown."""

import math
from dataclasses import replace

from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import MEMORY, Mask
from trimtab.planning.constraints.mobility import disrupted
from trimtab.planning.goals.base import Goal
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.search.local_search import LocalSearch
from trimtab.planning.search.quality import PlanScorer
from trimtab.planning.search.usable import usable_nodes
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Purpose, Step, count_moves
from trimtab.planning.state.state import State

# Just within the threshold will do. If the gap grows again, rebalancing sees to it.
_REST_SHARE = 0.9
# It moves no more than the last step's share of the workloads, or else one node's, plus this share of all.
_MOST_SHARE = 0.1


class Refill(Goal):
    name = "Refill"
    not_needed = "its maintenance is not running"

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        limit = policy.rebalancing.overload_percent
        return replace(Evenness.purpose(policy), goal=cls.name, cooldown=False, load_percent=limit)

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        return "Evens the pool out after a maintenance"

    @property
    def _since(self) -> float | None:
        return stage.refill_time if (stage := self.state.snapshot.maintenance) else None

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        return [] if self._since is None else self.own(proposals)

    def search(self) -> None:
        """Each workload moves once at most, so that it ends however the load changes. A disruption is a last resort."""
        state = self.state
        if self._since is None or state.policy.packs or any(m.goal == self.name for m in state.snapshot.migrations):
            return
        nodes, moved = usable_nodes(self.fit), state.workloads.moved_time > self._since
        budget = math.ceil(len(state.workloads) * (_MOST_SHARE + self._emptied_share(nodes))) - int(moved.sum())
        for barred in (moved | disrupted(state), moved):
            if columns := measures.uneven(state, nodes, state.policy.rebalancing.threshold, 0):
                left = budget - count_moves(self.own(state.steps))
                LocalSearch(self.fit, PlanScorer(state, nodes, set(columns), _REST_SHARE), left, barred).run()

    def _emptied_share(self, nodes: Mask) -> float:
        memory, stage = self.state.nodes.capacity[:, MEMORY] * nodes, self.state.snapshot.maintenance
        emptied = memory[list(stage.last if stage else ())].sum()
        return max(float(emptied / max(memory.sum(), 1)), 1 / max(int(nodes.sum()), 1))
