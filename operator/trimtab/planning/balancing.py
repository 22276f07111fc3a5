"""Balancing under any method: keep the proposals that still make sense, then add moves if that is allowed."""

import numpy as np

from trimtab.planning import diagnosis
from trimtab.planning.consolidation import consolidate, still_emptying
from trimtab.planning.headroom import survives_node_loss
from trimtab.planning.hold import HoldTimers
from trimtab.planning.proxmox import ProxmoxBalancer
from trimtab.planning.repair import mending, repair
from trimtab.planning.results import Balance
from trimtab.planning.standing import Standing
from trimtab.planning.steady import SteadyBalancer
from trimtab.planning.trial import Step, Trial, count_moves

MOVES_PLANNED = Balance(False, "MovesPlanned", "The pool is uneven, and moves are planned.")

_HEADROOM_TRIES = 3

Balancer = SteadyBalancer | ProxmoxBalancer


def balance(trial: Trial, standing: Standing, timers: HoldTimers) -> Balance:
    policy, snapshot, length = trial.policy.rebalancing, trial.snapshot, len(trial.steps)
    kept = standing.keep(
        lambda migration: migration.balancing,
        lambda steps: _worthwhile(trial, steps),
        "it would no longer improve the pool",
    )
    under_way = sum(migration.balancing and migration.name in snapshot.holding for migration in snapshot.migrations)
    this_hour = policy.max_moves_per_hour - snapshot.started_this_hour
    budget = min(policy.max_moves - under_way, this_hour)
    # What is left to do is judged with the kept proposals and the moves under way counted as done.
    balancer, keeps_headroom = _balancer(trial, timers), False
    may_plan = policy.mode != "Paused" and policy.is_open(trial.now)
    if may_plan:
        displaceable = any(step.goal in ("Imbalance", "Consolidation") for step in kept) and count_moves(kept) >= budget
        if (displaceable and _more_urgent_work(trial, balancer)) or _held_up_by_locks(trial, kept):
            # Proposals that wait must not keep the pool from moves that could run, so the plan is made anew.
            trial.rewind(length)
            _extend(trial, _balancer(trial, HoldTimers(None, 0, trial.now)), length, budget)
            if {move for step in trial.steps[length:] for move in step.moves()} - {m for s in kept for m in s.moves()}:
                standing.drop(kept, "other moves can do its work sooner")
            else:
                trial.restore(length, kept)
        elif count_moves(kept) < budget:
            keeps_headroom = _extend(trial, balancer, length, budget)

    if trial.policy.consolidation.enabled:
        allowed = may_plan and not balancer.triggered
        consolidate(trial, timers, (budget - count_moves(trial.steps[length:])) * allowed)

    under_way -= sum(m.goal == "Consolidation" and m.name in snapshot.holding for m in snapshot.migrations)
    planned = any(step.goal in ("Overload", "Imbalance") for step in trial.steps[length:])
    if not (planned or balancer.triggered or under_way):
        return diagnosis.at_rest(trial)
    if policy.mode == "Paused":
        return Balance(False, "Paused", "The pool is uneven, but rebalancing.mode is Paused.")
    if not policy.is_open(trial.now):
        return Balance(False, "OutsideWindow", "The pool is uneven, but none of rebalancing.windows is open.")
    if trial.steps:
        return MOVES_PLANNED
    if under_way or trial.workloads.moving.any():
        return Balance(False, "MovesUnderWay", "Moves are under way.")
    if not balancer.ripe:
        message = f"A threshold is exceeded. Moves follow if it stays so for holdSeconds ({policy.hold_seconds})."
        return Balance(False, "Holding", message)
    if budget <= 0:
        limit = (
            f"maxMovesPerHour ({policy.max_moves_per_hour})"
            if this_hour == budget
            else f"maxMoves ({policy.max_moves})"
        )
        return Balance(False, "BudgetSpent", f"The pool is uneven, but {limit} allows no more moves.")
    if keeps_headroom:
        message = (
            "The pool is uneven, but the moves that would help would leave it unable to survive the loss of a node."
        )
        return Balance(False, "KeepsHeadroom", message)
    return diagnosis.stuck(trial, balancer.hot_nodes(), budget)


def _balancer(trial: Trial, timers: HoldTimers) -> Balancer:
    method = trial.policy.rebalancing.method
    return SteadyBalancer(trial, timers) if method == "Steady" else ProxmoxBalancer(trial, timers, method)


def _worthwhile(trial: Trial, steps: list[Step]) -> list[Step]:
    kept = _balancer(trial, HoldTimers(None, 0, trial.now)).worthwhile(
        [s for s in steps if s.goal in ("Overload", "Imbalance")]
    )
    evening = [step for step in kept if step.goal == "Imbalance"]
    # Headroom that a plan passes through half-way is not the pool's own, and no reason to leave the plan half done.
    if evening and not _has_begun(trial, evening) and not survives_node_loss(trial):
        with trial.without(evening):
            kept = [step for step in kept if step not in evening] if survives_node_loss(trial) else kept
    kept += still_emptying(trial, [step for step in steps if step.goal == "Consolidation"])
    return kept + mending(trial, [step for step in steps if step.goal == "Preference"], required=False)


def _has_begun(trial: Trial, steps: list[Step]) -> bool:
    names = {name for step in steps for name in step.migrations}
    proposed = min(m.metadata.creation_timestamp or trial.now for m in trial.snapshot.migrations if m.name in names)
    return bool(trial.workloads.moving.any() or (trial.workloads.moved_time > proposed).any())


def _held_up_by_locks(trial: Trial, kept: list[Step]) -> bool:
    """A person's approval is worth waiting for, unless a node is overloaded meanwhile."""
    approved = {migration.name for migration in trial.snapshot.migrations if migration.spec.approved}
    return any(
        trial.workloads.records[workload].locked_by and (step.goal == "Overload" or name not in approved)
        for step in kept
        for workload, name in zip(step.workloads, step.migrations, strict=True)
    )


def _more_urgent_work(trial: Trial, balancer: Balancer) -> bool:
    length = len(trial.steps)
    balancer.relieve(1)
    return bool(trial.rewind(length))


def _extend(trial: Trial, balancer: Balancer, length: int, budget: int) -> bool:
    """Add moves for each balancing goal in turn. Return whether some were withheld for the sake of headroom."""
    budget, length = budget - count_moves(trial.steps[length:]), len(trial.steps)
    balancer.relieve(budget)
    repair(trial, "Preference", budget - count_moves(trial.steps[length:]), trial.nodes.known & ~trial.nodes.unsettled)
    withheld = _even_out(trial, balancer, budget - count_moves(trial.steps[length:]))
    if isinstance(balancer, SteadyBalancer) and {s.goal for s in trial.steps[length:]} == {"Overload", "Imbalance"}:
        # Relieving first has to make do with the room that there is. Evening out first may make better room.
        first = trial.rewind(length)
        _even_out(trial, balancer, budget)
        balancer.relieve(budget - count_moves(trial.steps[length:]))
        balancer.choose(length, first, budget)
    return withheld


def _even_out(trial: Trial, balancer: Balancer, budget: int) -> bool:
    """Add moves for evenness, but none that gives headroom up. Return whether some were withheld for that."""
    length = len(trial.steps)
    barred, safe = np.zeros(len(trial.workloads), bool), list[Step]()
    for attempt in range(_HEADROOM_TRIES):
        balancer.even_out(budget, barred)
        if len(trial.steps) == length and attempt:
            break
        if len(trial.steps) == length or survives_node_loss(trial):
            return False
        steps = trial.rewind(length)
        if attempt == 0 and not survives_node_loss(trial):
            trial.restore(length, steps)  # There is no headroom to give up.
            return False
        # Find a point up to which the plan keeps the headroom, and try again without the move that loses it.
        keeps, loses = 0, len(steps)
        while loses - keeps > 1:
            trial.restore(length, steps[: (middle := (keeps + loses) // 2)])
            keeps, loses = (middle, loses) if survives_node_loss(trial) else (keeps, middle)
        safe = max(safe, steps[:keeps], key=len)
        barred[steps[keeps].workloads,] = True
        trial.rewind(length)
    trial.restore(length, safe)
    return True
