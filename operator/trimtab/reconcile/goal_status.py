"""What the planner has to say about drains, rules, headroom and the audit, as conditions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from trimtab.api.rule import PlacementRule, RuleStatus
from trimtab.model.pool import Pool
from trimtab.model.problems import name_problems
from trimtab.model.snapshot import Snapshot
from trimtab.planning.results import Blocked, Move, Plan, RuleReport, common_delay
from trimtab.reconcile.conditions import Fact, problem_facts, with_facts
from trimtab.wording import counted, either, listed

MATCHES_NOTHING = "MatchesNothing"


def drained(snapshot: Snapshot, index: int, blockers: tuple[Blocked, ...], delay: Fact | None) -> Fact:
    """For a draining node. `delay` says why planned moves do not run."""
    node = snapshot.nodes.names[index]
    if not (workloads := snapshot.still_to_leave.item(index)):
        staying = [snapshot.workloads.names[w] for w in sorted(snapshot.left) if snapshot.workloads.node[w] == index]
        return Fact("Drained", True, "Empty", f"{node} is empty" + f", but for {listed(staying)}" * bool(staying) + ".")
    left = f"{counted(workloads, 'workload is', 'workloads are')} left on {node}."
    if blockers:
        by_reason = defaultdict(list)
        for blocker in blockers:
            by_reason[blocker.reason].append(blocker.workload)
        causes = "; ".join(f"{listed(names, 10)} ({reason})" for reason, names in sorted(by_reason.items()))
        return Fact("Drained", False, "Blocked", f"{left} Blocked: {causes}. See `trimtab why node/{node}`.")
    if delay:
        return Fact("Drained", False, delay.reason, f"{left} {delay.message}")
    return Fact("Drained", False, "InProgress", left)


def awaiting_approval(moves: Iterable[Move]) -> str:
    """A sentence on those that wait for a person even in Auto, if any does."""
    if not (names := sorted(move.workload for move in moves if move.needs_approval)):
        return ""
    verbs = "have approval Required, so their moves wait" if names[1:] else "has approval Required, so its move waits"
    return f"{listed(names)} {verbs} for `trimtab approve`."


def paused(pool: Pool, condition: str, now: float) -> Fact | None:
    why = pool.bulk_deletion.why_paused(now)
    return Fact(condition, False, "BulkDeletion", f"Waiting: {why}.") if why else None


def consistent(differences: list[str]) -> Fact:
    if differences:
        return Fact("Consistent", False, "RecordsDisagree", "; ".join(differences))
    return Fact("Consistent", True, "RecordsAgree", "The allocations on this node fit its capacity.")


def free(node: str, occupied: bool, is_open: bool, spare: bool) -> Fact:
    if occupied:
        return Fact("FreeToSwitchOff", False, "InUse", f"{node} has workloads, or is about to get some.")
    if spare or not is_open:
        return Fact(
            "FreeToSwitchOff", True, "Empty", f"{node} is empty and not needed. Cordon it before switching it off."
        )
    return Fact("FreeToSwitchOff", False, "NeededForHeadroom", f"{node} is empty, but is reserved for failover.")


def headroom(plan: Plan) -> Fact:
    if not plan.without_headroom:
        return Fact(
            "SurvivesNodeLoss", True, "Headroom", "If any one online node fails, its workloads fit on the others."
        )
    nodes = either(plan.without_headroom, 10)
    message = (
        f"If {nodes} fails, not all of its workloads can restart on other nodes."
        f" See `trimtab plan --without {plan.without_headroom[0]}`."
    )
    return Fact("SurvivesNodeLoss", False, "NoHeadroom", message)


def rule_status(
    pool: Pool, rule: PlacementRule, report: RuleReport | None, now: float, repair: Sequence[Move] = ()
) -> RuleStatus:
    """`report` is None for an invalid rule, which is not applied. `repair` has the moves that are planned for it."""
    if report is None:
        return with_facts(rule.status.replace(members=None, violations=None), rule, problem_facts(rule.problems()), now)
    satisfied = _satisfied(rule, report)
    delay = common_delay(repair)
    if satisfied.reason == "RepairPlanned" and (waits := awaiting_approval(repair) or (delay and delay.sentence)):
        satisfied = satisfied._replace(message=f"{satisfied.message} {waits}")
    if problems := name_problems(pool, rule):
        ready = problem_facts(problems)
    else:  # A preference that is not met must not block a deployment.
        ready = [satisfied._replace(type="Ready", status=satisfied.status or rule.spec.enforcement == "Preferred")]
    status = rule.status.replace(members=report.members, violations=report.violations)
    return with_facts(status, rule, [satisfied, *ready], now)


def unmatched(rule: PlacementRule, field: str) -> str:
    """What a rule does whose `field` selects nothing."""
    label = rule.spec.group_by
    if field == "awayFrom":
        return "has no workload to keep away from" + (f" that shares a member's value of {label}" if label else "")
    return "matches no node" if field == "nodes" else "matches no workload" + f" with the label {label}" * bool(label)


def to_move(rule: PlacementRule, count: int) -> str:
    noun = "workload" if rule.spec.away_from else "member"
    return f"{counted(count, f'{noun} has', f'{noun}s have')} to move."


def _satisfied(rule: PlacementRule, report: RuleReport) -> Fact:
    name = rule.name
    if report.impossible:
        return Fact("Satisfied", False, "Unsatisfiable", f"Rule {name} cannot be satisfied: {report.impossible}.")
    if report.unlabelled and not report.violations:
        message = f"Rule {name} has members on {listed(report.unlabelled)}. Add the label of spec.topologyKey there."
        return Fact("Satisfied", False, "MissingLabel", message)
    if report.unmatched and not report.violations:  # Not a failure: its workloads may come with a later deployment.
        message = f"Rule {name} {unmatched(rule, report.unmatched)}. Check spec.{report.unmatched}."
        return Fact("Satisfied", True, MATCHES_NOTHING, message)
    if not report.violations:
        return Fact("Satisfied", True, "Satisfied", f"Rule {name} is satisfied.")
    where = f" for {listed(report.broken_for)}" if report.broken_for else ""
    broken = f"Rule {name} is broken{where}: {to_move(rule, report.violations)}"
    if report.left:
        return Fact("Satisfied", False, "RepairBlocked", f"{broken} {report.blocker or 'Some are moving already.'}")
    return Fact("Satisfied", False, "RepairPlanned", f"{broken} The moves are planned.")
