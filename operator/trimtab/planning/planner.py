"""The planner's entry point. The operator, the command line and the tests all come through here."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.model.snapshot import Snapshot
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.goals import GOALS
from trimtab.planning.goals.approvals import pursue_unattended_first
from trimtab.planning.goals.base import Goal
from trimtab.planning.goals.consolidation import Consolidation, free_to_switch_off
from trimtab.planning.goals.proposals import OpenProposals
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.goals.tier import Faults, Tier, tiers
from trimtab.planning.placement.placer import Placer, unplaced
from trimtab.planning.reports.balance import counted_nodes, exceeded, imbalance, report_balance
from trimtab.planning.reports.moves import carry_out, with_delay
from trimtab.planning.reports.overcommit import above_limits, report_overcommit
from trimtab.planning.reports.rules import report_rules
from trimtab.planning.results import Blocked, Plan
from trimtab.planning.search.headroom import nodes_without_headroom
from trimtab.planning.state import measures
from trimtab.planning.state.state import State


def plan(
    snapshot: Snapshot,
    policy: PolicySpec,
    now: float,
    exceeded_since: Mapping[str, float] | None = None,
    place: bool = True,
    with_headroom: bool = True,
    most_scores: int | None = None,
) -> Plan:
    """Return placements and moves with their reasons, and why a placement or a move is blocked.

    `exceeded_since` comes from the previous plan; None skips the stabilisation window. The operator places workloads
    as they come, without waiting for a search, and so passes `place=False`. Without `with_headroom`, the moves are
    the same, but the nodes without headroom are not named. `most_scores` limits the scores of each placement.
    """
    state = State(snapshot, policy, now)
    scorings = Placer(state, most_scores).place_all() if place else []
    at, before, figures = state.at.copy(), imbalance(state), measures.figures(state, counted_nodes(state))
    thresholds, above = exceeded(state), above_limits(state)
    violations = {rule: rule.violations(state) for rule in rules_of(state).every.all}
    faults = Faults()
    free = faults.guard(state, Consolidation.name, partial(free_to_switch_off, state), tuple[str, ...]())
    without_headroom = nodes_without_headroom(state) if with_headroom else []

    proposals, goals = OpenProposals(state), list[Goal]()
    window = StabilisationWindow(exceeded_since, policy.rebalancing.hold_seconds, now)
    waiting = [kind for kind in GOALS if kind.waits_for_maintenance and snapshot.maintenance]
    for kind in waiting:
        proposals.drop_all(kind.name, "it waits for the end of a maintenance")
    with state.savepoint() as search:
        for kinds in tiers(state, [kind for kind in GOALS if kind not in waiting]):
            goals += pursue_unattended_first(state, Tier(state, kinds, window, faults, tuple(goals)), proposals)
        stuck = [entry for goal in goals for entry in faults.guard(state, goal.name, goal.blocked, list[Blocked]())]
        balance = report_balance(state, goals, faults, thresholds)
        overcommitted = report_overcommit(state, goals, faults, above)
        rules, unrepaired = report_rules(state, violations, at)
        reservations = tuple((state.workloads.names[w], state.nodes.names[node]) for w, node in state.reservations)
        steps = search.steps
    steps = proposals.reclaim(steps)
    if policy.rebalancing.mode == "Paused":  # The search was only to name the blockers.
        steps = [step for step in steps if step.migrations]
    moves = tuple(carry_out(state, steps, faults))

    moved = {move.workload for move in moves}  # A later goal may move what an earlier one could not.
    stuck = [entry for entry in stuck if entry.workload not in moved]
    blocked = [*(unplaced(state, scoring) for scoring in scorings if not scoring.node), *stuck, *unrepaired]
    return Plan(
        placements=tuple(scoring for scoring in scorings if scoring.node),
        moves=moves,
        blocked=tuple({entry.workload: entry for entry in reversed(blocked)}.values())[::-1],
        imbalance_before=before,
        imbalance_after=imbalance(state),
        balance=with_delay(balance, moves),
        figures=figures,
        drain_blockers=_on_draining_nodes(state, stuck),
        rules=rules,
        without_headroom=tuple(without_headroom),
        free_nodes=free,
        dropped=proposals.dropped,
        exceeded_since=window.exceeded_since,
        faults=faults,
        reservations=reservations,
        overcommitted=overcommitted,
    )


def _on_draining_nodes(state: State, blocked: list[Blocked]) -> dict[str, tuple[Blocked, ...]]:
    blockers: dict[int, list[Blocked]] = {node: [] for node in np.flatnonzero(state.nodes.draining).tolist()}
    for entry in blocked:
        blockers.get(state.at[state.workloads.index[entry.workload]], []).append(entry)
    return {state.nodes.names[node]: tuple(entries) for node, entries in blockers.items()}
