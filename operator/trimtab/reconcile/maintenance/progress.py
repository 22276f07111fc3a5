"""The state machine of a RollingMaintenance. All that it knows is in its status, so any leader can go on from there.

A node is closed by one stored status, and offered for work by a later one, once nothing is on it or reserved for it.
So no workload can arrive while it is worked on.
"""

from itertools import compress

from trimtab.api.maintenance import (
    MOST_BLOCKERS,
    READY_FOR_WORK,
    UNAVAILABLE,
    Blocker,
    MaintenancePhase,
    MaintenanceStatus,
    RollingMaintenance,
)
from trimtab.api.migration import CANCEL_REQUESTED
from trimtab.api.reasons import Reason
from trimtab.model.pool import Pool
from trimtab.model.problems import maintenance_warnings, problems_of
from trimtab.model.snapshot import Snapshot
from trimtab.planning.constraints.mobility import TEMPORARY
from trimtab.planning.goals.refill import Refill
from trimtab.planning.goals.returning import Return
from trimtab.planning.results import Blocked, Plan, Rejection, Tour, TourRequest
from trimtab.reconcile.conditions import Fact, problem_facts, with_facts
from trimtab.reconcile.history import failure_streak
from trimtab.reconcile.maintenance.next_step import next_tour, open_moves, wants_moves
from trimtab.reconcile.maintenance.nodes import follow_nodes, node_trouble, offline_nodes, unknown_workloads
from trimtab.reconcile.writes import Writes
from trimtab.wording import counted, listed

_UNKNOWN = "NoComputeWorkload"
_PASSING = {*TEMPORARY, _UNKNOWN}  # The next report may no longer list it.
_SETTLING_SECONDS = 600  # Until a maintenance starts, balancing goes on, so the pool may never come to rest.
# What a Migration may wait for that the maintenance should show.
_WAITS = ("AwaitingApproval", "Blackout", "NoExecutor", "Settling", "Locked", CANCEL_REQUESTED)


def _waiting_for(blockers: list[Blocked]) -> str:
    return f" Waiting for {listed(each.workload for each in blockers)}." * bool(blockers)


def write_statuses(
    pool: Pool, writes: Writes, snapshot: Snapshot, plan: Plan, asked: TourRequest | None, now: float
) -> None:
    """`plan` is for the current maintenance as it is, and its tour for what was `asked`. The pool may have changed."""
    if any(each.key in pool.unconfirmed for each in pool.maintenances.all.values()):
        return  # That write may be starting another.
    holds = asked is not None and asked == next_tour(pool, snapshot, now)
    tour = plan.tour if holds and not pool.bulk_deletion.under_way(now) else None
    for each in pool.maintenances.all.values():
        writes.set_status(each, _Progress(pool, each, snapshot, now).status(plan, tour))


class _Progress:
    def __init__(self, pool: Pool, maintenance: RollingMaintenance, snapshot: Snapshot, now: float) -> None:
        self._pool, self._maintenance, self._snapshot, self._now = pool, maintenance, snapshot, now
        self._status = maintenance.status

    def status(self, plan: Plan, tour: Tour | None) -> MaintenanceStatus:
        """There is a `tour` if the current maintenance may take its next step."""
        pool, maintenance, now = self._pool, self._maintenance, self._now
        if self._status.phase in ("Succeeded", "Cancelled"):
            ready = self._status.condition("Ready")
            return self._in(self._status.phase, self._status.phase, ready.message if ready else "It has ended.")
        if maintenance.spec.cancel:
            self._change(completion_time=now, blockers=())
            return self._in("Cancelled", "Cancelled", "It was cancelled. Its nodes take workloads again.")
        if self._status.observed_generation != maintenance.metadata.generation:
            self._change(change_time=now)
        if problems := maintenance.problems() if maintenance.started else problems_of(pool, maintenance, now):
            self._change(phase="Paused" if maintenance.started else "Pending", ready_nodes=())
            idle = Fact(READY_FOR_WORK, False, problems[0].reason, "No node is ready for work.")
            return with_facts(self._status, maintenance, [*problem_facts(problems), idle], now)
        self._change(nodes=tuple(follow_nodes(pool, maintenance, self._snapshot, now)))
        if maintenance.spec.paused:
            return self._in("Paused", "Paused", "spec.paused is set. Set it to false to go on.")
        if not (self._status.nodes or maintenance.started):
            return self._in("Pending", "MatchesNothing", "spec.nodes matches no node.")
        if (current := pool.maintenances.current) and current.name != maintenance.name:
            return self._in("Pending", "Queued", f"Waiting for the RollingMaintenance {current.name} to end.")
        if maintenance.started and (trouble := self._trouble()):
            return self._in("Stopped", trouble.reason, trouble.message)
        if pool.policy.rebalancing.mode == "Paused":
            return self._in("Paused", "Paused", "The policy's mode is Paused: set it to Recommend or Auto.")
        if plan.faults.keys() & {"Drain", Return.name, Refill.name}:
            return self._in("Blocked", "PlannerFault", plan.fault_message)
        if self._status.nodes_in(*UNAVAILABLE):
            return self._in_a_step(plan)
        return self._between_steps(plan, tour)

    def _trouble(self) -> Rejection | None:
        pool, offline = self._pool, offline_nodes(self._pool)
        self._change(offline_nodes=tuple(name for name in self._status.offline_nodes if name in offline))
        since = max(self._status.change_time or 0, self._status.start_time or 0)
        failed = [m for m in failure_streak(pool) if (m.end_time or self._now) > since]
        if len(failed) >= pool.policy.migrations.halt_after_failures:
            remedy = "Fix the cause that `kubectl get mig` shows, and then set spec.paused to true and back to false."
            return Rejection("MovesFailing", f"{counted(len(failed), 'move')} failed in a row. {remedy}")
        return node_trouble(pool, self._maintenance.spec, self._status, self._now)

    def _in_a_step(self, plan: Plan) -> MaintenanceStatus:
        draining, ready, coming = map(self._status.nodes_in, UNAVAILABLE)
        blockers = [blocker for node in draining for blocker in self._blockers_on(node, plan)]
        self._note(blockers)
        if blockers and not (ready or coming or plan.moves_off(draining)) and self._will_last(blockers):
            return self._blocked(blockers)
        if draining:
            return self._moving("Draining", f"Draining {listed(draining)}.{_waiting_for(blockers)}{self._stale()}")
        if ready:
            return self._in(
                "Running", READY_FOR_WORK, f"Work on {listed(ready)}. When it is done, add it to spec.done."
            )
        return self._in("Running", "ComingBack", f"Waiting for {listed(coming)} to be Online with a fresh sample.")

    def _blockers_on(self, node: str, plan: Plan) -> list[Blocked]:
        why = f"is in the UsageReport of {node}, but has no ComputeWorkload. Create one, or add it to spec.leave.names."
        unknown = unknown_workloads(self._pool, self._maintenance, node)
        return [*plan.drain_blockers.get(node, ()), *(Blocked(name, _UNKNOWN, f"{name} {why}") for name in unknown)]

    def _between_steps(self, plan: Plan, tour: Tour | None) -> MaintenanceStatus:
        spec, status = self._maintenance.spec, self._status
        away = [
            each for each in plan.blocked if self._snapshot.workloads.index.get(each.workload) in self._snapshot.homes
        ]
        late = list(filter(self._may_still_return, away))
        if wants_moves(plan) or open_moves(self._pool) or late:
            self._note(away)
            if spec.return_workloads:
                return self._moving(
                    "Returning", f"Workloads are returning to their nodes.{_waiting_for(late)}{self._stale()}"
                )
            return self._moving("Refilling", "The pool is being evened out.")
        if tour is None:
            return self._in(
                "Running" if self._maintenance.started else "Pending", "Planning", "Planning the next step."
            )
        if any(step.nodes for step in tour.steps):
            return self._begin(tour)
        self._note(away)
        if self._maintenance.started and not spec.return_workloads and status.refill_time is None:
            self._change(refill_time=self._now)
            return self._moving("Refilling", "The pool is being evened out.")
        return self._succeeded(away)

    def _may_still_return(self, away: Blocked) -> bool:
        """A node that is done has sent a sample since its work, so it is waited for if one is late."""
        snapshot = self._snapshot
        home = snapshot.nodes.names[snapshot.homes[snapshot.workloads.index[away.workload]]]
        return away.reason in TEMPORARY or (away.reason == Reason.STALE.word and home in self._status.nodes_in("Done"))

    def _begin(self, tour: Tour) -> MaintenanceStatus:
        """Store the order, and begin the first step unless any step is blocked."""
        status, self._status = self._status, self._status.replace(planned_moves=len(tour.moves))
        first = 1 + max((node.step or 0 for node in status.nodes if node.phase == "Done"), default=0)
        numbers = {name: number for number, step in enumerate(tour.steps, first) for name in step.nodes}
        nodes = [
            node.replace(step=numbers.get(node.name)) if node.phase == "Pending" else node for node in status.nodes
        ]
        nodes.sort(key=lambda node: (node.step is None, node.step or 0, node.name))
        self._note(list(tour.blockers))
        # Moves that fit only at the lower reading may be dropped, after the others have taken the capacity.
        in_doubt = any(move.delay and move.delay.reason == Reason.SETTLING.word for move in tour.steps[0].moves)
        if tour.blockers or in_doubt:
            self._change(nodes=tuple(nodes))
            if self._will_last(list(tour.blockers)):
                return self._blocked(list(tour.blockers))
            phase: MaintenancePhase = "Running" if self._maintenance.started else "Pending"
            message = "Waiting for usage samples, since some workloads fit nowhere just now."
            return self._in(phase, "Settling", message + self._stale())
        now = tour.steps[0].nodes
        self._change(nodes=tuple(n.replace(phase="Draining") if n.name in now else n for n in nodes), refill_time=None)
        if not self._maintenance.started:
            self._change(start_time=self._now, offline_nodes=tuple(offline_nodes(self._pool)))
        return self._moving("Draining", f"Draining {listed(now)}.")

    def _succeeded(self, away: list[Blocked]) -> MaintenanceStatus:
        nodes = (node.replace(phase="Skipped") if node.phase == "Pending" else node for node in self._status.nodes)
        self._change(nodes=tuple(nodes), completion_time=self._now, planned_moves=None)
        done, skipped = self._status.nodes_in("Done"), self._status.nodes_in("Skipped")
        message = f"{counted(len(done), 'node is', 'nodes are')} done." + f" Skipped: {listed(skipped)}." * bool(
            skipped
        )
        message += f" Could not return: {listed(each.workload for each in away)}." * bool(away)
        return self._in("Succeeded", "Succeeded", message)

    def _will_last(self, blockers: list[Blocked]) -> bool:
        """A lack of capacity may be only in the samples, or end with a move."""
        nodes, lasting = self._snapshot.nodes, [each for each in blockers if each.reason not in _PASSING]
        unsure = (nodes.scored & (nodes.stale | nodes.unsettled)).any() or self._snapshot.workloads.moving.any()
        ends = (each.status.completion_time or 0 for each in self._pool.maintenances.all.values())
        in_line_since = max(self._status.change_time or 0, *ends)
        overdue = not self._maintenance.started and self._now >= in_line_since + _SETTLING_SECONDS
        return any(each.impossible is None or overdue or not unsure for each in lasting)

    def _stale(self) -> str:
        nodes, worked_on = self._snapshot.nodes, self._status.worked_on
        stale = [name for name in compress(nodes.names, nodes.scored & nodes.stale) if name not in worked_on]
        return f" There is no fresh usage sample of {listed(stale)}." * bool(stale)

    def _blocked(self, blockers: list[Blocked]) -> MaintenanceStatus:
        causes = listed(f"{each.workload} ({each.reason})" for each in blockers)
        reason = "MovesFailing" if any(each.reason == Reason.GAVE_UP.word for each in blockers) else "Blocked"
        remedy = "See status.blockers. To shut a workload down yourself, add it to spec.leave."
        return self._in("Blocked", reason, f"{causes} cannot move. {remedy}{self._stale()}")

    def _moving(self, reason: str, message: str) -> MaintenanceStatus:
        """With what the moves wait for, if none of them runs."""
        moves = [move for move in open_moves(self._pool) if not move.ended]
        waits = {ready.reason: ready.message for move in moves if (ready := move.status.condition("Ready"))}
        if not waits.keys() & {"Running", "Admitted"} and (wait := next((w for w in _WAITS if w in waits), None)):
            approve = "Its moves wait for approval: set spec.approved, or see `trimtab approve`."
            reason, message = wait, f"{message} {approve if wait == 'AwaitingApproval' else waits[wait]}"
        return self._in("Running", reason, message)

    def _in(self, phase: MaintenancePhase, reason: str, message: str) -> MaintenanceStatus:
        status = self._status
        ready = tuple(status.nodes_in("ReadyForWork")) if phase == "Running" else ()
        done = len(status.nodes_in("Done"))
        progress = f"{done}/{len(status.nodes) - len(status.nodes_in('Skipped'))}"
        warnings = maintenance_warnings(self._pool, self._maintenance) if phase != "Succeeded" else []
        ignored = "".join(f" Ignored: {warning}." for warning in warnings)
        facts = [
            Fact("Ready", phase == "Succeeded", reason, message + ignored),
            *(Fact("Degraded", True, first.reason, ignored.lstrip()) for first in warnings[:1]),
            Fact(READY_FOR_WORK, True, READY_FOR_WORK, f"{listed(ready)} may be worked on.")
            if ready
            else Fact(READY_FOR_WORK, False, reason, "No node is ready for work."),
            *[Fact("Stalled", True, reason, message)] * (phase in ("Blocked", "Stopped", "Cancelled")),
        ]
        status = status.replace(phase=phase, progress=progress, ready_nodes=ready)
        return with_facts(status, self._maintenance, facts, self._now)

    def _note(self, blockers: list[Blocked]) -> None:
        first = blockers[:MOST_BLOCKERS]
        self._change(blockers=tuple(Blocker(workload=b.workload, reason=b.reason, message=b.message) for b in first))

    def _change(self, **changes: object) -> None:
        self._status = self._status.replace(**changes)
