"""The scenarios that are about objects, restarts or writes, on the real API server."""

import json
import random

import pytest

from tests.support.builders import draining, fixed, flatten, node, policy, report, rule, several, workload
from tests.support.harness import wait_for
from tests.support.world import message, reason
from trimtab.drivers.executor import Executor
from trimtab.drivers.simulator import SimulatedMoves


def execute_until(pool, condition):
    executor = Executor(pool.api, pool.name, "simulator", SimulatedMoves(seconds_per_gib=0), lambda _: True)
    return wait_for(lambda: executor.step() or condition())


def test_a_running_move_keeps_its_reservation_across_a_restart_and_its_own_deletion(pool):
    pool.apply(draining("a"), node("b"), node("c"), fixed("b", 20), workload("w1", "a", 24), policy(resources=[]))
    pool.apply(node("c", state="Cordoned"), workload("w2", "c", 24))
    pool.start_operator()
    [move] = wait_for(lambda: pool.migrations("Admitted"))
    pool.kill_operator()
    pool.patch("Migration", move.name, status={"phase": "Running"})
    pool.apply(draining("c"))
    pool.start_operator()
    wait_for(lambda: reason(pool.workload("w2"), "Movable") == "InsufficientMemory")
    assert [(m.metadata.uid, m.phase) for m in pool.migrations()] == [(move.metadata.uid, "Running")]

    pool.kubectl("delete", "mig", move.name)
    wait_for(lambda: reason(pool.workload("w1"), "Movable") == "MigrationDeleted")
    pool.rest()
    assert pool.migrations() == []
    pool.patch("ComputeWorkload", "w1", spec={"nodeName": "b"})
    pool.kubectl("wait", "--for=condition=Drained", "cnode/a")
    assert (pool.workload("w1").last_move.hold, pool.node("b").status.requested.memory) == (None, 44 << 30)


def test_rules_are_repaired_and_bundles_move_as_one(pool):
    guests = several("db", 2, "a"), workload("app", "a"), workload("cache", "a")
    rules = (
        rule("apart", "Apart", ["db1", "db2"]),
        rule("pair", "Together", ["app", "cache"]),
        rule("pin", "OnNodes", ["app"], ["c"]),
    )
    pool.apply([node(name) for name in "abc"], guests, rules, policy(resources=[]))
    pool.start_operator()
    execute_until(pool, lambda: len(pool.migrations("Succeeded")) == 3)
    pool.kubectl("wait", "--for=condition=Satisfied", "prule", "--all")
    moves = {m.spec.workload: m for m in pool.migrations()}
    assert (moves["app"].spec.bundle, moves["cache"].target) == (moves["cache"].spec.bundle, "c")
    assert sorted(m.spec.rule_ref.name for m in moves.values()) == ["apart", "pin", "pin"]


def test_a_drain_names_its_blockers_keeps_its_limits_and_can_be_waited_for(pool):
    limits = {"maxConcurrent": 2, "maxConcurrentPerTarget": 1}
    pool.apply(draining("a"), node("b"), node("c"), several("w", 6, "a"), fixed("a", 8), policy(migrations=limits))
    pool.start_operator()
    wait_for(lambda: reason(pool.node("a"), "Drained"))
    assert "fixed-a (MobilityNever)" in message(pool.node("a"), "Drained")

    def all_moved():
        targets = [move.target for move in pool.migrations("Admitted", "Running")]
        assert len(targets) == len(set(targets))
        return len(pool.migrations("Succeeded")) == 6

    execute_until(pool, all_moved)
    assert pool.kubectl("wait", "--for=condition=Drained", "--timeout=0", "cnode/a", check=False).returncode
    pool.kubectl("delete", "cwl", "fixed-a")
    pool.kubectl("wait", "--for=condition=Drained", "cnode/a")


def test_a_timeout_asks_the_executor_to_stop_and_the_next_attempt_goes_elsewhere(pool):
    pool.apply(draining("a"), node("b"), node("c"), workload("w", "a", 8), fixed("c", 24), policy())
    pool.start_operator()
    [first] = wait_for(lambda: pool.migrations("Admitted"))
    pool.patch("Migration", first.name, status={"phase": "Running"})
    pool.apply(policy(migrations={"timeoutSeconds": 1}))
    pool.kubectl("wait", "--for=condition=CancelRequested", f"mig/{first.name}")
    assert pool.workload("w").last_move.hold.target == "b"
    pool.apply(policy())
    pool.kill_operator()
    pool.patch("Migration", first.name, status={"phase": "Failed", "message": "aborted"})
    pool.start_operator()
    execute_until(pool, lambda: pool.workload("w").status.node_name == "c")
    assert sorted((m.target, m.phase) for m in pool.migrations()) == [("b", "Failed"), ("c", "Succeeded")]
    assert "aborted" in message(pool.get("Migration", first.name))
    assert {"Failed", "CancelRequested"} <= {event["reason"] for event in pool.events() if event["type"] == "Warning"}


def test_a_move_by_hand_or_a_deletion_ends_a_waiting_migration(pool):
    pool.apply(
        draining("a"),
        node("b"),
        node("c", state="Cordoned"),
        several("w", 2, "a", 8),
        policy(migrations={"keepSeconds": 4}),
    )
    pool.start_operator()
    wait_for(lambda: len(pool.migrations("Admitted")) == 2)
    pool.patch("ComputeWorkload", "w1", spec={"nodeName": "c"})
    pool.kubectl("delete", "cwl", "w2")
    wait_for(lambda: len(pool.migrations("Expired")) == 2)
    wait_for(lambda: pool.node("b").status.requested.memory == 0 and not pool.migrations())
    assert pool.workload("w1").status.node_name == "c"


def test_reapplying_and_jitter_change_nothing(pool):
    tracked = workload("w", "a", 16, labels={"app.kubernetes.io/instance": "shop"})
    git = list(flatten([node("a"), node("b"), fixed("a", 24), tracked, policy()]))
    stream = json.dumps({"apiVersion": "v1", "kind": "List", "items": git})
    sync = ["apply", "--server-side", "--field-manager=git", "-f", "-"]
    pool.kubectl(*sync, stdin=stream)
    pool.start_operator()
    execute_until(pool, lambda: pool.workload("w").status.node_name == "b")
    versions = pool.rest()
    for _ in range(10):
        pool.kubectl(*sync, stdin=stream)
    assert pool.kubectl("diff", *sync[1:], stdin=stream).stdout == ""
    assert pool.rest() == versions
    assert pool.kubectl("get", "mig", "-l", "app.kubernetes.io/instance", "-o", "name").stdout == ""

    def without_reports(versions):
        return {key: version for key, version in versions.items() if key[0] != "UsageReport"}

    for cores in (0.2, 0.05, 0.19, 0.1):
        pool.apply(report("a", None, **{"fixed-a": (cores, 24 - cores)}))
        pool.full_pass()
    assert without_reports(pool.rest()) == without_reports(versions)


@pytest.mark.parametrize("seed", [1, 2])
def test_objects_may_be_applied_and_deleted_in_any_order(pool, seed):
    objects = node("a"), node("b"), several("w", 2, "a", 24), workload("w3", "b", 40), rule("r", "Apart", ["w1", "w3"])
    manifests = list(flatten([objects, policy(holdSeconds=60)]))
    random.Random(seed).shuffle(manifests)
    pool.start_operator()
    for manifest in manifests:
        pool.apply(manifest)
        pool.full_pass()
    pool.kubectl("wait", "--for=condition=Ready", "trimtab", "--all")
    assert pool.migrations() == []
    pool.kill_operator()
    pool.kubectl("delete", "trimtab", "--all", "--timeout=20s")
    assert pool.versions() == {}


def test_the_longest_name_gives_a_valid_migration(pool):
    name = ("x" * 51 + ".") * 4 + "y" * 45
    pool.apply(draining("a"), node("b"), workload(name, "a"), policy())
    pool.start_operator()
    execute_until(pool, lambda: pool.workload(name).status.node_name == "b")
    wait_for(lambda: "Moved" in {event["reason"] for event in pool.events()})
