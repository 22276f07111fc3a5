"""Previews of a drain, the return after it, a maintenance and a manual move."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from trimtab.api.base import Metadata
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import Migration, MigrationSpec
from trimtab.api.names import generated_name
from trimtab.api.reasons import Reason
from trimtab.model.pool import Pool
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.constraints.mobility import notes_on
from trimtab.planning.constraints.recheck import StepCheck
from trimtab.planning.goals.drain import Drain
from trimtab.planning.goals.returning import Return
from trimtab.planning.placement.placer import Placer
from trimtab.planning.results import Blocked, Move, Rejection, Scoring, Tour
from trimtab.planning.state.purpose import MANUAL
from trimtab.planning.state.state import State
from trimtab.planning.tour.planner import plan_tour
from trimtab.reconcile.maintenance.next_step import tour_request
from trimtab.views.node_loads import NodeChange, loads, node_changes
from trimtab.views.offline import preview, reconcile_offline
from trimtab.views.related import of_drain, of_return
from trimtab.views.take_out import change_node, set_draining
from trimtab.wording import listed


@dataclass(frozen=True)
class DrainPreview:
    moves: tuple[Move, ...]  # off the nodes or back, with those that move with them or free capacity
    under_way: tuple[Migration, ...]  # those that are not the planner's to decide any more
    blockers: tuple[Blocked, ...]
    loads: tuple[NodeChange, ...]  # after these moves, and no others


def preview_drain(pool: Pool, nodes: Collection[str], now: float) -> DrainPreview:
    """The pool handed in is changed."""
    before = loads(pool, now)
    for name in nodes:
        set_draining(pool, name)
    plan = preview(pool, now, most_scores=1)
    if Drain.name in plan.faults:
        raise plan.faults[Drain.name]  # No moves and no blockers would look like an empty node.
    moves = plan.moves_off(nodes)
    return DrainPreview(
        moves,
        tuple(m for m in of_drain(pool, nodes) if not m.planned or pool.has_reservation(m)),
        tuple(blocker for name in nodes for blocker in plan.drain_blockers.get(name, ())),
        node_changes(pool, replace(plan, moves=moves), before, now),
    )


def preview_return(pool: Pool, nodes: Collection[str], now: float) -> DrainPreview:
    """For nodes that no longer drain. The pool handed in is changed."""
    before = loads(pool, now)
    for name in nodes:
        change_node(pool, name, return_workloads=True)
    # A workload that cannot return has to be named, even if balancing would move it elsewhere.
    for migration in [m for m in pool.migrations.values() if m.balancing and m.phase == "Proposed"]:
        if not pool.has_reservation(migration):
            pool.remove(migration.key)
    plan = preview(pool, now, most_scores=1, balancing=False)
    if Return.name in plan.faults:
        raise plan.faults[Return.name]
    away = {name for name, home in pool.drains.returning(now).items() if home.drained_node in nodes}
    moves = plan.moves_for(lambda move: move.goal == Return.name and move.workload in away)
    # A move of the drain that still runs takes its workload away first.
    leaving = [m for m in of_drain(pool, nodes) if m.goal == Drain.name and m.phase == "Running"]
    return DrainPreview(
        moves,
        (*leaving, *filter(pool.has_reservation, of_return(pool, nodes, away))),
        tuple(blocker for blocker in plan.blocked if blocker.workload in away),
        node_changes(pool, replace(plan, moves=moves), before, now),
    )


def preview_tour(pool: Pool, maintenance: RollingMaintenance, now: float) -> Tour:
    """As the operator would plan it, in any mode. The pool handed in is changed."""
    pool.put(maintenance)
    reconcile_offline(pool, now, scale=True)
    snapshot = pool.snapshot(now)
    return plan_tour(snapshot, pool.policy, now, tour_request(pool, maintenance, snapshot, now))


@dataclass(frozen=True)
class MoveRequest:
    migrations: tuple[Migration, ...]  # to be created
    target: str  # the one asked for, or the best just now
    settling: bool = False  # It has to wait for usage samples.


def request_move(pool: Pool, name: str, target: str | None, together: bool, now: float) -> MoveRequest | Rejection:
    """Checked as admission would. `together` takes along the workloads that a required rule ties to it."""
    reconcile_offline(pool, now)
    state, source = State(pool.snapshot(now), pool.policy, now), pool.node_of(pool.workloads[name])
    if source is None:
        return Rejection("NotPlaced", f"{name} has no node yet")
    index, names, fit = state.workloads.index[name], state.workloads.names, fit_for(state, MANUAL)
    tied = [w for w in fit.rules.bundles.group(index) if w != index and state.at[w] == state.at[index]]
    movers, blockers = [index, *tied] if together else [index], fit.blockers()
    for mover in movers:
        own = (
            m for m in pool.migrations_of(names[mover]) if not m.ended and (not m.planned or pool.has_reservation(m))
        )
        if other := next(own, None):
            return Rejection("Moving", f"{names[mover]} already has the move {other.name}")
        if (blocker := Reason.of(blockers[mover])) not in (Reason.NONE, Reason.LOCKED):
            note = notes_on(state, [mover], [blocker])
            return Rejection(blocker.word, f"{names[mover]} {blocker.phrase}{note and '.'}{note}")

    scoring = Placer(state).score(movers, fit)
    if settling := _waits_for_samples(fit, movers, target, scoring):
        fit = fit.changed(can_wait=True)
        scoring = Placer(state).score(movers, fit)
    chosen, others = target or scoring.node, listed(node for node, _ in scoring.scores)
    outcome = (
        StepCheck(state).resolve([(names[mover], source, chosen) for mover in movers], fit.purpose)
        if chosen
        else Rejection(scoring.rejections.reason, str(scoring.rejections))
    )
    if isinstance(outcome, Rejection):
        message = outcome.message
        if tied and not together:
            message += f". It must stay with {listed(names[w] for w in tied)}: add --together to move them all"
        elif target:
            message += f". It fits on {others}" if others else f". {scoring.rejections}"
        if note := notes_on(state, movers, scoring.rejections.reasons):
            message += f".{note}"
        return Rejection(outcome.reason, message)
    bundle = generated_name("bundle", name, now) if len(movers) > 1 else None
    migrations = tuple(
        Migration(
            metadata=Metadata(name=generated_name(names[mover], "Manual", now), namespace=pool.namespace),
            spec=MigrationSpec(
                workload=names[mover],
                workload_uid=pool.workloads[names[mover]].metadata.uid or None,
                source=source,
                target=target,
                bundle=bundle,
            ),
        )
        for mover in movers
    )
    return MoveRequest(migrations, chosen or "", settling)


def _waits_for_samples(fit: Fit, movers: list[int], target: str | None, scoring: Scoring) -> bool:
    if target and target in fit.state.nodes.index:
        return Reason.of(fit.reasons(movers)[fit.state.nodes.index[target]]) is Reason.SETTLING
    return not scoring.node and scoring.rejections.nearest is Reason.SETTLING
