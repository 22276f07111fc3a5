"""Memory that may be counted twice makes things wait, and refuses nothing."""

import pytest

from tests.support.builders import (
    NOW,
    draining,
    migration,
    node,
    plan_of,
    policy,
    pool_of,
    routes,
    rule,
    workload,
    workload_set,
)
from tests.support.explanations import moved, why
from tests.support.world import World, reason
from trimtab.api.instants import format_instant
from trimtab.views.requests import request_move

POLICY = policy(overcommit={"memoryPercent": 200}, resources=[])


def came(name, source, target, memory):
    """Its move began 90 seconds ago, and ended 30 seconds ago."""
    body = moved(workload(name, target, memory), source, 30)
    body["status"]["lastMove"]["startTime"] = format_instant(NOW - 90)
    return body


# In each, b really has 36 GiB in use, and its cautious reading leaves less than 16 free.
DOUBTS = {
    "after an arrival": [node("b", used=(1, 36, NOW - 10)), came("other", "c", "b", 30)],
    "during an arrival": [node("b", used=(1, 36, NOW - 35)), came("other", "c", "b", 30)],
    "during a departure": [node("b", used=(1, 62, NOW - 35)), came("other", "b", "c", 26)],
    "a sample that lags a departure": [node("b", used=(1, 62, NOW - 10)), came("other", "b", "c", 26)],
}
NEEDS = {
    "drain": [draining("a"), workload("w", "a", 16)],
    "rule": [node("a"), workload("w", "a", 16), rule("r", "OnNodes", ["w"], ["b"])],
    "manual": [node("a"), workload("w", "a", 16), migration("m", "w", target="b")],
    "manual, to any node": [node("a"), workload("w", "a", 16), migration("m", "w")],
    "placement": [workload("w", memory=16)],
}


@pytest.fixture(params=DOUBTS)
def doubt(request):
    return [DOUBTS[request.param], node("c", state="Cordoned"), POLICY]


@pytest.mark.parametrize("need", NEEDS)
def test_it_waits_says_so_and_goes_on_with_a_settled_sample(doubt, need):
    world = World(doubt, NEEDS[need]).tick()
    [waiting] = world.migrations() or [world.workload("w")]
    assert reason(waiting) == "Settling"
    assert reason(world.workload("w"), "Movable") is None
    assert need != "drain" or reason(world.node("a"), "Drained") == "Settling"
    assert any("settleSeconds" in remedy for remedy in why("w", doubt, NEEDS[need])["remedies"])
    world.tick(200).apply(node("b", used=(1, 36, world.now + 70)))
    world.now += 70
    assert world.settle().where("w") == "b"
    assert len(world.moves()) == (need != "placement")


def test_what_fits_at_no_reading_is_refused(doubt):
    [blocked] = plan_of(doubt, draining("a"), workload("w", "a", 40)).blocked
    assert (blocked.reason, "1 has too much memory in use" in blocked.message) == ("InsufficientMemory", True)


def test_what_the_workloads_report_is_not_in_doubt():
    pool = [node("b", used=(1, 56, NOW - 10)), came("other", "c", "b", 30), workload("old", "b", 26)]
    [blocked] = plan_of(pool, node("c", state="Cordoned"), POLICY, NEEDS["drain"]).blocked
    assert blocked.reason == "InsufficientMemory"


def test_a_drain_prefers_a_node_that_it_need_not_wait_for(doubt):
    assert routes(plan_of(doubt, NEEDS["drain"], node("d"), workload("old", "d", 41))) == [("w", "a", "d")]


def test_the_migrate_command_asks_for_the_move(doubt):
    for target in ("b", None):
        request = request_move(pool_of(doubt, node("a"), workload("w", "a", 16)), "w", target, False, NOW)
        assert (request.target, request.settling) == ("b", True)


def test_headroom_is_not_lost(doubt):
    assert "a" not in plan_of(doubt, node("a"), workload("w", "a", 16)).without_headroom


def test_a_sets_capacity_names_the_cause(doubt):
    status = (
        World(doubt, workload_set("s", 0, workload("t", memory=16))).tick().objects["ComputeWorkloadSet", "s"].status
    )
    assert [(each.capacity, each.limited_by) for each in status.nodes if each.name == "b"] == [(0, "Settling")]


def test_a_proposal_outlasts_a_sample_that_shows_a_copy_under_way():
    pool = draining("a"), node("b", used=(1, 2, NOW)), workload("v", "a", 30), workload("w", "a", 24)
    world = World(pool, policy(migrations={"maxConcurrent": 1})).tick()
    [first], [second] = world.migrations("Admitted"), world.migrations("Proposed")
    world.set_phase(first, "Running")
    world.tick(20).apply(node("b", used=(1, 25, world.now)))
    assert world.tick().objects[second.key].phase == "Proposed"
    world.set_phase(first, "Succeeded")
    assert reason(world.tick(1).objects[second.key]) == "Settling"
    world.now += 300
    world.apply(node("b", used=(1, 32, world.now)))
    assert (world.settle().on("b"), len(world.moves())) == (["v", "w"], 2)


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
def test_a_copy_under_way_is_not_taken_for_memory_that_the_targets_workloads_hide(phase):
    pool = node("a"), node("b", used=(1, 4, NOW)), workload("w", "a", 24), workload("old", "b", 32, used=(1, 4))
    world = World(pool, POLICY, migration("m", "w", target="b")).tick()
    [move] = world.migrations("Admitted")
    world.set_phase(move, "Running")
    world.tick(20).apply(node("b", used=(1, 26, world.now)))
    world.tick(1).set_phase(move, phase)
    assert reason(world.tick().node("b"), "Measured") is None
    workloads = world.pool.snapshot(world.now).workloads
    assert workloads.load[workloads.index["old"], 1] == 4 << 30
