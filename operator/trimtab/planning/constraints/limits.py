"""The limits of all constraints as one table, so that a search can try many moves at once."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from trimtab.model.arrays import MEMORY, Floats, Ints, Mask
from trimtab.model.totals import Column
from trimtab.planning.constraints.base import ALL, Among, Group, Limit, Quota
from trimtab.planning.state.state import State

_FIRST = np.zeros(1, np.intp)


class Limits:
    """Needs and what is free have a column for each limit. A workload fits where no need exceeds what is free."""

    def __init__(self, state: State, by_constraint: Sequence[Sequence[Limit]], starts: bool) -> None:
        """A workload that `starts` needs its whole size, whatever it was last seen to use."""
        limits, numbers = [limit for own in by_constraint for limit in own], count()
        self._state, self.all, self._starts = state, limits, starts
        self.columns_of = [[next(numbers) for _ in own] for own in by_constraint]
        self.reasons = np.array([limit.reason for limit in limits], np.int8)
        self.adds_up = np.array([limit.column is not None for limit in limits])
        self._columns = np.array([limit.column or 0 for limit in limits])
        self._sizes = [(n, limit.resource) for n, limit in enumerate(limits) if limit.column is None]
        self._changing = [(n, limit.ceiling) for n, limit in enumerate(limits) if callable(limit.ceiling)]
        self._ceilings = np.column_stack([c() if callable(c := limit.ceiling) else c for limit in limits])

    def spare(self, nodes: Among = ALL) -> Floats:
        """(nodes, limits), and below 0 where a node is past one."""
        for column, ceiling in self._changing:
            self._ceilings[:, column] = ceiling()
        return self._ceilings[nodes] - self._state.totals.table[nodes].take(self._columns, axis=1) * self.adds_up

    def free(self, nodes: Among = ALL) -> Floats:
        """Never below 0: a node that is past a limit still takes what adds nothing to it."""
        return np.maximum(spare := self.spare(nodes), 0, out=spare)

    def short(self, group: Group, nodes: Among) -> dict[int, Mask]:
        """The nodes that have too little for a group, by the columns in which any has."""
        short = (self.needs(group) > self.free(nodes)).T.copy()
        return {column: short[column] for column in np.flatnonzero(short.any(axis=1)).tolist()}

    def free_memory(self) -> Floats:
        """(nodes,): what the sizes on each may still add."""
        return self.free()[:, (self._columns == Column.BOOKED_MEMORY).argmax()]

    def needs(self, workloads: Ints | Group, starts: Ints = _FIRST) -> Floats:
        """(groups, limits), for groups that begin at `starts` in the list of `workloads`."""
        workloads = np.asarray(workloads, np.intp)
        size, parts = self._state.workloads.size.take(workloads, axis=0), self._state.parts.table[workloads]
        if self._starts:
            parts[:, Column.CAUTIOUS_MEMORY] = size[:, MEMORY] * self._state.workloads.running[workloads]
        needs = self.needs_of(size, parts)
        if len(starts) == len(workloads):
            return needs
        return np.where(self.adds_up, np.add.reduceat(needs, starts), np.maximum.reduceat(needs, starts))

    def needs_of(self, size: Floats, parts: Floats) -> Floats:
        needs = parts.take(self._columns, axis=1)
        for column, resource in self._sizes:
            needs[:, column] = size[:, resource]
        return needs

    def needs_each(self, groups: Sequence[Group]) -> Floats:
        starts = np.cumsum([0, *map(len, groups)])[:-1]
        return self.needs([workload for group in groups for workload in group], starts)

    def times(self, needs: Floats, free: Floats) -> Floats:
        """How often needs fit within each limit. The two broadcast."""
        takes = needs * self.adds_up
        return np.where(takes > 0, np.floor(free / np.where(takes > 0, takes, 1)), np.where(needs <= free, np.inf, 0))

    def places(self, needs: Floats, free: Floats) -> Floats:
        """(groups, nodes): how often each fits within all limits."""
        places = np.where(within(needs, free), np.inf, 0)
        for column in np.flatnonzero(self.adds_up):
            takes = needs[:, column] > 0
            places[takes] = np.minimum(places[takes], np.floor(free[:, column] / needs[takes, column, None]))
        return places

    def could_fit(self, needs: Floats, nodes: Among | Mask) -> bool:
        """False if these needs add up to more than the nodes have that could take any of them."""
        free = self.free()[nodes]
        usable = free[(free >= needs.min(axis=0)).all(axis=1)]
        return bool((needs.sum(axis=0) <= usable.sum(axis=0))[self.adds_up].all())

    def quotas(self, workloads: Ints, certain: bool) -> list[Quota]:
        changing = dict(self._changing) if certain and self._state.allocations.pinned.any() else {}
        needs, spare, each_node = self.needs(workloads, workloads), self.spare(), np.arange(len(self._ceilings))
        return [Quota(needs[:, n], spare[:, n], each_node) for n in np.flatnonzero(self.adds_up) if n not in changing]


def within(needs: Floats, free: Floats) -> Mask:
    """(groups, nodes): where each group has enough."""
    fits, needs, free = np.ones((len(needs), len(free)), bool), needs.T.copy(), free.T.copy()
    for column in (needs.max(axis=1, initial=0) > free.min(axis=1, initial=np.inf)).nonzero()[0].tolist():
        fits &= needs[column, :, None] <= free[column]
    return fits
