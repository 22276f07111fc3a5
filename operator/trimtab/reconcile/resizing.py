"""Allocating in place: for a workload that was resized, or that is already running when it is first seen."""

from dataclasses import replace

import numpy as np

from trimtab.api.allocation import Allocation
from trimtab.api.reasons import Reason
from trimtab.model.arrays import CPU, MEMORY
from trimtab.model.totals import Column, Totals
from trimtab.planning.constraints.capacity import memory_limit
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.results import Rejection
from trimtab.planning.state.state import State


def allocate_in_place(fit: Fit, workload: int) -> Allocation | Rejection | None:
    """The allocation for what a workload now asks for, on its present node. None if it needs none any more.

    It takes nothing, and the workload keeps what it has if there is a rejection.
    """
    state, allocations = fit.state, fit.state.allocations
    record, node = state.workloads.records[workload], int(state.workloads.node[workload])
    wanted, current = record.wanted, allocations.of(workload, node)
    sliced, was_sliced = bool(wanted and wanted.needs.sliced), bool(current and current.slice)

    def rejected(reason: Reason, phrase: str = "") -> Rejection:
        return Rejection(reason.word, f"{state.nodes.names[node]} {phrase or reason.phrase}")

    if not state.nodes.valid[node]:
        return rejected(Reason.INVALID_NODE)
    if sliced != was_sliced and sliced != state.nodes.for_slices[node]:
        return rejected(Reason.NO_SLICES if sliced else Reason.SLICES_ONLY)
    if record.needs_new_key(wanted) and not state.snapshot.may_make_keys:
        return Rejection(
            Reason.KEYS.word, "the operator lacks the RBAC permission to create the Secret for a volume's key"
        )
    # Without an allocation it already counts at the size of its spec, so there is nothing to grow.
    size, growth = np.array(record.wanted_size), Totals.of(np.zeros((1, len(Column))))
    if (state.workloads.running[workload] or state.policy.overcommit.count_stopped) and not sliced:
        growth.booked[0], growth.shared_cpu[0] = size, 0 if wanted and wanted.pinned else size[CPU]
    growth.booked[0] -= state.parts.booked[workload]
    growth.shared_cpu[0] -= state.parts.shared_cpu[workload]
    growth.cautious[0, MEMORY] = growth.booked[0, MEMORY]
    if current is not None and state.snapshot.orphaned_arrivals[node] and (growth.booked > 0).any():
        return rejected(Reason.ORPHANED_MOVE)
    with state.savepoint():
        allocations.count(current, -1)
        short = fit.limits.needs_of(size * (growth.booked > 0), growth.table)[0] > fit.limits.free()[node]
        if current is not None and short.any():
            return rejected(Reason.of(fit.limits.reasons[short.argmax()]))
        if current is None and not sliced and state.given_out(node)[MEMORY] > memory_limit(state)[node]:
            return rejected(Reason.MEMORY)
        if wanted is None:
            return None
        request, inventory = allocations.request(wanted, node, growth.shared_cpu[0]), allocations.inventory(node)
        request = replace(request, other_memory=max(request.other_memory + int(growth.booked[0, MEMORY]), 0) * sliced)
        if proposed := inventory.propose(request, [record.owner], current or _seen_pins(state, workload)):
            return proposed[0]
        if (shortage := inventory.shortage(request, record.owner, current)) is None:
            return rejected(Reason.RESOURCE, "lacks free capacity")
        if shortage.reason is Reason.VOLUME_FIXED:
            return Rejection(shortage.reason.word, shortage.resource)
        return rejected(shortage.reason, f"lacks {shortage.resource}")


def _seen_pins(state: State, workload: int) -> Allocation | None:
    """The CPUs that a workload runs on already, as an allocation for the allocator to keep."""
    record = state.workloads.records[workload]
    if not (record.node and record.pinned_cpus):
        return None
    return Allocation(node_name=record.node, cpus=dict.fromkeys(map(str, record.pinned_cpus), 1), shares_per_cpu=1)
