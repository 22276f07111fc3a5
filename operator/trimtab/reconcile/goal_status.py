"""What the planner has to say about drains, rules, headroom and the audit, as conditions."""

from collections import defaultdict

from trimtab.api.rule import PlacementRule, RuleStatus
from trimtab.model.pool import Pool
from trimtab.model.problems import absent_names
from trimtab.planning.results import Blocked, Plan, RuleReport
from trimtab.reconcile.conditions import Fact, stamped, trouble
from trimtab.wording import counted, listed


def drained(workloads: int, blockers: tuple[Blocked, ...], holdup: Fact | None) -> Fact:
    """For a draining node that `workloads` are on or on their way to. `holdup` says why planned moves do not run."""
    if not workloads:
        return Fact("Drained", True, "Empty", "No workload is left.")
    left = f"{counted(workloads, 'workload is', 'workloads are')} left."
    if blockers:
        by_reason = defaultdict(list)
        for blocker in blockers:
            by_reason[blocker.reason].append(blocker.workload)
        causes = "; ".join(f"{listed(names, 10)} ({reason})" for reason, names in sorted(by_reason.items()))
        return Fact("Drained", False, "Blocked", f"{left} Blocked: {causes}. The condition Movable of each says more.")
    if holdup:
        return Fact("Drained", False, holdup.reason, f"{left} {holdup.message}")
    return Fact("Drained", False, "InProgress", left)


def consistent(differences: list[str]) -> Fact:
    if differences:
        return Fact("Consistent", False, "RecordsDisagree", "; ".join(differences))
    return Fact("Consistent", True, "RecordsAgree", "What is given out here fits what the node has.")


def free(occupied: bool, is_open: bool, spare: bool) -> Fact:
    if occupied:
        return Fact("FreeToSwitchOff", False, "InUse", "It has workloads.")
    if spare or not is_open:
        return Fact("FreeToSwitchOff", True, "Empty", "It is empty and not needed. Cordon it before switching it off.")
    return Fact("FreeToSwitchOff", False, "NeededForHeadroom", "It is empty, but is the room for a node that is lost.")


def headroom(plan: Plan) -> Fact:
    if not plan.without_headroom:
        return Fact("SurvivesNodeLoss", True, "Headroom", "The workloads of any one node would fit on the others.")
    message = f"No room was found on the other nodes for the workloads of {listed(plan.without_headroom, 10)}."
    return Fact("SurvivesNodeLoss", False, "NoHeadroom", message)


def rule_status(pool: Pool, rule: PlacementRule, report: RuleReport | None, now: float) -> RuleStatus:
    """`report` is None for an invalid rule, which is not applied."""
    if report is None:
        return stamped(rule.status.replace(members=None, violations=None), rule, trouble(rule.problems()), now)
    satisfied = _satisfied(report)
    if absent := absent_names(pool, rule):
        ready = trouble(absent)
    else:  # A preference that is not met must not hold up a deployment.
        ready = [satisfied._replace(type="Ready", holds=satisfied.holds or rule.spec.enforcement == "Preferred")]
    status = rule.status.replace(members=report.members, violations=report.violations)
    return stamped(status, rule, [satisfied, *ready], now)


def _satisfied(report: RuleReport) -> Fact:
    if report.impossible:
        return Fact("Satisfied", False, "Unsatisfiable", f"It cannot hold: {report.impossible}.")
    if report.unlabelled and not report.violations:
        message = f"Members are on {listed(report.unlabelled)}, without the label that spec.topologyKey names."
        return Fact("Satisfied", False, "MissingLabel", message)
    if not report.violations:
        return Fact("Satisfied", True, "Satisfied", "It holds.")
    broken = f"{counted(report.violations, 'member has', 'members have')} to move."
    if report.left:
        return Fact("Satisfied", False, "RepairBlocked", f"{broken} {report.blocker or 'Some are moving already.'}")
    return Fact("Satisfied", False, "RepairPlanned", f"{broken} The moves follow as the policy's mode allows.")
