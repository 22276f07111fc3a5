"""The judge rejects a hand-made bad plan of each kind, for that fault alone, and accepts its good neighbours."""

from types import SimpleNamespace

import pytest

from tests.planning.judge import violations
from tests.planning.pools import ARCH
from tests.support.builders import (
    NOW,
    draining,
    migration,
    node,
    numa_node,
    pinned,
    policy,
    rule,
    with_counted,
    workload,
    workload_set,
)
from trimtab.api.allocation import Allocation

A, B, C = map(node, "abc")
W, NEW = workload("w", "a"), workload("new")
GPU = [{"address": "0000:40:00.0", "model": "t4", "iommuGroup": 0}]
RACKS = [node(name, labels={"rack": rack}) for name, rack in zip("abc", "xyy", strict=True)]
ONE_APP = [workload(name, on, labels={"app": "shop"}) for name, on in ("wa", "xb")]
CHAIN = [A, B, C, workload("w", "a", 40), workload("x", "b", 40)]


def move(name="w", source="a", target="b", goal="Rule", after=(), step=None, needs_approval=False):
    route = {"workload": name, "source": source, "target": target}
    return SimpleNamespace(**route, goal=goal, after=after, step=step or name, needs_approval=needs_approval)


def place(name="new", on="a", **given):
    return SimpleNamespace(workload=name, node=on, allocation=Allocation(node_name=on, **given) if given else None)


def kinds(manifests, *decisions, blocked=(), faults=None):
    plan = SimpleNamespace(
        placements=[each for each in decisions if hasattr(each, "node")],
        moves=[each for each in decisions if hasattr(each, "target")],
        blocked=[SimpleNamespace(workload=name) for name in blocked],
        faults=faults or {},
    )
    return {violation.partition(":")[0] for violation in violations(manifests, plan)}


def overriding(**overrides):
    body = policy()
    return body | {"spec": body["spec"] | {"overrides": overrides}}


def gpu_user(name, on=None, **request):
    return workload(name, on, gpus={"count": 1} | request, mobility="Live")


@pytest.mark.parametrize(
    ("kind", "manifests"),
    [
        ("node state", [A, node("b", state="Cordoned"), W]),
        ("node state", [A, node("b", availability="Maintenance"), W]),
        ("node state", [A, B, W, overriding(nodes=[{"names": ["b"], "state": "Draining"}])]),
        ("stale sample", [A, node("b", used=(1, 1, NOW - 301)), W]),
        ("architecture", [node("a", labels={ARCH: "amd64"}), node("b", labels={ARCH: "arm64"}), W]),
        ("selector", [A, B, workload("w", "a", nodeSelector={"disk": "ssd"})]),
        ("selector", [A, B, workload("w", "a", nodes={"only": ["a"]})]),
        ("selector", [A, B, workload("w", "a", nodes={"except": ["b"]})]),
        ("selector", [RACKS, workload("w", "a", nodes={"require": {"rack": ["x"]}})]),
        ("cores", [A, node("b", cpu=1), W]),
        ("memory", [A, B, W, workload("x", "b", 61, used=(1, 1))]),
        ("memory", [A, node("b", reserved={"memory": "8Gi"}), W, workload("x", "b", 53, used=(1, 1))]),
        ("memory", [A, B, W, workload("x", "b", 61, state="Stopped"), policy(overcommit={"countStopped": True})]),
        ("memory", [A, B, W, workload("x", "b", 61, used=(1, 1)), policy(overcommit={"drainMemoryPercent": 150})]),
        ("memory", [A, B, C, W, workload("x", "c", 61, used=(1, 1)), migration("m", "x", "c", "b", "Running")]),
        ("memory load", [A, node("b", used=(1, 61)), W]),
        ("memory load", [A, B, W, workload("x", "b", 61), policy(overcommit={"memoryPercent": 150})]),
        ("shared CPU", [A, B, W, workload("x", "b", cpu=15), policy(overcommit={"cpuPercent": 100})]),
        ("shared CPU", [A, B, pinned("w", 16, on="a"), workload("x", "b")]),
        ("pinned CPUs", [A, B, pinned("w", 1.5, on="a"), pinned("x", 15, on="b")]),
        ("GPUs", [A, node("b", gpus=GPU), gpu_user("w", "a"), gpu_user("x", "b")]),
        ("GPU model", [A, node("b", gpus=GPU), gpu_user("w", "a", models=["a100"])]),
        ("counted resource", [A, with_counted(B, 2), with_counted(W, 1), with_counted(workload("x", "b"), 2)]),
        ("Apart", [A, B, W, workload("x", "b"), rule("r", "Apart", "wx")]),
        ("Apart", [RACKS, W, workload("x", "c"), rule("r", "Apart", "wx", topologyKey="rack")]),
        ("Apart", [A, B, W, workload("x", "b"), rule("r", "Apart", "w", awayFrom={"names": ["x"]})]),
        ("Apart", [A, B, W, workload("x", "b"), rule("r", "Apart", "x", awayFrom={"names": ["w"]})]),
        (
            "Apart",
            [A, B, ONE_APP, rule("r", "Apart", {}, groupBy="app")],
        ),
        ("Together", [A, B, W, workload("x", "a"), rule("r", "Together", "wx")]),
        ("topology label", [RACKS[0], B, W, rule("r", "Apart", "w", topologyKey="rack")]),
        ("OnNodes", [A, B, W, rule("r", "OnNodes", "w", "a")]),
        ("OffNodes", [A, B, W, rule("r", "OffNodes", "w", "b")]),
        ("mobility", [node("a", availability="Offline"), B, W]),
        ("mobility", [A, B, W, overriding(workloads=[{"selector": {}, "mobility": "Never"}])]),
        ("mobility", [A, node("b", gpus=GPU), workload("w", "a", gpus={"count": 1})]),
        *(("mobility", [A, B, workload("w", "a", mobility=each)]) for each in ("Never", "Restart", "DiskCopy")),
        ("mobility", [A, B, workload("w", "a", lockedBy="backup")]),
        ("mobility", [A, B, workload("w", "a", state="Stopped")]),
        ("mobility", [A, B, workload("w", "a", rebalance=False)]),
        ("source", [A, B, C, workload("w", "c")]),
    ],
)
def test_a_move_from_a_to_b_is_rejected(kind, manifests):
    assert kinds(manifests, move()) == {kind}


@pytest.mark.parametrize(
    ("kind", "manifests", "decisions"),
    [
        ("overload", [A, B, W, workload("x", "b", 56)], [move(goal="Imbalance")]),
        ("maxMoves", [A, B, W, policy(maxMoves=0)], [move(goal="Imbalance")]),
        ("moved twice", [A, B, C, W], [move(), move("w", "b", "c", step=2)]),
        ("at once", CHAIN, [move("x", "b", "c"), move()]),
        ("at once", [A, B, C, W, workload("x", "b"), rule("r", "Apart", "wx")], [move("x", "b", "c"), move()]),
        ("after", [A, B, W, workload("x", "a")], [move(after=["x"]), move("x")]),
        ("unexplained", [draining("a"), B, W], []),
        ("unexplained", [A, NEW], []),
        ("placed twice", [A, B, W], [place("w", "b")]),
        ("node state", [draining("a", availability="Offline"), NEW], [place()]),
        ("all or nothing", [A, workload_set("s", 2)], [place("s-0")]),
        ("allocation", [A, pinned("new", 1)], [place()]),
        ("allocation", [A, pinned("new", 1.5)], [place(cpus={"0": 75, "1": 75})]),
        ("allocation", [node("a", gpus=GPU), gpu_user("new")], [place(gpus=["0000:99:00.0"])]),
        ("CPU not free", [node("a", topology={"reservedCpus": "0"}), pinned("new", 1)], [place(cpus={"0": 100})]),
        ("CPU not free", [A, pinned("p", 1), pinned("q", 1)], [place(name, cpus={"0": 100}) for name in "pq"]),
        ("NUMA", [numa_node("a"), pinned("new", 1)], [place(cpus={"0": 100}, numa_node=1)]),
        ("NUMA", [numa_node("a"), pinned("new", 1, 33)], [place(cpus={"0": 100}, numa_node=0)]),
        (
            "GPU not free",
            [node("a", gpus=[*GPU, {"address": "0000:41:00.0", "iommuGroup": 1}]), gpu_user("p"), gpu_user("q")],
            [place(name, gpus=["0000:40:00.0"]) for name in "pq"],
        ),
    ],
)
def test_a_plan_is_rejected(kind, manifests, decisions):
    assert kinds(manifests, *decisions) == {kind}


def test_blockers_and_faults():
    assert kinds([draining("a"), B, W], blocked="w") == set()
    assert kinds([draining("a"), B, W], move(), blocked="w") == {"moved and blocked"}
    assert kinds([A], faults={"Drain": "KeyError"}) == {"fault"}
    group = [A, workload("p"), workload("q"), rule("r", "Together", "pq")]
    assert kinds(group, place("p"), blocked="q") == {"all or nothing"}


@pytest.mark.parametrize(
    ("manifests", "decisions"),
    [
        (CHAIN, [move("x", "b", "c"), move(after=["x"])]),
        ([A, B, W, workload("x", "b", 60)], [move()]),
        ([node("a", labels={ARCH: "amd64"}), B, W], [move()]),
        ([A, B, W, workload("x", "a"), rule("r", "Together", "wx")], [move(), move("x", step="w")]),
        ([A, B, C, W, workload("x", "c"), rule("r", "Together", "wx")], [move()]),
        ([draining("a"), B, workload("w", "a", 99, state="Stopped", mobility="Restart")], [move(goal="Drain")]),
        ([draining("a"), B, W, migration("m", "w", "a", "b", "Running")], []),
        ([numa_node("a"), pinned("new", 1.5)], [place(cpus={"4": 100, "5": 50}, numa_node=1)]),
    ],
)
def test_a_plan_is_accepted(manifests, decisions):
    assert kinds(manifests, *decisions) == set()


@pytest.mark.parametrize(("priority", "expected"), [(1, {"priority"}), (0, set())])
def test_a_lower_priority_in_the_place_of_a_higher(priority, expected):
    pending = [A, workload("new", None, 40), workload("x", None, 40, priority=priority)]
    assert kinds(pending, place(), blocked=["x"]) == expected
    leaving = [draining("a", 16, 128), B, workload("w", "a", 40), workload("x", "a", 40, priority=priority)]
    assert kinds(leaving, move(goal="Drain"), blocked=["x"]) == expected


def test_moves_that_need_approval():
    pool = [A, B, C, W, workload("x", "b", approval="Required")]
    first = move("x", "b", "c", "Imbalance", needs_approval=True)
    assert kinds(pool, first, move(goal="Imbalance")) == set()
    assert kinds(pool, first, move(goal="Imbalance", after=("x",))) == {"approval"}
    assert kinds(pool, move("x", "b", "c", "Imbalance")) == {"approval"}
