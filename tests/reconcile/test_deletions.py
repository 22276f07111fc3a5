"""Workloads and whole pools that are deleted while moves are planned or running."""

import pytest

from tests.support.builders import NOW, draining, migration, node, policy, pool_of, resource, several, workload
from tests.support.world import World, reason
from trimtab.model.bulk_deletion import QUIET_SECONDS


def running(*manifests):
    world = World(node("b"), node("c"), workload("w", "a", 40), manifests).tick()
    [move] = world.migrations("Admitted")
    world.set_phase(move, "Running")
    return world.tick(), move


@pytest.mark.parametrize("seen_absent", [False, True])
@pytest.mark.parametrize("cause", [[draining("a"), policy()], [node("a"), migration("m", "w", target="b")]])
def test_a_workload_that_is_created_again_on_the_source_takes_over_the_running_move(cause, seen_absent):
    world, move = running(cause)
    world.delete("ComputeWorkload", "w")
    if seen_absent:
        world.tick(1).restart()
    world.apply(workload("w", "a", 40))
    assert [m.phase for m in world.tick(60).migrations()] == ["Running"]
    assert world.workload("w").last_move.hold.target == "b"
    world.set_phase(move, "Succeeded")
    assert (world.tick().where("w"), world.workload("w").last_move.hold, len(world.moves())) == ("b", None, 1)


def test_another_workload_of_that_name_waits_for_the_running_move_and_is_not_moved_by_it():
    world, move = running(node("a"), node("d"), migration("m", "w", target="b"))
    world.delete("ComputeWorkload", "w")
    world.apply(workload("w", "c"), migration("next", "w", target="d"))
    assert reason(world.tick().objects["Migration", "next"]) == "Moving"
    world.set_phase(move, "Succeeded")
    assert (world.tick().where("w"), world.objects["Migration", "next"].phase) == ("c", "Admitted")


def test_the_move_of_a_deleted_workload_keeps_its_slot_until_its_executor_has_had_time_to_cancel():
    world, move = running(node("a"), migration("m", "w", target="b"), policy(migrations={"maxConcurrent": 1}))
    world.delete("ComputeWorkload", "w")
    world.apply(workload("v", "a"), migration("next", "v", target="c"))
    assert reason(world.tick().objects["Migration", "next"]) == "WaitingForSlot"
    assert reason(world.tick(3600).objects[move.key], "CancelRequested") == "TimedOut"
    assert world.tick(3600).objects[move.key].phase == "Expired"


@pytest.mark.parametrize("stage", ["admitted", "ended"])
def test_the_moves_of_deleted_workloads_count_against_the_hourly_budget(stage):
    world = World(node("a"), node("b"), several("w", 12, "a"), policy(maxMovesPerHour=2, migrations={"keepSeconds": 0}))

    def admitted_only_once_listed(world):
        assert len(world.migrations("Admitted")) <= len(world.policy.status.balancing_moves)

    world.checks.append(admitted_only_once_listed)
    for name, _, _ in (world.tick() if stage == "admitted" else world.settle()).moves():
        world.delete("ComputeWorkload", name)
    for move in world.migrations():
        world.delete(*move.key)
    world.restart()
    assert (len(world.tick(3500).settle().moves()), reason(world.policy, "Balanced")) == (2, "BudgetSpent")
    assert (len(world.tick(101).settle().moves()), len(world.policy.status.balancing_moves)) == (4, 2)


def stored(name, **metadata):
    body = workload(name, "a")
    return body | {"metadata": body["metadata"] | {"resourceVersion": "1"} | metadata}


def pauses(*changes):
    """Whether moves are paused after each change. They come just too fast for a pause to run out between two."""
    pool, paused = pool_of(node("a"), map(stored, "bcdefg")), []
    for number, change in enumerate(changes):
        pool.remove(("ComputeWorkload", change)) if isinstance(change, str) else pool.put(resource(change))
        paused.append(pool.bulk_deletion.under_way(NOW + number * (QUIET_SECONDS - 1)))
    return paused


def test_deletions_in_the_order_of_names_pause_moves_and_others_do_not():
    assert pauses(*"bcdefg") == [True] * 6
    assert pauses("b", stored("a"), "c", stored("b"), "d") == [True, True, True, True, True]
    assert pauses(*(stored(name, deletionTimestamp="2026-03-02T12:00:00Z") for name in "bcd")) == [True] * 3
    assert pauses(*"fdgc") == [False] * 4
    assert pauses(*"bfdg") == [True, True, False, False]
