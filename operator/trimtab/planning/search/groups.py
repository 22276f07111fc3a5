"""What balancing may move, as arrays: single workloads, and bundles that stay together."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.constraints.limits import within
from trimtab.planning.constraints.mobility import failed_targets
from trimtab.planning.state.purpose import Step


class MigrationGroups:
    """Sorted by the name of their first member. A group is free until a step claims it."""

    def __init__(self, fit: Fit, sources: Mask, movable: Mask | None = None) -> None:
        """Of the workloads on `sources` that are `movable`: by default, those that may move now."""
        self.fit, self.state, state = fit, fit.state, fit.state
        here = state.on(sources)
        movable, leader = (fit.blockers() == 0 if movable is None else movable) & here, np.arange(len(here))
        ties = fit.rules.preferred_bundles if fit.purpose.keeps_preferred_rules else fit.rules.bundles
        for bundle in ties.split(filter(here.item, ties.of), state.at):
            leader[bundle], movable[bundle] = bundle[0], movable[bundle].all()
        members = np.flatnonzero(movable)
        self._members = members[np.argsort(leader[members], kind="stable")]
        self._starts = np.flatnonzero(leader[self._members] == self._members)
        self.leader: Ints = self._members[self._starts]
        self.source: Ints = state.at[self.leader]
        self.count: Ints = np.diff(self._starts, append=len(self._members))
        self.needs = fit.limits.needs(self._members, self._starts)
        # Only these have to be asked one by one where they may go.
        self.special: Mask = self.total(fit.concerned | ~state.workloads.ordinary) > 0

    def __len__(self) -> int:
        return len(self.leader)

    @cached_property
    def alike(self) -> list[Ints]:
        """The special groups that are of one kind and on one node, where there are several."""
        found = defaultdict[Hashable, list[int]](list)
        for group in np.flatnonzero(self.special).tolist():
            found[self.source.item(group), *map(self.fit.kind, self.members(group))].append(group)
        return [np.array(groups) for groups in found.values() if len(groups) > 1]

    @cached_property
    def importance(self) -> Ints:
        """That of each group's most important member."""
        return np.maximum.reduceat(self.state.workloads.importance[self._members], self._starts)

    def members(self, group: int) -> Group:
        first = self._starts[group]
        members: list[int] = self._members[first : first + self.count[group]].tolist()
        return members

    def step(self, group: int, target: int) -> Step:
        return self.state.step(self.members(group), int(target), self.fit.purpose)

    def total(self, values: Floats | Mask) -> Floats:
        """Sum a quantity of the workloads over each group."""
        chosen = values[self._members].astype(float)
        return chosen if len(self._starts) == len(self._members) else np.add.reduceat(chosen, self._starts)

    def free(self) -> Mask:
        return ~self.state.claimed[self.leader]

    def permitted(self, group: int) -> Mask:
        """Where a group may go now, by all constraints."""
        return self.fit.reasons(self.members(group)) == 0

    def untried(self, group: int, usable: Mask) -> Mask:
        """The usable nodes without those that a move of the group failed to reach, as long as one is left."""
        usable = usable.copy()
        for member in self.members(group):
            for node in reversed(failed_targets(self.state, member)):
                usable[node] &= usable.sum() == 1
        return usable

    def targets(self, groups: Ints) -> Mask:
        """(groups, nodes): where each may go."""
        allowed = within(self.needs[groups], self.fit.limits.free()) & (self.fit.closed == 0)
        allowed[np.arange(len(groups)), self.source[groups]] = False
        for row in np.flatnonzero(self.special[groups] & allowed.any(axis=1)):
            allowed[row] = self.untried(groups[row], allowed[row] & self.permitted(groups[row]))
        return allowed
