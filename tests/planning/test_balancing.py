"""When each method acts, and what it says when it does not."""

import pytest

from tests.support.builders import fixed, node, plan_of, policy, routes, several, workload
from tests.support.world import World, reason

LOPSIDED = [node("a"), node("b"), node("c"), several("w", 6, "a", 8)]


def test_steady_plans_several_moves_and_ends_well_below_the_threshold():
    plan = plan_of(LOPSIDED)
    assert [move.target for move in plan.moves] == ["b", "c", "b", "c"]
    assert (plan.imbalance_before, plan.imbalance_after) == (0.75, 0)


@pytest.mark.parametrize("method", ["Exhaustive", "Topsis"])
def test_the_proxmox_methods_make_one_move_at_a_time(method):
    plan = plan_of(LOPSIDED, policy(method=method))
    assert routes(plan) == [("w1", "a", "b")]
    assert (plan.imbalance_before, plan.imbalance_after) == pytest.approx((1, 21**0.5 / 6))
    world = World(LOPSIDED, policy(method=method))
    world.checks.append(
        lambda world: len(world.migrations("Proposed", "Admitted", "Running")) <= 1 or pytest.fail("two")
    )
    assert [len(world.settle().on(name)) for name in "abc"] == [3, 2, 1]


@pytest.mark.parametrize("method", ["Steady", "Exhaustive", "Topsis"])
def test_no_method_makes_a_move_that_does_not_fit(method):
    promised = fixed("b", 60, used=(0, 1))
    plan = plan_of(node("a"), node("b"), several("w", 6, "a", 8), promised, policy(method=method))
    assert (plan.moves, plan.balance.reason) == ((), "NoRoom")
    assert "1 lacks memory" in plan.message


@pytest.mark.parametrize(
    ("settings", "moves", "why"),
    [
        ({"thresholdPercent": 75}, 0, "WithinThreshold"),
        ({"floorPercent": 75}, 0, "BelowFloor"),
        ({"resources": ["cpu"]}, 0, "WithinThreshold"),
        ({"resources": []}, 0, "BalancingOff"),
        ({"maxMoves": 0}, 0, "BudgetSpent"),
        ({"maxMoves": 3}, 3, "MovesPlanned"),
        ({"maxMovesPerHour": 2}, 2, "MovesPlanned"),
        ({"thresholdPercent": 100, "overloadPercent": 60}, 2, "MovesPlanned"),
        ({"method": "Exhaustive", "thresholdPercent": 100}, 0, "WithinThreshold"),
        ({"method": "Exhaustive", "marginPercent": 24}, 0, "NoImprovingMove"),
        ({"method": "Exhaustive", "marginPercent": 23}, 1, "MovesPlanned"),
    ],
)
def test_triggers_and_budgets(settings, moves, why):
    plan = plan_of(LOPSIDED, policy(**settings))
    assert (len(plan.moves), plan.balance.reason) == (moves, why)


def test_cpu_that_is_only_counted_neither_overloads_nor_bars_a_target():
    counted = [node("a"), node("b"), several("w", 6, "a", 1, cpu=16, used=None), fixed("b", 1, cpu=16, used=None)]
    assert plan_of(counted, policy(thresholdPercent=100)).moves[0].reason == "Imbalance"
    assert len(plan_of(counted).moves) == 2


def test_a_target_is_never_pushed_past_overload():
    pool = [node("a"), node("b"), fixed("b", 1, used=(14, 1)), several("w", 6, "a", 8, used=(0.5, 8))]
    assert plan_of(pool).moves == ()
    assert len(plan_of(pool, policy(overloadPercent=91)).moves) == 1


@pytest.mark.parametrize(
    ("spec", "allowed", "moves"),
    [
        ({"mobility": "Restart"}, [], False),
        ({"mobility": "Restart"}, ["Restart"], True),
        ({"mobility": "RestartAndDiskCopy"}, ["Restart"], False),
        ({"mobility": "RestartAndDiskCopy"}, ["DiskCopy", "Restart"], True),
        ({"mobility": "Never"}, ["DiskCopy", "Restart"], False),
        ({"rebalance": False}, [], False),
        ({"lockedBy": "backup"}, [], False),
        ({"nodeSelector": {"gpu": "yes"}}, [], False),
    ],
)
def test_who_may_move(spec, allowed, moves):
    pool = [node("a"), node("b"), fixed("a", 24), workload("w", "a", 24, **spec)]
    assert bool(plan_of(pool, policy(migrations={"allowForBalance": allowed})).moves) == moves


def test_the_hold_time_starts_over_when_the_pool_recovers():
    world = World(LOPSIDED, policy(holdSeconds=60)).tick().tick(59)
    assert (world.migrations(), reason(world.policy, "Balanced")) == ([], "Holding")
    world.apply(several("w", 6, "a", 8, used=(0, 1)))
    world.tick().apply(LOPSIDED)
    assert world.tick().tick(59).migrations() == []
    assert len(world.tick(1).migrations()) == 4


def test_a_pool_without_a_policy_gets_the_defaults_and_its_nodes_say_why_nothing_moves():
    world = World(LOPSIDED).tick()
    assert reason(world.node("b"), "Balanced") == "Holding"
    assert {m.phase for m in world.tick(60).migrations()} == {"Proposed"}
    assert reason(world.node("b"), "Balanced") == "AwaitingApproval"


def test_a_move_for_evenness_is_not_judged_by_the_moves_for_overload_before_it():
    guests = [
        ("n1", 4, 4, (1, 4)),
        ("n1", 2, 8, (8, 2)),
        ("n0", 24, 8, (4, 24)),
        ("n0", 8, 8, None),
        ("n2", 24, 2, None),
        ("n1", 2, 4, None),
    ]
    world = World([node(f"n{i}", 8, 32) for i in range(3)], [workload(f"w{i}", *g) for i, g in enumerate(guests)])
    world.apply(policy(mode="Recommend"))
    assert {move.phase for move in world.tick().tick(60).migrations()} == {"Proposed"}


def test_overload_displaces_unapproved_proposals_for_evenness():
    world = World(LOPSIDED, node("d"), node("e"), policy(mode="Recommend", maxMoves=2)).tick()
    assert [move.spec.reason for move in world.migrations("Proposed")] == ["Imbalance"] * 2
    world.apply(several("hot", 2, "e", 1, cpu=8, used=(8, 1)))
    assert sorted(move.spec.reason for move in world.tick().migrations("Proposed")) == ["Imbalance", "Overload"]


def test_full_nodes_are_evened_out_by_a_swap():
    pool = node("a"), node("b"), fixed("a", 1, cpu=8, used=(5, 1)), fixed("b", 1, cpu=8, used=(2, 1))
    guests = workload("hot", "a", 24, 8, (8, 24)), workload("cool", "b", 24, 8, (5, 24))
    plan = plan_of(pool, guests, policy(overloadPercent=100))
    assert (routes(plan), plan.imbalance_after) == ([("hot", "a", "b"), ("cool", "b", "a")], 0)


def test_two_moves_that_come_to_rest_beat_the_best_single_move_and_its_successor():
    """Greed takes 11, and is then stuck 4 GiB from even with two moves. 7 and 6 are exact."""
    guests = [workload(f"w{size}", "a", size) for size in (11, 7, 6)]
    plan = plan_of(
        node("a"),
        node("b"),
        fixed("a", 22),
        fixed("b", 20),
        guests,
        policy(thresholdPercent=0, maxMoves=2, resources=["memory"]),
    )
    assert (sorted(move.workload for move in plan.moves), plan.imbalance_after) == (["w6", "w7"], 0)


def test_a_plan_is_dropped_if_the_pool_changed_during_the_search():
    world = World(LOPSIDED, policy())
    request = world.reconciler.plan_request(world.now)
    answer = request.run()
    world.apply(fixed("b", 60))
    writes = world.reconciler.adopt(request, answer, world.now)
    assert (len(answer.moves), [write for write in writes if write.verb == "create"]) == (4, [])


def test_a_cheap_plan_is_not_made_for_the_next_one_to_undo():
    world = World(
        node("a"), node("c", 16, 24), fixed("a", 24), workload("small", "a"), workload("large", "a", 20), policy()
    )
    assert world.settle().tick(1900).settle().moves() == [("large", "a", "c")]


def test_locked_workloads_do_not_hold_up_relief():
    world = World(node("a"), node("b"), several("w", 7, "a", 9), policy(mode="Recommend")).tick()
    for move in world.migrations():
        world.edit("ComputeWorkload", move.spec.workload, locked_by="backup")
    world.apply(policy())
    assert len(world.settle().on("b")) == 3
