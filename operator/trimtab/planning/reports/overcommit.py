"""Which nodes are above an overcommit limit, and what becomes of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import CPU, MEMORY
from trimtab.planning.constraints.capacity import OVERCOMMIT_COLUMNS, overcommit_limits
from trimtab.planning.constraints.mobility import blocker_remedy, describe_blocker
from trimtab.planning.goals.base import Goal
from trimtab.planning.goals.overcommit import Overcommit
from trimtab.planning.goals.tier import Faults
from trimtab.planning.state.state import State
from trimtab.wording import load_percent


def above_limits(state: State) -> dict[int, str]:
    """A sentence for each node that is above a limit now. A workload that is leaving counts until it has left."""
    taken, nodes, found = state.totals.table[:, OVERCOMMIT_COLUMNS], state.nodes, {}
    above = (taken > overcommit_limits(state)) & nodes.scored[:, None]
    for node in np.flatnonzero(above.any(axis=1)).tolist():
        given = taken[node, CPU], state.given_out(node)[MEMORY]
        had = state.allocations.shared_cores()[node], nodes.allocatable[node, MEMORY]
        limits = state.policy.cpu_percent or 0, state.policy.overcommit.memory_percent
        parts = (
            f"{load_percent(given[column] / max(had[column], 1), limits[column] / 100)} of its {label} allocated,"
            f" above overcommit.{label.lower()}Percent ({limits[column]})"
            for column, label in ((CPU, "CPU"), (MEMORY, "memory"))
            if above[node, column]
        )
        found[node] = f"{nodes.names[node]} has {', and '.join(parts)}."
    return found


def report_overcommit(state: State, goals: Sequence[Goal], faults: Faults, before: dict[int, str]) -> dict[str, str]:
    """By node, with the plan's steps applied. `before` is what `above_limits` said without them."""
    goal, found = next((goal for goal in reversed(goals) if isinstance(goal, Overcommit)), None), {}
    for node, text in before.items():
        remark = faults.guard(state, goal.name, partial(_what_happens, goal, node), "") if goal else ""
        found[state.nodes.names[node]] = f"{text} {remark}".strip()
    return found


def _what_happens(goal: Overcommit, node: int) -> str:
    planned = any(node in step.sources for step in goal.state.steps)
    if not goal.excess(node).any():
        return f"The moves that are {'planned' if planned else 'under way'} bring it back within its limits."
    why = goal.stays.get(node) or _why_none_leaves(goal, node)
    return f"The moves that are planned are not enough. {why}" if planned else why


def _why_none_leaves(goal: Overcommit, node: int) -> str:
    """By one example: of those that may move, the smallest."""
    state, fit = goal.state, goal.fit
    here, blockers = np.flatnonzero(state.at == node), fit.blockers()
    sizes = state.parts.table[here][:, OVERCOMMIT_COLUMNS] @ (goal.excess(node) > 0)
    if not len(here := here[np.argsort(sizes, kind="stable")][np.sort(sizes) > 0]):
        return "Raise the limit, or add a node."
    workload = here.item((blockers[here] != 0).argmin())
    name = state.workloads.names[workload]
    if blocker := Reason.of(blockers[workload]):
        advice = blocker_remedy(blocker, fit.purpose)
        return f"No workload can leave: {name} {describe_blocker(state, workload, blocker)} {advice}"
    if fit.reasons([workload]).all():
        return f"No workload can leave, not even {name}. {fit.rejections([workload]).sentences}"
    if goal.budget <= 0:
        return goal.budget_spent()
    return f"{name} would fit elsewhere, but this plan does not move it. See `trimtab why {name}`."
