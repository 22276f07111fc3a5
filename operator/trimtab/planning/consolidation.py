"""Emptying the least used nodes, and saying which empty ones are free to switch off."""

from bisect import bisect_left

import numpy as np

from trimtab.model.arrays import MEASURED_CPU, MEMORY, TOLERANCE, Mask, count_by_node, rank
from trimtab.planning.headroom import survives_node_loss
from trimtab.planning.hold import HoldTimers
from trimtab.planning.mobility import obstacles
from trimtab.planning.packing import pack
from trimtab.planning.trial import Step, Trial

# What waking an empty node counts against placing there: less than wasting a GPU node, or leaving preferred ones.
EMPTY_NODE = 4
_MOST_TRIED = 10  # nodes in one plan


def empty_nodes(trial: Trial) -> Mask:
    """The open nodes that no workload is on, or going to."""
    return trial.nodes.open & (count_by_node(trial.at, len(trial.nodes)) == 0)


def free_nodes(trial: Trial) -> Mask:
    """The empty nodes that the pool can do without. As many as its headroom needs are kept, the largest first."""
    empty = empty_nodes(trial)
    if not empty.any() or not trial.policy.consolidation.keep_headroom:
        return empty
    order = np.flatnonzero(empty)[rank(-trial.nodes.allocatable[empty, MEMORY])]

    def without(kept: int) -> Mask:
        return np.isin(np.arange(len(empty)), order[kept:])

    return without(bisect_left(range(len(order)), True, key=lambda kept: survives_node_loss(trial, without(kept))))


def still_emptying(trial: Trial, steps: list[Step]) -> list[Step]:
    """Those of some standing proposals on the trial whose source they leave empty."""
    empty = empty_nodes(trial) & trial.policy.consolidation.enabled
    return [step for step in steps if empty[step.sources,].all()]


def consolidate(trial: Trial, timers: HoldTimers, budget: int) -> None:
    """Apply the steps for whole nodes, least used first, as long as each frees one more. `budget` may be 0."""
    nodes, settings = trial.nodes, trial.policy.consolidation
    use = trial.utilisation()[:, [MEASURED_CPU, MEMORY]].max(axis=1)
    steady = nodes.open & ~nodes.unsettled
    idle = np.flatnonzero(steady & ~empty_nodes(trial) & (use < settings.below_percent / 100 - TOLERANCE))
    ripe = [node for node in idle[rank(use[idle])].tolist() if timers.ripe(f"Consolidation/{nodes.names[node]}")]
    if not ripe or budget <= 0:
        return
    held, free, tries = obstacles(trial, "Consolidation") != 0, int(free_nodes(trial).sum()), _MOST_TRIED
    for node in ripe:
        residents, length = np.flatnonzero(trial.at == node), len(trial.steps)
        if not tries or len(residents) > budget or (held | trial.claimed)[residents].any():
            continue
        tries -= 1
        left = pack(
            trial,
            trial.rules.bundles(residents.tolist(), preferred=True),
            "Consolidation",
            steady & ~empty_nodes(trial),
        )
        if left or (now_free := int(free_nodes(trial).sum())) <= free:
            trial.rewind(length)
        else:
            budget, free = budget - len(residents), now_free
