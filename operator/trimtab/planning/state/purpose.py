"""What a placement or a move is for, and the limits that follow from that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from trimtab.api.migration import GoalName
from trimtab.api.policy import Disruption, PolicySpec


@dataclass(frozen=True)
class Purpose:
    """Each goal states its own. The constraints read these fields, and never a goal's name."""

    goal: GoalName
    is_move: bool = True  # False for a start
    # Which workloads may move:
    planned: bool = True  # by the operator, which respects failed and cancelled moves. False for a person's
    optional: bool = False  # it respects `rebalance: false`, and leaves alone what was never seen running
    cooldown: bool = False
    moves_stopped: bool = False
    disruptions: tuple[Disruption, ...] = ()
    # Where they may go:
    can_wait: bool = False  # It takes no capacity yet, so samples in doubt count at their lower reading.
    past_cordons: bool = False  # if the workload's allowCordoned says so
    memory_percent: int | None = None  # an overcommit limit, where it is looser than the policy's
    memory_setting: str = "memoryPercent"  # the field of the policy's overcommit that raises the limit
    load_percent: int | None = None  # the highest load of a target
    keeps_preferred_rules: bool = False
    keeps_preferred_nodes: bool = False
    keeps_gpu_nodes_free: bool = False
    splits_groups: bool = False  # for a part of a group's move, which is checked as a whole afterwards

    def with_balancing_limits(self, policy: PolicySpec) -> "Purpose":
        highest = policy.rebalancing.overload_percent
        return replace(self, memory_percent=None, load_percent=min(self.load_percent or highest, highest))

    def at_once(self) -> "Purpose":
        return replace(self, can_wait=False)

    def without_preferences(self) -> "Purpose":
        return replace(self, keeps_preferred_rules=False, keeps_preferred_nodes=False, keeps_gpu_nodes_free=False)

    def for_bystanders(self, policy: PolicySpec) -> "Purpose":
        """Only what balancing may move is moved out of another workload's way, but also during its cooldown."""
        allowed = tuple(each for each in self.disruptions if each in policy.migrations.allow_for_balance)
        return replace(self, optional=True, moves_stopped=False, disruptions=allowed)


MANUAL = Purpose("Manual", planned=False, moves_stopped=True, past_cordons=True)
PLACEMENT = replace(MANUAL, is_move=False)
RESTART = replace(MANUAL, past_cordons=False, can_wait=True)  # after the loss of its node


def drain_purpose(policy: PolicySpec) -> Purpose:
    allowed, limit = policy.migrations.allow_for_drain, policy.overcommit.drain_memory_percent
    purpose = Purpose("Drain", moves_stopped=True, disruptions=allowed, can_wait=True)
    return replace(purpose, memory_percent=limit, memory_setting="drainMemoryPercent")


@dataclass(frozen=True, eq=False)
class Step:
    """One move, or the moves of one bundle."""

    workloads: tuple[int, ...]
    sources: tuple[int, ...]
    targets: tuple[int, ...]
    purpose: Purpose
    rule: str | None = None  # the one that it repairs
    migrations: tuple[str, ...] = ()  # the Migrations that already propose it, one for each workload

    @classmethod
    def of(cls, moves: Iterable[tuple[int, int, int]], purpose: Purpose) -> "Step":
        """One step for these workloads, sources and targets."""
        workloads, sources, targets = zip(*sorted(moves), strict=True)
        return cls(workloads, sources, targets, purpose)

    def moves(self) -> Iterator[tuple[int, int, int]]:
        return zip(self.workloads, self.sources, self.targets, strict=True)


def moves_of(steps: Iterable[Step]) -> Iterator[tuple[int, int, int]]:
    return (move for step in steps for move in step.moves())


def count_moves(steps: Iterable[Step]) -> int:
    return sum([len(step.workloads) for step in steps])
