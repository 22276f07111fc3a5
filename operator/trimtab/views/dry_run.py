"""A pool as the operator would see it now: its plan, and the conditions that it would write. Nothing is stored."""

from collections.abc import Iterator

from trimtab.api.base import Condition, Json, Resource, Status
from trimtab.api.migration import Migration
from trimtab.model.pool import Key, Pool
from trimtab.planning.planner import plan
from trimtab.planning.results import Move
from trimtab.planning.state.state import State
from trimtab.reconcile import lifecycle
from trimtab.reconcile.admission import Admission
from trimtab.reconcile.pool_status import PoolStatuses
from trimtab.reconcile.writes import Writes
from trimtab.views.offline import reconcile_offline
from trimtab.wording import progress_text


class DryRun:
    """It changes the pool that it is given. It skips holdSeconds, since only the operator has those timers."""

    def __init__(self, pool: Pool, now: float) -> None:
        self.pool, self.now, self.policy = pool, now, pool.policy
        owners = (pool.policy_resource,) if pool.policy_resource else pool.nodes.values()
        self._stored_balance = next(filter(None, (each.status.condition("Balanced") for each in owners)), None)
        self.unallocated, self.blocked_sets = reconcile_offline(pool, now, scale=True)
        self.snapshot = pool.snapshot(now)
        self.plan = plan(self.snapshot, self.policy, now, most_scores=1)
        self.blocked = {entry.workload: entry for entry in self.plan.blocked}
        self.placed = {scoring.workload: scoring for scoring in self.plan.placements}
        self.live = sorted(self.snapshot.migrations, key=lambda m: (m.phase == "Proposed", m.phase != "Running"))
        self.planned = {move.workload: move for move in self.plan.moves if move.migration is None}
        self._statuses = dict(self._compute_statuses())

    def state(self) -> State:
        return State(self.snapshot, self.policy, self.now)

    def conditions(self, resource: Resource) -> tuple[Condition, ...]:
        """Of anything but a workload."""
        return self._statuses.get(resource.key, resource.status).conditions

    def condition(self, resource: Resource, type_: str) -> Condition | None:
        return next((condition for condition in self.conditions(resource) if condition.type == type_), None)

    def operator_balance(self) -> Condition | None:
        """The stored Balanced condition, if it differs: the operator has smoothed samples and timers."""
        stored, own = self._stored_balance, self.plan.balance.reason
        agreed = {own, "AwaitingApproval"} if own == "MovesPlanned" else {own}
        return stored if stored and stored.reason not in agreed else None

    def describe(self, migration: Migration) -> Json:
        ready, workload = self.condition(migration, "Ready"), self.pool.workloads.get(migration.spec.workload)
        message = ready.message if ready else migration.status.message or ""
        if progress := migration.status.progress:
            message += f" {progress_text(progress)}."
        return {
            "name": migration.name,
            "workload": migration.spec.workload,
            "source": migration.source or (workload.node_name if workload and not migration.ended else None),
            "target": migration.target,
            "reason": migration.spec.reason,
            "phase": migration.phase,
            "state": ready.reason if ready else migration.phase,
            "message": message,
        } | ({"progressPercent": progress.percent} if progress else {})

    def moves(self) -> list[Json]:
        """Those under way, then the proposals, then what is planned and has no Migration yet."""
        return [*map(self.describe, self.live), *map(describe_planned, self.planned.values())]

    def _compute_statuses(self) -> Iterator[tuple[Key, Status]]:
        pool, now, writes = self.pool, self.now, Writes(self.pool)
        statuses = PoolStatuses(pool)
        statuses.write(writes, self.snapshot, self.plan, now)
        statuses.write_rules(writes, self.plan, {n: rule.metadata.generation for n, rule in pool.rules.items()}, now)
        workloads, planned = dict(pool.workloads), {move.migration for move in self.plan.moves if move.migration}
        Admission(pool, self.state(), writes, planned).run({})
        admitted = {name: pool.workloads[name].last_move.hold for name in writes.revised_workloads()}
        for name in admitted:  # What is about to be admitted is not under way.
            pool.put(workloads[name])
        yield from ((write.resource.key, write.resource.status) for write in writes.finish())
        pool.unconfirmed.clear()
        notes = {name: ("Dropped", f"It is about to expire: {why}.") for name, why in self.plan.dropped.items()}
        notes |= {
            each.migration_name: ("Admitting", "The operator admits it next.") for each in admitted.values() if each
        }
        for name, note in notes.items():
            yield pool.migrations[name].key, lifecycle.in_phase(pool, pool.migrations[name], "Proposed", *note, now)


def describe_planned(move: Move) -> Json:
    return {
        "name": None,
        "workload": move.workload,
        "source": move.source,
        "target": move.target,
        "reason": move.reason,
        "phase": "Planned",
        "state": "Planned",
        "message": move.expected.summary + ". It needs approval, even in Auto" * move.needs_approval,
    } | ({"needsApproval": True} if move.needs_approval else {})
