"""Why nothing moves in an uneven pool."""

from collections import Counter

import numpy as np

from trimtab.model.arrays import Mask
from trimtab.planning import measures
from trimtab.planning.fit import Fit
from trimtab.planning.mobility import OBSTACLES, obstacles
from trimtab.planning.results import Balance
from trimtab.planning.trial import Trial
from trimtab.planning.units import Units
from trimtab.planning.wording import counted, listed

# Enough to name the usual cause, without asking about every workload of a huge pool.
_MOST_ASKED = 500


def at_rest(trial: Trial) -> Balance:
    """Why a pool sets off no trigger."""
    policy, nodes = trial.policy.rebalancing, trial.nodes
    left_out = [nodes.names[node] for node in np.flatnonzero(~nodes.known)]
    note = f" Left out, because their load is unknown: {listed(left_out)}." if left_out else ""
    threshold = f"thresholdPercent ({round(policy.threshold * 100)})"
    if not policy.resources:
        return Balance(True, "BalancingOff", "Balancing is off, because rebalancing.resources is empty.")
    if nodes.open.sum() < 2:
        return Balance(True, "TooFewNodes", f"Fewer than two nodes take workloads.{note}")
    if policy.method == "Steady" and measures.uneven(trial, nodes.open, policy.threshold, 0):
        message = (
            f"The gap passes {threshold}, but no node is busy enough: above floorPercent ({policy.floor_percent})."
        )
        return Balance(True, "BelowFloor", message + note)
    return Balance(True, "WithinThreshold", f"The imbalance is within {threshold}.{note}")


def stuck(trial: Trial, hot: Mask) -> Balance:
    """Why no workload leaves the `hot` nodes, and what would let some."""
    nodes, policy = trial.nodes, trial.policy.rebalancing
    if (settling := nodes.open & nodes.unsettled).any():
        names = listed(nodes.names[node] for node in np.flatnonzero(settling))
        return Balance(False, "Settling", f"Waiting for samples of {names} that surely show the last moves.")
    here = np.append(hot, False)[trial.at]
    held = np.bincount(obstacles(trial, "Imbalance")[here], minlength=len(OBSTACLES))
    causes = Counter({obstacle.phrase: int(held[obstacle]) for obstacle in OBSTACLES[1:] if held[obstacle]})
    units = Units(Fit(trial, "Imbalance"), hot)
    if tied := int((obstacles(trial, "Imbalance")[here] == 0).sum() - units.count.sum()):
        causes["must stay together with a workload that cannot move"] = tied
    asked = np.arange(min(len(units), _MOST_ASKED))
    has_room = units.targets(asked).any(axis=1)
    for unit in asked[~has_room]:
        rejections = units.fit.rejections(units.members(unit))
        causes[f"fits nowhere else ({rejections})"] += int(units.count[unit])
    if has_room.any():
        gain = (
            "enough to be worth its move"
            if policy.method == "Steady"
            else f"by marginPercent ({policy.margin_percent})"
        )
        causes[f"would not improve it {gain}"] = int(units.count[asked[has_room]].sum())

    if has_room.any():
        reason, advice = "NoImprovingMove", "Smaller workloads, or one more node, would give it a choice."
    elif len(units):
        reason, advice = "NoRoom", "More room, or looser overcommit limits, would allow moves."
    else:
        reason, advice = "NoMovableWorkloads", "Moves follow once one of them may move."
    where = listed(nodes.names[node] for node in np.flatnonzero(hot))
    detail = "; ".join(f"{cause} ({counted(count, 'workload')})" for cause, count in causes.most_common(5))
    detail = f"What is on {where} {detail}. {advice}" if causes else f"The load on {where} belongs to no workload."
    return Balance(False, reason, f"The pool is uneven or overloaded, and no move would improve it. {detail}")
