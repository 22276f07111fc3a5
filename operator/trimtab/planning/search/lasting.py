"""Keeping Steady from chasing load that comes and goes: it evens out only the gaps that the usual load has too."""

from collections.abc import Callable, Sequence

import numpy as np

from trimtab.model.arrays import NOWHERE, TOLERANCE, Floats, Ints, Mask, count_by_node, sum_by_node
from trimtab.model.load_history import usual_seconds
from trimtab.planning.search.best_move import MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.objective import Objective
from trimtab.planning.search.peaks import Peaks
from trimtab.planning.search.priorities import moved_by
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State

# A workload is worth moving if its usual load is this share of the threshold, or else the average of its node.
_LARGE = 0.25
# Smaller ones are too if their node has no such workload to give, and together they carry this share of it.
_TOGETHER = 0.5


def usual_utilisation(state: State) -> Floats:
    """(nodes, 2), with every workload at its usual load.

    One that balancing has moved shifts to its new node as slowly as its usual load changes. So the gap that is left by
    the relief of an overload has to last, like any other.
    """
    workloads, count = state.workloads, len(state.nodes)
    if not workloads.has_varied or not (seconds := usual_seconds(state.policy.usage)):
        return state.utilisation()[:, :2]
    moving = workloads.moving.copy()
    moving[moved_by(step for step in state.steps if step.purpose.optional)] = True
    origin = np.where(moving, workloads.node, workloads.origin)
    share = np.where(moving, 1, np.exp(np.minimum(workloads.moved_time - state.now, 0) / seconds)) * (origin != NOWHERE)
    behind = (workloads.trend[:, :2] + workloads.to_usual) * share[:, None]
    shift = sum_by_node(state.at, workloads.to_usual - behind, count) + sum_by_node(origin, behind, count)
    return state.utilisation()[:, :2] + shift / state.nodes.capacity


def lasting_gaps(state: State, among: Mask) -> list[int]:
    """The balanced resources that are uneven at the usual load."""
    usual, policy = usual_utilisation(state)[among], state.policy.rebalancing
    return measures.passing(state, usual.min(axis=0), usual.max(axis=0), policy.threshold, policy.floor_percent / 100)


def _least_load(search: MoveSearch, columns: list[int]) -> Floats:
    """(nodes, columns): the usual load that makes a group worth moving.

    Shuffling a few small workloads cannot make up for a large one that is busy, however long it goes on.
    """
    groups, state, count = search.groups, search.groups.state, len(search.groups.state.nodes)
    threshold = state.policy.rebalancing.threshold * state.nodes.capacity[:, columns]
    loads, on_node = search.objective.load[:, columns], np.where(state.workloads.running, state.at, NOWHERE)
    average = sum_by_node(on_node, loads, count) / np.maximum(count_by_node(on_node, count), 1)[:, None]
    least = np.minimum(np.floor(average), _LARGE * threshold)

    # One in cooldown is waited for. One that is above the threshold by itself may never find a target.
    mobile = state.workloads.ordinary.copy()
    mobile[groups.leader] = True
    small, loads = loads < least[on_node], loads * mobile[:, None]
    suitable = sum_by_node(on_node, ~small * loads * (loads <= threshold[on_node]), count) > 0
    return np.where(suitable | (sum_by_node(on_node, small * loads, count) < _TOGETHER * threshold), least, 0)


class LastingGain:
    """A move has to narrow such a gap, and must not risk an overload at the workloads' recent peaks."""

    def __init__(self, groups: MigrationGroups, among: Mask, least_gain: Callable[[MoveSearch], Floats]) -> None:
        self._state = state = groups.state
        columns, policy = lasting_gaps(state, among), state.policy.rebalancing
        self._search = MoveSearch(groups, Objective(state, among, columns, usual=True), among)
        self._least_gain = least_gain(self._search)

        usual = usual_utilisation(state)[:, columns]
        gaps = usual[:, None] - usual > policy.threshold + TOLERANCE
        gaps &= usual[:, None] > policy.floor_percent / 100
        self._apart: Mask = np.asarray(gaps.any(axis=2))  # (sources, targets)

        least = _least_load(self._search, columns)[groups.source]
        self._large: Mask = np.asarray((self._search.load[:, columns] >= least).any(axis=1))

        self._peaks = Peaks(state)
        self._highest = self._peaks.loads(groups).max(axis=2)

    def checks(self) -> tuple[Mask, Callable[[Ints], Mask]]:
        """For the state as it is: the groups that may have a move, and a check of some as (groups, targets)."""
        search, peaks = self._search, self._peaks.utilisation().max(axis=2)
        leaving, arriving = search.terms(search.targets)
        ceilings, capacity = self._ceilings(peaks), self._peaks.capacity[search.targets, :, 0]

        def check(batch: Ints) -> Mask:
            sources = search.groups.source[batch]
            allowed = leaving[batch, None] - search.features[batch] @ arriving >= self._least_gain[batch, None]
            allowed &= self._apart[sources][:, search.targets] & self._large[batch, None]
            for column, needs in enumerate(self._highest[batch].T):
                after = peaks[search.targets, column] + needs[:, None] / capacity[:, column]
                allowed &= (after <= ceilings[sources, column, None]) | (needs[:, None] <= 0)
            return allowed

        viable = self._large & self._apart.max(axis=1)[search.groups.source]
        return viable & (search.most_gain(leaving, arriving) >= self._least_gain), check

    def favour(self, steps: Sequence[Step], groups: list[int]) -> bool:
        """Whether these steps, taken together, pass what each must pass by itself."""
        sources, targets = [step.sources[0] for step in steps], [step.targets[0] for step in steps]
        if not (self._apart[sources, targets] & self._large[groups]).any():
            return False
        before, ceiling = self._search.objective.value(), self._ceilings(self._highest_on(sources))
        with self._state.savepoint():
            self._state.apply(*steps)
            gain = before - self._search.objective.value()
            return bool(gain >= self._least_gain[groups].sum() and (self._highest_on(targets) <= ceiling).all())

    def _highest_on(self, nodes: list[int]) -> Floats:
        return self._peaks.utilisation()[nodes].max(axis=(0, 2))

    def _ceilings(self, peaks: Floats) -> Floats:
        """At the peaks, a target may pass overloadPercent only as far as the source does."""
        return np.maximum(peaks, self._state.policy.rebalancing.overload_percent / 100) + TOLERANCE
