"""Draining or losing nodes in a copy of a pool, to see what follows. The pool handed in is changed."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from trimtab.api.node import ComputeNode
from trimtab.api.workload import LastMove
from trimtab.model.pool import Pool
from trimtab.model.samples import CLOCK_SKEW_SECONDS
from trimtab.planning import planner
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.results import Blocked
from trimtab.planning.search.headroom import restart
from trimtab.planning.state.purpose import RESTART, moves_of
from trimtab.planning.state.state import State
from trimtab.views.node_loads import carried_out
from trimtab.views.offline import reconcile_offline, unpaused


@dataclass(frozen=True)
class Restart:
    workload: str
    source: str
    target: str
    mobility: str


def take_out(pool: Pool, drain: Collection[str], without: Collection[str], now: float) -> list[Blocked]:
    """Lose some nodes, and drain others to the end. Return the workloads that get no other node."""
    for name in drain:
        set_draining(pool, name)
    _, stranded = lose(pool, without, now)
    if not drain:
        return stranded
    reconcile_offline(pool, now)
    plan = planner.plan(pool.snapshot(now), unpaused(pool.policy, False), now, place=False, with_headroom=False)
    _store_steps(pool, carried_out(pool, (), plan.moves_off(drain), now))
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
    for index, source, target in sorted(moves_of(state.steps)):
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
