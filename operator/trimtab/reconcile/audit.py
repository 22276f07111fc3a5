"""Finding nodes that have more allocated than they have."""

import numpy as np

from trimtab.model.arrays import MEMORY
from trimtab.planning.constraints.capacity import memory_limit
from trimtab.planning.state.state import State
from trimtab.wording import amount, listed


def audit(state: State) -> dict[int, list[str]]:
    """The differences on each node that has any. Each names the node's field that is too small."""
    nodes, workloads, overcommit = state.nodes, state.workloads, state.policy.overcommit
    faults = {
        node: state.allocations.inventory(node).audit(holders) for node, holders in state.allocations.holders.items()
    }
    booked = state.given_out()[:, MEMORY]
    limits = memory_limit(state, overcommit.drain_memory_percent)
    for node in np.flatnonzero((booked > limits) & nodes.valid).tolist():
        given, limit = amount(booked[node], False), amount(limits[node], False)
        message = f"spec.capacity.memory: {given} is allocated, and the overcommit limit allows {limit}"
        faults.setdefault(node, []).append(message)
    for node in np.flatnonzero(state.allocations.pinned).tolist():
        left, needed = len(state.allocations.inventory(node).cpus.shared_cpus()), state.allocations.spare_cpus(node)
        if left < needed:
            faults.setdefault(node, []).append(
                f"spec.capacity.cpu: {left} CPUs are unpinned, and the shared workloads and the reserve need {needed}"
            )
    unallocated: dict[int, list[str]] = {}
    for workload in np.flatnonzero(workloads.unmet & (workloads.node >= 0)).tolist():
        if state.allocations.of(workload, node := int(workloads.node[workload])) is None:
            unallocated.setdefault(node, []).append(workloads.names[workload])
    for node, names in unallocated.items():
        message = (
            f"spec.capacity: too little is free to allocate {listed(names)}; see `trimtab why workload/{names[0]}`"
        )
        faults.setdefault(node, []).append(message)
    return {node: found for node, found in faults.items() if found}
