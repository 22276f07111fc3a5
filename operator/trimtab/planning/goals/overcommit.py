"""Overcommit: bring a node that is above an overcommit limit, as after a drain, back under it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trimtab.model.arrays import MEMORY, Floats, Mask, sum_by_node
from trimtab.planning.constraints.base import Reasons
from trimtab.planning.constraints.capacity import OVERCOMMIT_COLUMNS, overcommit_limits
from trimtab.planning.goals.base import BalancingGoal, Goal, moves_left
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.search.priorities import moved_by
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Step, count_moves
from trimtab.planning.state.state import State


class Overcommit(BalancingGoal):
    """Every target stays within its own limits, so each move lowers the pool's excess and none can be undone."""

    name = "Overcommit"
    noun = "overcommit"
    not_needed = "its source would be within its overcommit limits without it"

    def __init__(self, state: State, window: StabilisationWindow, earlier: Sequence[Goal] = ()) -> None:
        super().__init__(state, window, earlier)
        self.stays: dict[int, str] = {}  # why the search left a node above a limit, where it knows

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        return f"Reduces the overcommit of {state.nodes.names[step.sources[0]]}"

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        """As when they were planned, later goals' moves do not count."""
        counted = {self.name, *(goal.name for goal in self.earlier)}
        with self.state.without([step for step in proposals if step.purpose.goal not in counted]):
            return self._keep_needed(self.own(proposals)) if self.state.policy.rebalancing.resources else []

    def search(self) -> None:
        """The nodes that are furthest above go first."""
        state, over = self.state, np.maximum(self._over(), 0)
        shares = (over / state.nodes.capacity).max(axis=1) * state.nodes.scored
        self.stays = {}
        for node in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist():
            if why := self._obstacle(node, over[node] > 0) or self._relieve(node):
                self.stays[node] = why

    def shortfall(self, added: list[Step]) -> float:
        return round(float((np.maximum(self._over(), 0) / self.state.nodes.capacity)[self.state.nodes.scored].sum()), 9)

    def excess(self, node: int) -> Floats:
        """(2,): by how much a node is above its limits."""
        return np.maximum(self._over()[node], 0)

    def budget_spent(self) -> str:
        limits = moves_left(self.state)
        return f"It waits, because {min(limits, key=limits.__getitem__)} allows no more moves."

    def _obstacle(self, node: int, above: Mask) -> str | None:
        state, policy = self.state, self.state.policy.rebalancing
        if not policy.resources:
            return "Nothing moves for that, because rebalancing.resources is empty."
        if policy.mode == "Paused":
            return "Nothing moves for that, because rebalancing.mode is Paused."
        if not state.nodes.known[node]:
            return "Nothing moves for that while its load is unknown."
        if state.nodes.draining[node] or self._is_draining:
            return "Nothing moves for that until the drain is over."
        # Moves would only fill the last nodes that still take workloads.
        if (above & self._pool_is_above).any():
            return "So is the pool as a whole, and nothing moves for that. Raise the limit, or add a node."
        if not self.window.due(f"Overcommit/{state.nodes.names[node]}"):
            return f"Moves are planned if that lasts for holdSeconds ({policy.hold_seconds})."
        return self.budget_spent() if self.budget <= 0 else None

    @cached_property
    def _is_draining(self) -> bool:
        """A drain that can go no further does not count."""
        state, draining = self.state, np.append(self.state.nodes.draining, False)
        left = draining[state.workloads.node] & ~draining[state.at]
        return bool(state.reservations or left.any())

    @cached_property
    def _pool_is_above(self) -> Mask:
        """(2,): what is free counts only on the nodes that take workloads."""
        nodes, over = self.state.nodes, self._over()
        closed = nodes.known & ~nodes.open & ~nodes.draining
        return over[nodes.open].sum(axis=0) + np.maximum(over[closed], 0).sum(axis=0) > 0

    def _relieve(self, node: int) -> str | None:
        """Preferred rules give way only where that helps, and then so does the order of importance."""
        state, best, least = self.state, list[Step](), self._share(node)
        attempts = [(True, True)] * bool(self.fit.rules.preferred.all) + [(False, True)]
        for keeps, by_importance in attempts + [(False, False)] * bool(state.workloads.importance.any()):
            with state.savepoint():
                steps = self._keep_needed(self._take_off(node, keeps, by_importance))
                if (left := self._share(node)) < least:
                    best, least = steps, left
            if not least:
                break
        # One in cooldown is waited for, so that no workload of higher priority moves in its place.
        resting = [w for w in moved_by(best) if self._blockers[w]]
        ready, budget = [step for step in best if set(resting).isdisjoint(step.workloads)], self.budget
        allowed = [step for number, step in enumerate(ready, 1) if count_moves(ready[:number]) <= budget]
        state.apply(*in_safe_order(state, allowed))
        if len(allowed) < len(ready):
            return self.budget_spent()
        return f"It waits for the cooldown of {state.workloads.names[resting[0]]}." if resting else None

    def _take_off(self, node: int, keeps: bool, by_importance: bool) -> list[Step]:
        """Of the least important, the one that removes most of the excess goes first, and of equals the smallest."""
        state, steps = self.state, list[Step]()
        groups, targets = self._groups[keeps], Targets(self._groups[keeps].fit)
        own = np.flatnonzero(groups.source == node)
        members = [list(groups.members(group)) for group in own.tolist()]
        sizes = np.array([state.parts.table[each][:, OVERCOMMIT_COLUMNS].sum(axis=0) for each in members]).reshape(
            -1, 2
        )
        importance = groups.importance[own] * by_importance
        resting = np.array([self._blockers[each].any() for each in members])
        copied = np.array([state.workloads.load[each, MEMORY].sum() for each in members])
        usable = np.logical_or.reduce(groups.targets(own), axis=1)
        while usable.any() and (excess := self.excess(node)).any():
            relief = (np.minimum(sizes, excess) / np.maximum(excess, 1)).sum(axis=1)
            order = np.lexsort((*sizes.T, copied, resting, -relief, importance))
            row = int(order[usable[order].argmax()])
            usable[row] = False
            if relief[row] and len(ranked := targets.ranked(members[row])):
                steps.append(state.step(members[row], ranked.item(0), self.fit.purpose))
                state.apply(steps[-1])
        return steps

    def _keep_needed(self, steps: list[Step]) -> list[Step]:
        """Take back those whose source is no further above its limits without them, the last ones first.

        `NeedlessMoves` comes too late for this: by then, such a step has spent budget or been kept as a proposal.
        """
        needed = []
        for step in reversed(steps):
            with self.state.savepoint() as without:
                excess = self.excess(step.sources[0])
                self.state.revert(step)
                if (self.excess(step.sources[0]) > excess).any():
                    needed.append(step)
                else:
                    without.commit()
        return needed[::-1]

    @cached_property
    def _blockers(self) -> Reasons:
        return self.fit.blockers()

    @cached_property
    def _groups(self) -> dict[bool, MigrationGroups]:
        """With and without their preferred rules."""
        above = self._over().max(axis=1) > 0
        fits = {keeps: self.fit.changed(cooldown=False, keeps_preferred_rules=keeps) for keeps in (True, False)}
        return {keeps: MigrationGroups(fit, above) for keeps, fit in fits.items()}

    @cached_property
    def _leaving(self) -> Floats:
        workloads = self.state.workloads
        moving = np.flatnonzero(workloads.moving)
        return sum_by_node(
            workloads.node[moving], workloads.parts[moving][:, OVERCOMMIT_COLUMNS], len(self.state.nodes)
        )

    def _over(self) -> Floats:
        """(nodes, 2): by how much each is above its limits, or below 0, with moves under way counted as done."""
        return self.state.totals.table[:, OVERCOMMIT_COLUMNS] - self._leaving - overcommit_limits(self.state)

    def _share(self, node: int) -> float:
        return float((self.excess(node) / self.state.nodes.capacity[node]).sum())
