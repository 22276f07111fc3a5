"""The state machine of one Migration, admission aside: what ends it, and what its status says.

Timeouts count from when the operator first saw a phase, so no decision depends on an executor's or the API server's
clock.
"""

from pydantic import ValidationError

from trimtab.api.migration import (
    CANCEL_REQUESTED,
    ENDED,
    EXPECTED_ANNOTATION,
    RECORDED,
    TIMED_OUT,
    Approval,
    Expected,
    Migration,
    MigrationStatus,
    Phase,
)
from trimtab.api.workload import ComputeWorkload
from trimtab.model.names import display_name
from trimtab.model.pool import Pool
from trimtab.reconcile.conditions import Fact, with_facts
from trimtab.reconcile.tracking import concerns, is_recorded_on

# An executor that is running claims a move well within this time.
CLAIM_SECONDS = 10
# A workload can be listed on its target before it has started there. Its driver has this long to say whether it did.
CONFIRM_SECONDS = 300
_LONGEST_NAME = 253


def in_phase(
    pool: Pool, migration: Migration, phase: Phase, reason: str, message: str, now: float, *facts: Fact
) -> MigrationStatus:
    """The whole status for a phase that the operator sets, or that it finds."""
    old, workload = migration.status, pool.workloads.get(migration.spec.workload)
    reservation = workload.last_move.hold if workload and pool.has_reservation(migration) else None
    status = old.replace(
        phase=phase,
        source=migration.source or (workload.node_name if workload and phase == "Admitted" else None),
        target=migration.target or (reservation.target if reservation else None),
        message=_executors_message(migration) if phase == migration.phase != "Proposed" else None,
        allocation=old.allocation or (reservation.allocation if reservation else None),
        expected=old.expected or _expected(migration),
        display_name=old.display_name or _display_name(migration, workload),
        progress=old.progress if phase == "Running" else None,
        workload_uid=old.workload_uid or (workload.metadata.uid or None if workload and reservation else None),
        observed_start_time=None if phase == "Admitted" else old.observed_start_time,  # It may be claimed anew.
        observed_arrival_time=(old.observed_arrival_time or now) if pool.awaits_confirmation(migration) else None,
        observed_completion_time=migration.end_time,
    )
    status = status.replace(message=status.message or message)
    for field, due in (
        ("admission_time", phase == "Admitted"),
        ("start_time", phase == "Running"),
        ("observed_start_time", phase == "Running"),
        ("completion_time", phase in ENDED),
        ("observed_completion_time", phase in ENDED),
    ):
        if due and getattr(status, field) is None:
            status = status.replace(**{field: now})
    # A move that a person asked for, perhaps through Git, needs that person again if it does not happen.
    if not migration.planned and (reason == "InvalidSpec" or phase in ("Failed", "Expired", "Cancelled")):
        facts = (*facts, Fact("Stalled", True, reason, message))
    return with_facts(status, migration, [Fact("Ready", phase == "Succeeded", reason, message), *facts], now)


def ended(pool: Pool, migration: Migration, phase: Phase, message: str, now: float) -> MigrationStatus:
    return in_phase(pool, migration, phase, phase, message, now)


def advance(pool: Pool, migration: Migration, workload_is_stored: bool, now: float) -> MigrationStatus | None:
    """The next status. None for a proposal that is still open, which is left to admission."""
    workload = pool.workloads.get(migration.spec.workload)
    if migration.ended:
        return _recorded(pool, migration, workload, workload_is_stored, now)
    if outcome := _ended_by_workload(pool, migration, workload, now) or _withdrawn(pool, migration, now):
        return ended(pool, migration, *outcome, now)
    timeout = pool.policy.migrations.timeout_seconds
    if migration.phase == "Running":
        facts, asked = [], "Its executor is asked to stop"
        if migration.spec.cancel:
            facts = [Fact(CANCEL_REQUESTED, True, "Requested", "spec.cancel is set.")]
        elif now >= (migration.status.observed_start_time or now) + timeout:
            facts = [Fact(CANCEL_REQUESTED, True, TIMED_OUT, f"It has run for over timeoutSeconds ({timeout}).")]
            asked += ", unless that can harm the workload: then its driver warns, and only spec.cancel stops it"
        if facts:
            message = f"{asked}. The reservation stays until the executor ends the move."
            return in_phase(pool, migration, "Running", CANCEL_REQUESTED, message, now, *facts)
        message = "An executor is moving the workload."
        if workload is None or not concerns(migration, workload):
            message = f"The workload {migration.spec.workload} was deleted. Waiting for the executor to end the move."
        return in_phase(pool, migration, "Running", "Running", message, now)
    if migration.phase == "Admitted":
        waited = now - (migration.status.admission_time or now)
        lock = workload and workload.spec.locked_by
        if waited >= timeout:
            why = f"Locked: {migration.spec.workload} is locked by {lock}, and" if lock else "NoExecutor:"
            return ended(pool, migration, "Expired", f"{why} nobody claimed it in {timeout} seconds.", now)
        if lock:
            message = f"Waiting: {migration.spec.workload} is locked by {lock}."
            return in_phase(pool, migration, "Admitted", "Locked", message, now)
        if waited >= min(CLAIM_SECONDS, timeout / 2):
            message = (
                "NoExecutor: nobody has claimed it. See `kubectl get drivers`, or move it and set phase Succeeded."
            )
            return in_phase(pool, migration, "Admitted", "NoExecutor", message, now)
        return admitted(pool, migration, now)
    return None


def admitted(pool: Pool, migration: Migration, now: float) -> MigrationStatus:
    return in_phase(pool, migration, "Admitted", "Admitted", "Capacity is reserved; waiting for an executor.", now)


def approval_of(pool: Pool, migration: Migration) -> Approval | None:
    """Who lets a move run that is being admitted. None if that was taken back since it got its reservation."""
    if approval := personal_approval(migration):
        return approval
    if (started := pool.maintenances.started) and pool.maintenances.approves(migration):
        return Approval(by="Maintenance", user=started.spec.approved_by, maintenance_name=started.name)
    return Approval(by="Auto") if pool.policy.rebalancing.mode == "Auto" else None


def personal_approval(migration: Migration) -> Approval | None:
    spec = migration.spec
    return Approval(by="Person", user=spec.approved_by) if spec.approved or spec.reason == "Manual" else None


def bundle_of(pool: Pool, migration: Migration) -> list[Migration]:
    """A Migration and those that go with it."""
    bundle = migration.spec.bundle
    return pool.migration_index.bundle(bundle) if bundle else [migration]


def has_begun(bundle: list[Migration]) -> bool:
    return any(member.phase in ("Running", "Succeeded") for member in bundle)


def _ended_by_workload(
    pool: Pool, migration: Migration, workload: ComputeWorkload | None, now: float
) -> tuple[Phase, str] | None:
    """How a move ends because its workload is gone, or is no longer on the source."""
    name = migration.spec.workload
    if migration.phase == "Running" and not (workload and concerns(migration, workload)):
        # Deleting the object does not stop the platform, and while this is Running no other move of that name starts.
        # Its executor has one timeout to finish and another to cancel.
        limit = 2 * pool.policy.migrations.timeout_seconds
        if now < (migration.status.observed_start_time or now) + limit:
            return None
    if workload is None:
        # A person's request may have been applied before its workload.
        expected_it = migration.spec.workload_uid is not None or migration.phase != "Proposed"
        return ("Expired", f"The workload {name} was deleted.") if expected_it else None
    if not concerns(migration, workload):
        return "Expired", f"The workload {name} was replaced by another of that name."
    earlier = (pool.migrations.get(name) for name in migration.spec.after)
    if (
        migration.phase == "Proposed"
        and not migration.planned
        and not all(m and m.status.condition(RECORDED) for m in earlier)
    ):
        return None  # A person's chain of moves may take the workload elsewhere first.
    node = workload.node_name
    if pool.awaits_confirmation(migration) and now >= (migration.status.observed_arrival_time or now) + CONFIRM_SECONDS:
        return "Succeeded", f"{name} is on {migration.target}. Its driver has not said whether it runs there."
    if node is not None and node == migration.target:
        return "Succeeded", f"{name} is on {node}."
    if node is not None and migration.source not in (None, node):
        return "Expired", f"Superseded: {name} is on {node}, not on {migration.source}."
    return None


def _withdrawn(pool: Pool, migration: Migration, now: float) -> tuple[Phase, str] | None:
    """How a move ends before anybody has begun it."""
    if migration.phase == "Running":
        return None
    if migration.spec.cancel:
        return "Cancelled", "Cancelled before it began."
    for name in migration.spec.after:
        if (earlier := pool.migrations.get(name)) and earlier.ended and earlier.phase != "Succeeded":
            return "Expired", f"It waited for {name}, which ended as {earlier.phase}."
    bundle = bundle_of(pool, migration)
    if not has_begun(bundle):
        for member in bundle:
            if member.ended and not _ended_before(member, migration, now):
                return "Expired", f"It goes together with {member.name}, which ended as {member.phase}."
    if pool.has_reservation(migration):
        if not has_begun(bundle) and (why := _needless(pool, bundle, now)):
            return "Expired", why
    elif not migration.planned and migration.phase == "Proposed":
        timeout = pool.policy.migrations.timeout_seconds
        if now >= (migration.first_seen_time or now) + timeout and migration.status.message:
            return "Expired", f"Not admitted in {timeout} seconds. {migration.status.message}"
    return None


def _ended_before(member: Migration, migration: Migration, now: float) -> bool:
    """Whether `member` is left over from an earlier use of the bundle's name."""
    older = (member.metadata.creation_timestamp or 0) < (migration.metadata.creation_timestamp or 0)
    return older and not migration.planned and (member.end_time or now) < (migration.first_seen_time or now)


def _needless(pool: Pool, bundle: list[Migration], now: float) -> str | None:
    """Why admitted moves have lost their purpose. The planner sees to those that are only proposed."""
    first = bundle[0]
    if not first.planned:
        return None
    if first.goal == "Return" and first.spec.maintenance_name is None:
        return None if pool.drains.taking_back(now) else "No node wants its workloads back any more."
    if first.goal in ("Return", "Refill") and not ((started := pool.maintenances.started) and started.may_move):
        return "Its maintenance is not running."
    if first.goal == "Drain" and not any(pool.state_of(member.source) == "Draining" for member in bundle):
        names = {member.name for member in bundle}
        if not any(not m.ended and names.intersection(m.spec.after) for m in pool.open_migrations.values()):
            return "The drain was lifted."
    return None


def _recorded(
    pool: Pool, migration: Migration, workload: ComputeWorkload | None, workload_is_stored: bool, now: float
) -> MigrationStatus:
    """Complete the status of an ended move, once its workload's stored status shows how it ended."""
    status = migration.status
    if status.condition(RECORDED):
        if status.observed_generation == migration.metadata.generation:
            return status
    elif (
        workload and concerns(migration, workload) and not (workload_is_stored and is_recorded_on(workload, migration))
    ):
        return status
    ready = status.condition("Ready")
    message = ready.message if ready and ready.reason == migration.phase else _executors_message(migration)
    if not message:
        moved = f"{migration.spec.workload} is on {migration.target}."
        message = moved if migration.phase == "Succeeded" else f"It ended as {migration.phase}, with no reason given."
    request = status.condition(CANCEL_REQUESTED)
    if request and request.reason == TIMED_OUT and migration.phase != "Succeeded" and not status.arrived:
        message = f"Timed out. {message}"
    recorded = Fact(RECORDED, True, RECORDED, "The workload's status takes this end into account.")
    return in_phase(pool, migration, migration.phase, migration.phase, message, now, recorded)


def _executors_message(migration: Migration) -> str | None:
    """The message, unless it is one of ours that an executor's patch left in place."""
    ready = migration.status.condition("Ready")
    return None if ready and ready.message == migration.status.message else migration.status.message


def _display_name(migration: Migration, workload: ComputeWorkload | None) -> str | None:
    shown = display_name(workload) if workload and concerns(migration, workload) else None
    return shown[:_LONGEST_NAME] if shown else None


def _expected(migration: Migration) -> Expected | None:
    try:
        return Expected.model_validate_json(migration.metadata.annotations[EXPECTED_ANNOTATION])
    except (KeyError, ValidationError):
        return None
