"""Where the workloads' records disagree with their node."""

import numpy as np

from trimtab.api.quantities import format_bytes
from trimtab.model.arrays import MEMORY
from trimtab.planning.trial import Trial
from trimtab.planning.wording import listed


def audit(trial: Trial) -> dict[int, list[str]]:
    """The differences on each node that has any. Each names the field that would have to give."""
    nodes, workloads, overcommit = trial.nodes, trial.workloads, trial.policy.overcommit
    faults = {node: trial.grants.stock(node).audit(holders) for node, holders in trial.grants.holders.items()}
    booked = trial.given_out()[:, MEMORY]
    limits = np.floor(
        nodes.allocatable[:, MEMORY] * max(overcommit.memory_percent, overcommit.drain_memory_percent or 0) / 100
    )
    for node in np.flatnonzero((booked > limits) & nodes.valid).tolist():
        given, limit = format_bytes(int(booked[node])), format_bytes(int(limits[node]))
        message = f"spec.capacity.memory: {given} is given out, and the overcommit limit allows {limit}"
        faults.setdefault(node, []).append(message)
    for node in np.flatnonzero(trial.grants.pinned).tolist():
        left, needed = len(trial.grants.stock(node).cpus.shared_cpus()), trial.grants.spare_cpus(node)
        if left < needed:
            faults[node].append(
                f"spec.capacity.cpu: {left} CPUs are unpinned, and the shared workloads and the reserve need {needed}"
            )
    unserved: dict[int, list[str]] = {}
    for workload in np.flatnonzero(workloads.unmet & (workloads.node >= 0)).tolist():
        if trial.grants.of(workload, node := int(workloads.node[workload])) is None:
            unserved.setdefault(node, []).append(workloads.names[workload])
    for node, names in unserved.items():
        faults.setdefault(node, []).append(f"spec.capacity: {listed(names)} runs here without what it asks for")
    return {node: found for node, found in faults.items() if found}
