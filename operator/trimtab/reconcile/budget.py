"""The list of balancing moves in the policy's status, by which maxMovesPerHour outlives workloads and Migrations.

A move is listed once its reservation is stored, and admitted once the list is stored.
"""

from trimtab.api.migration import Migration
from trimtab.api.policy import BalancingMove
from trimtab.model.hourly_moves import HOUR
from trimtab.model.pool import Pool
from trimtab.reconcile.writes import Writes


def record_moves(pool: Pool, writes: Writes, now: float) -> None:
    policy = pool.policy_resource
    stored = (m for m in pool.open_migrations.values() if not writes.pending(m.spec.workload))
    entries = (_missing_entry(pool, migration, now) for migration in stored)
    if policy and (missing := [entry for entry in entries if entry]):
        recent = (move for move in policy.status.balancing_moves if move.time > now - HOUR)
        writes.set_status(policy, policy.status.replace(balancing_moves=(*recent, *missing)))


def is_recorded(pool: Pool, migration: Migration, now: float) -> bool:
    return _missing_entry(pool, migration, now) is None


def _missing_entry(pool: Pool, migration: Migration, now: float) -> BalancingMove | None:
    policy = pool.policy_resource
    if policy is None or not pool.has_reservation(migration) or not migration.balancing:
        return None
    name, reservation = migration.spec.workload, pool.workloads[migration.spec.workload].last_move.hold
    if reservation is None or reservation.time <= now - HOUR:
        return None
    listed = any(
        (move.workload, move.time) == (name, reservation.time) for move in reversed(policy.status.balancing_moves)
    )
    return None if listed else BalancingMove(workload=name, time=reservation.time)
