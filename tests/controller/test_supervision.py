"""Faults in the operator's own code are logged, and the work goes on. Failing watches are in test_outages.py."""

import sys

from tests.support.builders import node, workload
from tests.support.harness import wait_for

FAULTY_OPERATOR = """
from trimtab.cli.main import main
from trimtab.cluster.client import Cluster
from trimtab.controller.store import Store
from trimtab.reconcile.reconciler import Reconciler

def fail(owner, name, when):
    real = getattr(owner, name)
    def faulty(*args):
        if when(*args):
            raise RuntimeError(f"fault in {name}")
        return real(*args)
    setattr(owner, name, faulty)

def once():
    left = [True]
    return lambda *_: left and left.pop()

fail(Reconciler, "decide", once())
fail(Reconciler, "adopt", once())
fail(Cluster, "replace_status", once())
fail(Store, "observe", lambda _, kind, body, *rest: body["metadata"]["name"] == "unreadable")
main()
"""


def test_each_fault_is_logged_and_the_workloads_are_still_placed(pool):
    def log():
        return pool.box.log_path("faulty").read_text()

    pool.apply(node("a"), workload("first"))
    argv = [sys.executable, "-c", FAULTY_OPERATOR, "operator", f"--kubeconfig={pool.kubeconfig()}", "-n", pool.name]
    operator = pool.box.spawn("faulty", argv)
    try:
        wait_for(lambda: pool.workload("first").node_name)
        pool.apply(workload("unreadable"), workload("second"))
        wait_for(lambda: pool.workload("second").node_name and "ComputeWorkload unreadable was not read" in log())
        pool.full_pass()
    finally:
        operator.kill()
        operator.wait()
    for part, function in (("deciding", "decide"), ("planning", "adopt"), ("the pool", "replace_status")):
        assert f"{pool.name}: {part} failed, and starts again" in log()
        assert f"RuntimeError: fault in {function}" in log()
