"""What the planner returns. Everything here goes by names, so it outlives the snapshot that it was made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trimtab.api.allocation import Allocation
from trimtab.api.migration import Expected, Goal, MoveReason
from trimtab.planning.refusals import Rejections


@dataclass(frozen=True)
class Scoring:
    """How the nodes suit one workload."""

    workload: str
    scores: tuple[tuple[str, float], ...]  # nodes that fit, best first
    rejections: Rejections
    allocation: Allocation | None = None  # on the best node, if it was placed there

    @property
    def node(self) -> str | None:
        return self.scores[0][0] if self.scores else None


@dataclass(frozen=True)
class Move:
    workload: str
    source: str
    target: str
    goal: Goal
    rule: str | None
    expected: Expected
    step: int  # shared by the moves of one bundle
    after: tuple[str, ...] = ()  # workloads whose moves, earlier in the plan, must succeed first
    migration: str | None = None  # the proposal that already stands for it

    @property
    def reason(self) -> MoveReason:
        return "Rule" if self.goal == "Preference" else self.goal


@dataclass(frozen=True)
class Blocked:
    """A workload that needs a place or a move, and cannot have one."""

    workload: str
    reason: str
    message: str


@dataclass(frozen=True)
class Balance:
    """Whether the pool is even, and if not, why nothing more moves.

    The message holds no live figures, so that a condition made of it is not rewritten as they jitter.
    """

    balanced: bool
    reason: str
    message: str


@dataclass(frozen=True)
class RuleVerdict:
    members: int
    violations: int  # now
    left: int  # after the plan's moves
    impossible: str | None  # why no placement of its members could keep it
    unlabelled: tuple[str, ...]  # nodes that hold members and lack the label of its topologyKey
    hindrance: str | None  # why the violations that are left are not repaired


@dataclass(frozen=True)
class Plan:
    placements: tuple[Scoring, ...]
    moves: tuple[Move, ...]  # in an order that is safe to run
    blocked: tuple[Blocked, ...]
    imbalance_before: float
    imbalance_after: float
    balance: Balance
    figures: str  # the numbers behind `balance`
    drain_blockers: Mapping[str, tuple[Blocked, ...]]  # for each Draining node
    rules: Mapping[str, RuleVerdict]
    without_headroom: tuple[str, ...]  # nodes whose workloads would not fit on the others, before the moves
    free_nodes: tuple[str, ...]  # under consolidation: those that can be switched off, before the moves
    dropped: Mapping[str, str] = field(default_factory=dict)  # proposals that no longer make sense, and why
    exceeded_since: Mapping[str, float] = field(default_factory=dict)  # to be handed to the next plan

    @property
    def message(self) -> str:
        return f"{self.figures} {self.balance.message}".strip()
