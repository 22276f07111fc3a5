"""Workloads and whole pools that are deleted while moves are planned or running."""

import pytest

from tests.support.builders import NOW, draining, migration, node, policy, pool_of, resource, several, workload
from tests.support.world import World, message, reason
from trimtab.api.base import API_VERSION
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


@pytest.mark.parametrize(("phase", "place", "failures"), [("Succeeded", "b", 0), ("Failed", "a", 1)])
def test_it_also_takes_over_a_move_that_ended_while_the_operator_was_down(phase, place, failures):
    world, move = running(draining("a"), policy())
    world.delete("ComputeWorkload", "w")
    world.apply(workload("w", "a", 40))
    world.set_phase(move, phase)
    world.restart()
    assert (world.tick(1).where("w"), len(world.workload("w").last_move.failures)) == (place, failures)
    assert [reason(m, "Recorded") for m in world.migrations()] == ["Recorded"]


@pytest.mark.parametrize(("phase", "placed"), [("Succeeded", None), ("Failed", "b")])
def test_the_target_of_a_deleted_workloads_move_takes_nothing_else_until_that_move_ends(phase, placed):
    world, move = running(node("a"), migration("m", "w", target="b"), policy(mode="Paused"))
    world.delete("ComputeWorkload", "w")
    world.apply(workload("new", None, 40), workload("v", "c"), migration("next", "v", target="b"))
    for name in "ac":
        world.edit("ComputeNode", name, state="Cordoned")
    world.tick(1).restart()
    waiting = world.tick().workload("new"), world.objects["Migration", "next"], world.node("b")
    assert [reason(each) for each in waiting] == ["OrphanedMove"] * 3
    world.apply(workload("w", "a", 40))
    assert reason(world.tick(1).workload("new")) == "InsufficientMemory"
    world.set_phase(move, phase)
    assert world.tick(1).where("new") == placed


def test_that_target_is_not_called_drained_or_free_to_switch_off():
    settings = policy(mode="Paused")
    settings["spec"]["consolidation"] = {"enabled": True}
    world, move = running(node("a"), migration("m", "w", target="b"), settings)
    world.delete("ComputeWorkload", "w")
    world.edit("ComputeNode", "b", state="Draining")
    assert (reason(world.tick().node("b"), "Drained"), reason(world.node("b"), "FreeToSwitchOff")) == (
        "Paused",
        "InUse",
    )
    world.set_phase(move, "Failed")
    assert {reason(world.tick().node("b"), each) for each in ("Drained", "FreeToSwitchOff")} == {"Empty"}


def test_on_that_target_reservations_stay_and_no_allocation_grows():
    limits = policy(migrations={"maxConcurrent": 2, "maxConcurrentPerSource": 2, "maxConcurrentPerTarget": 2})
    guests = workload("w", "a", 40), workload("v", "a"), workload("pinned", "b", 4, cpuPolicy="Pinned")
    world = World(
        node("a"), node("b"), guests, migration("m", "w", target="b"), migration("n", "v", target="b"), limits
    )
    world.set_phase(world.tick().objects["Migration", "m"], "Running")
    world.tick().delete("ComputeWorkload", "w")
    world.apply(workload("pinned", "b", 30, cpuPolicy="Pinned"))
    assert reason(world.tick().workload("pinned"), "Allocated") == "OrphanedMove"
    assert world.objects["Migration", "n"].phase == "Admitted"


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
    assert pauses("b", stored("b"), "c", stored("c"), "d") == [True] * 5
    assert pauses(*(stored(name, deletionTimestamp="2026-03-02T12:00:00Z") for name in "bcd")) == [True] * 3
    assert pauses(*"fdgc") == [False] * 4
    assert pauses(*"bfdg") == [True, True, False, False]


def test_a_new_name_of_that_kind_ends_the_pause_unless_it_is_a_replica():
    assert pauses("b", stored("h"), "c", "d") == [True, False, False, False]
    assert pauses("b", node("new"), "c") == [True] * 3
    owner = {"apiVersion": API_VERSION, "kind": "ComputeWorkloadSet", "name": "s", "uid": "1", "controller": True}
    assert pauses("b", stored("s-0", ownerReferences=[owner]), "c") == [True] * 3


@pytest.mark.parametrize("created_first", [False, True])
def test_jobs_that_are_replaced_oldest_first_leave_time_for_moves(created_first):
    pool, paused = pool_of(node("a"), (stored(f"ci-{number:03}") for number in range(10))), 0
    for second in range(300):
        number, step = divmod(second, 3)
        if step == created_first:
            pool.remove(("ComputeWorkload", f"ci-{number:03}"))
        elif step < 2:
            pool.put(resource(stored(f"ci-{number + 10:03}")))
        paused += pool.bulk_deletion.under_way(NOW + second)
    assert 1 < paused < 15


def test_what_waits_for_the_pause_says_so():
    world = World(node("a"), node("b"), node("c"), map(stored, "bcd"), workload("v", "c"), policy()).tick()
    world.delete("ComputeWorkload", "b")
    world.apply(migration("m", "v", target="b"))
    world.edit("ComputeNode", "a", state="Draining")
    [move] = world.tick().migrations()
    for waiting, condition in ((move, "Ready"), (world.node("a"), "Drained")):
        assert reason(waiting, condition) == "BulkDeletion"
        assert "paused while ComputeWorkload objects are being deleted" in message(waiting, condition)
    assert world.tick(QUIET_SECONDS).objects[move.key].phase == "Admitted"
    assert reason(world.node("a"), "Drained") == "InProgress"


def test_an_uneven_pool_says_that_it_waits_for_the_pause():
    world = World(node("a"), node("b"), stored("first"), several("w", 12, "a"), policy())
    world.delete("ComputeWorkload", "first")
    assert (reason(world.tick().policy, "Balanced"), world.migrations()) == ("BulkDeletion", [])


@pytest.mark.parametrize(
    ("then", "waits_for"),
    [
        pytest.param([migration("next", "v", target="a")], "WaitingForSlot", id="its slot"),
        pytest.param([workload("w", "a"), migration("next", "w", target="c")], "Moving", id="its name"),
    ],
)
def test_an_admission_that_is_still_on_its_way_counts_after_its_workload_is_deleted(then, waits_for):
    settings = policy(migrations={"maxConcurrent": 1})
    world = World([node(name) for name in "abc"], workload("w", "a"), workload("v", "c"), settings).tick()
    world.apply(migration("m", "w", target="b"))
    writes = (write for batch in world.passes() for write in batch)
    while not ((late := next(writes)).resource.kind == "Migration" and late.resource.phase == "Admitted"):
        world.commit(late)
    world.delete("ComputeWorkload", "w")
    world.apply(then)
    assert (world.tick().migrations("Admitted"), reason(world.pool.migrations["next"])) == ([], waits_for)
    world.commit(late)
    assert [m.name for m in world.tick().migrations("Admitted")] == ["next"]
