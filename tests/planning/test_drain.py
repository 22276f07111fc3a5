"""Drains. That they complete whenever they can is in `test_properties.py`."""

import pytest

from tests.support.builders import NOW, draining, fixed, node, plan_of, policy, routes, rule, several, workload
from tests.support.world import World, reason


def test_a_drain_ignores_thresholds_windows_budgets_cooldown_and_opt_outs():
    closed = policy(resources=[], maxMoves=1, maxMovesPerHour=0, windows=[{"days": ["Sun"]}])
    guests = (
        several("w", 12, "a", 2),
        workload("ignored", "a", rebalance=False),
        workload("off", "a", state="Stopped", mobility="Restart"),
    )
    world = World(draining("a", used=(1, 30, NOW - 999)), node("b"), node("c"), guests, closed).settle()
    world.apply(draining("b"))
    assert (world.settle().on("a"), world.on("b"), len(world.on("c"))) == ([], [], 14)


@pytest.mark.parametrize(
    ("settings", "moves"), [({}, 0), ({"allowForBalance": ["Restart"]}, 0), ({"allowForDrain": ["Restart"]}, 1)]
)
def test_a_disruptive_move_needs_the_drains_own_permission(settings, moves):
    plan = plan_of(draining("a"), node("b"), workload("ct", "a", mobility="Restart"), policy(migrations=settings))
    assert (len(plan.moves), [blocked.reason for blocked in plan.blocked]) == (moves, ["NeedsRestart"] * (1 - moves))


@pytest.mark.parametrize("lock", [None, "backup"])
def test_the_only_place_of_a_constrained_workload_is_not_given_away(lock):
    pool = draining("a"), node("b", labels={"gpu": "yes"}), node("c"), fixed("b", 30), fixed("c", 33)
    guests = workload("big", "a", 30), workload("picky", "a", 20, nodeSelector={"gpu": "yes"}, lockedBy=lock)
    plan = plan_of(pool, guests)
    assert set(routes(plan)) == {("big", "a", "c")} | (set() if lock else {("picky", "a", "b")})
    assert [blocked.reason for blocked in plan.blocked] == ["Locked"] * bool(lock)


def test_the_looser_limit_is_used_only_when_it_is_needed():
    pool = draining("a"), node("b"), fixed("b", 60, used=(0, 1)), workload("w", "a", 30, used=(0, 8))
    loose = policy(overcommit={"drainMemoryPercent": 160}, resources=[])
    assert plan_of(pool).moves == ()
    assert routes(plan_of(pool, loose)) == [("w", "a", "b")]
    assert routes(plan_of(pool, loose, node("c"), fixed("c", 30))) == [("w", "a", "c")]


def test_a_bystander_makes_room_and_goes_first():
    pool = draining("a"), node("b"), node("c"), workload("big", "a", 48), workload("small", "b", 20), fixed("c", 30)
    world = World(pool, policy(resources=[])).tick()
    first, second = world.migrations()
    assert (first.phase, second.spec.after, reason(second)) == ("Admitted", (first.name,), "WaitingForMigration")
    assert world.settle().moves("Succeeded") == [("small", "b", "c"), ("big", "a", "b")]


def test_a_group_changes_racks_when_its_own_is_full():
    racks = [
        node(name, labels={"rack": name[0]}, state="Draining" if name == "x1" else "Active")
        for name in ("x1", "x2", "y1", "y2")
    ]
    group = workload("w1", "x1", 40), workload("w2", "x2", 40), rule("r", "Together", ["w1", "w2"], topologyKey="rack")
    world = World(racks, group, policy(resources=[])).settle()
    assert ({world.where("w1"), world.where("w2")}, len({m.spec.bundle for m in world.migrations()})) == (
        {"y1", "y2"},
        1,
    )


def test_a_member_is_blocked_by_one_that_cannot_move():
    plan = plan_of(draining("a"), node("b"), fixed("a", 4), workload("w", "a"), rule("r", "Together", ["w", "fixed-a"]))
    assert plan.blocked[1].message.startswith("w cannot leave a: it must stay with fixed-a, which has mobility Never.")


def test_lifting_a_drain_drops_the_moves_that_have_not_started():
    world = World(draining("a"), node("b"), several("w", 4, "a", 2), policy()).tick()
    world.set_phase(world.migrations("Admitted")[0], "Running")
    world.edit("ComputeNode", "a", state="Active")
    assert sorted(m.phase for m in world.tick().migrations()) == ["Expired"] * 3 + ["Running"]
    assert (reason(world.node("a"), "Drained"), world.node("b").status.requested.memory) == (None, 2 << 30)


def test_proposals_give_way_only_to_a_plan_that_gets_further():
    world = World(
        draining("a"), node("b"), node("c"), fixed("c", 40), workload("small", "a", 20), policy(mode="Recommend")
    )
    assert world.tick().moves() == [("small", "a", "b")]
    world.apply(workload("tiny", "a", 1))
    assert world.tick().moves("Expired") == []
    world.apply(workload("large", "a", 50, rebalance=False))
    assert {("small", "a", "c"), ("large", "a", "b")} < set(world.tick().moves("Proposed"))


@pytest.mark.parametrize(
    ("mode", "why"), [("Paused", "Paused"), ("Recommend", "AwaitingApproval"), ("Auto", "InProgress")]
)
def test_drained_says_what_it_waits_for(mode, why):
    world = World(draining("a"), node("b"), workload("w", "a"), policy(mode=mode)).tick()
    assert (reason(world.node("a"), "Drained"), len(world.moves())) == (why, mode != "Paused")
