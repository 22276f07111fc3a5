"""Whether a node takes a workload. The check that refuses also gives the reason, so the two cannot disagree."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from trimtab.api.migration import MoveReason
from trimtab.model.arrays import CPU, MEASURED_CPU, MEMORY, NOWHERE, Floats, Ints, Mask
from trimtab.planning.refusals import Refusal, Verdicts
from trimtab.planning.trial import BOOKED, HELD, TREND, Step, Trial


class Purpose(Enum):
    PLACE = auto()
    MOVE = auto()
    BALANCE = auto()  # a move that must also leave the target below overloadPercent


# The columns of needs and of room. A workload fits where no need exceeds its room.
_LIMITS = np.array(
    [Refusal.CORES, Refusal.MEMORY, Refusal.MEMORY, Refusal.CPU, Refusal.MEMORY_IN_USE, *[Refusal.OVERLOAD] * 4],
    np.int8,
)
_LARGEST = slice(0, 2)  # A bundle needs its largest member's amount of these, and the sum of the others.
_USED = [
    BOOKED.start + MEMORY,
    BOOKED.start + CPU,
    HELD.start + MEMORY,
    *(reading.start + column for reading in (HELD, TREND) for column in (MEASURED_CPU, MEMORY)),
]


def purpose_of(reason: MoveReason, trial: Trial) -> Purpose:
    return Purpose.BALANCE if reason != "Manual" and trial.policy.rebalancing.method == "Steady" else Purpose.MOVE


class Fit:
    """The checks for one purpose, which follow their trial as it changes."""

    def __init__(self, trial: Trial, purpose: Purpose) -> None:
        self.trial, self.purpose = trial, purpose
        nodes, policy = trial.nodes, trial.policy
        self.closed = np.select(
            [
                ~nodes.valid,
                nodes.offline,
                nodes.draining,
                nodes.cordoned,
                nodes.maintenance,
                nodes.stale,
                nodes.unsized,
            ],
            range(Refusal.INVALID, Refusal.UNSIZED + 1),
            Refusal.NONE,
        ).astype(np.int8)

        def limit(amount: Floats, percent: int | None) -> Floats:
            return np.full(len(nodes), np.inf) if percent is None else np.floor(amount * percent / 100)

        memory = limit(nodes.allocatable[:, MEMORY], policy.overcommit.memory_percent)
        ceiling = policy.rebalancing.overload_percent if purpose is Purpose.BALANCE else None
        self._limits = np.column_stack(
            [
                nodes.capacity[:, CPU],
                memory,
                memory,
                limit(nodes.allocatable[:, CPU], policy.overcommit.cpu_percent),
                limit(nodes.capacity[:, MEMORY], 100 if policy.usage.basis == "Dynamic" else None),
                *(limit(nodes.capacity[:, resource], ceiling) for resource in (CPU, MEMORY) * 2),
            ]
        )

    def room(self) -> Floats:
        """(nodes, limits). Never below 0: a node that is past a limit still takes what adds nothing to it."""
        room = self._limits.copy()
        room[:, _LARGEST.stop :] -= self.trial.totals[:, _USED]
        return np.maximum(room, 0, out=room)

    def needs(self, workloads: Ints, starts: Ints) -> Floats:
        """(bundles, limits), for bundles that begin at `starts` in the list of `workloads`."""
        size, parts = self.trial.workloads.size[workloads], self.trial.parts[workloads]
        if self.purpose is Purpose.PLACE:
            parts[:, HELD.start + MEMORY] = size[:, MEMORY] * self.trial.workloads.running[workloads]
        if len(starts) == len(workloads):
            return np.hstack([size, parts[:, _USED]])
        return np.hstack([np.maximum.reduceat(size, starts), np.add.reduceat(parts[:, _USED], starts)])

    def restrictions(self, workloads: Sequence[int]) -> Verdicts:
        """What bars each node for these workloads, room aside."""
        verdicts: Verdicts = self.closed.copy()
        for workload in workloads:
            if (matching := self.trial.matching(workload)) is not None:
                verdicts[~matching & (verdicts == 0)] = Refusal.SELECTOR
        if self.purpose is not Purpose.PLACE:
            verdicts[[node for node in self.trial.at[list(workloads)] if node != NOWHERE]] = Refusal.SOURCE
        return verdicts

    def verdicts(self, workloads: Sequence[int]) -> Verdicts:
        """For each node, the first reason not to take these workloads together."""
        verdicts = self.restrictions(workloads)
        short = self.needs(np.array(workloads), np.zeros(1, np.intp)) > self.room()
        return np.where((verdicts == 0) & short.any(axis=1), _LIMITS[short.argmax(axis=1)], verdicts)

    def refusal(self, step: Step) -> Refusal:
        """Why a step cannot be taken now, if it cannot."""
        by_target = defaultdict(list)
        for workload, _, target in step.moves():
            by_target[target].append(workload)
        found = (self.verdicts(workloads)[target] for target, workloads in by_target.items())
        return list(Refusal)[next(filter(None, found), 0)]


def within(needs: Floats, room: Floats) -> Mask:
    """(bundles, nodes): where each bundle has room."""
    fits = np.ones((len(needs), len(room)), bool)
    for column in np.flatnonzero(needs.max(axis=0, initial=0) > room.min(axis=0, initial=np.inf)):
        fits &= needs[:, column, None] <= room[:, column]
    return fits
