"""What happened in one replay, and the figures by which policies are compared."""

from dataclasses import dataclass

import numpy as np

from trimtab.api.migration import MoveReason
from trimtab.model.arrays import TOLERANCE, Floats, Mask

# A move that takes a workload back to a node that it left within this time is a return.
RETURN_SECONDS = 6 * 3600


@dataclass(frozen=True)
class MadeMove:
    workload: str
    source: str
    target: str
    reason: MoveReason
    start: float
    end: float
    copied: int  # bytes
    returned: bool
    needed_approval: bool = False


@dataclass(frozen=True)
class Outcome:
    nodes: tuple[str, ...]
    times: Floats  # (steps,)
    seconds: Floats  # (steps,) how long each lasts
    utilisation: Floats  # (steps, nodes, 2) of CPU and memory, at the start of each step; 1 is all of a node
    active: Mask  # (nodes,) those that the imbalance is measured over
    moves: tuple[MadeMove, ...]  # those that were completed, by their end
    # The same replay, with long steps split where a move has ended. The totals come from it.
    finer: "Outcome | None" = None

    @property
    def copied(self) -> int:
        return sum(move.copied for move in self.moves)

    @property
    def returns(self) -> tuple[MadeMove, ...]:
        return tuple(move for move in self.moves if move.returned)

    def overloaded(self, percent: int) -> Mask:
        """(steps, nodes): where either resource is above it."""
        return np.asarray((self.utilisation > percent / 100 + TOLERANCE).any(axis=2))

    def overloaded_node_minutes(self, percent: int) -> float:
        finer = self.finer or self
        return float(finer.overloaded(percent).sum(axis=1) @ finer.seconds / 60)

    def imbalance(self) -> Floats:
        """(steps,): the largest gap between two nodes in either resource. It is the same measure for every method."""
        active = self.utilisation[:, self.active]
        return np.ptp(active, axis=1).max(axis=1) if self.active.any() else np.zeros(len(self.times))

    def mean_imbalance(self) -> float:
        finer = self.finer or self
        return float(np.average(finer.imbalance(), weights=finer.seconds))
