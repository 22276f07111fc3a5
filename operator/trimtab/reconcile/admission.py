"""Which proposals may run now, and what the others wait for.

Admission takes two writes, in this order: the reservation goes into the workload's status, and once that is stored,
the Migration becomes Admitted. An executor therefore never sees a move whose reservation a restart could forget.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import cache, partial

import numpy as np

from trimtab.api.migration import UNDER_WAY, Migration
from trimtab.api.policy import MigrationPolicy
from trimtab.model.arrays import CPU, NOWHERE
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.model.snapshot import Workloads
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.recheck import StepCheck
from trimtab.planning.goals import purpose_of, schedule, urgency
from trimtab.planning.placement.placer import Placer
from trimtab.planning.results import Rejection
from trimtab.planning.state.purpose import MANUAL, Step
from trimtab.planning.state.state import State
from trimtab.reconcile import budget, lifecycle
from trimtab.reconcile.history import is_halted
from trimtab.reconcile.measuring import load_at_admission
from trimtab.reconcile.tracking import with_reservation
from trimtab.reconcile.withdrawal import no_longer_safe
from trimtab.reconcile.writes import Writes

# A person's bundle arrives one object at a time, and counts as complete after this long.
_BUNDLE_SECONDS = 3
# How long a slot is kept for a move that waits only for a write. Some writes are never stored.
_KEEP_SLOT_SECONDS = 30
_NO_SLOT = Rejection("WaitingForSlot", "the policy's maxConcurrent limits allow no further move just now")
_ADMITTING = Rejection("Admitting", "it is about to be admitted")


class _Slots:
    def __init__(self, limits: MigrationPolicy, routes: Iterable[tuple[int, int]]) -> None:
        self._limits, self._sources, self._targets = limits, Counter[int](), Counter[int]()
        for route in routes:
            self.take(*route)

    @property
    def full(self) -> bool:
        return self._sources.total() >= self._limits.max_concurrent

    def free(self, source: int, target: int) -> bool:
        return (
            not self.full
            and self._sources[source] < self._limits.max_concurrent_per_source
            and self._targets[target] < self._limits.max_concurrent_per_target
        )

    def take(self, source: int, target: int) -> None:
        self._sources[source] += 1
        self._targets[target] += 1


def _priorities(proposals: list[Migration], workloads: Workloads) -> dict[str, int]:
    """By name. A move has the highest priority among its bundle and the moves that wait for it."""
    own, linked = dict[str, int](), defaultdict[str, list[str]](list)
    for migration in proposals:
        index = workloads.index.get(migration.spec.workload)
        own[migration.name] = 0 if index is None else workloads.priority.item(index)
        linked[migration.name] += migration.spec.after
        if migration.spec.bundle:
            linked[migration.name].append(bundle := f"bundle/{migration.spec.bundle}")
            linked[bundle].append(migration.name)
    found: dict[str, int] = {}
    for highest in sorted(own, key=own.__getitem__, reverse=True):
        queue = [highest]
        for name in queue:
            if name not in found:
                found[name] = own[highest]
                queue += linked[name]
    return found


class Admission:
    def __init__(self, pool: Pool, state: State, writes: Writes, still_planned: Container[str]) -> None:
        """`still_planned` names the proposals that the latest plan still wants."""
        self._pool, self._state, self._writes, self._still_planned = pool, state, writes, still_planned
        self._check, self._halted = StepCheck(state), is_halted(pool)
        self._started_this_hour = state.snapshot.started_this_hour
        why = pool.bulk_deletion.why_paused(state.now)
        self._paused = Rejection("BulkDeletion", why) if why else None
        self._delay = cache(partial(schedule.delay, pool.policy.rebalancing, now=state.now))

    def run(self, slot_kept_since: Mapping[str, float]) -> dict[str, float]:
        """Takes and returns the Migrations for which a slot is kept, each with the time when that began."""
        pool, snapshot, workloads = self._pool, self._state.snapshot, self._state.workloads
        self._withdraw_unsafe()
        budget.record_moves(pool, self._writes, self._state.now)
        proposals = [m for m in snapshot.migrations if m.phase == "Proposed"]
        priority = _priorities(proposals, workloads)
        rank = {m.name: (urgency(m.goal), -priority[m.name]) for m in proposals}
        proposals.sort(key=lambda m: (rank[m.name], m.metadata.creation_timestamp or 0))
        reserved = [m for m in proposals if m.name in snapshot.with_reservation and m.key not in pool.unconfirmed]
        routes = {w: (int(workloads.node[w]), int(workloads.target[w])) for w in np.flatnonzero(workloads.moving)}
        not_begun = {workloads.index[migration.spec.workload] for migration in reserved}
        # Moves whose workload was deleted have no reservation, but still load the network.
        orphans = snapshot.orphaned_routes
        running = _Slots(pool.policy.migrations, [*orphans, *(r for w, r in routes.items() if w not in not_begun)])
        for migration in reserved:
            route = routes.get(np.intp(workloads.index[migration.spec.workload]))
            if rejection := self._locked([migration]) or self._paused or self._bundle_incomplete(migration):
                self._wait([migration], rejection)
            elif route is None or not running.free(*route):
                self._wait([migration], _NO_SLOT)
            elif not budget.is_recorded(pool, migration, self._state.now):
                running.take(*route)
                self._wait([migration], _ADMITTING)
            else:
                running.take(*route)
                status = lifecycle.admitted(pool, migration, self._state.now)
                load = load_at_admission(snapshot, migration.replace(status=status), self._state.now)
                status = status.replace(approval=lifecycle.approval_of(pool, migration), load=load)
                self._writes.set_status(migration, status)
                pool.admitting[migration.key] = migration.replace(status=status)

        # Members of a bundle that wait for a slot count as having one, so that nothing gets in before them.
        promised = _Slots(pool.policy.migrations, [*orphans, *routes.values()])
        bundles: dict[object, list[Migration]] = {}
        for migration in proposals:
            if migration.name not in snapshot.with_reservation:
                bundles.setdefault(migration.spec.bundle or migration.key, []).append(migration)
        last = max(rank.values(), default=(0, 0))
        kept, now, nodes = dict[str, float](), self._state.now, self._state.nodes.index
        for bundle in bundles.values():
            first = bundle[0]
            # One that outranks others keeps its slot from them for the moment until it can be admitted.
            if self._consider(bundle, promised) is _ADMITTING and rank[first.name] < last:
                kept[first.name] = slot_kept_since.get(first.name, now)
                if now < kept[first.name] + _KEEP_SLOT_SECONDS:
                    promised.take(*(nodes.get(node or "", NOWHERE) for node in (first.source, first.target)))
        return kept

    def _withdraw_unsafe(self) -> None:
        """Expire moves that have a reservation and have not begun, if they would no longer be admitted."""
        pool, state = self._pool, self._state
        bundles = {
            m.spec.bundle or m.key: m for m in state.snapshot.migrations if m.name in state.snapshot.with_reservation
        }
        awaited = {name for migration in state.snapshot.migrations for name in migration.spec.after}
        for migration in bundles.values():
            bundle = lifecycle.bundle_of(pool, migration)
            if lifecycle.has_begun(bundle):
                continue
            bundle = [member for member in bundle if not member.ended]
            workloads = [
                state.workloads.index[m.spec.workload] for m in bundle if m.name in state.snapshot.with_reservation
            ]
            is_prerequisite = any(member.name in awaited for member in bundle)
            must_repair = migration.planned and migration.spec.reason == "Rule" and not is_prerequisite
            purpose = purpose_of(migration.goal, pool.policy)
            if len(workloads) != len(bundle):
                continue
            closed = self._closed(bundle)
            if why := closed.message if closed else no_longer_safe(state, workloads, purpose, must_repair):
                for member in bundle:
                    self._writes.set_status(
                        member, lifecycle.ended(pool, member, "Expired", f"Withdrawn: {why}.", state.now)
                    )

    def _consider(self, bundle: list[Migration], slots: _Slots) -> Rejection | None:
        """Reserve the capacity for a bundle, or return what it waits for."""
        pool, state = self._pool, self._state
        begun = any(member.name in state.snapshot.with_reservation for member in lifecycle.bundle_of(pool, bundle[0]))
        # A drain may have hundreds waiting. The planner keeps checking those, so their fit can wait for a slot.
        queued = _NO_SLOT if slots.full and bundle[0].planned and not begun else None
        outcome = self._not_ready(bundle) or queued or self._paused or self._step(bundle)
        if isinstance(outcome, Step) and not begun and not any(slots.free(s, t) for _, s, t in outcome.moves()):
            outcome = _NO_SLOT
        if isinstance(outcome, Rejection):
            self._wait(bundle, outcome)
            return outcome
        members = zip(bundle, outcome.moves(), strict=True)  # Allocated largest first, as they were checked.
        for migration, (index, source, target) in sorted(members, key=lambda m: -state.workloads.size[m[1][0], CPU]):
            state.arrive(index, target)
            workload, allocation = pool.workloads[migration.spec.workload], state.allocations.of(index, target)
            state.allocations.confirm(index, target)
            status = with_reservation(workload.status, migration, state.nodes.names[target], allocation, state.now)
            self._writes.revise(workload, status)
            slots.take(source, target)
            self._started_this_hour += migration.balancing
        return None

    def _not_ready(self, bundle: list[Migration]) -> Rejection | None:
        pool, policy = self._pool, self._pool.policy.rebalancing
        for migration in bundle:
            if problems := problems_of(pool, migration, self._state.now):
                return Rejection(problems[0].reason, "; ".join(map(str, problems)))
            workload = pool.workloads.get(migration.spec.workload)
            if workload is None:
                return Rejection("UnknownWorkload", f"spec.workload: {migration.spec.workload} is not in this pool")
            if workload.node_name is None:
                return Rejection("NotPlaced", f"{workload.name} has no node yet")
            if rejection := self._unapproved(migration) or self._waiting_for_others(migration):
                return rejection
            others = pool.migrations_of(workload.name)
            if workload.last_move.hold or any(m.phase in UNDER_WAY or m.key in pool.admitting for m in others):
                return Rejection("Moving", f"{workload.name} has another move under way")
            unchecked = migration.planned and migration.name not in self._still_planned
            if unchecked or self._writes.pending(workload.name) or migration.key in pool.unconfirmed:
                return _ADMITTING
        if bundle[0].spec.bundle and not bundle[0].planned:
            stored = (m for m in bundle if m.metadata.creation_timestamp)  # One from a file waits for nothing.
            if any(self._state.now < (m.first_seen_time or self._state.now) + _BUNDLE_SECONDS for m in stored):
                return _ADMITTING
        if rejection := self._closed(bundle):
            return rejection
        balancing = sum(migration.balancing for migration in bundle)
        if balancing and self._started_this_hour + balancing > policy.max_moves_per_hour:
            return Rejection("BudgetSpent", f"maxMovesPerHour ({policy.max_moves_per_hour}) is used up")
        return self._locked(bundle)

    def _unapproved(self, migration: Migration) -> Rejection | None:
        mode = self._pool.policy.rebalancing.mode
        if migration.spec.reason == "Manual":
            return None
        if mode == "Paused":
            return Rejection("Paused", "the policy's mode is Paused")
        required = self._pool.workloads[migration.spec.workload].spec.approval == "Required"
        if self._pool.is_approved(migration) or (mode == "Auto" and not self._halted and not required):
            return None
        why = "too many moves failed in a row" if self._halted else f"{migration.spec.workload} has approval Required"
        cause = f"{why}, so " if mode == "Auto" else ""
        return Rejection("AwaitingApproval", f"{cause}spec.approved must be set on {migration.name}")

    def _closed(self, bundle: list[Migration]) -> Rejection | None:
        """Windows and blackouts stop only what would start by itself."""
        return next((self._delay(m.goal) for m in bundle if not self._pool.is_approved(m)), None)

    def _waiting_for_others(self, migration: Migration) -> Rejection | None:
        for name in migration.spec.after:
            earlier = self._pool.migrations.get(name)
            # The operator's own prerequisites only free capacity. If one is gone, the fit check still follows.
            if earlier.phase != "Succeeded" if earlier else not migration.planned:
                return Rejection("WaitingForMigration", f"{name} must succeed first")
            if earlier and self._writes.pending(earlier.spec.workload):  # What it has freed is not stored yet.
                return _ADMITTING
        return None

    def _locked(self, bundle: list[Migration]) -> Rejection | None:
        for migration in bundle:
            if lock := self._pool.workloads[migration.spec.workload].spec.locked_by:
                return Rejection("Locked", f"{migration.spec.workload} is locked by {lock}")
        return None

    def _bundle_incomplete(self, migration: Migration) -> Rejection | None:
        """No member runs until the reservation of every member is stored."""
        pool = self._pool
        for member in lifecycle.bundle_of(pool, migration):
            if not member.ended:
                if member.name not in self._state.snapshot.with_reservation:
                    return Rejection("WaitingForBundle", f"{member.name} of its bundle has no reservation yet")
                if self._writes.pending(member.spec.workload):
                    return _ADMITTING
        return None

    def _step(self, bundle: list[Migration]) -> Step | Rejection:
        state, chosen = self._state, None
        if undecided := [state.workloads.index[m.spec.workload] for m in bundle if m.target is None]:
            scoring = Placer(state, 1).score(undecided, fit_for(state, MANUAL))
            if (chosen := scoring.node) is None:
                return Rejection(scoring.rejections.reason, str(scoring.rejections))
        moves = [(m.spec.workload, self._pool.workloads[m.spec.workload].node_name, m.target or chosen) for m in bundle]
        return self._check.resolve(moves, purpose_of(bundle[0].goal, state.policy).at_once())

    def _wait(self, bundle: list[Migration], rejection: Rejection) -> None:
        for migration in bundle:
            if rejection is not _ADMITTING or migration.first_seen_time is None:
                message = f"Waiting: {rejection.message}."
                status = lifecycle.in_phase(
                    self._pool, migration, "Proposed", rejection.reason, message, self._state.now
                )
                self._writes.set_status(migration, status)
