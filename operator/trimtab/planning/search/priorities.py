"""Comparing sets of workloads. In these tuples, one of a higher rank outweighs any number of a lower one."""

from collections.abc import Iterable

import numpy as np

from trimtab.model.arrays import Floats, Ints
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State

Ranks = tuple[int, ...]  # one for each workload, the highest first
_HEAVIEST = 10_000  # for each priority. Larger weights would drown the moves' costs in the solver's rounding.


def priorities(state: State, workloads: Iterable[int]) -> Ranks:
    """How much it matters that these get a place."""
    return tuple(sorted(map(state.workloads.priority.item, workloads), reverse=True))


def disturbance(state: State, workloads: Iterable[int]) -> Ranks:
    """How much it matters that these are moved."""
    return tuple(sorted(map(state.workloads.importance.item, workloads), reverse=True))


def weights(priority: Ints) -> Floats:
    """For the solver, which adds up: each is worth more than all of a lower priority, as far as its precision goes."""
    _, rank, counts = np.unique(priority, return_inverse=True, return_counts=True)
    exact = np.cumprod([1.0, *(counts[:-1] + 1)])
    return np.asarray(np.minimum(exact, _HEAVIEST * (1 + np.arange(len(counts))))[rank])


def moved_by(steps: Iterable[Step]) -> list[int]:
    return [workload for step in steps for workload in step.workloads]
