"""Peaks outlive the operator that saw them. `tests/model` has how they are learnt and stored."""

import time

from tests.support.builders import node, policy, report, workload
from tests.support.harness import wait_for


def send(pool, db, w):
    pool.apply(report("a", (db + w, 8), time.time(), db=(db, 4), w=(w, 4)))
    wait_for(lambda: pool.node("a").status.cpu_percent == round(100 * (db + w) / 16))


def test_a_restarted_operator_still_knows_a_peak(pool):
    guests = workload("db", "a", cpu=16, used=None, mobility="Never"), workload("w", "a", cpu=16, used=None)
    pool.apply(node("a"), node("b"), guests, policy(mode="Recommend", thresholdPercent=100))
    pool.apply(report("a", (13, 8), time.time() - 20, db=(12, 4), w=(1, 4)))
    pool.start_operator()
    wait_for(lambda: pool.node("a").status.load_history)
    send(pool, 1, 4)
    pool.kill_operator()
    pool.start_operator()

    # The node has never been above 90%, but would be with both at their peaks.
    send(pool, 4, 4)
    send(pool, 10, 4)
    [move] = wait_for(lambda: [each for each in pool.migrations() if each.status.expected])
    assert move.status.expected.summary.startswith("Lowers the risk of overload on a")
