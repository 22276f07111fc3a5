"""Going through the nodes in one order, with the goals that will make the real moves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import NOWHERE, Mask
from trimtab.model.snapshot import Snapshot, Stage
from trimtab.planning.goals.base import Goal
from trimtab.planning.goals.drain import Drain
from trimtab.planning.goals.refill import Refill
from trimtab.planning.goals.returning import Return
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.results import Blocked, TourRequest
from trimtab.planning.state.outcome import outcome
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State


@dataclass(frozen=True)
class Wave:
    """One goal's plan, in which no workload moves twice."""

    before: Snapshot
    steps: list[Step]


@dataclass(frozen=True)
class Visit:
    nodes: list[int]
    waves: list[Wave]


class Rehearsal:
    def __init__(
        self, start: Snapshot, policy: PolicySpec, now: float, request: TourRequest, order: Sequence[int]
    ) -> None:
        self._policy, self._now = policy, now
        self.visits, self.blockers, self.not_returned = list[Visit](), list[Blocked](), list[Blocked]()
        self._waves: list[Wave] = []
        homes = dict(enumerate(start.workloads.node.tolist())) | dict(start.homes if start.maintenance else {})
        self.end = replace(start, homes=homes)
        waiting, nowhere = list(order), self._mask([])
        while waiting:
            # The short step comes first, since the workloads of that one move twice.
            most = (
                request.max_unavailable
                if self.visits or request.keep_order
                else (len(order) - 1) % request.max_unavailable + 1
            )
            nodes = self._drain(self._may_be_down_together(waiting, most), waiting)
            waiting = [node for node in waiting if node not in nodes]
            self._visit(nodes)
            if request.return_workloads:
                self.end, waves, self.not_returned = self._pursue(Return, Stage("", nowhere))
                self._waves += waves
        if not request.return_workloads:
            last = tuple(self.visits[-1].nodes if self.visits else ())
            self.end, self._waves, _ = self._pursue(Refill, Stage("", nowhere, refill_time=np.inf, last=last))
        if self._waves:
            self._visit([])

    @property
    def without_capacity(self) -> int:
        return _without_capacity(self.blockers)

    def _visit(self, nodes: list[int]) -> None:
        self.visits.append(Visit(nodes, self._waves))
        self._waves = []

    def _drain(self, nodes: list[int], waiting: list[int]) -> list[int]:
        """As many of the first nodes as the others have the capacity for."""
        while True:
            emptied = self._mask(nodes)
            end, waves, blocked = self._pursue(Drain, Stage("", self._mask(waiting) & ~emptied), emptied)
            blocked = [each for each in blocked if emptied[end.workloads.node[end.workloads.index[each.workload]]]]
            if len(nodes) == 1 or not _without_capacity(blocked):
                self.end = end
                self._waves += waves
                self.blockers += blocked
                return nodes
            nodes = nodes[: len(nodes) - max(len(nodes) // 4, 1)]

    def _pursue(
        self, kind: type[Goal], stage: Stage, draining: Mask | bool = False
    ) -> tuple[Snapshot, list[Wave], list[Blocked]]:
        """Where memory is in doubt, more may fit once the samples show the first moves."""
        was_draining, was_closed, waves = self.end.nodes.draining, self.end.nodes.closed_for_maintenance, []
        nodes = replace(self.end.nodes, draining=was_draining | draining, closed_for_maintenance=was_closed | draining)
        snapshot = replace(self.end, nodes=nodes, maintenance=stage)
        while True:
            state = State(snapshot, self._policy, self._now)
            goal = kind(state, StabilisationWindow(None, 0, self._now))
            goal.search()
            blocked = goal.blocked()
            if state.steps:
                waves.append(Wave(snapshot, state.steps))
                snapshot = outcome(state)
            if not (blocked and state.steps and state.workloads.doubt.any()):
                nodes = replace(snapshot.nodes, draining=was_draining, closed_for_maintenance=was_closed)
                return replace(snapshot, nodes=nodes), waves, blocked

    def _may_be_down_together(self, waiting: list[int], most: int) -> list[int]:
        """The next node, and the earliest others with which no Apart rule would have all its members on them."""
        snapshot, chosen = self.end, waiting[:1]
        rules = [rule for rule in snapshot.rules.all if rule.spec.type == "Apart"] if most > 1 else []
        hosts = [set(snapshot.workloads.node[np.append(rule.members, rule.away)].tolist()) for rule in rules]
        hosts = [each.difference(np.flatnonzero(snapshot.nodes.offline).tolist(), [NOWHERE]) for each in hosts]
        for node in waiting[1:]:
            if len(chosen) < most and not any(len(each) > 1 and each <= {*chosen, node} for each in hosts):
                chosen.append(node)
        return chosen

    def _mask(self, nodes: list[int]) -> Mask:
        return np.isin(np.arange(len(self.end.nodes)), nodes)


def _without_capacity(blockers: list[Blocked]) -> int:
    """How many fit nowhere. The other blockers cannot move at all, whatever the order."""
    return sum(each.impossible is not None for each in blockers)
