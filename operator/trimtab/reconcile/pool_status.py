"""The statuses that follow from a search: of the policy, the nodes, the reports and the rules."""

from collections.abc import Mapping

import numpy as np

from trimtab.api.base import Status
from trimtab.api.usage_report import UsageReport
from trimtab.model.arrays import rank
from trimtab.model.pool import Pool
from trimtab.model.problems import override_warnings, problems_of
from trimtab.model.snapshot import Snapshot
from trimtab.planning.placement.placer import busyness
from trimtab.planning.results import Move, Plan
from trimtab.planning.state.state import State
from trimtab.reconcile import goal_status
from trimtab.reconcile.conditions import Fact, problem_facts, with_facts
from trimtab.reconcile.history import is_halted
from trimtab.reconcile.node_status import NodeStatuses, steady_percent
from trimtab.reconcile.writes import Writes

_GAP_DRIFT_POINTS = 2.5  # A gap has the jitter of two nodes.
_MOST_NAMED = 50


class PoolStatuses:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._nodes = pool, NodeStatuses(pool)

    def write(self, writes: Writes, snapshot: Snapshot, plan: Plan, now: float) -> None:
        pool = self._pool
        balanced, policy = self._balanced(plan, now), pool.policy_resource
        state = State(snapshot, pool.policy, now, presume=False)
        if policy is not None:
            problems = problems_of(pool, policy, now)
            message = " ".join(["The policy is in effect.", *(f"{warning}." for warning in override_warnings(pool))])
            facts = problem_facts(problems) if problems else [Fact("Ready", True, "InForce", message)]
            if plan.faults:
                facts.append(Fact("Degraded", True, "PlannerFault", plan.fault_message))
            if is_halted(pool):
                message = "Too many moves failed in a row. Auto acts as Recommend until a move succeeds: approve one."
                facts.append(Fact("Halted", True, "RepeatedFailures", message))
            imbalance = steady_percent(policy.status.imbalance_percent, plan.imbalance_before, _GAP_DRIFT_POINTS)
            summary = policy.status.replace(
                imbalance_percent=imbalance,
                most_idle_node=_most_idle_node(state),
                survives_node_loss=not plan.without_headroom,
                nodes_without_headroom=plan.without_headroom[:_MOST_NAMED],
            )
            writes.set_status(policy, with_facts(summary, policy, [*facts, balanced, goal_status.headroom(plan)], now))

        # Without a policy there is no other place to say why nothing moves.
        self._nodes.write(writes, state, plan, [] if policy else [balanced])
        for report in pool.reports.values():
            writes.set_status(report, self._report_status(report, now))

    def write_rules(self, writes: Writes, plan: Plan, generations: Mapping[str, int], now: float) -> None:
        """`generations` has the generation of each rule that the plan saw."""
        repairs: dict[str | None, list[Move]] = {}
        for move in plan.moves:
            repairs.setdefault(move.rule, []).append(move)
        for rule in self._pool.rules.values():
            if generations.get(rule.name) == rule.metadata.generation and (rule.name in plan.rules) != bool(
                rule.problems()
            ):
                report, repair = plan.rules.get(rule.name), repairs.get(rule.name, ())
                writes.set_status(rule, goal_status.rule_status(self._pool, rule, report, now, repair))

    def _balanced(self, plan: Plan, now: float) -> Fact:
        balance, automatic = plan.balance, self._pool.policy.rebalancing.mode == "Auto" and not is_halted(self._pool)
        if balance.reason == "MovesPlanned" and (paused := goal_status.paused(self._pool, "Balanced", now)):
            return paused
        if balance.reason == "MovesPlanned" and not automatic:
            message = f"{balance.message} Each move runs once it is approved: see `trimtab approve`."
            return Fact("Balanced", False, "AwaitingApproval", message)
        if balance.reason == "MovesPlanned" and (asking := goal_status.awaiting_approval(plan.moves)):
            return Fact("Balanced", False, "AwaitingApproval", f"{balance.message} {asking}")
        return Fact("Balanced", balance.balanced, balance.reason, balance.message)

    def _report_status(self, report: UsageReport, now: float) -> Status:
        """A valid report has no status, so that it costs no second write."""
        problems = problems_of(self._pool, report, now)
        if not problems:
            return Status()
        # No generation either: a driver that keeps sending the same fault must not cause a write each time.
        status = with_facts(report.status, report, problem_facts(problems), now)
        return Status(conditions=tuple(c.replace(observed_generation=None) for c in status.conditions))


def _most_idle_node(state: State) -> str | None:
    among = np.flatnonzero(state.nodes.open)
    return state.nodes.names[among[rank(busyness(state)[among], 1)[0]]] if len(among) else None
