"""Finding Steady's best next move without scoring every workload on every node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.api.quantities import GIB
from trimtab.model.arrays import MEMORY, NOWHERE, Floats, Ints, Mask
from trimtab.planning.constraints.limits import within
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.objective import Objective
from trimtab.planning.state.state import State

# Every move is charged as if it copied this much more memory, for the risk and attention that any move costs.
MOVE_OVERHEAD_BYTES = 512 * GIB

# For this many cooldowns, a workload is not sent back to where balancing took it from, so that none bounces.
RETURN_COOLDOWNS = 12

_BATCH = 1 << 13  # moves scored at once
_MOST_ASKED = 200  # groups that one search asks singly, before it bounds them kind by kind
DIGITS = 13  # Summation order changes the last bits. Scores are rounded, so that ties stay ties.


@dataclass(frozen=True)
class Choice:
    group: int
    target: int
    score: float


def no_return_until(state: State) -> Floats:
    """(workloads,): until then, each is not sent back to where balancing has taken it from."""
    return state.workloads.moved_time + RETURN_COOLDOWNS * state.policy.rebalancing.cooldown_seconds


def barred_origins(state: State) -> Ints:
    """(workloads,): the node that each is not sent back to, or NOWHERE."""
    return np.where(state.now < no_return_until(state), state.workloads.origin, NOWHERE)


class MoveSearch:
    def __init__(self, groups: MigrationGroups, objective: Objective, targets: Mask) -> None:
        state = groups.state
        self.groups, self.objective = groups, objective
        self.targets: Ints = np.flatnonzero(targets & (groups.fit.closed == 0))
        self.load = groups.total(objective.load)
        self.whole = groups.total(state.workloads.whole)
        self.copied = groups.total(state.workloads.load)[:, MEMORY]
        self.cost: Floats = groups.count + self.copied / MOVE_OVERHEAD_BYTES
        self.origin = barred_origins(state)[groups.leader]
        self._linear, quadratic = objective.group_features(self.load, self.whole)
        self.features = np.hstack([self._linear, quadratic])
        self._asked, self._by_kind = 0, False
        self._curvatures = objective.curvatures()
        self._source_curvature = (quadratic * self._curvatures[groups.source]).sum(axis=1)

    def best(
        self,
        among: Mask,
        least_gain: Floats | float,
        bonus: Floats | float = 0,
        checks: Sequence[Callable[[Ints], Mask]] = (),
    ) -> Choice | None:
        """The move with the highest (gain + bonus) / cost, of those that fit and gain at least `least_gain`.

        `checks` may rule out more, as (groups, targets). Groups are scored in the order of what they could gain at
        most, until none that is left could win.
        """
        if not len(self.targets):
            return None
        groups = self.groups
        leaving, arriving = self.terms(self.targets)
        self._asked = 0
        most_gain = self._most_gain_by_kind(leaving, arriving) if self._by_kind else self.most_gain(leaving, arriving)
        viable = np.flatnonzero(among & groups.free() & (most_gain >= least_gain))
        if not len(viable):
            return None
        bonus, least_gain = (
            each if isinstance(each, np.ndarray) else np.full(len(groups), each) for each in (bonus, least_gain)
        )
        bounds = np.round((most_gain[viable] + bonus[viable]) / self.cost[viable], DIGITS)
        order = np.argsort(-bounds, kind="stable")
        free, rows = groups.fit.limits.free(self.targets), max(8, _BATCH // len(self.targets))
        best: Choice | None = None
        for first in range(0, len(order), rows):
            if best is not None and bounds[order[first]] <= best.score:
                break
            if self._asked > _MOST_ASKED and not self._by_kind:
                self._by_kind = True
                return self.best(among, least_gain, bonus, checks)
            batch = np.sort(viable[order[first : first + rows]])
            gains = leaving[batch, None] - self.features.take(batch, axis=0) @ arriving
            possible = (gains >= least_gain[batch, None]) & (groups.source[batch, None] != self.targets)
            possible &= within(groups.needs.take(batch, axis=0), free) & (self.origin[batch, None] != self.targets)
            for check in checks:
                possible &= check(batch)
            scores = np.round((gains + bonus[batch, None]) / self.cost[batch, None], DIGITS)
            best = self._pick(batch, np.where(possible, scores, -np.inf), best)
        return best

    def most_gain(self, leaving: Floats, arriving: Floats) -> Floats:
        """(groups,): no move of a group gains more than this."""
        return leaving - self.features @ arriving.min(axis=1, initial=np.inf)

    def gains(self, groups: Ints, nodes: Ints) -> Floats:
        """(groups, nodes): what each move would gain by itself, whether or not it fits."""
        leaving, arriving = self.terms(nodes)
        return leaving[groups, None] - self.features[groups] @ arriving

    def terms(self, nodes: Ints) -> tuple[Floats, Floats]:
        """What each group's leaving gains, and what each feature's arriving costs on these nodes."""
        slopes = self.objective.slopes()
        leaving = np.einsum("ij,ij->i", self._linear, slopes.take(self.groups.source, axis=0)) - self._source_curvature
        return leaving, np.concatenate([slopes, self._curvatures], axis=1).take(nodes, axis=0).T

    def _most_gain_by_kind(self, leaving: Floats, arriving: Floats) -> Floats:
        """A closer bound, for a pool whose best targets are barred to most groups, as by one large rule."""
        groups, most_gain, free = self.groups, self.most_gain(leaving, arriving), self.groups.free()
        for alike in (alike for each in groups.alike if len(alike := each[free[each]])):
            allowed = groups.fit.restrictions(groups.members(alike[0]))[self.targets] == 0
            most_gain[alike] = leaving[alike] - self.features[alike] @ arriving[:, allowed].min(axis=1, initial=1e30)
        return most_gain

    def _pick(self, batch: Ints, scores: Floats, best: Choice | None) -> Choice | None:
        """Selectors and rules are costly to ask, so only a group that is about to win is asked."""
        unasked, tops = self.groups.special[batch], scores.max(axis=1)
        while True:
            row = int(tops.argmax())
            if tops[row] <= (best.score if best else -np.inf):
                return best
            if not unasked[row]:
                return Choice(int(batch[row]), int(self.targets[scores[row].argmax()]), float(tops[row]))
            unasked[row], self._asked = False, self._asked + 1
            permitted = self.groups.permitted(batch[row])
            usable = np.zeros_like(permitted)
            usable[self.targets] = permitted[self.targets] & (scores[row] > -np.inf)
            scores[row, ~self.groups.untried(batch[row], usable)[self.targets]] = -np.inf
            tops[row] = scores[row].max()
