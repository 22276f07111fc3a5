"""The main job, through kubectl, on a real API server."""

from collections import Counter

import pytest

from tests.support.builders import fixed, node, policy, several, workload
from tests.support.harness import wait_for
from tests.support.world import reason

UNEVEN = [node("a"), node("b"), fixed("a", 24), workload("w", "a", 24), policy(mode="Recommend")]


@pytest.mark.parametrize(
    "killed", [pytest.param(False, marks=pytest.mark.slow), True], ids=["undisturbed", "killed at every point"]
)
def test_a_pool_is_scored_rebalanced_and_then_left_alone(pool, killed):
    def checkpoint():
        if killed:
            pool.kill_operator()
            pool.start_operator()
            pool.full_pass()

    pool.start_operator()
    pool.apply(UNEVEN)
    pool.kubectl("wait", "--for=condition=Ready", "cwl", "--all")
    wait_for(lambda: [score.node for score in pool.workload("w").status.placement.scores] == ["b", "a"])
    checkpoint()

    [move] = wait_for(lambda: pool.migrations("Proposed"))
    assert (move.spec.workload, move.source, move.target, move.spec.reason) == ("w", "a", "b", "Imbalance")
    assert (move.status.expected.imbalance_before_percent, move.status.expected.imbalance_after_percent) == (75, 0)
    checkpoint()
    assert [(m.metadata.uid, m.phase, reason(m)) for m in pool.migrations()] == [
        (move.metadata.uid, "Proposed", "AwaitingApproval")
    ]

    pool.patch("Migration", move.name, spec={"approved": True})
    checkpoint()
    wait_for(lambda: pool.migrations("Admitted"))
    checkpoint()
    wait_for(lambda: pool.node("b").status.requested.memory == 24 << 30)
    assert pool.node("a").status.requested.memory == 48 << 30

    pool.patch("Migration", move.name, status={"phase": "Running"})
    checkpoint()
    assert pool.workload("w").status.node_name == "a"
    pool.patch("Migration", move.name, status={"phase": "Succeeded"})
    checkpoint()
    wait_for(lambda: pool.workload("w").status.node_name == "b")
    checkpoint()
    pool.kubectl("wait", "--for=condition=Balanced", "spol/default")

    versions, events = pool.rest(), pool.events()
    assert "configured" not in pool.apply(UNEVEN).stdout
    checkpoint()
    for _ in range(3):
        pool.full_pass()
    assert pool.versions() == versions
    assert [e for e in pool.events() if e not in events and e["involvedObject"]["kind"] != "UsageReport"] == []

    moved = pool.workload("w")
    assert (moved.spec.node_name, moved.status.node_name, moved.last_move.hold) == ("a", "b", None)
    assert (moved.last_move.source, moved.last_move.target, len(moved.last_move.balancing_times)) == ("a", "b", 1)
    assert [(m.metadata.uid, m.phase) for m in pool.migrations()] == [(move.metadata.uid, "Succeeded")]
    assert [pool.node(name).status.memory_percent for name in "ab"] == [38, 38]
    if not killed:
        told = Counter(event["reason"] for event in events)
        assert [told[step] for step in ("Proposed", "Admitted", "Succeeded", "Moved")] == [1, 1, 1, 1]


@pytest.mark.parametrize(("count", "placed"), [(20, 20), (25, 20)], ids=["exactly full", "too many"])
def test_a_burst_spreads_out_and_never_overfills(pool, count, placed):
    pool.apply([node(name, memory=40, used=(0, 0)) for name in "abcd"])
    pool.start_operator()
    pool.apply(several("w", count, memory=8))
    wait_for(lambda: all(w.status.conditions for w in pool.list("ComputeWorkload")))
    where = Counter(w.status.node_name for w in pool.list("ComputeWorkload"))
    assert where == Counter(dict.fromkeys("abcd", placed // 4) | {None: count - placed})


def test_a_burst_spreads_evenly_where_there_is_room_to_spare(pool):
    pool.apply([node(name, used=(0, 1)) for name in "abcd"])
    pool.start_operator()
    pool.apply(several("w", 20, memory=2))
    wait_for(lambda: all(w.status.node_name for w in pool.list("ComputeWorkload")))
    assert Counter(w.status.node_name for w in pool.list("ComputeWorkload")) == dict.fromkeys("abcd", 5)


def test_a_pending_workload_says_why_and_is_placed_once_there_is_room(pool):
    pool.start_operator()
    pool.apply(node("a", memory=8), node("b", state="Cordoned"), workload("big", memory=32))
    wait_for(lambda: (c := pool.workload("big").status.condition("Ready")) and c.message.startswith("0/2"))
    assert (
        pool.workload("big")
        .status.condition("Scheduled")
        .message.startswith("0/2 nodes are available: 1 is cordoned, 1 lacks memory (needs ")
    )
    pool.patch("ComputeNode", "b", spec={"state": "Active"})
    wait_for(lambda: pool.workload("big").status.node_name == "b")


def test_auto_admits_and_paused_proposes_nothing(pool):
    pool.apply(UNEVEN[:-1], policy(mode="Paused"))
    pool.start_operator()
    wait_for(lambda: reason(pool.get("SchedulingPolicy", "default"), "Balanced") == "Paused")
    assert pool.migrations() == []
    pool.apply(policy(mode="Auto"))
    [move] = wait_for(lambda: pool.migrations("Admitted"))
    assert not move.spec.approved


def test_plain_kubectl_get_shows_what_matters(pool):
    pool.apply(UNEVEN)
    pool.start_operator()
    [move] = wait_for(lambda: pool.migrations("Proposed"))
    pool.rest()

    def row(kind, name):
        header, line = pool.kubectl("get", kind, name).stdout.splitlines()
        return " ".join(f"{key}={value}" for key, value in list(zip(header.split(), line.split(), strict=True))[1:-1])

    assert row("cnode", "a") == "READY=True STATUS=Active CORES=16 MEMORY=64Gi CPU%=1 MEMORY%=75 WORKLOADS=2"
    assert row("cwl", "w") == "READY=True STATUS=Scheduled NODE=a CPU=2 MEMORY=24Gi BEST=b SCORE=1.0000"
    assert row("mig", move.name) == (
        "WORKLOAD=w SOURCE=a TARGET=b REASON=Imbalance PHASE=Proposed READY=False STATUS=AwaitingApproval"
    )


def test_plan_reads_what_kubectl_exports(pool, trimtab):
    pool.apply(UNEVEN)
    pool.start_operator()
    wait_for(lambda: pool.migrations("Proposed"))
    [result] = trimtab.plan(pool.kubectl("get", "trimtab", "-o", "yaml").stdout)["pools"]
    assert result["namespace"] == pool.name
    assert result["migrations"] == [{"workload": "w", "source": "a", "target": "b", "reason": "Imbalance"}]
