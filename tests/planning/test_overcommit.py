"""Bringing a node back under its overcommit limits. The warning is tested in tests/model/test_warnings.py."""

import pytest

from tests.support.builders import draining, node, plan_of, policy, routes, rule, several, workload
from tests.support.explanations import moved, why
from tests.support.world import World, message, reason

FOR_DRAINS = {"drainMemoryPercent": 200}


def idle(name, on, memory, cpu=2, **spec):
    return workload(name, on, memory, cpu, used=("10m", 1), **spec)


def test_a_node_is_brought_back_under_its_limit_after_a_drain_and_says_so_until_then():
    world = World(node("a"), draining("b"), idle("x", "a", 60), idle("y", "b", 60), policy(overcommit=FOR_DRAINS))
    assert world.settle().on("a") == ["x", "y"]
    assert message(world.node("a"), "WithinLimits").startswith(
        "a has 188% of its memory allocated, above overcommit.memoryPercent (100). So is the pool as a whole"
    )
    world.edit("ComputeNode", "b", state="Active")
    [move] = world.tick().migrations("Admitted")
    assert (move.spec.workload, move.spec.reason) == ("x", "Overcommit")
    assert message(world.node("a"), "WithinLimits").endswith("under way bring it back within its limits.")
    assert (reason(world.settle().node("a"), "WithinLimits"), len(world.tick(86400).moves())) == (None, 2)


@pytest.mark.parametrize(
    ("pool", "movers"),
    [
        pytest.param([idle("x", "a", 40), idle("y", "a", 24)], "", id="exactly at the limit"),
        pytest.param([idle("x", "a", 4), idle("y", "a", 44), idle("z", "a", 24)], "z", id="one that is enough"),
        pytest.param([idle("x", "a", 40, priority=1), idle("y", "a", 40)], "y", id="the lower priority"),
        pytest.param([idle("x", "a", 40, approval="Required"), idle("y", "a", 40, priority=9)], "y", id="approval"),
        pytest.param([idle("x", "a", 60, priority=1), idle("y", "a", 6), idle("z", "a", 6)], "yz", id="two of lower"),
        pytest.param(
            [idle("x", "a", 40, priority=1), idle("y", "a", 40, priority=2), idle("z", "a", 8)],
            "x",
            id="not one that is needless in the end",
        ),
        pytest.param(
            [idle("x", "a", 60, priority=1), idle("y", "a", 55, mobility="Never"), idle("z", "a", 8)],
            "x",
            id="not one that takes the only place",
        ),
        pytest.param([idle("x", "a", 70, mobility="Never"), idle("y", "a", 8)], "y", id="as far as possible"),
        pytest.param([idle("x", "a", 40, rebalance=False), idle("y", "a", 40)], "y", id="rebalance: false"),
        pytest.param(
            [idle("x", "a", 40), idle("y", "a", 40), rule("r", "OnNodes", ["x"], ["a"], preferred=True)],
            "y",
            id="keeps a preferred rule",
        ),
        pytest.param(
            [idle("x", "a", 1, 10), idle("y", "a", 1, 8, priority=1), policy(overcommit={"cpuPercent": 100})],
            "x",
            id="CPU",
        ),
        pytest.param([idle("x", "a", 1, 10), idle("y", "a", 1, 8)], "", id="CPU has no limit by default"),
    ],
)
def test_who_moves(pool, movers):
    plan = plan_of(node("a"), node("b"), pool)
    assert sorted(routes(plan)) == [(name, "a", "b") for name in movers]
    assert not plan.faults


PAIR = idle("x", "a", 40), idle("y", "a", 40, priority=1)


@pytest.mark.parametrize(
    ("pool", "said"),
    [
        ([PAIR, idle("z", "a", 8), idle("v", "b", 50)], "So is the pool as a whole, and nothing moves"),
        ([PAIR, idle("v", "b", 30)], "not even x. 0/1 other nodes are available: 1 lacks memory"),
        ([idle("x", "a", 70, mobility="Never")], "No workload can leave: x has mobility Never."),
        ([moved(PAIR[0], "b", 60), PAIR[1]], "It waits for the cooldown of x."),
        ([idle("x", "a", 70, approval="Required")], "not even x. 0/1 other nodes are available: 1 lacks memory"),
        ([idle("x", "a", 40, approval="Required", rebalance=False), idle("y", "a", 40, mobility="Never")], "x has reb"),
        ([PAIR, policy(resources=[])], "rebalancing.resources is empty"),
        ([PAIR, policy(maxMovesPerHour=0)], "maxMovesPerHour (0) allows no more moves"),
        ([PAIR, draining("c"), idle("v", "c", 4)], "until the drain is over"),
    ],
)
def test_why_nothing_moves(pool, said):
    pool = [node("a"), node("b"), pool]
    assert "Overcommit" not in {move.reason for move in plan_of(pool).moves}
    for name in ("node/a", "x"):
        [finding] = (each for each in why(name, pool)["state"] if each["reason"] == "Overcommitted")
        assert said in finding["message"]


def test_one_that_needs_approval_is_not_said_to_fit_nowhere_once_others_have_spent_the_budget():
    asking, uneven = [idle(name, "a", 40, approval="Required") for name in "xy"], several("w", 6, "c", 8)
    plan = plan_of(node("a"), node("b"), node("c"), asking, uneven, policy(maxMoves=1))
    assert [move.reason for move in plan.moves] == ["Imbalance"]
    assert plan.overcommitted["a"].endswith("It waits, because maxMoves (1) allows no more moves.")


def test_a_drain_that_is_blocked_for_good_is_not_waited_for():
    plan = plan_of(node("a"), node("b"), draining("c"), idle("v", "c", 4, mobility="Never"), PAIR)
    assert routes(plan) == [("x", "a", "b")]


def test_more_moves_than_one_plan_allows_are_made_in_turn():
    world = World(node("a"), node("b"), [idle(f"w{n}", "a", 8) for n in range(13)], policy(maxMoves=2))
    assert (len(world.settle().on("a")), len(world.moves())) == (8, 5)


def test_a_proposal_stays_until_it_is_not_needed():
    world = World(node("a"), node("b"), PAIR, policy(mode="Recommend")).tick().tick(600)
    assert [move.phase for move in world.migrations()] == ["Proposed"]
    world.delete("ComputeWorkload", "y")
    assert [move.phase for move in world.tick().migrations()] == ["Expired"]
