"""The state of each rule after a plan."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby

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

_MOST_NOTES = 20  # members of a bundle whose mobility notes are quoted


def report_rules(state: State, before: Mapping[Rule, int], at: Ints) -> tuple[dict[str, RuleReport], list[Blocked]]:
    """A report on each rule, and the workloads that break a required one and cannot move.

    `before` has the violations, and `at` each workload's node, before the plan's moves.
    """
    reports, blocked, blockers = {}, list[Blocked](), cache(Fit.blockers)
    fits = cache(lambda goal: fit_for(state, goal.purpose(state.policy)))
    for name, same_name in groupby(before, key=lambda rule: rule.name):
        groups, left, blocker = list(same_name), 0, None  # With groupBy, each value is a rule of its own.
        for rule in groups:
            if violations := rule.violations(state):
                left, fit = left + violations, fits(RequiredRules if rule.required else PreferredRules)
                stuck = _stuck(rule, fit, blockers(fit))
                if (rule.required or not blocker) and (first := next(stuck, None)):
                    blocker = blocker or first.message
                    blocked += [first, *stuck] if rule.required else []
        members = np.concatenate([rule.scope.members for rule in groups])
        hosts = () if groups[0].by_node else set(at[members].tolist()) - {NOWHERE}
        reports[name] = RuleReport(
            members=len(members),
            violations=sum(map(before.__getitem__, groups)),
            left=left,
            impossible=next(_impossible(state, groups), None),
            unlabelled=tuple(state.nodes.names[node] for node in sorted(hosts) if not groups[0].allowed[node]),
            blocker=blocker,
            broken_for=tuple(label for rule in groups if before[rule] and (label := rule.scope.label)),
            unmatched=_unmatched(groups),
        )
    return reports, blocked


def _impossible(state: State, groups: Sequence[Rule]) -> Iterator[str]:
    for rule in groups:
        if why := rule.impossible(state, rules_of(state).bundles.split(rule.members.tolist())):
            yield f"for {rule.scope.label}, {why}" if rule.scope.label else why


def _unmatched(groups: Sequence[Rule]) -> str | None:
    if not (scopes := [rule.scope for rule in groups if len(rule.scope.members)]):
        return "workloads"
    if scopes[0].spec.away_from and not any(len(scope.away) for scope in scopes):
        return "awayFrom"
    return "nodes" if scopes[0].spec.nodes and not scopes[0].chosen.any() else None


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
            if stage := state.snapshot.maintenance:
                why = f"Its move waits for the RollingMaintenance {stage.name} to end."
        name = state.workloads.names[workload]
        yield Blocked(name, reason, f"{name} breaks rule {rule.title}, and cannot move. {why}")


def _rejections(rule: Rule, fit: Fit, bundle: Group) -> Rejections | None:
    """None if a node takes the bundle, and the rule would gain by that."""
    reasons, members = fit.reasons(bundle), fit.rules.every.touching(bundle)[rule]
    useless = (rule.cost_change(fit.state, members) >= 0) & (reasons == 0)
    reasons = np.where(useless, Reason.RULE if rule.required else Reason.PREFERENCE, reasons)
    return fit.rejections(bundle, reasons) if reasons.all() else None
