"""Two operators and one Lease. tests/faults has them under everything at once, and benchmarks/ times a takeover."""

import signal
import threading

import pytest

from tests.support.builders import node, workload
from tests.support.harness import TRIMTAB, wait_for
from tests.support.world import reason


@pytest.fixture
def operators(pool):
    started = []

    def start(lease_seconds, *namespaces, kubeconfig=None):
        name, scopes = f"{pool.name}-{len(started)}", [f"--namespace={each.name}" for each in (pool, *namespaces)]
        options = [f"--kubeconfig={kubeconfig or pool.kubeconfig()}", f"--lease-seconds={lease_seconds}", *scopes]
        started.append(process := pool.box.spawn(name, [*TRIMTAB, "operator", *options]))
        process.log = pool.box.log_path(name).read_text
        wait_for(lambda: f"{pool.name}: this operator leads" in process.log() or "standing by" in process.log())
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        print(process.log())
        assert "Traceback" not in process.log()


def test_overlapping_operators_share_the_pools_and_a_clean_exit_hands_over(pool, new_namespace, operators):
    other = new_namespace()
    other.grant(pool.name)
    for each in (pool, other):
        each.apply(node("a"))
    # The Leases last an hour, so only a release can let the standby in.
    first, second = operators(3600), operators(3600, other)
    for each in (pool, other):
        each.apply(workload("w"))
        wait_for(lambda each=each: each.workload("w").node_name)
    assert (pool.leader(), other.leader()) == (first.pid, second.pid)
    assert f"{pool.name}: ComputeWorkload" not in second.log()

    first.send_signal(signal.SIGTERM)
    assert first.wait(20) == 0
    pool.apply(workload("later"))
    wait_for(lambda: pool.workload("later").node_name)
    assert pool.leader() == second.pid


def test_a_frozen_leaders_late_write_books_nothing(pool, proxy, operators):
    sent, go_on, answered = (threading.Event() for _ in range(3))

    def hold_back(method, path):
        if method == "PATCH" and "/computeworkloads/late/status" in path:
            sent.set()
            go_on.wait()

    pool.apply(node("a"), workload("there", "a", 40), workload("late", memory=40))
    first = operators(4, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: reason(pool.workload("late")) == "InsufficientMemory")
    proxy.refuse = hold_back
    proxy.lose_reply = lambda method, path: answered.set() if "/computeworkloads/late/status" in path else None
    pool.kubectl("delete", "cwl", "there")
    wait_for(sent.is_set)
    first.send_signal(signal.SIGSTOP)

    # The successor finds all as it was, so only its stamp stands between the late write and a node that is full.
    pool.apply(workload("there", "a", 40))
    second = operators(15)
    wait_for(lambda: pool.workload("there").status.conditions)
    go_on.set()
    wait_for(answered.is_set)
    first.send_signal(signal.SIGCONT)
    wait_for(lambda: "standing by" in first.log())
    assert (pool.leader(), pool.workload("late").node_name) == (second.pid, None)


def test_a_leader_that_cannot_renew_stops_writing_and_goes_on_once_it_can(pool, proxy, operators):
    pool.apply(node("a"))
    operator, writes = operators(3, kubeconfig=proxy.kubeconfig), []
    wait_for(lambda: pool.node("a").status.conditions)

    def cut_off_from_the_lease(method, path):
        writes.append((method, "/leases" in path))
        return 500 if "/leases" in path else None

    proxy.refuse = cut_off_from_the_lease
    wait_for(lambda: "the Lease is lost" in operator.log())
    pool.apply(workload("w"))
    writes.clear()
    wait_for(lambda: writes.count(("GET", True)) >= 2)
    assert (pool.workload("w").status.conditions, {method for method, _ in writes}) == ((), {"GET"})
    proxy.refuse = lambda *_: None
    wait_for(lambda: pool.workload("w").node_name)
