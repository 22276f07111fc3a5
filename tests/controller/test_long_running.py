"""What an operator must not collect over weeks, and what one pool must not take from the others."""

import asyncio
import threading

from tests.support.builders import NOW, migration, node, policy, pool_of, report, resource, several, workload
from trimtab.controller.operator import Operator
from trimtab.controller.pool_loop import update_standby
from trimtab.monitoring.monitor import Monitor
from trimtab.reconcile.reconciler import PlanRequest, Reconciler


def test_a_standby_does_not_grow_as_samples_and_workloads_come_and_go():
    pool = pool_of(node("a"), workload("w", "a", used=None), policy(usage={"smoothingSeconds": 0}))

    async def follow(numbers):
        for number in numbers:
            pool.put(resource(report("a", (1, 8), NOW + number, w=(1, 4))))
            pool.put(passing := resource(workload(f"passing-{number}", "a")))
            await update_standby(pool)
            pool.remove(passing.key)
        ledger = pool._ledger
        return len(pool.touched), len(ledger._unblended), len(ledger.workloads._unordered)

    assert asyncio.run(follow(range(3))) == asyncio.run(follow(range(3, 20)))


def test_a_deleted_migration_is_forgotten_with_its_workload():
    pool, move = pool_of(node("a"), workload("w", "a")), resource(migration("m", "w"))
    pool.remove(move.key, move)
    assert pool.deleted_migrations
    pool.remove(("ComputeWorkload", "w"))
    assert not pool.deleted_migrations


def test_the_searches_of_large_pools_do_not_hold_up_that_of_a_small_one():
    go_on = threading.Event()

    class Endless(PlanRequest):
        def run(self):
            go_on.wait()

    small, large = (Reconciler(pool_of(node("a"), several("w", count, "a"))).plan_request(NOW) for count in (1, 1000))

    async def search():
        operator = Operator(None, [None], 15, Monitor("operator"))
        endless = [asyncio.create_task(operator._search(Endless(**vars(large)))) for _ in range(40)]
        await asyncio.sleep(0)
        return await asyncio.wait_for(operator._search(small), 45), any(task.done() for task in endless)

    try:
        plan, any_ended = asyncio.run(search())
    finally:
        go_on.set()
    assert (plan.balance, any_ended) == (small.run().balance, False)
