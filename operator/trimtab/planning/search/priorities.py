"""Comparing sets of workloads. In these tuples, one of a higher rank outweighs any number of a lower one."""

from collections.abc import Iterable

from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State

Ranks = tuple[int, ...]  # one for each workload, the highest first


def priorities(state: State, workloads: Iterable[int]) -> Ranks:
    """How much it matters that these get a place."""
    return tuple(sorted(map(state.workloads.priority.item, workloads), reverse=True))


def disturbance(state: State, workloads: Iterable[int]) -> Ranks:
    """How much it matters that these are moved."""
    return tuple(sorted(map(state.workloads.importance.item, workloads), reverse=True))


def moved_by(steps: Iterable[Step]) -> list[int]:
    return [workload for step in steps for workload in step.workloads]
