"""Whether the pool is even, and if it is not, why nothing more moves."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import TOLERANCE, Mask
from trimtab.model.load_history import usual_seconds
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.mobility import blocker_remedy, describe_blocker
from trimtab.planning.goals import GOALS
from trimtab.planning.goals.base import BalancingGoal, Goal, moves_left
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.goals.overload import Overload
from trimtab.planning.goals.tier import Faults
from trimtab.planning.results import Balance
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.relief import is_at_risk
from trimtab.planning.search.usable import usable_nodes
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.wording import capitalised, counted, duration, listed, percent

# Enough to name the usual cause, without asking about every workload of a huge pool.
_MOST_ASKED = 500
_MOST_CAUSES = 3


def counted_nodes(state: State) -> Mask:
    """Those that the imbalance is measured over."""
    return usable_nodes(fit_for(state, Evenness.purpose(state.policy)))


def imbalance(state: State) -> float:
    return measures.imbalance(state, counted_nodes(state))


def exceeded(state: State, mid_sentence: bool = False) -> str:
    """The thresholds that the pool is above, as a sentence without its full stop. Empty if there are none."""
    policy, nodes, overloaded = state.policy.rebalancing, state.nodes, ""
    if policy.method == "Steady":
        uneven = bool(measures.uneven(state, counted_nodes(state), policy.threshold, policy.floor_percent / 100))
        if names := _names(state, (measures.excess(state) > 0).any(axis=1) & ~nodes.draining):
            verb = "is" if len(names) == 1 else "are"
            overloaded = f"{listed(names)} {verb} above overloadPercent ({policy.overload_percent})"
    else:
        uneven = bool(policy.resources) and imbalance(state) > policy.threshold + TOLERANCE
    gap = f"the imbalance is above {_threshold(state)}" * (uneven and not state.policy.packs)
    return ", and ".join(filter(None, (gap if mid_sentence else capitalised(gap), overloaded)))


def report_balance(state: State, goals: Sequence[Goal], faults: Faults, before: str) -> Balance:
    """With the plan's steps applied. `before` is what `exceeded` said without them, and is what tables show."""
    policy, snapshot = state.policy.rebalancing, state.snapshot
    names = {kind.name for kind in GOALS if issubclass(kind, BalancingGoal) and kind.evens_load}
    if any(name in faults for name in names):
        return Balance(False, "PlannerFault", "The search for rebalancing moves failed.")
    if stage := snapshot.maintenance:
        waits = (
            f"Rebalancing waits for the RollingMaintenance {stage.name} to end. Only overload is relieved meanwhile."
        )
        return Balance(not before, "MaintenanceUnderWay", f"{before}. {waits}" if before else waits)
    own = [goal for goal in goals if isinstance(goal, BalancingGoal) and goal.name in names]
    under_way = any(
        migration.goal in names and migration.name in snapshot.with_reservation for migration in snapshot.migrations
    )
    rebalances, after = (
        any(goal.own(state.steps) for goal in own),
        exceeded(state, mid_sentence=True) if state.steps else "",
    )
    if not (under_way or rebalances or any(goal.triggered for goal in own)):
        return _balanced(state, after)
    cause = before or (f"After the {_urgent(state)}, {after}" if after else "Rebalancing has begun")
    if policy.mode == "Paused":
        return Balance(False, "Paused", f"{cause}, but rebalancing.mode is Paused.")
    if state.steps:
        planned = "Rebalancing moves are planned." if rebalances else f"Only {_urgent(state)} are planned."
        sentences = (f"{before}." if before else _at_risk(state), planned, after and f"After them, {after}.")
        return Balance(False, "MovesPlanned", " ".join(filter(None, sentences)) + _not_counted(state))
    if under_way or state.workloads.moving.any():
        return Balance(False, "MovesUnderWay", "Moves are in progress.")
    if not any(goal.due for goal in own):
        window = f"the stabilisation window, holdSeconds ({policy.hold_seconds})"
        window += ", and the next usage samples show it too" * any(goal.awaits_samples for goal in own)
        return Balance(False, "Holding", f"{cause}. Moves start if that lasts for {window}.")
    limit, budget = min(moves_left(state).items(), key=lambda entry: entry[1])
    if budget <= 0:
        return Balance(False, "BudgetSpent", f"{cause}, but {limit} allows no more moves.")
    if any(goal.kept_headroom for goal in own):
        return Balance(False, "KeepsHeadroom", f"{cause}, but rebalancing would use up the failover capacity.")
    if settling := _names(state, state.nodes.open & state.nodes.unsettled):
        message = f"{cause}. Rebalancing waits for usage samples of {listed(settling)} after recent moves."
        return Balance(False, "Settling", message)
    none = np.zeros(len(state.nodes), bool)
    hot = np.logical_or.reduce([faults.guard(state, goal.name, goal.hot_nodes, none) for goal in own])
    reason, causes = _why_none_leaves(state, hot, budget)
    return Balance(False, reason, f"{cause}, but no move helps.{_not_counted(state)}", causes)


def _at_risk(state: State) -> str:
    """A sentence on the nodes that are relieved before they are overloaded."""
    relieved = np.isin(range(len(state.nodes)), [s.sources[0] for s in state.steps if s.purpose.goal == Overload.name])
    if not relieved.any():
        return ""
    with state.without(state.steps.copy()):
        names = _names(state, relieved & is_at_risk(state).any(axis=1))
    limit = f"overloadPercent ({state.policy.rebalancing.overload_percent})"
    return f"{listed(names)} {'are' if names[1:] else 'is'} at risk of passing {limit}." if names else ""


def _urgent(state: State) -> str:
    """A drain in progress leaves no moves for overcommit."""
    planned = [goal for goal in GOALS if any(step.purpose.goal == goal.name for step in state.steps)]
    nouns = [goal.noun for goal in planned if goal.noun] or ["drains"]
    return "moves for " + listed(nouns if all(goal.noun for goal in planned) else [*nouns, "rules"])


def _not_counted(state: State) -> str:
    """A sentence, after a space, on the nodes that the imbalance leaves out."""
    closed = fit_for(state, PLACEMENT).closed
    parts = []
    for reason in map(Reason.of, dict.fromkeys(closed[closed != 0].tolist())):
        names = _names(state, closed == reason)
        parts.append(f"{listed(names)} {reason.plural if names[1:] else reason.phrase}")
    if names := _names(state, state.nodes.open & ~counted_nodes(state) & (closed == 0)):
        parts.append(f"{listed(names)} can take none of the workloads")
    return f" Not counted in the imbalance: {'; '.join(parts)}." if parts else ""


def _names(state: State, nodes: Mask) -> list[str]:
    return [state.nodes.names[node] for node in np.flatnonzero(nodes).tolist()]


def _threshold(state: State) -> str:
    return f"thresholdPercent ({percent(state.policy.rebalancing.threshold)})"


def _balanced(state: State, after: str) -> Balance:
    """Why a pool needs no rebalancing. `after` is what the moves for preferred rules will make it exceed."""
    policy, nodes = state.policy.rebalancing, counted_nodes(state)
    gap = f"After the {_urgent(state)}, the imbalance" if state.steps else "The imbalance"
    if not policy.resources:
        reason, message = "BalancingOff", "Rebalancing is off, because rebalancing.resources is empty."
    elif state.policy.packs:
        setting = "consolidation is enabled" if state.policy.consolidation.enabled else "placement.method is Pack"
        reason, message = "Packing", f"The pool is not evened out, because {setting}."
    elif nodes.sum() < 2:
        kind = "schedulable" if state.nodes.open.sum() < 2 else "usable"
        reason, message = "TooFewNodes", f"Rebalancing needs 2 {kind} nodes, and the pool has {nodes.sum()}."
    elif policy.method == "Steady" and measures.uneven(state, nodes, policy.threshold, policy.floor_percent / 100):
        reason = "NotLasting"
        message = (
            f"{gap} is above {_threshold(state)}, but has not lasted. Moves start once the nodes' usual load,"
            f" an average over up to {duration(usual_seconds(state.policy.usage))}, passes that and floorPercent too."
        )
    elif policy.method == "Steady" and (columns := measures.uneven(state, nodes, policy.threshold, 0)):
        resources = " or ".join(measures.LABELS[column] for column in columns)
        reason = "BelowFloor"
        message = (
            f"{gap} is above {_threshold(state)}, but rebalancing starts only when"
            f" a schedulable node's {resources} load is above floorPercent ({policy.floor_percent})."
        )
    else:
        reason, message = "WithinThreshold", f"{gap} is within {_threshold(state)}."
    return Balance(True, reason, (f"After the {_urgent(state)}, {after}." if after else message) + _not_counted(state))


def _why_none_leaves(state: State, hot: Mask, budget: int) -> tuple[str, tuple[str, ...]]:
    """A reason, and the commonest causes for the workloads of the `hot` nodes, each with one example."""
    fit, policy = fit_for(state, Evenness.purpose(state.policy)), state.policy.rebalancing
    blockers, groups = fit.blockers(), MigrationGroups(fit, hot)
    staying, examples = defaultdict[object, list[int]](list), dict[object, str]()

    def note(cause: object, workloads: Sequence[int], text: str, verb: str = "cannot leave") -> None:
        staying[cause] += workloads
        name, node = state.workloads.names[workloads[0]], state.nodes.names[state.at[workloads[0]]]
        examples.setdefault(cause, f"{name} {verb} {node}{text}")

    asked = np.flatnonzero(groups.count <= budget)[:_MOST_ASKED]
    has_target = groups.targets(asked).any(axis=1)
    gain = (
        "enough to justify a migration" if policy.method == "Steady" else f"by marginPercent ({policy.margin_percent})"
    )
    if policy.method == "Steady" and state.workloads.has_varied:
        gain += ", now and at the usual load, without an overload at the workloads' recent peaks"
    overloaded = (measures.excess(state).max(axis=1) > 0) & (policy.method == "Steady")
    for group in asked[has_target]:
        what = "overload enough to justify a migration" if overloaded[groups.source[group]] else f"imbalance {gain}"
        text = f": no move of it reduces the {what}. Add a node, or use smaller workloads."
        note(what, groups.members(group), text, "stays on")
    for group in asked[~has_target]:
        rejections = fit.rejections(groups.members(group))
        note(rejections.nearest, groups.members(group), f". {rejections.sentences}")
    for group in np.flatnonzero(groups.count > budget).tolist():
        text = f": its group has {groups.count[group]} workloads, and the budget allows {counted(budget, 'move')}."
        note("budget", groups.members(group), f"{text} Raise maxMoves or maxMovesPerHour.")
    here = state.on(hot)
    for code in np.unique(blockers[here]):
        if blocker := Reason.of(code):
            alike = np.flatnonzero(here & (blockers == code)).tolist()
            note(
                blocker,
                alike,
                f": it {describe_blocker(state, alike[0], blocker)} {blocker_remedy(blocker, fit.purpose)}",
            )
    if tied := _tied_to_blocked(groups, here & (blockers == 0)):
        note("tied", tied, ": it must stay with a workload that cannot move.")

    sentences = []
    for cause in sorted(staying, key=lambda cause: -len(staying[cause]))[:_MOST_CAUSES]:
        others = listed((state.workloads.names[workload] for workload in staying[cause][1:]), 3)
        sentences.append(examples[cause] + f" The same goes for {others}." * bool(others))
    if not sentences:
        nodes = listed(_names(state, hot))
        sentences.append(f"The load on {nodes} does not come from workloads: check what else runs there.")
    if reserved := [f"{state.workloads.names[w]} on {state.nodes.names[node]}" for w, node in state.reservations]:
        sentences.append(f"A drain has reserved a place for {listed(reserved, 3)}.")
    reason = "NoImprovingMove" if has_target.any() else "NoRoom" if len(asked) else "NoMovableWorkloads"
    return reason, tuple(sentences)


def _tied_to_blocked(groups: MigrationGroups, unblocked: Mask) -> list[int]:
    if unblocked.sum() == groups.count.sum():
        return []
    movable = {workload for group in range(len(groups)) for workload in groups.members(group)}
    return [workload for workload in np.flatnonzero(unblocked).tolist() if workload not in movable]
