"""The state of each rule after a plan."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import NOWHERE, Ints
from trimtab.planning.constraints.base import Group, Reasons
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.constraints.mobility import blocker_remedy, describe_blocker, notes_on
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.goals.preferred_rules import PreferredRules
from trimtab.planning.goals.required_rules import RequiredRules
from trimtab.planning.results import Blocked, Rejections, RuleReport
from trimtab.planning.state.state import State

_MOST_NOTES = 20


def report_rules(state: State, before: Mapping[Rule, int], at: Ints) -> tuple[dict[str, RuleReport], list[Blocked]]:
    """A report on each rule, and the workloads that break a required one and cannot move.

    `before` has the violations, and `at` each workload's node, before the plan's moves.
    """
    reports, blocked, blockers = {}, list[Blocked](), cache(Fit.blockers)
    for rule, violations in before.items():
        left, blocker = rule.violations(state), None
        if left:
            fit = fit_for(state, (RequiredRules if rule.required else PreferredRules).purpose(state.policy))
            stuck = _stuck(rule, fit, blockers(fit))
            if first := next(stuck, None):
                blocker = first.message
                blocked += [first, *stuck] if rule.required else []
        hosts = () if rule.by_node else set(at[rule.members].tolist()) - {NOWHERE}
        unlabelled = tuple(state.nodes.names[node] for node in sorted(hosts) if not rule.allowed[node])
        impossible = rule.impossible(state, rules_of(state).bundles.split(rule.members.tolist()))
        reports[rule.name] = RuleReport(len(rule.members), violations, left, impossible, unlabelled, blocker)
    return reports, blocked


def _stuck(rule: Rule, fit: Fit, blockers: Reasons) -> Iterator[Blocked]:
    state, known = fit.state, dict[Hashable, Rejections | None]()
    workloads = [w for w in rule.to_blame(state, blockers != 0).tolist() if not state.claimed[w]]
    bundles = fit.rules.bundles.around(workloads, state.at)
    found: dict[int, tuple[Group, Hashable]] = {}
    for each, needs in zip(bundles, fit.limits.needs_each(bundles), strict=True):
        found |= dict.fromkeys(each, (each, (state.at.item(each[0]), needs.tobytes(), *map(fit.kind, each))))
    for workload in workloads:
        (bundle, signature), blocker = found[workload], Reason.of(blockers[workload])
        if not blocker and signature not in known:
            known[signature] = _rejections(rule, fit, bundle)
        if blocker:
            reason = blocker.word
            why = f"It {describe_blocker(state, workload, blocker)} {blocker_remedy(blocker, fit.purpose)}"
        elif rejections := known[signature]:
            reason = rejections.reason
            why = f"{rejections.sentences}{notes_on(state, bundle[:_MOST_NOTES], rejections.reasons)}"
        else:
            reason = "RepairWaiting"
            why = "Its move waits for other moves or the balancing budget, or its group cannot move with it."
        name = state.workloads.names[workload]
        yield Blocked(name, reason, f"{name} breaks rule {rule.name}, and cannot move. {why}")


def _rejections(rule: Rule, fit: Fit, bundle: Group) -> Rejections | None:
    """None if a node takes the bundle, and the rule would gain by that."""
    reasons, members = fit.reasons(bundle), fit.rules.every.touching(bundle)[rule]
    useless = (rule.cost_change(fit.state, members) >= 0) & (reasons == 0)
    reasons = np.where(useless, Reason.RULE if rule.required else Reason.PREFERENCE, reasons)
    return fit.rejections(bundle, reasons) if reasons.all() else None
