"""Which of two plans evens a pool out better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.model.arrays import CPU, MEMORY, Floats, Mask
from trimtab.planning.search.best_move import MOVE_OVERHEAD_BYTES
from trimtab.planning.search.objective import Objective
from trimtab.planning.search.priorities import moved_by
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State

# A plan goes on until the gap is this share of the threshold, so that small drifts do not set off the next one.
REST_SHARE = 0.5
# Open proposals stay until the gap is down to this share, so that they do not flicker.
KEEP_SHARE = REST_SHARE / 2
# Between plans that spend their budget, one percent more memory copied must buy this many percent less spread.
_MEMORY_PRICE = 0.28
# Or this many percent more progress, if that is less. In a large pool, no plan changes the spread by much.
_PROGRESS_PRICE = 0.4
# A less important move does the job of another if it gains this share as much, or ends within the threshold.
NEARLY = 0.75
# Each move is charged this share of its least gain, so a plan is better without one that the others left less to gain.
CHARGE = 0.5
_LEAST_GAIN = 1e-10


@dataclass(frozen=True)
class Quality:
    at_rest: bool
    spent: bool  # it uses its whole budget
    moves: int
    copied: float
    spread: float  # its logarithm
    price: float  # of the logarithm of `copied`

    def __lt__(self, other: "Quality") -> bool:
        """Less is better: of plans that come to rest the cheapest, and of the others the most even."""
        if self.at_rest != other.at_rest:
            return self.at_rest
        # A plan with budget left gains nothing by copying less: the next plan would undo it for the more even one.
        price = min(self.price, other.price) if self.spent and other.spent and not self.at_rest else 0
        evener = round(other.spread - self.spread + price * math.log((other.copied + 1) / (self.copied + 1)), 6)
        cheaper = round(other.moves - self.moves + (other.copied - self.copied) / MOVE_OVERHEAD_BYTES, 6)
        return ((cheaper, evener) if self.at_rest else (evener, cheaper)) > (0, 0)


class PlanScorer:
    """Measures the state against the aim of evening out `columns` `among` some nodes."""

    def __init__(self, state: State, among: Mask, columns: set[int], rest_share: float = REST_SHARE) -> None:
        self._state, self.among, self._columns = state, among, columns
        self.objective = Objective(state, among, measures.balanced_columns(state))
        self._start, self._typical = self.objective.value(), state.nodes.capacity[among].mean(axis=0)
        self.threshold, self._floor = state.policy.rebalancing.threshold, state.policy.rebalancing.floor_percent / 100
        self._rest = self.threshold * rest_share

    def least_gain(self, cpu: Floats, memory: Floats, whole: Floats) -> Floats:
        """Moving a share `a` across a gap `g` gains 2a(g - a). That `g - a` must be a quarter of the threshold, so
        that a large workload is not copied for a tiny gain, and noise in the samples cannot send one back."""
        shares = np.maximum(cpu / self._typical[CPU] + whole, memory / self._typical[MEMORY])
        return np.maximum(shares * self.threshold / 2, _LEAST_GAIN)

    def past_threshold(self) -> bool:
        return bool(measures.uneven(self._state, self.among, self.threshold, self._floor))

    def still_uneven(self) -> list[int]:
        """The resources still to be evened out. One that the plan itself pushes past the threshold joins them."""
        lowest, highest = measures.extremes(self._state, self.among)
        passed = measures.passing(self._state, lowest, highest, self.threshold, self._floor)
        uneven = measures.passing(self._state, lowest, highest, self._rest, 0)
        return [column for column in uneven if column in self._columns or column in passed]

    def quality(self, steps: Sequence[Step], budget: int) -> Quality:
        """Of the state, which these steps have led to."""
        workloads, moved = self._state.workloads, moved_by(steps)
        copied = workloads.load[moved, MEMORY]
        charge = self.least_gain(workloads.trend[moved, CPU], copied, workloads.whole[moved]).sum() * CHARGE
        spread, start = (math.log(value + _LEAST_GAIN) / 2 for value in (self.objective.value() + charge, self._start))
        price = min(_MEMORY_PRICE, _PROGRESS_PRICE * max(start - spread, 0))
        return Quality(not self.still_uneven(), len(moved) >= budget, len(moved), float(copied.sum()), spread, price)
