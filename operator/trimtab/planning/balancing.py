"""Balancing under any method: keep the proposals that still make sense, then add moves if that is allowed."""

from trimtab.planning import diagnosis
from trimtab.planning.hold import HoldTimers
from trimtab.planning.proxmox import ProxmoxBalancer
from trimtab.planning.results import Balance
from trimtab.planning.standing import Standing
from trimtab.planning.steady import SteadyBalancer
from trimtab.planning.trial import Trial

MOVES_PLANNED = Balance(False, "MovesPlanned", "Moves are planned to even it out.")


def balance(trial: Trial, standing: Standing, timers: HoldTimers) -> Balance:
    policy, length = trial.policy.rebalancing, len(trial.steps)
    kept = standing.keep(
        lambda migration: migration.balancing,
        lambda steps: _balancer(trial, HoldTimers(None, 0, trial.now)).worthwhile(steps),
        "it would no longer improve the balance",
    )
    # What is left to do is judged with the kept proposals and the moves under way counted as done.
    balancer = _balancer(trial, timers)
    proposed = sum(len(step.workloads) for step in kept)
    under_way = sum(m.balancing and m.name in trial.snapshot.holding for m in trial.snapshot.migrations)
    this_hour = policy.max_moves_per_hour - trial.snapshot.started_this_hour - proposed
    budget = min(policy.max_moves - proposed - under_way, this_hour)
    if budget > 0 and policy.mode != "Paused":
        balancer.extend(budget)

    if policy.mode == "Paused" and (balancer.triggered or kept):
        return Balance(False, "Paused", "The pool is uneven, but rebalancing.mode is Paused.")
    if len(trial.steps) > length:
        return MOVES_PLANNED
    if under_way or (balancer.triggered and trial.workloads.moving.any()):
        return Balance(False, "MovesUnderWay", "Moves are under way.")
    if not balancer.triggered:
        return diagnosis.at_rest(trial)
    if not balancer.ripe:
        message = f"A threshold is exceeded. Moves follow if it stays so for holdSeconds ({policy.hold_seconds})."
        return Balance(False, "Holding", message)
    if budget <= 0:
        limit = f"maxMovesPerHour ({policy.max_moves_per_hour})" if this_hour <= 0 else f"maxMoves ({policy.max_moves})"
        return Balance(False, "BudgetSpent", f"The pool is uneven, but {limit} allows no more moves.")
    return diagnosis.stuck(trial, balancer.hot_nodes())


def _balancer(trial: Trial, timers: HoldTimers) -> SteadyBalancer | ProxmoxBalancer:
    method = trial.policy.rebalancing.method
    return SteadyBalancer(trial, timers) if method == "Steady" else ProxmoxBalancer(trial, timers, method)
