"""Ending an overload whose workloads are too large for any node as it is: others leave a target first."""

from collections.abc import Iterator

import numpy as np

from trimtab.model.arrays import MEASURED, TOLERANCE, Floats, Ints, Mask
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.best_move import barred_origins
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.priorities import disturbance, moved_by
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step, count_moves

# How many of each are tried, the most promising first.
_SOURCES, _MOVERS, _TARGETS, _BYSTANDERS = 8, 2, 6, 16
_MOST_LEAVING = 2  # steps that make way for one


class MakingWay:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._state, state = fit, fit.state, fit.state
        self._groups = groups = MigrationGroups(fit, state.nodes.known & ~state.nodes.unsettled & ~state.nodes.draining)
        self._loads = groups.total(state.workloads.load)[:, MEASURED]
        self._origin = barred_origins(state)[groups.leader]

    def run(self, sources: Mask, budget: int) -> None:
        """Apply steps of `budget` moves at most."""
        excess = measures.excess(self._state).sum(axis=1) * sources
        for source in np.argsort(-excess, kind="stable")[: min(_SOURCES, np.count_nonzero(excess))].tolist():
            ways = [steps for steps in self._ways(source) if count_moves(steps) <= budget]
            steps = min(
                ways, key=lambda steps: (disturbance(self._state, moved_by(steps))[0], count_moves(steps)), default=[]
            )
            self._state.apply(*steps)
            budget -= count_moves(steps)

    def _ways(self, source: int) -> Iterator[list[Step]]:
        """Each ends with one step that ends the overload."""
        groups, limits = self._groups, self._fit.limits
        movers = self._on(source)
        shares = self._loads[movers] / self._state.nodes.capacity[source]
        enough = (shares >= measures.excess(self._state)[source] - TOLERANCE).all(axis=1)
        order = np.lexsort((shares.sum(axis=1), groups.importance[movers]))
        for mover in movers[order[enough[order]]][:_MOVERS].tolist():
            needs = groups.needs[mover]
            lacking = self._lack(mover, slice(None)) / np.maximum(needs, 1)
            possible = self._open_to(np.array([mover]))[0] & (self._fit.restrictions(groups.members(mover)) == 0)
            targets = np.flatnonzero(possible & ~lacking[:, ~limits.adds_up].any(axis=1))
            for target in targets[np.argsort(lacking[targets].max(axis=1), kind="stable")[:_TARGETS]].tolist():
                if steps := self._way(mover, target):
                    yield steps

    def _way(self, mover: int, target: int) -> list[Step]:
        state, groups = self._state, self._groups
        with state.savepoint() as attempt:
            while len(attempt.steps) < _MOST_LEAVING and (step := self._bystander(mover, target)):
                state.apply(step)
                if groups.permitted(mover)[target]:
                    return [*attempt.steps, groups.step(mover, target)]
        return []

    def _bystander(self, mover: int, target: int) -> Step | None:
        """The one that frees most of what is lacking, to the node that it leaves least full."""
        state, groups, there = self._state, self._groups, self._on(target)
        if not (lack := self._lack(mover, target)).any():
            return None
        frees = np.minimum(groups.needs[there][:, lack > 0] / lack[lack > 0], 1).mean(axis=1)
        order = np.lexsort((groups.needs[there][:, lack > 0].sum(axis=1), groups.importance[there], -frees))
        there = there[order[frees[order] > 0]][:_BYSTANDERS]
        allowed = groups.targets(there) & self._open_to(there)
        allowed[:, groups.source[mover]] = False
        for group, nodes in zip(there.tolist(), allowed, strict=True):
            if nodes.any():
                after = (measures.newest(state) + self._loads[group] / state.nodes.capacity).max(axis=1)
                return groups.step(group, int(np.where(nodes, after, np.inf).argmin()))
        return None

    def _on(self, node: int) -> Ints:
        return np.flatnonzero((self._groups.source == node) & self._groups.free())

    def _open_to(self, groups: Ints) -> Mask:
        nodes = np.arange(len(self._state.nodes))
        elsewhere = (self._origin[groups, None] != nodes) & (self._groups.source[groups, None] != nodes)
        return np.asarray(elsewhere & self._state.nodes.steady)

    def _lack(self, group: int, nodes: int | slice) -> Floats:
        """By how much these nodes are short of each limit for a group."""
        needs = self._groups.needs[group]
        return np.maximum(needs - self._fit.limits.spare()[nodes], 0) * (needs > 0)
