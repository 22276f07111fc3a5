"""Where a workload is, and what its status remembers of its moves.

An ended Migration is taken into account exactly once, whenever the operator is killed: the workload's status notes
its uid in the same write as its effect, and only after that does the Migration get the condition Recorded.
"""

from trimtab.api.allocation import Allocation
from trimtab.api.migration import RECORDED, UNDER_WAY, Migration
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload, Failure, Home, LastMove, MigrationRecord, Reservation, WorkloadStatus
from trimtab.model.hourly_moves import HOUR
from trimtab.model.pool import Pool
from trimtab.model.samples import from_future
from trimtab.planning.constraints.mobility import live_failures
from trimtab.reconcile.maintenance.next_step import open_moves


def track(pool: Pool, workload: ComputeWorkload, now: float) -> WorkloadStatus:
    """The status after all that has happened since it was written."""
    status = workload.status
    if status.node_name is None and workload.spec.node_name in pool.nodes:
        status = status.replace(node_name=workload.spec.node_name, observed_node_name=workload.spec.node_name)
    status = _follow_migrations(pool, workload, status, now)
    abandoned = abandoned_reservation(pool, workload) if _last(status).hold == workload.last_move.hold else None
    if abandoned and abandoned.abandoned_time is None:
        abandoned = abandoned.replace(abandoned_time=now)
        status = _with_last(status, _last(status).replace(hold=abandoned))

    declared = workload.spec.node_name
    if declared is not None and declared in pool.nodes and declared != status.observed_node_name:
        if any(map(pool.awaits_confirmation, pool.migrations_of(workload.name))):
            return status
        status = _arrive(status.replace(observed_node_name=declared), declared, now)
        return _release(status) if abandoned else status
    if reported := _reported_node(pool, workload, status, abandoned, now):
        return _release(_arrive(status, reported, now))
    return status


def with_reservation(
    status: WorkloadStatus, migration: Migration, target: str, allocation: Allocation | None, now: float
) -> WorkloadStatus:
    last, since = _last(status), migration.status.admission_time or migration.status.observed_start_time or now
    reservation = Reservation(
        migration_name=migration.name,
        migration_uid=migration.metadata.uid,
        target=target,
        time=since,
        allocation=allocation,
    )
    times = tuple(time for time in last.balancing_times if time > now - HOUR)
    last = last.replace(hold=reservation, balancing_times=(*times, reservation.time) if migration.balancing else times)
    return _with_sequence(status.replace(last_move=last).with_keys_of(allocation), migration)


def concerns(migration: Migration, workload: ComputeWorkload) -> bool:
    """Whether a Migration is about this workload, and not about an earlier one of its name."""
    if not workload.metadata.uid or migration.workload_uid in (None, workload.metadata.uid):
        return True
    reservation = workload.last_move.hold  # It may have taken over the running move of the earlier one.
    if reservation is not None and reservation.migration_uid == migration.metadata.uid:
        return True
    # Or that move ended before any pass could hand it over. One that expired has no result to hand over.
    unrecorded = migration.ended and migration.phase != "Expired" and not migration.status.condition(RECORDED)
    return (unrecorded and _is_on_source(workload, migration)) or is_recorded_on(workload, migration)


def _is_on_source(workload: ComputeWorkload, migration: Migration) -> bool:
    """An object that was re-created on a move's source is taken for the VM that is being moved."""
    return migration.source is not None and workload.spec.node_name == workload.node_name == migration.source


def is_recorded_on(workload: ComputeWorkload, migration: Migration) -> bool:
    return workload.status.migrations is not None and workload.status.migrations.last_uid == _identity(migration)


def _identity(migration: Migration) -> str:
    return migration.metadata.uid or migration.name  # A manifest has no uid.


def _last(status: WorkloadStatus) -> LastMove:
    return status.last_move or LastMove()


def _with_last(status: WorkloadStatus, last: LastMove) -> WorkloadStatus:
    return status.replace(last_move=None if last == LastMove() else last)


def _release(status: WorkloadStatus) -> WorkloadStatus:
    return _with_last(status, _last(status).replace(hold=None))


def _with_sequence(status: WorkloadStatus, migration: Migration, **changes: object) -> WorkloadStatus:
    record = status.migrations or MigrationRecord()
    return status.replace(migrations=record.replace(sequence=max(record.sequence, migration.sequence), **changes))


def _arrive(status: WorkloadStatus, node: str, time: float, start: float | None = None) -> WorkloadStatus:
    if status.node_name is None or status.node_name == node:
        return status.replace(node_name=node)
    # What it had is on the node that it left. Without a reservation here, it is allocated in place afterwards.
    last = _last(status)
    allocation = last.hold.allocation if last.hold and last.hold.target == node else None
    last = last.followed_by(status.node_name, node, time, start)
    return status.replace(node_name=node, last_move=last).allocated(allocation)


def _follow_migrations(pool: Pool, workload: ComputeWorkload, status: WorkloadStatus, now: float) -> WorkloadStatus:
    migrations = [m for m in pool.migrations_of(workload.name) if concerns(m, workload)]
    ended = [m for m in migrations if m.ended and not m.status.condition(RECORDED)]
    waiting = any(is_recorded_on(workload, migration) for migration in ended)
    for deleted in [m for m in pool.deleted_migrations.values() if m.spec.workload == workload.name]:
        if deleted.phase in ("Proposed", "Admitted") and pool.has_reservation(deleted):
            status = _release(status)  # Nobody had claimed it, and now nobody can.
        elif deleted.ended and not deleted.status.condition(RECORDED) and not is_recorded_on(workload, deleted):
            ended += [deleted] if concerns(deleted, workload) else []
        else:
            del pool.deleted_migrations[deleted.metadata.uid]
    if ended and not waiting:
        first = min(ended, key=lambda m: (m.end_time or now, m.sequence, m.name))
        status = _record_end(pool, status, first, now)

    for migration in migrations:
        if migration.ended and migration.status.condition(RECORDED) and pool.has_reservation(migration):
            status = _release(status)
    for migration in pool.migrations_of(workload.name):
        if migration.phase not in UNDER_WAY or not migration.target or _last(status).hold:
            continue
        if concerns(migration, workload):
            # Somebody else admitted or started it. It needs a reservation all the same.
            if migration.status.admission_time is None or status.node_name is not None:
                status = with_reservation(status, migration, migration.target, migration.status.allocation, now)
        elif migration.phase == "Running" and _is_on_source(workload.replace(status=status), migration):
            # The old allocation may have been given to others meanwhile: it gets a new one when it arrives.
            status = with_reservation(status, migration, migration.target, None, now)
    return status


def _record_end(pool: Pool, status: WorkloadStatus, migration: Migration, now: float) -> WorkloadStatus:
    reservation = _last(status).hold if pool.has_reservation(migration) else None
    target, time = migration.target or (reservation and reservation.target), min(migration.end_time or now, now)
    arrived = migration.phase == "Succeeded" or migration.status.arrived
    if arrived and target and migration.source in (None, status.node_name):
        start = migration.status.admission_time or migration.status.observed_start_time
        status = _arrive(status, target, time, start)
    if arrived and status.node_name == target == _last(status).target:  # Its spec may have shown that first.
        home = _home(pool, _last(status), migration, now)
        status = _with_last(status, _last(status).replace(reason=migration.spec.reason, home=home))
    if migration.phase == "Cancelled" and migration.spec.cancel and migration.planned:
        status = _with_last(status, _last(status).replace(cancel_time=time))
    elif migration.failed:
        earlier = live_failures(_last(status).failures, pool.policy, now)
        failures = (*earlier, Failure(target=target or None, time=time))[-pool.policy.migrations.max_attempts :]
        status = _with_last(status, _last(status).replace(failures=failures))
    return _with_sequence(_release(status) if reservation else status, migration, last_uid=_identity(migration))


def _home(pool: Pool, last: LastMove, migration: Migration, now: float) -> Home | None:
    """A workload that is drained again before it could return keeps its first home."""
    home = last.home if migration.planned else None
    displaced = migration.goal == "Drain" or (migration.goal == "Overload" and _holds_drained(pool, last.source))
    if displaced and last.source and last.time and not (home and pool.drains.is_still_away(home, now)):
        drained = _drained_by(pool, migration)
        return Home(node=last.source, time=last.time, made_way_for=None if drained == last.source else drained)
    return home


def _holds_drained(pool: Pool, node: str | None) -> bool:
    """Whether a maintenance's step has sent workloads there that are going to return, which then ends its overload."""
    maintenances = pool.maintenances
    if not (maintenances.closed and maintenances.started and maintenances.started.spec.return_workloads):
        return False
    coming = (migration.target for migration in open_moves(pool))
    return node in {*coming, *(pool.workloads[name].node_name for name in maintenances.away())}


def _drained_by(pool: Pool, migration: Migration) -> str | None:
    """The draining node that a move empties: itself, through its bundle, or through the moves that wait for it."""
    queue, seen = [migration], {migration.name}
    for move in queue:
        if pool.state_of(move.source) == "Draining":
            return move.source
        related = {name for name, other in pool.migrations.items() if move.name in other.spec.after}
        related.update(other.name for other in pool.migration_index.bundle(move.spec.bundle or ""))
        queue += [pool.migrations[name] for name in sorted(related - seen)]
        seen |= related
    return None


def abandoned_reservation(pool: Pool, workload: ComputeWorkload) -> Reservation | None:
    """The reservation of a Migration that was deleted while it may have been running."""
    reservation = workload.last_move.hold
    migration = pool.migrations.get(reservation.migration_name) if reservation else None
    return None if migration is not None and pool.has_reservation(migration) else reservation


def _reported_node(
    pool: Pool, workload: ComputeWorkload, status: WorkloadStatus, abandoned: Reservation | None, now: float
) -> str | None:
    """The node that reports place the workload on, if they leave no doubt."""
    last, policy = _last(status), pool.policy
    if last.hold and not abandoned:
        return None
    not_before = now - policy.usage.max_age_seconds
    if (created := workload.metadata.creation_timestamp) is not None:
        # An older report is about an earlier workload of this name. The time is cut to whole seconds, and a replica
        # is made again within one.
        not_before = max(not_before, created + (workload.owner is not None))
    if last.time is not None:
        not_before = max(not_before, last.time + policy.usage.settle_seconds)

    def usable(report: UsageReport | None) -> bool:
        if report is None or report.problems() or from_future(report.spec.sample_time, now):
            return False
        return report.spec.sample_time is None or report.spec.sample_time >= not_before

    def online(name: str | None) -> bool:
        return name in pool.nodes and pool.nodes[name].spec.availability != "Offline"

    reports = [report for report in pool.reports_listing(workload.name) if usable(report) and online(report.name)]
    if len(reports) != 1:
        return None
    [report], here = reports, status.node_name
    if report.name == here:
        # An abandoned move may still be copying, and may have begun long after its reservation, just before it was
        # deleted. It counts as over once it would have timed out.
        since = abandoned.abandoned_time if abandoned else None
        over = since is not None and (report.spec.sample_time or 0) > since + policy.migrations.timeout_seconds
        return here if over else None
    if report.spec.sample_time is None and report.name in (workload.spec.node_name, last.source):
        return None  # It describes the pool as declared, and must not undo a move.
    return report.name if here is None or not online(here) or usable(pool.reports.get(here)) else None
