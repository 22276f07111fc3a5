"""Allocations for workloads that already have a node."""

import numpy as np

from trimtab.model.pool import Pool
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.results import Blocked, Rejection
from trimtab.planning.state.purpose import MANUAL
from trimtab.planning.state.state import State
from trimtab.reconcile.resizing import allocate_in_place
from trimtab.reconcile.writes import Writes


def allocate(pool: Pool, state: State, writes: Writes) -> tuple[dict[str, Blocked], bool]:
    """Update allocations that differ from their specs. Return those that are blocked, and whether any changed.

    The state must be built with `presume=False`. Afterwards it is out of date, and a new one is needed.
    """
    workloads, fit = state.workloads, fit_for(state, MANUAL)
    blocked, resized, changed = {}, set(), False
    unmet = np.flatnonzero(workloads.unmet & (workloads.node >= 0) & ~workloads.moving).tolist()
    # Those that are pinned already come first, or their CPUs could be given to others.
    records = workloads.records
    for index in sorted(
        unmet, key=lambda i: (not records[i].pinned_cpus, -records[i].priority, records[i].creation_time)
    ):
        workload, node = pool.workloads[workloads.names[index]], int(workloads.node[index])
        # A resize changes the node's totals, so the next one on that node waits for the next pass.
        if node in resized or workload.key in pool.unconfirmed or not records[index].valid:
            continue
        if workload.name in pool.keys.unchecked:
            continue
        outcome, had = allocate_in_place(fit, index), state.allocations.of(index, node) is not None
        if isinstance(outcome, Rejection):
            what = "cannot be resized, and keeps its old allocation" if had else "has no allocation"
            blocked[workload.name] = Blocked(
                workload.name, outcome.reason, f"{workload.name} {what}: {outcome.message}."
            )
            continue
        writes.revise(workload, workload.status.allocated(outcome))
        state.allocations.count(outcome)
        changed = True
        if had:
            resized.add(node)
    return blocked, changed
