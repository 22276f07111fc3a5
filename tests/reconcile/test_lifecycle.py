"""A Migration's life, beyond what the scenarios cover."""

import pytest

from tests.support.builders import draining, fixed, migration, node, policy, report, rule, several, workload
from tests.support.world import World, message, reason
from trimtab.reconcile.takeover import write_term

UNEVEN = node("a"), node("b"), fixed("a", 24), workload("w", "a", 24)
QUIET = [node(name) for name in "abc"], workload("w", "a", 24), policy(resources=[])


def only(world):
    [move] = world.migrations()
    return move


def test_a_persons_move_needs_no_approval_and_gets_its_ends_filled_in():
    world = World(QUIET, fixed("b", 8), migration("m", "w"), policy(mode="Paused")).tick()
    assert (only(world).phase, only(world).status.source, only(world).status.target) == ("Admitted", "a", "c")
    assert only(world.settle().tick(10**6)).phase == "Succeeded"


@pytest.mark.parametrize(
    ("manifests", "why"),
    [
        ([fixed("b", 48)], "InsufficientMemory"),
        ([workload("w", "a", mobility="Never")], "MobilityNever"),
        ([workload("w", "a", lockedBy="backup")], "Locked"),
        ([migration("m", "ghost", target="b")], "UnknownWorkload"),
        ([migration("m", "w", target="b", after=["other"])], "WaitingForMigration"),
        ([migration("m", "w", target="b", reason="Imbalance"), policy(mode="Recommend")], "AwaitingApproval"),
    ],
)
def test_a_persons_move_says_what_it_waits_for_and_expires_at_the_timeout(manifests, why):
    world = World(QUIET, migration("m", "w", target="b"), manifests).tick().tick(3599)
    assert (only(world).phase, reason(only(world))) == ("Proposed", why)
    assert (only(world.tick(1)).phase, reason(only(world), "Stalled")) == ("Expired", "Expired")


def test_a_persons_move_takes_the_place_of_a_proposal():
    world = World(UNEVEN, node("c"), policy(mode="Recommend")).tick()
    world.apply(migration("mine", "w", target="c"))
    assert [(m.target, m.phase) for m in world.tick().migrations()] == [("b", "Expired"), ("c", "Admitted")]


def test_a_chain_of_moves_of_one_workload():
    world = World(QUIET, migration("out", "w", target="b"), migration("on", "w", "b", "c", after=["out"]))
    world.apply(migration("back", "w", target="a", after=["on"]))
    assert world.settle().moves("Succeeded") == [("w", "a", "b"), ("w", "b", "c"), ("w", "c", "a")]


def test_a_move_expires_with_one_that_it_waits_for():
    world = World(
        QUIET, workload("v", "b"), migration("first", "v", target="c"), migration("m", "w", target="b", after=["first"])
    )
    assert [m.phase for m in world.settle(lambda _: "Failed").migrations()] == ["Failed", "Expired"]


def test_a_persons_bundle_is_admitted_together_or_not_at_all():
    world = World(QUIET, workload("v", "a", 24), fixed("b", 24), migration("m1", "w", target="b", bundle="pair")).tick(
        1
    )
    world.apply(migration("m2", "v", target="b", bundle="pair"))
    assert {reason(move) for move in world.tick().tick(5).migrations()} == {"InsufficientMemory"}


def test_the_last_fit_check_counts_what_was_placed_meanwhile():
    world = World(UNEVEN, policy(mode="Recommend")).tick()
    world.edit("Migration", only(world).name, approved=True)
    world.apply(fixed("b", 48))
    assert (only(world.tick()).phase, only(world).status.admission_time) == ("Expired", None)


@pytest.mark.parametrize(
    "change",
    [
        fixed("b", 48),
        node("b", state="Cordoned"),
        node("a", availability="Offline"),
        workload("w", "a", mobility="Never"),
    ],
)
def test_an_unclaimed_move_is_withdrawn_once_it_is_unsafe_and_a_running_one_is_not(change):
    for phase, expected in (("Admitted", "Expired"), ("Running", "Running")):
        world = World(QUIET, migration("m", "w", target="b")).tick()
        world.set_phase(only(world), phase)
        world.apply(change)
        assert only(world.tick()).phase == expected


def test_a_locked_workload_keeps_its_proposal_and_spends_no_attempt():
    world = World(UNEVEN, policy(mode="Recommend")).tick()
    world.edit("ComputeWorkload", "w", locked_by="backup")
    world.edit("Migration", only(world).name, approved=True)
    assert (reason(only(world.tick(9999))), world.workload("w").last_move.failures) == ("Locked", ())
    world.edit("ComputeWorkload", "w", locked_by=None)
    assert only(world.tick()).phase == "Admitted"


def test_a_move_that_nobody_claims_says_so_expires_and_is_retried_under_a_new_name():
    world = World(UNEVEN, policy(migrations={"timeoutSeconds": 600, "keepSeconds": 0})).tick()
    first = only(world.tick(10))
    assert (first.phase, reason(first)) == ("Admitted", "NoExecutor")
    assert only(world.tick(590)).name != first.name
    assert world.history[first.metadata.uid].phase == "Expired"


@pytest.mark.parametrize("phase", ["Proposed", "Admitted", "Running"])
def test_a_cancelled_move_is_not_proposed_again_for_one_cooldown(phase):
    world = World(UNEVEN, policy(mode="Recommend" if phase == "Proposed" else "Auto")).tick()
    world.set_phase(only(world), phase)
    world.edit("Migration", only(world).name, cancel=True)
    if phase == "Running":
        assert reason(only(world.tick()), "CancelRequested") == "Requested"
        world.set_phase(only(world), "Cancelled")
    assert (only(world.tick().tick(1799)).phase, world.workload("w").last_move.hold) == ("Cancelled", None)
    assert len(world.tick(1).moves()) == 2


def test_a_proposal_that_a_person_carried_out_needs_one_patch():
    world = World(UNEVEN, policy(mode="Recommend")).tick()
    world.set_phase(only(world), "Succeeded")
    assert (world.tick().where("w"), only(world).status.condition("Ready").status) == ("b", "True")


def test_another_workload_of_the_same_name_expires_the_move():
    world = World(UNEVEN, policy()).tick()
    move = only(world)
    world.delete("ComputeWorkload", "w")
    world.apply(workload("w", "a", 1))
    assert (world.tick().objects[move.key].phase, world.workload("w").last_move.hold) == ("Expired", None)


@pytest.mark.parametrize(
    ("phase", "where", "held"), [("Admitted", "a", False), ("Running", "a", True), ("Succeeded", "b", False)]
)
def test_deleting_a_migration_ends_its_reservation_only_if_that_is_safe(phase, where, held):
    world = World(QUIET, migration("m", "w", target="b")).tick()
    world.set_phase(only(world), phase)
    world.delete("Migration", "m")
    assert (world.tick().where("w"), world.workload("w").last_move.hold is not None) == (where, held)


@pytest.mark.parametrize("where", ["a", "b"])
def test_the_reservation_of_a_deleted_move_is_freed_once_the_workload_is_seen(where):
    world = World(QUIET, migration("m", "w", target="b")).tick()
    world.set_phase(only(world), "Running")
    world.tick().delete("Migration", "m")
    world.apply(report("a", None, world.now, w=(1, 1)))
    assert reason(world.tick().workload("w"), "Movable") == "MigrationDeleted"
    world.tick(3601).apply(report(name, None, world.now, **({"w": (1, 1)} if name == where else {})) for name in "ab")
    assert (world.tick().where("w"), world.workload("w").last_move.hold) == (where, None)


def test_a_deleted_move_that_began_late_keeps_its_reservation_for_a_whole_timeout():
    world = World(QUIET, migration("m", "w", target="b")).tick().tick(3500)
    world.set_phase(only(world), "Running")
    world.tick().delete("Migration", "m")
    world.tick().restart()
    for seconds, reserved in ((3500, True), (101, False)):
        world.tick(seconds).apply(report("a", None, world.now, w=(1, 1)))
        assert (world.tick().workload("w").last_move.hold is not None) == reserved


def test_a_balancing_move_is_retried_on_its_only_target_and_then_given_up_for_one_cooldown():
    world = World(UNEVEN, policy())
    for _ in range(6):
        world.tick(60).settle(lambda _: "Failed")
    assert (len(world.moves()), reason(world.workload("w"), "Movable")) == (3, "GaveUp")
    assert "maxAttempts failed moves" in message(world.policy, "Balanced")
    assert world.tick(1800).settle().where("w") == "b"


def test_failures_in_a_row_halt_the_pool_until_a_move_succeeds():
    limits = {"haltAfterFailures": 3, "maxConcurrent": 1, "keepSeconds": 0}
    world = World(draining("a"), node("b"), several("w", 5, "a"), policy(migrations=limits)).settle(lambda _: "Failed")
    world.restart()
    assert (len(world.tick(60).moves("Failed")), reason(world.policy, "Halted")) == (3, "RepeatedFailures")
    assert {reason(move) for move in world.migrations("Proposed")} == {"AwaitingApproval"}
    world.edit("Migration", world.migrations("Proposed")[0].name, approved=True)
    assert (world.settle().on("a"), reason(world.policy, "Halted"), world.migrations()) == ([], None, [])


def test_the_hourly_budget_outlives_clean_up_and_restarts():
    world = World(node("a"), node("b"), several("w", 12, "a"), policy(maxMovesPerHour=2, migrations={"keepSeconds": 0}))
    assert (len(world.settle().moves()), world.migrations()) == (2, [])
    world.restart()
    assert (len(world.tick(3500).settle().moves()), reason(world.policy, "Balanced")) == (2, "BudgetSpent")
    assert len(world.tick(101).settle().moves()) == 4


def test_every_planned_move_says_what_it_is_expected_to_gain():
    expected = only(World(UNEVEN, policy()).tick()).status.expected
    assert expected.summary == "Reduces the imbalance: a memory 75% -> 38%; b CPU 0% -> 1%, memory 0% -> 38%"
    assert expected.copied_memory == 24 << 30


def test_nodes_whose_samples_are_in_doubt_join_no_new_plan():
    def sample(memory_a, memory_b):
        world.apply(node("a", used=(1, memory_a, world.now)), node("b", used=(1, memory_b, world.now)))

    world = World(several("w", 6, "a", 8), policy(maxMoves=1, usage={"smoothingSeconds": 0}))
    sample(48, 0)
    world.set_phase(only(world.tick()), "Running")
    world.tick(30)
    sample(48, 4)
    world.set_phase(only(world), "Succeeded")
    assert (len(world.tick(200).moves()), reason(world.policy, "Balanced")) == (1, "Settling")
    world.tick(301)
    sample(40, 8)
    assert len(world.tick().moves()) == 2


@pytest.mark.parametrize("mobility", ["Never", "DiskCopy"])
def test_an_unclaimed_move_is_withdrawn_when_its_workload_may_no_longer_make_it(mobility):
    world = World(node("a", state="Draining"), node("b"), workload("w", "a"), policy()).tick()
    [admitted] = world.migrations("Admitted")
    world.edit("ComputeWorkload", "w", mobility=mobility)
    assert world.tick().objects[admitted.key].phase == "Expired"


def test_a_new_leader_writes_its_term_to_all_that_waits_for_capacity():
    world = World(node("a", state="Draining"), node("b"), workload("leaving", "a"), policy(mode="Recommend"))
    world.apply(
        workload("settled", "b"), workload("pending", memory=99), workload("unmet", "b", cpu=99, cpuPolicy="Pinned")
    )
    [proposal] = world.tick().migrations("Proposed")
    world.apply(workload("new"))
    writes = {write.resource.name: write.resource.status for write in write_term(world.pool, "7", world.now)}
    assert {name: status.term for name, status in writes.items()} == dict.fromkeys(
        [proposal.name, "leaving", "pending", "unmet", "new"], "7"
    )
    assert writes["new"].to_json() == {"observedGeneration": -1, "term": "7"}


def test_a_workload_made_again_does_not_inherit_the_reservation_of_a_move():
    world = World(node("a"), node("b"), workload("w", "a"), migration("m", "w", target="b")).tick().tick(5)
    assert world.migrations("Admitted")
    world.delete("ComputeWorkload", "w")
    world.apply(workload("w"))
    written = [write.resource for write in world.reconciler.decide(world.now)]
    assert [(r.status.node_name, r.last_move.hold) for r in written if r.name == "w"] == [("a", None)]


def drain_being_stored():
    """A drain's move and a rule's are due, there is one slot, and the drain's Migration is unconfirmed."""
    misplaced = node("b"), node("c"), workload("v", "b"), rule("r", "OnNodes", ["v"], ["c"])
    world = World(draining("a"), workload("w", "a"), misplaced, policy(mode="Recommend")).tick()
    world.pool.unconfirmed.update(move.key for move in world.migrations("Proposed") if move.spec.reason == "Drain")
    world.apply(policy(migrations={"maxConcurrent": 1}))
    return world.tick()


def test_an_urgent_move_keeps_its_slot_while_it_is_being_stored():
    world = drain_being_stored().tick(5)
    assert world.moves("Admitted") == []
    world.pool.unconfirmed.clear()
    assert [move.spec.reason for move in world.tick().migrations("Admitted")] == ["Drain"]


def test_a_write_that_is_never_stored_does_not_hold_up_other_moves():
    assert drain_being_stored().tick(30).moves("Admitted") == [("v", "b", "c")]
