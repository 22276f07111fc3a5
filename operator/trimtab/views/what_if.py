"""A plan for a pool that is changed first, and what it does to each node. The pool handed in is changed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

from trimtab.model.pool import Pool
from trimtab.model.problems import AMBIGUOUS_NAME, name_problems
from trimtab.planning.results import Plan
from trimtab.planning.search.headroom import nodes_without_headroom
from trimtab.reconcile.goal_status import to_move
from trimtab.views.node_loads import Baseline, NodeChange, carried_out, changes_to, loads_in
from trimtab.views.offline import preview
from trimtab.views.take_out import Restart, lose, set_draining
from trimtab.wording import either, listed


@dataclass(frozen=True)
class LostHeadroom:
    cause: str  # files, drain, without, placements or moves
    nodes: tuple[str, ...]  # whose workloads would then not fit on the others
    message: str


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
    after = carried_out(pool, plan.placements, plan.moves, now)
    nodes = changes_to(pool, after, loads_in((before or given).state(now)), without)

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
