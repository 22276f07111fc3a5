"""The policy's overrides, and what else a driver's objects need of the core."""

import json
from itertools import permutations

import pytest
import yaml
from click.testing import CliRunner

from tests.support.builders import (
    NOW,
    called,
    draining,
    flatten,
    node,
    plan_of,
    policy,
    pool_of,
    report,
    resource,
    routes,
    rule,
    workload,
)
from tests.support.shared import SHARED
from tests.support.world import World, message, reason
from trimtab.cli.main import main

FIVE_HOSTS = SHARED / "cases" / "policy" / "five-hosts.yaml"


def steering(nodes=(), workloads=(), **settings):
    body = policy(**settings)
    body["spec"]["overrides"] = {"nodes": list(nodes), "workloads": list(workloads)}
    return body


def labelled(**labels):
    return {"selector": {"matchLabels": labels}}


def run(command, *manifests, args=()):
    text = json.dumps({"kind": "List", "items": list(flatten(manifests))})
    return CliRunner().invoke(main, [command, "-f", "-", "-o", "json", *args], input=text)


def memory_of(pool, now=NOW):
    nodes = pool.snapshot(now).nodes
    return {load[0, 1] / 2**30 for load in (nodes.cautious, nodes.expected, nodes.trend)}


def test_a_drain_by_label_follows_labels_and_is_undone():
    drain = steering([labelled(rack="old") | {"state": "Draining"}], mode="Recommend")
    world = World(node("a"), node("b"), workload("w", "a"), drain).tick()
    assert (world.migrations(), reason(world.node("a"), "Overridden")) == ([], None)
    world.apply(node("a", labels={"rack": "old"}))
    assert world.tick().moves("Proposed") == [("w", "a", "b")]
    assert (reason(world.node("a")), reason(world.node("a"), "Drained")) == ("Draining", "AwaitingApproval")
    assert (
        message(world.node("a"), "Overridden")
        == "spec.overrides.nodes[0] of the SchedulingPolicy sets state: Draining."
    )
    world.apply(policy(mode="Recommend"))
    assert world.tick().moves("Expired") == [("w", "a", "b")]
    assert (reason(world.node("a")), reason(world.node("a"), "Overridden")) == ("Active", None)
    assert {w.resource.spec.state for w in world.writes if w.resource.kind == "ComputeNode"} == {"Active"}


def test_a_drain_by_override_runs_to_its_end():
    world = World(node("a"), node("b"), workload("w", "a"), steering([{"names": ["a"], "state": "Draining"}])).settle()
    assert (world.where("w"), reason(world.node("a"), "Drained")) == ("b", "Empty")


def test_mobility_holds_until_the_policy_is_deleted():
    pinned = steering(workloads=[{"names": ["w"], "mobility": "Never", "rebalance": False}])
    world = World(draining("a"), node("b"), workload("w", "a"), pinned).tick()
    assert (world.migrations(), reason(world.workload("w"), "Movable")) == ([], "MobilityNever")
    assert message(world.workload("w"), "Overridden").endswith("sets mobility: Never, rebalance: false.")
    world.delete("SchedulingPolicy", "default")
    assert world.tick().moves() == [("w", "a", "b")]
    assert (reason(world.workload("w"), "Overridden"), world.workload("w").spec.mobility) == (None, None)


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_first_match_counts(order):
    entries = [{"names": ["kept"]}, {"names": ["first"], "mobility": "Restart"}, {"selector": {}, "rebalance": False}]
    objects = [workload("kept", "a"), workload("first", "a"), workload("rest", "a", mobility="Never"), node("a")]
    pool = pool_of([*objects, steering(workloads=[{"mobility": "DiskCopy"}, *entries])][::order])
    assert {name: (w.mobility, w.spec.rebalance) for name, w in pool.workloads.items()} == {
        "kept": ("Live", True),
        "first": ("Restart", True),
        "rest": ("Never", False),
    }


def test_rebalance_false_stops_balancing():
    pool = node("a"), node("b"), workload("w1", "a", 24), workload("w2", "a", 24)
    assert [move[0] for move in routes(plan_of(pool, steering(workloads=[{"names": ["w1"], "rebalance": False}])))] == [
        "w2"
    ]
    assert routes(plan_of(pool, steering(workloads=[{"selector": {}, "rebalance": False}]))) == []


def test_a_reserve_counts_in_plan_and_capacity():
    pool = node("a", reserved={"memory": "8Gi"}), steering([{"selector": {}, "reserved": {"memory": "32Gi"}}])
    assert [b.reason for b in plan_of(pool, workload("w", memory=40)).blocked] == ["InsufficientMemory"]
    result = run("capacity", pool, args=["--cpu", "1", "--memory", "8Gi"])
    assert json.loads(result.stdout)["pools"][0]["templates"][0]["capacity"] == 4


def test_a_reserve_larger_than_the_node_names_the_policy():
    pool = node("a"), node("big", memory=256), steering([{"selector": {}, "reserved": {"memory": "100Gi"}}])
    problem = "spec.overrides.nodes[0].reserved.memory of the SchedulingPolicy: must not exceed spec.capacity.memory"
    result = run("plan", pool)
    assert (result.exit_code, f"ComputeNode a: {problem}" in result.stderr) == (2, True)
    world = World(pool, workload("w")).tick()
    assert (message(world.node("a")), world.where("w")) == (problem, "big")


@pytest.mark.parametrize(("cache", "load"), [(None, 42), ("0", 50), ("16Gi", 34), ("40Gi", 20), ("1Ti", 20)])
def test_reclaimable_memory_replaces_the_samples_own_and_leaves_the_workloads(cache, load):
    sample = report("a", (1, 50), NOW, w=(1, 20))
    sample["spec"]["usage"]["reclaimableMemory"] = "8Gi"
    pool = pool_of(node("a"), workload("w", "a", 32, used=None), sample)
    assert memory_of(pool) == {42}
    pool.put(resource(steering([{"names": ["a"], "reclaimableMemory": cache}])))
    assert memory_of(pool) == {load}
    pool.put(resource(policy()))
    assert memory_of(pool) == {42}


def test_reclaimable_memory_never_raises_a_sample():
    shared_pages = node("a", used=(1, 30)), workload("w", "a", 40)
    assert memory_of(pool_of(shared_pages, steering([{"names": ["a"], "reclaimableMemory": "8Gi"}]))) == {30}


def test_an_unreadable_selector_matches_nothing():
    broken = {"selector": {"matchExpressions": [{"key": "rack", "operator": "In"}]}, "state": "Cordoned"}
    assert pool_of(node("a"), steering([broken])).nodes["a"].spec.state == "Active"


def test_a_name_that_nothing_has_is_pointed_out():
    pool, text = (node("a"), steering([{"names": ["typo"], "state": "Draining"}])), "there is no ComputeNode typo"
    result, world = run("plan", pool), World(pool).tick()
    assert (result.exit_code, text in result.stderr) == (0, True)
    assert (reason(world.policy), text in message(world.policy)) == ("InForce", True)


def test_an_offline_node_needs_no_size():
    gone = node("gone", 0, 0, availability="Offline", reserved={"memory": "4Gi"})
    pool = gone, node("a"), workload("stranded", "gone"), workload("huge", memory=100)
    result = run("plan", pool)
    assert (
        json.loads(result.stdout)["pools"][0]["blocked"][0]["message"]
        == "0/2 nodes are available: 1 is offline, 1 lacks memory (needs 100 GiB unallocated)."
        " Free memory on a, add a node, shrink the workload, or raise overcommit.memoryPercent."
    )
    world = World(pool).tick()
    assert (reason(world.node("gone")), reason(world.workload("stranded"))) == ("Offline", "NodeOffline")
    assert reason(world.node("gone"), "Consistent") == "RecordsAgree"
    assert [run("plan", node("a", 0, 0, availability=a)).exit_code for a in ("Online", "Maintenance")] == [2, 2]


@pytest.mark.parametrize("cause", [draining("a"), [node("a"), rule("off", "OffNodes", ["w"], ["a"])]])
@pytest.mark.parametrize(
    ("limit", "noted"),
    [
        ({"mobility": "Never"}, True),
        ({"mobility": "DiskCopy"}, True),
        ({"nodes": {"only": ["a"]}}, True),
        ({"nodeSelector": {"storage": "fast"}}, True),
        ({"memory": 40}, False),
    ],
)
def test_the_mobility_note_is_shown_where_it_explains_a_blocker(cause, limit, noted):
    pool = cause, node("b", memory=32), workload("w", "a", mobilityNote="Its disk is local.", **limit), policy()
    [blocked] = plan_of(pool).blocked
    assert (". Its disk is local." in blocked.message) == noted
    assert message(World(pool).tick().workload("w"), "Movable") == blocked.message


def test_the_mobility_note_is_shown_without_a_drain():
    notes = {"mobilityNote": "Ask Kim."}
    world = World(
        node("a"), workload("w", "a", mobility="Never", **notes), workload("new", nodes={"only": ["b"]}, **notes)
    )
    assert message(world.tick().workload("w"), "Movable") == "w has mobility Never. Ask Kim."
    assert message(world.workload("new")) == (
        "0/1 nodes are available: 1 is not in nodes.only. Add a to the workload's spec.nodes.only. Ask Kim."
    )


def priorities(pool):
    return {name: each.spec.priority for name, each in pool.workloads.items() if each.spec.priority}


PG = called(workload("vm1", "a"), "PG")
BY_DISPLAY_NAME = steering(workloads=[{"names": ["pg"], "priority": 9}])


@pytest.mark.parametrize(
    ("other", "meant"),
    [
        pytest.param(called(workload("vm2", "a"), "web"), ["vm1"], id="unrelated"),
        pytest.param(called(workload("vm2", "a"), "PG"), ["vm1", "vm2"], id="a clone"),
        pytest.param(called(workload("vm2", "a"), "pg"), ["vm2"], id="the exact case"),
        pytest.param(workload("pg", "a"), ["pg"], id="its own name"),
    ],
)
def test_names_are_display_names_too_in_whatever_order_objects_come_and_go(other, meant):
    for order in permutations([PG, other, BY_DISPLAY_NAME]):
        pool = pool_of(node("a"), *order)
        assert priorities(pool) == dict.fromkeys(meant, 9)
        pool.remove(resource(other).key)
        assert priorities(pool) == {"vm1": 9}


def test_an_override_follows_a_change_of_display_name():
    pool = pool_of(node("a"), PG, called(workload("vm2", "a"), "pg"), BY_DISPLAY_NAME)
    pool.put(resource(called(workload("vm2", "a"), "web")))
    assert priorities(pool) == {"vm1": 9}


def test_a_node_is_drained_by_its_display_name():
    drain = steering([{"names": ["Rack 1"], "state": "Draining"}])
    assert routes(plan_of(called(node("a"), "Rack 1"), node("b"), workload("w", "a"), drain)) == [("w", "a", "b")]


def test_only_a_shared_display_name_is_warned_of():
    assert run("plan", node("a"), PG, BY_DISPLAY_NAME).stderr == ""
    pool = node("a"), PG, called(workload("vm2", "a"), "PG"), BY_DISPLAY_NAME
    warning = "spec.overrides.workloads[0].names: pg is the display name of vm1 and vm2. The entry matches each of them"
    assert warning in run("plan", pool).stderr
    assert warning in message(World(pool).tick().policy)


@pytest.mark.skipif(not FIVE_HOSTS.is_file(), reason="../shared/cases is absent")
def test_databases_that_get_a_priority_by_display_name_restart_first():
    def blocked(*entries):
        bodies = [body for body in yaml.safe_load_all(FIVE_HOSTS.read_text()) if body["kind"] != "SchedulingPolicy"]
        settings = steering(workloads=entries, overcommit={"memoryPercent": 150})
        result = run("plan", bodies, settings, args=["--without", "pve1"])
        return {entry["workload"] for entry in json.loads(result.stdout)["pools"][0]["blocked"]} & {"vm-100", "vm-101"}

    assert blocked()
    assert not blocked({"names": ["pg-1", "pg-2"], "priority": 1})


@pytest.mark.skipif(not FIVE_HOSTS.is_file(), reason="../shared/cases is absent")
def test_the_overload_of_five_hosts_ends_by_moving_the_ci_runner_if_production_comes_first():
    bodies = [body for body in yaml.safe_load_all(FIVE_HOSTS.read_text()) if body["kind"] != "SchedulingPolicy"]
    production = labelled(**{"tag.proxmox.trimtab.dev/prod": "true"}) | {"priority": 1000}
    result = run("plan", bodies, steering(workloads=[production], overcommit={"memoryPercent": 150}))
    moves = json.loads(result.stdout)["pools"][0]["migrations"]
    assert [move["workload"] for move in moves if move["reason"] == "Overload"] == ["vm-142"]  # ci-1
