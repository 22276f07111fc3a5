"""What the planner returns. Everything here uses names, so it outlives the snapshot that it was made from."""

from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from trimtab.api.allocation import Allocation
from trimtab.api.migration import Expected, GoalName, MoveReason
from trimtab.api.reasons import Reason
from trimtab.wording import capitalised, counted, listed

_MOST_NOTED = 3  # overcommitted nodes that get a sentence of their own


@dataclass(frozen=True)
class Rejection:
    """Why one thing that was asked for cannot be done now."""

    reason: str
    message: str

    @property
    def sentence(self) -> str:
        return f"{capitalised(self.message)}."


@dataclass(frozen=True)
class Rejections:
    """How many nodes are ruled out for each reason. Status, Events and the command line all render this record."""

    counts: tuple[tuple[Reason, int], ...]  # the most common first
    nodes: int  # all that were checked
    nearest: Reason  # that of the nodes that came nearest to fitting
    rules: tuple[str, ...] = ()  # those behind the rejections
    is_move: bool = False  # Then the workload's own node is not among them.
    # The rest is filled in only if no node fits.
    needs: tuple[tuple[Reason, str], ...] = ()  # what the workload asks for, by the reason that it leads to
    remedy: str = ""

    def by_reason(self) -> list[tuple[str, int]]:
        merged = Counter[str]()
        for reason, count in self.counts:
            merged[reason.word] += count
        return merged.most_common()

    @property
    def reason(self) -> str:
        return self.nearest.word

    @property
    def reasons(self) -> list[Reason]:
        return [reason for reason, _ in self.counts]

    @cached_property
    def causes(self) -> str:
        details = dict(self.needs) | dict.fromkeys((Reason.RULE, Reason.PREFERENCE), listed(self.rules, 3))
        return ", ".join(
            counted(count, reason.phrase, reason.plural) + (f" ({details[reason]})" if details.get(reason) else "")
            for reason, count in self.counts
        )

    @property
    def sentences(self) -> str:
        """With what to do about it."""
        return f"{capitalised(str(self))}. {self.remedy}".rstrip()

    def __str__(self) -> str:
        other = "other " * self.is_move
        if not self.nodes:
            return f"the pool has no {other}node"
        fitting = self.nodes - sum(count for _, count in self.counts)
        return f"{fitting}/{self.nodes} {other}nodes are available" + (f": {self.causes}" if self.counts else "")


@dataclass(frozen=True)
class Ranking:
    """Nodes with their scores, best first. As arrays, because a plan may score millions of pairs."""

    names: Sequence[str] = field(repr=False)  # of all nodes
    nodes: "array[int]"
    scores: "array[float]"

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, place: int) -> tuple[str, float]:
        return self.names[self.nodes[place]], self.scores[place]

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return zip(map(self.names.__getitem__, self.nodes), self.scores, strict=True)


@dataclass(frozen=True)
class Scoring:
    """How the nodes suit one workload."""

    workload: str
    scores: Ranking | tuple[tuple[str, float], ...]  # nodes that fit, best first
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
    goal: GoalName
    rule: str | None
    expected: Expected
    step: int  # shared by the moves of one bundle
    after: tuple[str, ...] = ()  # workloads whose moves, earlier in the plan, must succeed first
    migration: str | None = None  # the Migration that already proposes it
    delay: Rejection | None = None  # what it has to wait for, other than earlier moves and a person
    needs_approval: bool = False  # its workload has approval Required, and nobody has approved it

    @property
    def reason(self) -> MoveReason:
        return "Rule" if self.goal == "Preference" else self.goal


def common_delay(moves: Sequence[Move]) -> Rejection | None:
    """What the first of these waits for, if they all wait."""
    return moves[0].delay if moves and all(move.delay for move in moves) else None


@dataclass(frozen=True)
class Blocked:
    """A workload that needs a place or a move, and cannot have one."""

    workload: str
    reason: str
    message: str
    # For one that no node takes in a drain: True if no moves could finish the drain, False if the search gave up.
    impossible: bool | None = None


@dataclass(frozen=True)
class Balance:
    """Whether the pool is even, and if not, why nothing more moves.

    The message has no live figures, so that a condition made of it is not rewritten as they jitter.
    """

    balanced: bool
    reason: str
    summary: str
    causes: tuple[str, ...] = ()  # why the workloads of the fullest nodes stay

    @property
    def message(self) -> str:
        return " ".join((self.summary, *self.causes))


@dataclass(frozen=True)
class RuleReport:
    members: int
    violations: int  # now
    left: int  # after the plan's moves
    impossible: str | None  # why no placement of its members could satisfy it
    unlabelled: tuple[str, ...]  # nodes that have members and lack the label of its topologyKey
    blocker: str | None  # why the violations that are left are not repaired
    broken_for: tuple[str, ...]  # with groupBy, as label=value: the groups that have the violations
    unmatched: str | None  # the field of its spec that selects nothing


@dataclass(frozen=True)
class TourRequest:
    nodes: tuple[str, ...]  # those that are still to be worked on
    max_unavailable: int = 1
    return_workloads: bool = False
    leave: tuple[str, ...] = ()
    keep_order: bool = False  # unless a workload then finds no place


@dataclass(frozen=True)
class TourStep:
    """The moves run in order, and then the nodes are empty and worked on. The last step may have no nodes."""

    nodes: tuple[str, ...]
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class Peak:
    node: str
    resource: str  # cpu or memory
    load: float  # as a fraction of capacity


@dataclass(frozen=True)
class Tour:
    steps: tuple[TourStep, ...]
    blockers: tuple[Blocked, ...]  # The steps go on as if these were left.
    not_returned: tuple[Blocked, ...]
    peak: Peak | None  # the highest load after any step's moves
    imbalance_before: float
    imbalance_after: float
    loads_after: Mapping[str, tuple[float, float, int]]  # each node's CPU, memory and number of workloads

    @property
    def can_begin(self) -> bool:
        return any(step.nodes for step in self.steps) and not self.blockers

    @property
    def moves(self) -> list[Move]:
        return [move for step in self.steps for move in step.moves]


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
    rules: Mapping[str, RuleReport]
    without_headroom: tuple[str, ...]  # nodes whose workloads would not fit on the others, before the moves
    free_nodes: tuple[str, ...]  # under consolidation: those that can be switched off, before the moves
    dropped: Mapping[str, str] = field(default_factory=dict)  # proposals that no longer make sense, and why
    exceeded_since: Mapping[str, float] = field(default_factory=dict)  # to be handed to the next plan
    faults: Mapping[GoalName, Exception] = field(default_factory=dict)  # goals whose code failed
    reservations: tuple[tuple[str, str], ...] = ()  # the workload and node of each place that is kept for a drain
    overcommitted: Mapping[str, str] = field(default_factory=dict)  # nodes above a limit, and what becomes of them
    tour: Tour | None = None  # the rest of a maintenance that is between two steps

    def moves_off(self, nodes: Collection[str]) -> tuple[Move, ...]:
        return self.moves_for(lambda move: move.source in nodes)

    def moves_for(self, chosen: Callable[[Move], bool]) -> tuple[Move, ...]:
        """With those that move with them or free capacity for them."""
        steps, awaited = set[int](), set[str]()
        for step, group in groupby(reversed(self.moves), key=lambda move: move.step):
            bundle = list(group)
            if any(chosen(move) or move.workload in awaited for move in bundle):
                steps.add(step)
                awaited.update(name for move in bundle for name in move.after)
        return tuple(move for move in self.moves if move.step in steps)

    @property
    def fault_message(self) -> str:
        each = (f"The search for {goal} moves failed: {error!r}." for goal, error in self.faults.items())
        return (
            " ".join([*each, "This is a bug in Trimtab: please report it. Other moves are not affected."])
            if self.faults
            else ""
        )

    @property
    def notes(self) -> list[str]:
        """What a person should know beyond the balance."""
        delays = dict.fromkeys(move.delay.sentence for move in self.moves if move.delay)
        notes = list(self.overcommitted.values())[:_MOST_NOTED]
        if others := list(self.overcommitted)[_MOST_NOTED:]:
            notes.append(f"Also above an overcommit limit: {listed(others)}.")
        return notes + [sentence for sentence in delays if sentence not in self.balance.summary]

    @property
    def message(self) -> str:
        return " ".join([self.figures, self.balance.message, *self.notes]).strip()
