"""Fit, scores and their upkeep. The TOPSIS arithmetic is left to the vectors."""

import pytest

from tests.support.builders import NOW, amounts, fixed, node, plan_of, policy, several, workload
from tests.support.world import World
from trimtab import Stats, UsageModel


@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        ([], "NoNodes"),
        ([node("a", 0, 0)], "NodeInvalid"),
        ([node("a", availability="Offline")], "NodeOffline"),
        ([node("a", state="Cordoned")], "NodeCordoned"),
        ([node("a", availability="Maintenance")], "NodeInMaintenance"),
        ([node("a", used=(0, 0, NOW - 301))], "StaleUsage"),
        ([node("a"), workload("odd", "a", "8GB", used=None)], "UnknownLoad"),
        ([node("a", cpu=3)], "InsufficientCores"),
        ([node("a", reserved=amounts(0, 49))], "InsufficientMemory"),
        ([node("a"), fixed("a", 49, used=(0, 1))], "InsufficientMemory"),
        ([node("a", used=(0, 49))], "InsufficientMemory"),
        ([node("a"), fixed("a", 49, state="Stopped"), policy(overcommit={"countStopped": True})], "InsufficientMemory"),
        ([node("a"), fixed("a", 1, cpu=13), policy(overcommit={"cpuPercent": 100})], "InsufficientCpu"),
        ([node("a", cpu=4), fixed("a", 48, cpu=64, used=(4, 48))], None),
        ([node("a"), fixed("a", 49, state="Stopped")], None),
        ([node("a"), fixed("a", 80, used=(0, 9)), policy(overcommit={"memoryPercent": 150})], None),
        ([node("a"), fixed("a", 80), policy({"basis": "Static"}, {"memoryPercent": 150})], None),
    ],
)
def test_fit(manifests, reason):
    plan = plan_of(manifests, workload("new", memory=16, cpu=4))
    assert [blocked.reason for blocked in plan.blocked] == ([reason] if reason else [])
    assert [placement.node for placement in plan.placements] == ([] if reason else ["a"])


def test_the_best_node_that_fits_wins_and_scores_compare_all_but_offline_ones():
    loads = {"a": 0, "b": 10, "c": 20}
    nodes = [node(name, used=(0, used), labels={"ssd": str(name != "a")}) for name, used in loads.items()]
    plan = plan_of(nodes, node("d", availability="Offline"), workload("new", nodeSelector={"ssd": "True"}))
    model = UsageModel()
    for name, used in loads.items():
        model.add_node(name, Stats(0, 16, used << 30, 64 << 30))
    assert list(plan.placements[0].scores) == model.score_nodes(Stats(max_cpu=2, max_memory=4 << 30))[1:]


def test_a_rejection_counts_its_reasons():
    nodes = [node(f"small{n}", memory=8) for n in range(3)] + [node(f"shut{n}", state="Cordoned") for n in range(2)]
    [blocked] = plan_of(nodes, workload("new", memory=16)).blocked
    assert blocked.message == (
        "0/5 nodes are available: 3 lack memory (needs 16 GiB unallocated), 2 are cordoned."
        " Free memory on small0, small1 and small2, add a node, shrink the workload, or raise overcommit.memoryPercent."
    )


def test_a_running_workload_is_scored_with_its_own_load_taken_off():
    others = [node(name) for name in "abcdefg"], fixed("b", 8), fixed("c", 60)
    running = World(others, workload("w", "a", 40)).tick().workload("w").status.placement
    new = World(others, workload("w", memory=40)).tick().workload("w").status.placement
    assert (running.scores, running.rejected) == (new.scores, new.rejected)
    assert [score.node for score in running.scores] == ["a", "d", "e", "f", "g"]


def test_scores_follow_a_resize_at_once_and_a_shift_of_five_points_slowly():
    def times():
        return [w.status.placement.score_time for w in world.of_kind("ComputeWorkload")]

    world = World(node("a", used=(1, 20)), node("b", used=(1, 20)), several("w", 12, "a", 1)).tick()
    world.apply(workload("w1", "a", 2), node("b", used=(1, 22)))
    world.tick(20)
    assert times() == [NOW + 20] + [NOW] * 11
    world.apply(node("b", used=(1, 24)))
    world.tick(20)
    assert times().count(NOW + 40) == 4
    world.restart()
    for _ in range(3):
        world.tick(1)
    assert min(times()) >= NOW + 40


def test_scores_forget_a_node_that_is_gone():
    world = World(node("a"), node("b"), workload("w", "a")).tick()
    world.delete("ComputeNode", "b")
    world.restart()
    assert [score.node for score in world.tick(1).workload("w").status.placement.scores] == ["a"]
