"""Allocating in place: for a workload that was resized, or that is already running when it is first seen."""

from dataclasses import replace

import numpy as np

from trimtab.allocation.volumes import VOLUME_FIXED
from trimtab.api.allocation import Allocation
from trimtab.model.arrays import CPU, MEMORY, SHARED_CPU
from trimtab.planning.fit import Fit
from trimtab.planning.recheck import Objection
from trimtab.planning.refusals import Refusal
from trimtab.planning.trial import Trial


def allocate_in_place(fit: Fit, workload: int) -> Allocation | Objection | None:
    """The allocation for what a workload now asks for, on its present node. None if it needs none any more.

    It takes nothing, and the workload keeps what it has if there is an objection.
    """
    trial, grants = fit.trial, fit.trial.grants
    record, node = trial.workloads.records[workload], int(trial.workloads.node[workload])
    wanted, current = record.wanted, grants.of(workload, node)
    if not trial.nodes.valid[node]:
        return Objection("NodeInvalid", f"{trial.nodes.names[node]} is invalid")
    sliced, was_sliced = bool(wanted and wanted.needs.sliced), bool(current and current.slice)
    if sliced != was_sliced and sliced != trial.nodes.for_slices[node]:
        kind = Refusal.NO_SLICES if sliced else Refusal.SLICES_ONLY
        return Objection(kind.reason, f"{trial.nodes.names[node]} {kind.singular}")
    # Without an allocation it already counts at the size of its spec, so there is nothing to grow.
    size = np.array(record.wanted_size)
    shared = 0 if wanted and wanted.pinned else size[CPU]
    counts = trial.workloads.running[workload] or trial.policy.overcommit.count_stopped
    counts = counts and not sliced
    if record.needs_new_key(wanted) and not trial.snapshot.may_make_keys:
        return Objection("KeysForbidden", "the operator has no right to write the Secret for a volume's key")
    growth = np.array([size[CPU], size[MEMORY], shared]) * counts - trial.workloads.booking[workload]
    grants.take(current, give_back=True)
    try:
        if current is not None and (refusal := fit.growth_refusal(node, size, growth)):
            return Objection(refusal.reason, f"{trial.nodes.names[node]} {refusal.singular}")
        if current is None and fit.overbooked(node) and not sliced:
            return Objection("InsufficientMemory", f"{trial.nodes.names[node]} lacks memory")
        if wanted is None:
            return None
        request = grants.request(wanted, node, growth[SHARED_CPU])
        request = replace(
            request, other_memory=max(request.other_memory + int(growth[MEMORY]), 0) * wanted.needs.sliced
        )
        if proposed := grants.stock(node).propose(request, [record.owner], current or _seen_pins(trial, workload)):
            return proposed[0]
        room = grants.stock(node).shortage(request, record.owner, current)
        reason, resource = (room.reason.word, room.resource) if room else ("InsufficientResource", "room")
        return Objection(reason, resource if room is VOLUME_FIXED else f"{trial.nodes.names[node]} lacks {resource}")
    finally:
        grants.take(current)


def _seen_pins(trial: Trial, workload: int) -> Allocation | None:
    """The CPUs that a workload runs on already, as an allocation for the allocator to keep."""
    record = trial.workloads.records[workload]
    if not (record.node and record.pinned_cpus):
        return None
    return Allocation(node_name=record.node, cpus=dict.fromkeys(map(str, record.pinned_cpus), 1), shares_per_cpu=1)
