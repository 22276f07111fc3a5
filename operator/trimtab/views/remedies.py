"""What a person can do about the reason of a condition. Each constraint has the advice for its own reasons."""

from trimtab.api.reasons import Reason
from trimtab.planning.constraints import remedy

# By the reason of a pool's Balanced condition, or of a Migration's or node's Ready. Other messages include advice.
FOR_REASON = {
    "BalancingOff": "List cpu or memory in the policy's rebalancing.resources.",
    "TooFewNodes": "Add a node that the workloads can use, or make one schedulable again.",
    "BelowFloor": "Lower the policy's rebalancing.floorPercent.",
    "WithinThreshold": "Lower the policy's rebalancing.thresholdPercent for a more even pool.",
    "Paused": "Set the policy's rebalancing.mode to Recommend or Auto.",
    "OutsideWindow": "Wait, run `trimtab approve` to move now, or change the policy's rebalancing.windows.",
    "Blackout": "Wait, run `trimtab approve` to move now, or change the policy's rebalancing.blackouts.",
    "BudgetSpent": "Wait, or raise the policy's rebalancing.maxMoves or maxMovesPerHour.",
    "KeepsHeadroom": "Add a node, or free memory.",
    "Settling": remedy(Reason.SETTLING),
    "NotLasting": "Wait, or lower the policy's usage.smoothingSeconds.",
    "Holding": "Wait, or lower the policy's rebalancing.holdSeconds.",
    "WaitingForSlot": "Wait, or raise the policy's migrations.maxConcurrent and its limits for each source and target.",
    "NoExecutor": "Start a driver that carries out moves, or make the move by hand.",
    "Locked": remedy(Reason.LOCKED),
    "InvalidSpec": remedy(Reason.INVALID_SPEC),
}
