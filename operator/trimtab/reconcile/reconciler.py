"""One pool's decisions. The caller supplies the time, runs the search where it likes, and sends the writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import RECORDED
from trimtab.api.policy import PolicySpec, SchedulingPolicy
from trimtab.api.workload import ComputeWorkload
from trimtab.api.workload_set import ComputeWorkloadSet
from trimtab.model.pool import Key, Pool
from trimtab.model.snapshot import Snapshot
from trimtab.planning.goals.proposals import still_possible
from trimtab.planning.planner import plan
from trimtab.planning.results import Blocked, Plan, TourRequest
from trimtab.planning.state.state import State
from trimtab.planning.tour.planner import plan_tour
from trimtab.reconcile import lifecycle, workload_status
from trimtab.reconcile.history import due_for_removal
from trimtab.reconcile.maintenance import next_step, progress
from trimtab.reconcile.measuring import measure
from trimtab.reconcile.pool_status import PoolStatuses
from trimtab.reconcile.proposals import new_migrations
from trimtab.reconcile.quick_pass import QuickPass
from trimtab.reconcile.refresh import ScoreRefresh
from trimtab.reconcile.tracking import track
from trimtab.reconcile.writes import Vacated, Write, Writes

# A limit on routine statuses, so that a large import does not delay a decision.
_ROUTINE_PER_PASS = 100


@dataclass(frozen=True)
class PlanRequest:
    """All that a search needs. It shares nothing that changes, so it can run on another thread."""

    snapshot: Snapshot
    policy: PolicySpec
    now: float
    exceeded_since: Mapping[str, float]
    rule_generations: Mapping[str, int]
    describes: bool
    maintenance: RollingMaintenance | None = None  # the current one
    tour: TourRequest | None = None  # if that is between two steps

    def run(self) -> Plan:
        snapshot, policy, now = self.snapshot, self.policy, self.now
        planned = plan(snapshot, policy, now, self.exceeded_since, place=False, with_headroom=self.describes)
        if self.tour is None or next_step.wants_moves(planned):
            return planned
        try:
            return replace(planned, tour=plan_tour(snapshot, policy, now, self.tour))
        except Exception as error:  # Like a goal's failure, it must not stop the pool's other moves.
            return replace(planned, faults={**planned.faults, "Drain": error})


class Reconciler:
    def __init__(self, pool: Pool, describes: bool = True) -> None:
        """Without `describes` it decides the same, but leaves out the statuses that only people read."""
        self.pool, self._describes = pool, describes
        self.has_backlog = False  # whether `decide` has more to do without anything changing
        self._routine: set[str] = set()
        self._exceeded_since: Mapping[str, float] = {}
        self._still_planned: set[str] = set()
        self._slot_kept_since: dict[str, float] = {}
        # Start with the stored blockers, or a restart would clear each one and then write it back.
        self._blocked = {
            name: Blocked(name, movable.reason, movable.message)
            for name, workload in pool.workloads.items()
            if (movable := workload.status.condition("Movable"))
        }
        self._unallocated: dict[str, Blocked] = {}
        self._unplaced: dict[str, Blocked] = {}
        self._vacated: dict[str, Vacated] = {}
        self._unmeasured: set[str] = set()
        self._statuses, self.refresh = PoolStatuses(pool), ScoreRefresh(pool)

    def waits_for(self, key: Key) -> bool:
        """Whether a decision may have been put off until a write of this object is confirmed."""
        kind, name = key
        if kind != ComputeWorkload.kind:
            return kind in (ComputeWorkloadSet.kind, SchedulingPolicy.kind)
        workload = self.pool.workloads[name]
        return bool(workload.owner or not workload.node_name or name in self._vacated or self.pool.migrations_of(name))

    def decide(self, now: float) -> list[Write]:
        """The quick pass: follow what happened, admit moves, place workloads, and bring their statuses up to date."""
        pool, writes = self.pool, Writes(self.pool)
        names = self._next_batch()
        follow(pool, writes, names | (rescored := self._confirmed(self.refresh.due(now))), now)
        for migration in due_for_removal(pool, now):
            writes.delete(migration)

        self._vacated = {
            n: freed for n, freed in self._vacated.items() if n in pool.workloads and not self._confirmed([n])
        }
        quick = QuickPass(pool, writes, self._vacated, now)
        self._slot_kept_since = quick.admit(self._still_planned, self._slot_kept_since)
        quick.place(self._unplaced)
        self._unplaced = quick.unplaced
        names |= {name for name, _ in quick.unallocated.items() ^ self._unallocated.items()}
        self._unallocated = quick.unallocated
        changed = {*names, *rescored, *quick.newly_unplaced, *writes.revised_workloads()} if self._describes else ()
        for name in self._confirmed(changed):
            self._describe(name, quick, writes, name in rescored)
        if self._describes:
            measure(pool, quick.state.snapshot, writes, now)
        quick.scale()
        self.has_backlog |= quick.unfinished
        pool.touched.difference_update(writes.revised_workloads())
        return writes.finish()

    def _describe(self, name: str, quick: QuickPass, writes: Writes, rescore: bool) -> None:
        """Bring a workload's scores and conditions up to date."""
        pool, state = self.pool, quick.state
        workload, index = pool.workloads[name], state.workloads.index[name]
        placement, valid = workload.status.placement, state.workloads.records[index].valid
        if workload.node_name is None and valid and name not in quick.unplaced:
            return  # Its turn to be placed is still to come.
        outdated = rescore or not placement or placement.fingerprint != workload_status.fingerprint(workload)
        if outdated and valid and workload.node_name is not None:
            scored = workload_status.with_scores(workload, quick.placer.rescore(index), state.now)
            workload = writes.revise(workload, scored)
        blocked, unallocated = quick.unplaced.get(name) or self._blocked.get(name), quick.unallocated.get(name)
        writes.revise(workload, workload_status.with_conditions(pool, state, workload, blocked, unallocated))

    def plan_request(self, now: float) -> PlanRequest:
        pool, snapshot, current = self.pool, self.pool.snapshot(now), self.pool.maintenances.current
        generations = {name: rule.metadata.generation for name, rule in pool.rules.items()}
        tour = next_step.next_tour(pool, snapshot, now)
        return PlanRequest(
            snapshot, pool.policy, now, self._exceeded_since, generations, self._describes, current, tour
        )

    def adopt(self, request: PlanRequest, planned: Plan, now: float) -> list[Write]:
        """Turn a plan into writes, after checking it against the pool as it has become meanwhile."""
        pool, writes = self.pool, Writes(self.pool)
        if pool.policy != request.policy or pool.maintenances.current != request.maintenance:
            return []
        snapshot = pool.snapshot(now)
        self._exceeded_since = planned.exceeded_since
        self._still_planned = {move.migration for move in planned.moves if move.migration}
        for name, why in planned.dropped.items():
            migration = pool.migrations.get(name)
            if migration and migration.phase == "Proposed" and not pool.has_reservation(migration):
                writes.set_status(migration, lifecycle.ended(pool, migration, "Expired", f"Dropped: {why}.", now))
        # A workload's next proposal waits until the end of its last one is recorded, so that it never has two.
        busy = {m.spec.workload for m in pool.open_migrations.values() if not m.status.condition(RECORDED)}
        new = [move.workload for move in planned.moves if move.migration is None]
        may_propose = busy.isdisjoint(new) and not pool.bulk_deletion.under_way(now)
        may_propose &= not (planned.tour and planned.tour.can_begin)  # Its next step outdates this plan.
        if new and may_propose and still_possible(planned.moves, State(snapshot, pool.policy, now)):
            for migration in new_migrations(pool, planned):
                writes.create(migration)
                self._still_planned.add(migration.name)
        # A node is offered for work only once the write that empties it is stored.
        freeing = (freed.nodes for name, freed in self._vacated.items() if not self._confirmed([name]))
        if all(map(pool.maintenances.closed.keys().isdisjoint, freeing)):
            progress.write_statuses(pool, writes, snapshot, planned, request.tour, now)
        if self._describes:
            self._note_changes(snapshot, planned)
            self._statuses.write(writes, snapshot, planned, now)
            self._statuses.write_rules(writes, planned, request.rule_generations, now)
            self.refresh.find_outdated(now)
        return writes.finish()

    def _next_batch(self) -> set[str]:
        """The touched workloads whose turn it is: all whose place may have changed, and some of the others."""
        pool, urgent = self.pool, set()
        moving = {m.spec.workload for m in (*pool.open_migrations.values(), *pool.deleted_migrations.values())}
        for name in self._confirmed(pool.touched):
            workload = pool.workloads[name]
            moved = workload.status.node_name not in (None, pool.node_of(workload))
            found = workload.node_name is None and pool.reports_listing(name)
            if moved or found or workload.last_move.hold or name in moving:
                urgent.add(name)
            else:
                self._routine.add(name)
        pool.touched.clear()  # An unconfirmed one is touched again by its confirmation.
        routine = set(islice(self._routine, _ROUTINE_PER_PASS))
        self._routine -= routine
        self.has_backlog = bool(self._routine)
        return urgent | self._confirmed(routine)

    def _confirmed(self, names: Iterable[str]) -> set[str]:
        """Those that exist and have no unconfirmed write."""
        pool = self.pool
        return {n for n in names if n in pool.workloads and (ComputeWorkload.kind, n) not in pool.unconfirmed}

    def _note_changes(self, snapshot: Snapshot, planned: Plan) -> None:
        """Touch the workloads whose conditions change without any edit: by a plan, or as time passes."""
        workloads, touched = snapshot.workloads, self.pool.touched
        blocked = {entry.workload: entry for entry in planned.blocked}
        touched.update(name for name, _ in blocked.items() ^ self._blocked.items())
        unmeasured = {workloads.names[index] for index in np.flatnonzero(~workloads.sampled).tolist()}
        touched.update(unmeasured ^ self._unmeasured)
        self._blocked, self._unmeasured = blocked, unmeasured
        for index in np.flatnonzero(~workloads.ordinary).tolist():
            record = workloads.records[index]
            if record.failures or record.cancel_time > 0:
                touched.add(record.name)


def follow(pool: Pool, writes: Writes, workloads: Iterable[str], now: float) -> None:
    """Record what happened to these workloads and to the open Migrations. This decides no placement and no move."""
    for name in workloads:
        workload = pool.workloads[name]
        writes.revise(workload, track(pool, workload, now))
    for migration in pool.open_migrations.values():
        if migration.key not in pool.unconfirmed:
            stored = not writes.pending(migration.spec.workload)
            if status := lifecycle.advance(pool, migration, stored, now):
                writes.set_status(migration, status)
