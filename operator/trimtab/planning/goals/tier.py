"""Pursuing some goals together: keep the open proposals that are still needed, and then let each goal search."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from trimtab.api.migration import GoalName
from trimtab.planning.goals import urgency
from trimtab.planning.goals.base import Attempt, BalancingGoal, Goal
from trimtab.planning.goals.needless import NeedlessMoves
from trimtab.planning.goals.proposals import OpenProposals
from trimtab.planning.goals.schedule import is_outside_windows
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State

T = TypeVar("T")


class Faults(dict[GoalName, Exception]):
    """The goals that have failed in this plan."""

    def guard(self, state: State, name: GoalName, work: Callable[[], T], otherwise: T) -> T:
        """Work that fails is undone, and its goal sits out the rest of the plan. The other goals go on."""
        if name in self:
            return otherwise
        try:
            with state.savepoint() as attempt:
                result = work()
                attempt.commit()
                return result
        except Exception as error:
            self[name] = error
            return otherwise


def tiers(state: State, kinds: Sequence[type[Goal]]) -> list[list[type[Goal]]]:
    """A goal that may move now must not count on proposals that wait for a window, nor lose its budget to them."""

    def key(kind: type[Goal]) -> tuple[bool, bool]:
        return issubclass(kind, BalancingGoal), is_outside_windows(state.policy.rebalancing, kind.name, state.now)

    return [list(together) for _, together in groupby(kinds, key)]


class Tier:
    def __init__(
        self,
        state: State,
        kinds: Sequence[type[Goal]],
        window: StabilisationWindow,
        faults: Faults,
        earlier: Sequence[Goal] = (),
    ) -> None:
        self._state, self._kinds, self._window, self._faults, self._earlier = state, kinds, window, faults, earlier

    @property
    def balances(self) -> bool:
        return issubclass(self._kinds[0], BalancingGoal)

    def pursue(self, proposals: OpenProposals, set_aside: Container[str] = ()) -> Sequence[Goal]:
        """Apply the steps of its goals, and return the goals as they ended. Proposals `set_aside` are not its own."""
        state, names = self._state, {kind.name for kind in self._kinds}
        first = len(state.steps)
        with state.savepoint() as start:
            kept = proposals.keep(lambda m: m.goal in names and m.name not in set_aside, self._not_needed)
            goals, added = self._attempt(self._window)
            # The proposals may be what is in the way.
            asked = goals if kept else ()
            blocked = [goal for goal in asked if self._ask(goal, partial(goal.is_blocked_by, kept, added))]
            if blocked:
                with_proposals = self._result(goals, added, kept)
                start.rollback()
                afresh = self._result(*self._attempt(replace(self._window, served=True)))
                if why := self._ask(blocked[0], partial(blocked[0].prefers, afresh, with_proposals)):
                    proposals.drop(kept, why)
                    goals = afresh.goals
                else:
                    start.replace(with_proposals.steps, with_proposals.reservations)
            start.commit()
        if self.balances:
            NeedlessMoves(state, first, [*self._earlier, *goals], self._shortfall).remove()
        return goals

    def _attempt(self, window: StabilisationWindow) -> tuple[Sequence[Goal], list[Step]]:
        """The goals search in their order. If one asks to go first, that is tried too, and the better result stays."""
        with self._state.savepoint() as plan:
            goals = self._search(self._goals(window))
            if eager := next((goal for goal in goals if self._ask(goal, partial(goal.wants_first, plan.steps))), None):
                first = self._result(goals, plan.steps)
                plan.rollback()
                second = self._result(self._search(self._goals(window), eager.name), plan.steps)
                if second.shortfalls < first.shortfalls:
                    steps = sorted(plan.rollback(), key=lambda step: urgency(step.purpose.goal))
                    ordered = in_safe_order(self._state, steps)
                    first = replace(second, steps=ordered) if len(ordered) == len(steps) else second
                plan.replace(first.steps, first.reservations)
                goals = first.goals
            plan.commit()
            return goals, plan.steps

    def _goals(self, window: StabilisationWindow) -> Sequence[Goal]:
        goals: list[Goal] = []
        for kind in self._kinds:
            make = partial(kind, self._state, window, (*self._earlier, *goals))
            goal = self._faults.guard(self._state, kind.name, make, None)
            goals += [goal] if goal else []
        return goals

    def _search(self, goals: Sequence[Goal], first: GoalName | None = None) -> Sequence[Goal]:
        for goal in (goal for goal in goals if goal.name == first):
            self._ask(goal, goal.search_first)
        for goal in goals:
            self._ask(goal, goal.search)
        return goals

    def _result(self, goals: Sequence[Goal], added: list[Step], kept: Sequence[Step] = ()) -> Attempt:
        faults = len(self._faults)
        shortfalls = tuple(self._shortfall(goal, added) for goal in goals)
        comparable = len(self._faults) == faults == 0
        return Attempt(goals, [*kept, *added], self._state.reservations.copy(), shortfalls if comparable else ())

    def _not_needed(self, proposals: list[Step]) -> dict[Step, str]:
        """A goal that fails keeps its proposals: they have passed the constraints, and may have been approved."""
        found: dict[Step, str] = {}
        for goal in self._goals(StabilisationWindow(None, 0, self._state.now)):
            if own := goal.own(proposals):
                needed = set(self._faults.guard(self._state, goal.name, partial(goal.still_needed, proposals), own))
                found |= {step: goal.not_needed for step in own if step not in needed}
        return found

    def _shortfall(self, goal: Goal, added: list[Step]) -> Any:
        return self._ask(goal, partial(goal.shortfall, added))

    def _ask(self, goal: Goal, work: Callable[[], T]) -> T | None:
        return self._faults.guard(self._state, goal.name, work, None)
