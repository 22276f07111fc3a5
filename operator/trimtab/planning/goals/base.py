"""What a goal is: a reason to move workloads, with its own limits, budget and search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trimtab.api.migration import GoalName
from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import Floats, Mask
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.results import Blocked
from trimtab.planning.state.purpose import Purpose, Step, count_moves, moves_of
from trimtab.planning.state.state import State


@dataclass(frozen=True)
class Attempt:
    """The result of one search by all goals of a tier."""

    goals: Sequence["Goal"]
    steps: list[Step]
    reservations: list[tuple[int, int]]
    shortfalls: tuple[Any, ...]


class Goal:
    """A goal that does not wait for a threshold. One is made for each attempt, with the open proposals applied."""

    name: ClassVar[GoalName]
    not_needed: ClassVar[str] = "no drain or required rule needs it any more"  # why a proposal is dropped
    noun: ClassVar[str] = ""  # completes "moves for ...". Without one, its moves count among "drains and rules".
    waits_for_maintenance: ClassVar[bool] = False

    def __init__(self, state: State, window: StabilisationWindow, earlier: Sequence["Goal"] = ()) -> None:
        self.state, self.window, self.earlier = state, window, earlier
        self.fit = fit_for(state, self.purpose(state.policy))

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        """Its limits: which workloads may move for it, and where to."""
        return Purpose(cls.name, disruptions=policy.migrations.allow_for_drain, can_wait=True)

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        """What a step is for, in the words of a Migration's status."""
        titles = (rule.title for rule in rules_of(state).every.touching(step.workloads) if rule.name == step.rule)
        return f"Repairs rule {next(titles, step.rule)}"

    @classmethod
    def utilisation(cls, state: State) -> Floats:
        """The nodes' CPU and memory as it goes by them, for the figures after that summary."""
        return state.utilisation()

    @classmethod
    def cause(cls, state: State, workload: int) -> str | None:
        """Why a workload has to move for it, if it has to."""
        return None

    @property
    def budget(self) -> float:
        """The moves that it may still add."""
        return math.inf

    def search(self) -> None:
        """Apply its steps."""
        raise NotImplementedError

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        """Those of its `own` that still make sense. All proposals of its tier are applied."""
        raise NotImplementedError

    def own(self, steps: Sequence[Step]) -> list[Step]:
        return [step for step in steps if step.purpose.goal == self.name]

    def shortfall(self, added: list[Step]) -> Any:
        """What an attempt that added these steps leaves undone. Less is better."""
        return 0

    def wants_first(self, added: list[Step]) -> bool:
        """Whether another attempt is worth it, in which it makes a `search_first` before the earlier goals."""
        return False

    def search_first(self) -> None:
        self.search()

    def is_blocked_by(self, proposals: list[Step], added: list[Step]) -> bool:
        """Whether an attempt without the open proposals is worth it."""
        return bool(self.shortfall(added))

    def prefers(self, afresh: Attempt, with_proposals: Attempt) -> str | None:
        """Why the attempt without the open proposals is better, if it is."""
        return "a new plan leaves fewer workloads blocked" if afresh.shortfalls < with_proposals.shortfalls else None

    def blocked(self) -> list[Blocked]:
        """The workloads that it needs to move and cannot, once every goal has had its turn."""
        return []


class BalancingGoal(Goal):
    """A goal that can wait. It obeys the mode, cooldowns, and the budget that all such goals share."""

    not_needed = "it would no longer improve the pool"
    waits_for_maintenance = True  # It would fill the nodes that the next step is to be emptied into.
    evens_load: ClassVar[bool] = False  # Then it sets the condition Balanced, through these:
    triggered = False  # its threshold is exceeded
    due = False  # and has been for long enough
    awaits_samples = False  # or only the pool's first samples show it
    kept_headroom = False  # it has left moves out for the sake of headroom

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        ceiling = policy.rebalancing.overload_percent if policy.rebalancing.method == "Steady" else None
        allowed = policy.migrations.allow_for_balance
        return Purpose(cls.name, optional=True, cooldown=True, disruptions=allowed, load_percent=ceiling, can_wait=True)

    @property
    def budget(self) -> int:
        state, policy = self.state, self.state.policy.rebalancing
        if policy.mode == "Paused":
            return 0
        return min(moves_left(state).values()) - count_moves(step for step in state.steps if step.purpose.optional)

    def hot_nodes(self) -> Mask:
        """Those that it would take load off."""
        return np.zeros(len(self.state.nodes), bool)

    def is_blocked_by(self, proposals: list[Step], added: list[Step]) -> bool:
        """A proposal that waits for a lock must not keep the pool from moves that could run, unless it is approved."""
        return not self.state.snapshot.approved.issuperset(self.locked(proposals))

    def prefers(self, afresh: Attempt, with_proposals: Attempt) -> str | None:
        before, after = (set(moves_of(each.steps)) for each in (with_proposals, afresh))
        return "a new plan reaches the same goal sooner" if after - before else None

    def locked(self, proposals: list[Step]) -> list[str]:
        """The names of its own that wait for a lock."""
        members = (each for step in self.own(proposals) for each in zip(step.workloads, step.migrations, strict=True))
        return [name for workload, name in members if self.state.workloads.records[workload].locked_by]


def moves_left(state: State) -> dict[str, int]:
    """The balancing moves that each setting still allows, with those under way counted."""
    policy, snapshot = state.policy.rebalancing, state.snapshot
    under_way = sum(
        migration.balancing and migration.name in snapshot.with_reservation for migration in snapshot.migrations
    )
    return {
        f"maxMovesPerHour ({policy.max_moves_per_hour})": policy.max_moves_per_hour - snapshot.started_this_hour,
        f"maxMoves ({policy.max_moves})": policy.max_moves - under_way,
    }
