"""Taking the moves out of a tier's plan that its result does not need.

Each goal searches without knowing what later moves will do, so only the finished plan can show this.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trimtab.api.migration import GoalName
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.goals.base import Goal
from trimtab.planning.search.best_move import barred_origins
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.headroom import survives_node_loss
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.state.measures import empty_nodes
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State


class NeedlessMoves:
    """A balancing step is needless if no goal's `shortfall` is greater without it.

    Open proposals stay, since they may have been approved. So do the steps of a goal whose shortfall does not show
    what they are for.
    """

    def __init__(self, state: State, first: int, goals: Sequence[Goal], ask: Callable[[Goal, list[Step]], Any]) -> None:
        """The steps before the `first` stay. `ask` gives a goal's shortfall, or None if the goal has failed."""
        self._state, self._first, self._goals, self._ask = state, first, goals, ask

    def remove(self) -> None:
        state = self._state
        if len(state.steps) < 2 or not (new := self._new()):
            return
        self._least = {goal: self._shortfall(goal) for goal in reversed(self._goals)}  # The last objects most often.
        with state.without(new):
            before = {goal: self._shortfall(goal) for goal in self._goals if goal.own(new)}
        if any(each is None for each in (*self._least.values(), *before.values())):
            return
        measured = {goal.name for goal in before if self._least[goal] < before[goal]}
        while any(self._adopt(*change) for change in self._changes(measured)):
            pass

    def _new(self) -> list[Step]:
        return [step for step in self._state.steps[self._first :] if not step.migrations]

    def _shortfall(self, goal: Goal) -> Any:
        return self._ask(goal, self._new())

    def _changes(self, measured: set[GoalName]) -> Iterator[tuple[Step, dict[Step, Step]]]:
        """A step to do without, and what has to take the place of another for that."""
        spare = [step for step in reversed(self._new()) if step.purpose.goal in measured]
        yield from ((step, {}) for step in spare)
        single = [step for step in self._state.steps if len(step.workloads) == 1 and not step.migrations]
        for second in (step for step in spare if step in single):
            for first in single[: single.index(second)]:
                if step := self._both_in_one(first, second, first in spare):
                    yield second, {first: step}

    def _both_in_one(self, first: Step, second: Step, any_workload: bool) -> Step | None:
        """A move that leaves the same loads as these two. Without `any_workload`, it moves the first one's."""
        state, workloads, change = self._state, self._state.workloads, dict[int, Any]()
        if {*first.sources, *first.targets}.isdisjoint({*second.sources, *second.targets}):
            return None
        loads = (
            workloads.trend,
            workloads.load,
            workloads.variation.reshape(len(workloads), -1),
            workloads.whole[:, None],
        )
        for workload, source, target in (*first.moves(), *second.moves()):
            load = np.concatenate([each[workload] for each in loads])
            change[source], change[target] = change.get(source, 0) - load, change.get(target, 0) + load
        ends = sorted((node for node in change if change[node].any()), key=lambda node: change[node][:3].sum())
        if len(ends) != 2:
            return None
        source, target = ends
        there = np.flatnonzero(workloads.node == source) if any_workload else np.array(first.workloads)
        same = (np.hstack([each[there] for each in loads]) == change[target]).all(axis=1)
        same &= workloads.importance[there] <= workloads.importance[first.workloads]
        same &= barred_origins(state)[there] != target
        if not same.any():
            return None
        with state.without([first, second]):
            # By the limits of the less urgent goal, which are the stricter ones.
            groups = MigrationGroups(fit_for(state, second.purpose), np.arange(len(state.nodes)) == source)
            chosen = np.flatnonzero(np.isin(groups.leader, there[same]) & (groups.count == 1))
            if not len(chosen := chosen[groups.targets(chosen)[:, target]]):
                return None
            workload = groups.leader.item(chosen[groups.importance[chosen].argmin()])
        return replace(first, workloads=(workload,), sources=(source,), targets=(target,))

    def _adopt(self, dropped: Step, changed: dict[Step, Step]) -> bool:
        """Make a change, if the result is as good and each step still fits."""
        state, shortfalls = self._state, dict[Goal, Any]()
        steps = [changed.get(step, step) for step in state.steps if step is not dropped]
        empty = np.flatnonzero(empty_nodes(state)) if state.policy.packs else ()
        with state.without([dropped, *changed]):
            state.apply(*changed.values())
            state.steps[:] = steps
            for goal, least in self._least.items():
                shortfalls[goal] = self._shortfall(goal)
                if shortfalls[goal] is None or least < shortfalls[goal]:
                    return False
            if len(empty) and not empty_nodes(state)[empty].all():
                return False
            has_headroom = survives_node_loss(state)
        if not has_headroom and survives_node_loss(state):
            return False
        if adopted := self._replace(steps):
            self._least = shortfalls
        return adopted

    def _replace(self, steps: list[Step]) -> bool:
        """Have these for the state's steps, if they fit in an order that keeps the earlier tiers first."""
        state = self._state
        kept = next((n for n, step in enumerate(steps) if step is not state.steps[n]), len(steps))
        with state.savepoint() as attempt:
            state.revert(*state.steps[kept:])
            state.apply(*in_safe_order(state, steps[kept:]))
            if fits := len(state.steps) == len(steps) and state.steps[: self._first] == steps[: self._first]:
                attempt.commit()
        return fits
