"""Whether the pool is even, and if it is not, why nothing more moves."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Mask
from trimtab.planning.constraints import constraint_of, ranks
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.mobility import Mobility
from trimtab.planning.goals import GOALS
from trimtab.planning.goals.base import BalancingGoal, Goal, moves_left
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.goals.tier import Faults
from trimtab.planning.results import Balance
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.state import measures
from trimtab.planning.state.state import State
from trimtab.wording import counted, listed

# Enough to name the usual cause, without asking about every workload of a huge pool.
_MOST_ASKED = 500


MOVES_PLANNED = Balance(False, "MovesPlanned", "The pool is uneven, and moves are planned.")


def report_balance(state: State, goals: Sequence[Goal], faults: Faults) -> Balance:
    """With the plan's steps applied."""
    policy, snapshot = state.policy.rebalancing, state.snapshot
    names = {kind.name for kind in GOALS if issubclass(kind, BalancingGoal) and kind.evens_load}
    if any(name in faults for name in names):
        return Balance(False, "PlannerFault", "The search for balancing moves failed.")
    own = [goal for goal in goals if isinstance(goal, BalancingGoal) and goal.name in names]
    under_way = any(migration.goal in names and migration.name in snapshot.holding for migration in snapshot.migrations)
    if not (under_way or any(goal.triggered or goal.own(state.steps) for goal in own)):
        return _at_rest(state)
    if policy.mode == "Paused":
        return Balance(False, "Paused", "The pool is uneven, but rebalancing.mode is Paused.")
    if not policy.is_open(state.now):
        return Balance(False, "OutsideWindow", "The pool is uneven, but none of rebalancing.windows is open.")
    if state.steps:
        return MOVES_PLANNED
    if under_way or state.workloads.moving.any():
        return Balance(False, "MovesUnderWay", "Moves are under way.")
    if not any(goal.due for goal in own):
        message = f"A threshold is exceeded. Moves follow if it stays so for holdSeconds ({policy.hold_seconds})."
        return Balance(False, "Holding", message)
    limit, budget = min(moves_left(state).items(), key=lambda entry: entry[1])
    if budget <= 0:
        return Balance(False, "BudgetSpent", f"The pool is uneven, but {limit} allows no more moves.")
    if any(goal.kept_headroom for goal in own):
        message = (
            "The pool is uneven, but the moves that would help would leave it unable to survive the loss of a node."
        )
        return Balance(False, "KeepsHeadroom", message)
    none = np.zeros(len(state.nodes), bool)
    return _stuck(state, np.logical_or.reduce([faults.guard(state, g.name, g.hot_nodes, none) for g in own]), budget)


def _at_rest(state: State) -> Balance:
    """Why a pool sets off no trigger."""
    policy, nodes = state.policy.rebalancing, state.nodes
    left_out = [nodes.names[node] for node in np.flatnonzero(~nodes.known)]
    note = f" Left out, because their load is unknown: {listed(left_out)}." if left_out else ""
    threshold = f"thresholdPercent ({round(policy.threshold * 100)})"
    if not policy.resources:
        return Balance(True, "BalancingOff", "Balancing is off, because rebalancing.resources is empty.")
    if state.policy.packs:
        return Balance(True, "Packing", f"The pool packs, so nothing moves for evenness.{note}")
    if nodes.open.sum() < 2:
        return Balance(True, "TooFewNodes", f"Fewer than two nodes take workloads.{note}")
    if policy.method == "Steady" and measures.uneven(state, nodes.open, policy.threshold, 0):
        message = (
            f"The gap passes {threshold}, but no node is busy enough: above floorPercent ({policy.floor_percent})."
        )
        return Balance(True, "BelowFloor", message + note)
    return Balance(True, "WithinThreshold", f"The imbalance is within {threshold}.{note}")


def _stuck(state: State, hot: Mask, budget: int) -> Balance:
    """Why no workload leaves the `hot` nodes, and what would let some."""
    nodes, policy = state.nodes, state.policy.rebalancing
    if (settling := nodes.open & nodes.unsettled).any():
        names = listed(nodes.names[node] for node in np.flatnonzero(settling))
        return Balance(False, "Settling", f"Waiting for samples of {names} that surely show the last moves.")
    fit = fit_for(state, Evenness.purpose(state.policy))
    blockers, groups = np.bincount(fit.blockers()[state.on(hot)], minlength=len(Reason)), MigrationGroups(fit, hot)
    causes = Counter({blocker.phrase: int(blockers[blocker]) for blocker in Mobility.remedies})
    causes["must stay together with a workload that cannot move"] = int(blockers[0] - groups.count.sum())
    causes[f"is in a bundle of more than the {counted(budget, 'move')} that maxMoves and maxMovesPerHour leave"] = int(
        groups.count[groups.count > budget].sum()
    )
    asked = np.flatnonzero(groups.count <= budget)[:_MOST_ASKED]
    has_target, reasons = groups.targets(asked).any(axis=1), set[Reason]()
    for group in asked[~has_target]:
        rejections = fit.rejections(groups.members(group))
        reasons.update(rejections.reasons)
        causes[f"has no other node, since {rejections.causes}"] += int(groups.count[group])
    gain = "enough to be worth its move" if policy.method == "Steady" else f"by marginPercent ({policy.margin_percent})"
    if policy.method == "Steady" and state.workloads.surge.any():
        gain += ", both now and at the workloads' recent peaks"
    causes[f"would not improve the pool {gain}"] = int(groups.count[asked[has_target]].sum())

    if has_target.any():
        reason, advice = "NoImprovingMove", "Smaller workloads, or one more node, would give it a choice."
    elif reasons:
        needed = dict.fromkeys(constraint_of(each).advice for each in sorted(reasons, key=ranks().__getitem__))
        reason, advice = "NoRoom", f"It would take {', or '.join(needed)}."
    else:
        reason, advice = "NoMovableWorkloads", "Moves follow once one of them may move."
    where = listed(nodes.names[node] for node in np.flatnonzero(hot))
    detail = "; ".join(
        f"{count} that {cause}" if count == 1 else f"{count}, each of which {cause}"
        for cause, count in (+causes).most_common(5)
    )
    detail = f"The workloads on {where}: {detail}. {advice}" if detail else f"The load on {where} is no workload's."
    return Balance(False, reason, f"The pool is uneven or overloaded, and no move would improve it. {detail}")
