"""A plan for a pool that is changed first, and what it does to each node. The pool handed in is changed."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from trimtab.api.node import ComputeNode
from trimtab.api.policy import PolicySpec
from trimtab.api.workload import LastMove
from trimtab.model.arrays import count_by_node
from trimtab.model.pool import Pool
from trimtab.model.problems import AMBIGUOUS_NAME, name_problems
from trimtab.model.samples import CLOCK_SKEW_SECONDS
from trimtab.model.snapshot import Snapshot
from trimtab.planning import planner
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.results import Blocked, Move, Plan, Scoring
from trimtab.planning.search.headroom import nodes_without_headroom, restart
from trimtab.planning.state.purpose import MANUAL, RESTART, Step
from trimtab.planning.state.state import State
from trimtab.reconcile.goal_status import to_move
from trimtab.views.offline import preview, reconcile_offline, unpaused
from trimtab.wording import either, listed


@dataclass(frozen=True)
class Load:
    cpu: float | None  # smoothed, as a fraction of capacity; None while it is unknown
    memory: float | None
    workloads: int


@dataclass(frozen=True)
class NodeChange:
    name: str
    state: str
    before: Load | None  # None for a node that is new
    after: Load


@dataclass(frozen=True)
class Restart:
    workload: str
    source: str
    target: str
    mobility: str


@dataclass(frozen=True)
class LostHeadroom:
    cause: str  # files, drain, without, placements or moves
    nodes: tuple[str, ...]  # whose workloads would then not fit on the others
    message: str


@dataclass(frozen=True)
class Baseline:
    """A pool before it is changed, with moves under way counted as done."""

    snapshot: Snapshot
    policy: PolicySpec

    @classmethod
    def of(cls, pool: Pool, now: float) -> "Baseline":
        if pool.migrations or pool.reports:
            reconcile_offline(pool, now)
        return cls(pool.snapshot(now), pool.policy)

    def state(self, now: float) -> State:
        return State(self.snapshot, self.policy, now)

    def undrained(self) -> "Baseline":
        nodes = replace(self.snapshot.nodes, draining=np.zeros(len(self.snapshot.nodes), bool))
        return replace(self, snapshot=replace(self.snapshot, nodes=nodes))


@dataclass(frozen=True)
class WhatIf:
    plan: Plan
    nodes: tuple[NodeChange, ...]
    restarts: tuple[Restart, ...]
    broken_rules: Mapping[str, str]  # the required ones that the plan does not repair, and why
    lost_headroom: LostHeadroom | None

    @property
    def passes(self) -> bool:
        return not self.plan.blocked and not self.broken_rules


def what_if(
    pool: Pool,
    now: float,
    drain: Collection[str] = (),
    without: Collection[str] = (),
    before: Baseline | None = None,
    most_scores: int | None = None,
) -> WhatIf:
    """Nodes of other pools are ignored. `before` is what to compare with, if that is not the pool as it comes."""
    drain, without = pool.nodes.keys() & drain, pool.nodes.keys() & without
    given = Baseline.of(pool, now)
    for name in drain:
        set_draining(pool, name)
    drained = Baseline(pool.snapshot(now), pool.policy)
    restarts, stranded = lose(pool, without, now)
    restarted = Baseline(pool.snapshot(now), pool.policy)
    plan = preview(pool, now, most_scores)
    lost = {entry.workload for entry in stranded}
    plan = replace(plan, blocked=(*stranded, *(entry for entry in plan.blocked if entry.workload not in lost)))
    after = _carried_out(pool, plan.placements, plan.moves, now)
    nodes = _node_changes(pool, after, _loads((before or given).state(now)), without)

    def check(baseline: Baseline) -> Callable[[], Sequence[str]]:
        return lambda: nodes_without_headroom(baseline.state(now))

    draining = listed(compress(drained.snapshot.nodes.names, drained.snapshot.nodes.draining))
    stages = [_Stage("", "", check(before))] if before else []
    stages += [_Stage("files", "With these files", check(given.undrained()))]
    stages += [_Stage("drain", f"With {draining} drained", check(drained))] * bool(draining)
    stages += [_Stage("without", f"Without {listed(sorted(without))}", check(restarted))] * bool(without)
    stages += [_Stage("placements", "After these placements", lambda: plan.without_headroom)] * bool(plan.placements)
    if not plan.placements:  # The plan has made that check already.
        stages[-1] = stages[-1]._replace(check=lambda: plan.without_headroom)
    stages += [_Stage("moves", "After these moves", lambda: nodes_without_headroom(after))] * bool(plan.moves)
    broken = {
        name: f"Rule {name} cannot be satisfied: {report.impossible}."
        if report.impossible
        else report.blocker or to_move(pool.rules[name], report.left)
        for name, report in plan.rules.items()
        if report.left and pool.rules[name].spec.enforcement == "Required"
    }
    for rule in (rule for rule in pool.rules.values() if rule.spec.enforcement == "Required"):
        for problem in (each for each in name_problems(pool, rule) if each.reason == AMBIGUOUS_NAME):
            broken.setdefault(rule.name, f"{problem}.")
    return WhatIf(plan, nodes, tuple(restarts), broken, _lost_headroom(stages))


class _Stage(NamedTuple):
    cause: str
    words: str
    check: Callable[[], Sequence[str]]  # for the nodes without headroom


def _lost_headroom(stages: Sequence[_Stage]) -> LostHeadroom | None:
    """The last stage that takes it away, with the nodes that lack it in the end. Each is checked only if need be."""
    nodes, since, regained = tuple[str, ...](), None, ""
    for stage in reversed(stages):
        if lacking := stage.check():
            nodes, since = nodes or tuple(lacking), stage
        elif since:
            message = (
                f"{since.words}, the pool no longer survives the loss of any one node:"
                f" the workloads of {either(nodes)} would not fit on the others.{regained}"
            )
            return LostHeadroom(since.cause, nodes, message)
        elif stage.cause == "moves":
            regained = " After these moves it does again."
        else:
            break
    return None


def node_changes(pool: Pool, plan: Plan, before: Mapping[str, Load], now: float) -> tuple[NodeChange, ...]:
    return _node_changes(pool, _carried_out(pool, plan.placements, plan.moves, now), before)


def _node_changes(
    pool: Pool, state: State, before: Mapping[str, Load], lost: Collection[str] = ()
) -> tuple[NodeChange, ...]:
    return tuple(
        NodeChange(name, "Lost" if name in lost else _state(pool, pool.nodes[name]), before.get(name), after)
        for name, after in _loads(state).items()
    )


def loads(pool: Pool, now: float) -> dict[str, Load]:
    return _loads(Baseline.of(pool, now).state(now))


def take_out(pool: Pool, drain: Collection[str], without: Collection[str], now: float) -> list[Blocked]:
    """Lose some nodes, and drain others to the end. Return the workloads that get no other node."""
    for name in drain:
        set_draining(pool, name)
    _, stranded = lose(pool, without, now)
    if not drain:
        return stranded
    reconcile_offline(pool, now)
    plan = planner.plan(pool.snapshot(now), unpaused(pool.policy, False), now, place=False, with_headroom=False)
    _store_steps(pool, _carried_out(pool, (), plan.moves_off(drain), now))
    return [*stranded, *(entry for name in sorted(drain) for entry in plan.drain_blockers.get(name, ()))]


def set_draining(pool: Pool, name: str) -> None:
    """An override that sets the node's state still wins."""
    change_node(pool, name, state="Draining")


def change_node(pool: Pool, name: str, **changes: object) -> None:
    node = pool.nodes[name].without_override()
    pool.put(node.replace(spec=node.spec.replace(**changes)))


def state_override(node: ComputeNode) -> str | None:
    """The policy's override of the node's spec.state, if there is one."""
    if node.override is None or "state" not in node.override.values:
        return None
    return f"{node.override.field} of the SchedulingPolicy sets the state of {node.name} to {node.spec.state}"


def _state(pool: Pool, node: ComputeNode) -> str:
    state = pool.state_of(node.name) or node.spec.state
    return state if node.spec.availability == "Online" else node.spec.availability


def _loads(state: State) -> dict[str, Load]:
    counts, shares = count_by_node(state.at, len(state.nodes)).tolist(), state.utilisation().tolist()
    return {
        name: Load(share[0], share[1], count) if known else Load(None, None, count)
        for name, share, count, known in zip(state.nodes.names, shares, counts, state.nodes.known, strict=True)
    }


def _carried_out(pool: Pool, placements: Iterable[Scoring], moves: Iterable[Move], now: float) -> State:
    state = State(pool.snapshot(now), pool.policy, now)
    workloads, nodes = state.workloads.index, state.nodes.index
    for placement in placements:
        state.place(workloads[placement.workload], nodes[placement.node or ""], placement.allocation)
    for _, group in groupby(moves, key=lambda move: move.step):
        rows = [(workloads[move.workload], nodes[move.source], nodes[move.target]) for move in group]
        movers, sources, targets = zip(*rows, strict=True)
        state.apply(Step(movers, sources, targets, MANUAL))
    return state


def lose(pool: Pool, lost: Collection[str], now: float) -> tuple[list[Restart], list[Blocked]]:
    """Take nodes offline, and restart their workloads as the check of headroom does."""
    if not lost:
        return [], []
    reconcile_offline(pool, now)
    _cut_off(pool, lost)
    state = State(pool.snapshot(now), pool.policy, now)
    workloads, nodes = state.workloads, state.nodes
    with state.anticipating():
        fit, stranded = fit_for(state, RESTART), []
        for bundle in restart(state, np.isin(nodes.names, list(lost))):
            rejections = fit.rejections(bundle)
            for index in bundle:
                name, node = workloads.names[index], nodes.names[state.at[index]]
                message = f"{name} cannot restart if {node} fails. {rejections.sentences}"
                stranded.append(Blocked(name, rejections.reason, message))
    return _store_steps(pool, state), stranded


def _store_steps(pool: Pool, state: State) -> list[Restart]:
    """Put the pool's workloads where the state's steps have taken them."""
    workloads, nodes = state.workloads, state.nodes
    restarts, later = [], state.now + CLOCK_SKEW_SECONDS + 1
    for index, source, target in sorted(move for step in state.steps for move in step.moves()):
        workload = pool.workloads[workloads.names[index]]
        entry = Restart(workload.name, nodes.names[source], nodes.names[target], workload.mobility)
        # As a move that is later than any sample can be, so that the target's sample is shifted by it.
        last = LastMove(source=entry.source, target=entry.target, start_time=later, time=later)
        status = workload.status.replace(
            node_name=entry.target, observed_node_name=workload.spec.node_name, last_move=last
        )
        pool.put(workload.replace(status=status.allocated(state.allocations.of(index, target))))
        restarts.append(entry)
    return restarts


def _cut_off(pool: Pool, lost: Collection[str]) -> None:
    """The nodes go offline, and the moves from and to them end."""
    for name in lost:
        change_node(pool, name, availability="Offline")
    for workload in list(pool.workloads.values()):
        reservation, leaves = workload.last_move.hold, pool.node_of(workload) in lost
        cut = reservation is not None and (leaves or reservation.target in lost)
        if cut:
            pool.put(workload.replace(status=workload.status.replace(last_move=workload.last_move.replace(hold=None))))
        for migration in pool.migrations_of(workload.name):
            if not migration.ended and (leaves or migration.target in lost or (cut and migration.target is None)):
                pool.remove(migration.key)
