"""A node's conditions."""

from trimtab.api.node import ComputeNode
from trimtab.api.reasons import Reason
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.model.snapshot import Snapshot
from trimtab.model.warnings import OVERCOMMITTED, memory_warnings
from trimtab.planning.goals.drain import Drain
from trimtab.planning.results import Plan, common_delay
from trimtab.reconcile import goal_status
from trimtab.reconcile.conditions import Fact, overridden, problem_facts
from trimtab.reconcile.history import is_halted


def node_facts(pool: Pool, snapshot: Snapshot, plan: Plan, index: int, occupied: bool, now: float) -> list[Fact]:
    """A node is `occupied` if it has workloads, or is about to get some."""
    node = pool.nodes[name := snapshot.nodes.names[index]]
    facts = [*_readiness(pool, node, snapshot, index, now), *overridden(node)]
    if snapshot.nodes.draining[index]:
        delay = _drain_delay(pool, snapshot, plan, name, now)
        facts.append(goal_status.drained(snapshot, index, plan.drain_blockers[name], delay))
    if pool.policy.consolidation.enabled:
        facts.append(goal_status.free(name, occupied, bool(snapshot.nodes.open[index]), name in plan.free_nodes))
    for warning in memory_warnings(snapshot.nodes, slice(index, index + 1))[-1:]:
        facts.append(Fact("Measured", False, warning.reason, warning.message))
    if name in plan.overcommitted:
        facts.append(Fact("WithinLimits", False, OVERCOMMITTED, plan.overcommitted[name]))
    return facts


def _readiness(pool: Pool, node: ComputeNode, snapshot: Snapshot, index: int, now: float) -> list[Fact]:
    nodes, spec, name = snapshot.nodes, node.spec, node.name
    if problems := problems_of(pool, node, now):
        return problem_facts(problems)
    if spec.availability == "Offline":
        message = f"{name} is offline. Restarting its workloads is left to the platform's HA."
        return [Fact("Ready", False, "Offline", message)]
    if nodes.stale[index]:
        report = pool.reports.get(node.name)
        if report and (problems := problems_of(pool, report, now)):
            return [
                Fact("Ready", False, problems[0].reason, f"The UsageReport of {name} cannot be used: {problems[0]}")
            ]
        message = f"The usage sample of {name} is older than maxAgeSeconds ({pool.policy.usage.max_age_seconds})."
        message += " The node is unschedulable until its driver sends a new one."
        return [Fact("Ready", False, "StaleUsage", message)]
    if nodes.unsized[index]:
        message = f"{name} is unschedulable, because one of its workloads has invalid spec.resources. Correct that."
        return [Fact("Ready", False, "UnknownLoad", message)]
    if name in pool.maintenances.closed and (started := pool.maintenances.started):
        message = f"{name} is unschedulable: it has its turn in the RollingMaintenance {started.name}."
        return [Fact("Ready", True, pool.state_of(name) or spec.state, message)]
    if spec.state != "Draining" and pool.drains.is_for_platform(node):
        message = f"{name} is in maintenance on its platform, and migrations.drainInMaintenance drains it."
        return [Fact("Ready", True, "Draining", message)]
    if spec.state == "Active" and spec.availability == "Online":
        if snapshot.orphaned_arrivals[index]:
            message = f"{name} is unschedulable while it {Reason.ORPHANED_MOVE.phrase}. See `kubectl get mig`."
            return [Fact("Ready", True, Reason.ORPHANED_MOVE.word, message)]
        return [Fact("Ready", True, "Active", f"{name} is schedulable.")]
    reason = spec.availability if spec.state == "Active" else spec.state
    field = "availability" if spec.state == "Active" else "state"
    return [Fact("Ready", True, reason, f"{name} is unschedulable: its spec.{field} is {reason}.")]


def _drain_delay(pool: Pool, snapshot: Snapshot, plan: Plan, node: str, now: float) -> Fact | None:
    """Why the moves off a draining node do not run, if they are paused, delayed, or a person has to act."""
    mode = pool.policy.rebalancing.mode
    if Drain.name in plan.faults:
        return Fact("Drained", False, "PlannerFault", plan.fault_message)
    if mode == "Paused":
        return Fact("Drained", False, "Paused", "The policy's mode is Paused: set it to Recommend or Auto.")
    waiting = (m for m in snapshot.migrations if m.planned and m.source == node and m.phase == "Proposed")
    if (mode == "Recommend" or is_halted(pool)) and not all(m.name in snapshot.approved for m in waiting):
        return Fact("Drained", False, "AwaitingApproval", "The Migrations wait for approval: see `trimtab approve`.")
    if asking := goal_status.awaiting_approval(plan.moves_off([node])):
        return Fact("Drained", False, "AwaitingApproval", asking)
    running = any(m.source == node and m.name in snapshot.with_reservation for m in snapshot.migrations)
    if not running and (delay := common_delay([move for move in plan.moves if move.source == node])):
        return Fact("Drained", False, delay.reason, delay.sentence)
    return goal_status.paused(pool, "Drained", now)
