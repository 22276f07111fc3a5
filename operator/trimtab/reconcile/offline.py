"""What the operator would do with a pool, worked out without a cluster."""

from trimtab.model.pool import Pool
from trimtab.planning.planner import plan
from trimtab.planning.results import Plan
from trimtab.reconcile.reconciler import follow
from trimtab.reconcile.writes import Writes


def preview(pool: Pool, now: float) -> Plan:
    """Take in what has happened, as the operator does first, and then plan without hold time or mode."""
    names = set(pool.workloads)
    while True:
        writes = Writes(pool)
        # Most workloads have nothing to follow, and the model reads their place from the spec as it is.
        follow(pool, writes, sorted(name for name in names if _has_news(pool, name)), now)
        pool.touched.clear()
        done = writes.finish()
        if not done:
            break
        pool.unconfirmed.clear()
        for write in done:
            pool.put(write.resource)
        names = pool.touched & pool.workloads.keys()
    policy = pool.policy
    return plan(pool.snapshot(now), policy.replace(rebalancing=policy.rebalancing.replace(mode="Auto")), now)


def _has_news(pool: Pool, name: str) -> bool:
    workload = pool.workloads[name]
    elsewhere = any(report.name != workload.node_name for report in pool.reports_listing(name))
    return (
        elsewhere or workload.status.node_name not in (None, pool.node_of(workload)) or bool(pool.migrations_of(name))
    )
