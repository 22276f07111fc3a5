"""What the operator would do with a pool, worked out without a cluster."""

from dataclasses import replace

from trimtab.api.policy import PolicySpec
from trimtab.api.workload_set import ComputeWorkloadSet
from trimtab.model.pool import Pool
from trimtab.planning.planner import plan
from trimtab.planning.results import Blocked, Plan
from trimtab.reconcile.quick_pass import QuickPass
from trimtab.reconcile.reconciler import follow
from trimtab.reconcile.writes import Writes


def preview(pool: Pool, now: float, most_scores: int | None = None, balancing: bool = True) -> Plan:
    """Plan at once and in any mode, on the pool as the operator would have left it before its first search."""
    unallocated, blocked_sets = reconcile_offline(pool, now, scale=True)
    result = plan(pool.snapshot(now), unpaused(pool.policy, balancing), now, most_scores=most_scores)
    moved = {move.workload for move in result.moves}  # These get their allocations where they go.
    staying = (entry for name, entry in unallocated.items() if name not in moved)
    return replace(result, blocked=(*staying, *blocked_sets.values(), *result.blocked))


def unpaused(policy: PolicySpec, balancing: bool) -> PolicySpec:
    """A preview shows the moves even of a Paused pool. Without `balancing`, it has only those that cannot wait."""
    rebalancing = policy.rebalancing
    if rebalancing.mode == "Paused":
        rebalancing = rebalancing.replace(mode="Auto")
    return policy.replace(rebalancing=rebalancing if balancing else rebalancing.replace(max_moves=0))


def reconcile_offline(pool: Pool, now: float, scale: bool = False) -> tuple[dict[str, Blocked], dict[str, Blocked]]:
    """Apply finished moves and reports, allocate in place, and make the sets' replicas, which are left pending.

    Return the workloads that lack their allocations, and the sets that cannot grow.
    """
    names = set(pool.workloads)
    while True:
        writes = Writes(pool)
        # Most workloads have nothing to follow, and the model reads their place from the spec as it is.
        follow(pool, writes, sorted(name for name in names if _needs_tracking(pool, name)), now)
        pool.touched.clear()
        quick = QuickPass(pool, writes, {}, now)
        blocked_sets = {}
        if scale and pool.sets:
            for _ in quick.placements():
                pass  # They take their places in the state, as they will in the plan.
            blocked_sets = {entry.workload: entry for entry in quick.scale()}
        done = [write for write in writes.finish() if write.resource.kind != ComputeWorkloadSet.kind]
        pool.unconfirmed.clear()
        if not done:
            return quick.unallocated, blocked_sets
        for write in done:
            pool.remove(write.resource.key) if write.verb == "delete" else pool.put(write.resource)
        names = pool.touched & pool.workloads.keys()


def _needs_tracking(pool: Pool, name: str) -> bool:
    workload = pool.workloads[name]
    elsewhere = any(report.name != workload.node_name for report in pool.reports_listing(name))
    return (
        elsewhere or workload.status.node_name not in (None, pool.node_of(workload)) or bool(pool.migrations_of(name))
    )
