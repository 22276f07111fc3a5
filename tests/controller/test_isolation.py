"""Pools that share an operator do not wait for each other."""

import signal
import threading

from tests.support.builders import node, several, workload
from tests.support.harness import wait_for
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import READ_SECONDS, path_of


def test_pools_of_bad_objects_whose_writes_all_hang_hold_up_neither_another_nor_the_exit(pool, new_namespace, proxy):
    hanging, go_on = [], threading.Event()

    def hang(method, path):
        if method == "PATCH" and f"/namespaces/{pool.name}/" not in path:
            hanging.append(path)
            go_on.wait()
            return 500
        return None

    # Each sends six writes at once, 36 against 32 shared threads. The first also has a full queue.
    stuck = [new_namespace() for _ in range(6)]
    for each, count in zip(stuck, (150, 6, 6, 6, 6, 6), strict=True):
        each.grant(pool.name)
        for body in several("bad", count, on="absent"):
            each.api.request("POST", path_of(ComputeWorkload, each.name), body)
    pool.apply(node("a"))
    proxy.refuse = hang
    try:
        pool.start_operator(*(each.name for each in stuck), kubeconfig=proxy.kubeconfig)
        wait_for(lambda: len(hanging) >= 36)
        pool.apply(workload("w"))
        wait_for(lambda: pool.workload("w").node_name)
        assert len(hanging) == 36, "it had to wait for a write to time out"

        pool.operator.send_signal(signal.SIGTERM)
        assert pool.operator.wait(READ_SECONDS / 2) == 0
        assert {each.leader() for each in (pool, *stuck)} == {None}
    finally:
        go_on.set()
