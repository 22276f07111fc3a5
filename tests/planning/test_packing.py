"""Pack beside balancing, and consolidation."""

import pytest

from tests.support.builders import fixed, node, plan_of, policy, routes, rule, several, workload, workload_set
from tests.support.world import World, reason

PACK = {"method": "Pack"}


@pytest.mark.parametrize("method", ["Steady", "Exhaustive"])
def test_balancing_does_not_undo_packing(method):
    world = World([node(name) for name in "abc"], policy(placement=PACK, method=method))
    for number in range(4):
        world.apply(workload(f"w{number}", memory=8))
        world.apply(workload(f"w{number}", world.tick().where(f"w{number}"), 8))
    assert (len(world.settle().on("a")), world.moves(), reason(world.policy, "Balanced")) == (4, [], "Packing")


def test_overload_drains_and_rules_still_move_things():
    pool = node("a"), node("b"), node("c"), fixed("c", 8), workload("w", "a", 8), policy(placement=PACK)
    assert [move.reason for move in plan_of(pool, fixed("a", 54)).moves] == ["Overload"]
    for cause in (node("a", state="Draining"), rule("r", "OffNodes", ["w"], ["a"])):
        assert routes(plan_of(pool, cause)) == [("w", "a", "c")]


def test_pack_does_not_overcommit_cpu_unless_told_to():
    pool = node("a"), fixed("a", 1, cpu=15), workload("w")
    assert [b.reason for b in plan_of(pool, policy(placement=PACK)).blocked] == ["InsufficientCpu"]
    assert plan_of(pool, policy(placement=PACK, overcommit={"cpuPercent": 200})).blocked == ()


def test_penalties_and_jitter():
    def costs(**settings):
        plan = plan_of(node("a", labels={"old": "yes"}), node("b"), workload("w"), policy(placement=PACK | settings))
        return {name: 1 / score - 1 for name, score in plan.placements[0].scores}

    plain, noisy = costs(), costs(jitterPercent=10)
    assert costs(penalties=[{"selector": {"matchLabels": {"old": "yes"}}, "percent": 50}]) == pytest.approx(
        {"a": plain["a"] + 0.5, "b": plain["b"]}
    )
    assert all(0 < noisy[name] - plain[name] < 0.1 for name in "ab")
    assert (noisy == costs(jitterPercent=10), noisy["a"] == noisy["b"]) == (True, False)


def consolidating(consolidation=None, **settings):
    body = policy(**settings)
    return body | {"spec": body["spec"] | {"consolidation": {"enabled": True} | (consolidation or {})}}


SPARSE = (
    [node(name) for name in "abcd"],
    several("a", 3, "a", 8),
    several("b", 3, "b", 8),
    several("c", 2, "c"),
    workload("d1", "d"),
)


def free(world):
    return [host.name for host in world.of_kind("ComputeNode") if reason(host, "FreeToSwitchOff") == "Empty"]


def test_the_least_used_nodes_are_emptied_marked_and_left_empty():
    assert World(SPARSE, policy(floorPercent=50)).settle().moves() == []
    world = World(SPARSE, consolidating(holdSeconds=60)).tick()
    assert world.tick(59).moves() == []
    assert (free(world.tick(1).settle()), {move.spec.reason for move in world.migrations()}) == (
        ["c", "d"],
        {"Consolidation"},
    )
    world.apply(workload("new"))
    assert (len(world.tick(7200).settle().moves()), free(world)) == (3, ["c", "d"])


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        pytest.param([consolidating(), workload("d1", "d", rebalance=False)], ["c"], id="one that may not move"),
        pytest.param(
            [consolidating(), rule("r", "Apart", ["a1", "b1", "c1"], preferred=True)], ["d"], id="a preference"
        ),
        pytest.param([consolidating(maxMovesPerHour=2)], ["d"], id="whole nodes within the budget"),
        pytest.param([consolidating({"upToPercent": 10})], [], id="the ceiling"),
        pytest.param([consolidating(windows=[{"days": ["Sun"]}])], [], id="a closed window"),
        pytest.param([consolidating(), fixed("a", 8), fixed("b", 8)], ["d"], id="headroom"),
        pytest.param(
            [consolidating({"keepHeadroom": False}), fixed("a", 8), fixed("b", 8)], ["c", "d"], id="unless waived"
        ),
    ],
)
def test_what_holds_consolidation_back(manifests, expected):
    assert free(World(SPARSE, manifests).settle()) == expected


def test_an_empty_node_that_headroom_needs_is_not_free():
    world = World([node(name) for name in "abcd"], fixed("a", 40), fixed("b", 40), consolidating()).tick()
    assert (reason(world.node("c"), "FreeToSwitchOff"), free(world)) == ("NeededForHeadroom", ["d"])


@pytest.mark.parametrize(
    "new",
    [workload_set("s", 3, workload("t", memory=1)), several("w", 14, memory=1, cpu=0.5)],
    ids=["a set", "a burst"],
)
def test_a_free_node_is_used_only_when_no_other_fits(new):
    plan = plan_of(node("a"), node("b"), fixed("a", 4), consolidating(placement=PACK), new)
    assert {placement.node for placement in plan.placements} == {"a"}


def test_consolidation_keeps_plain_workloads_off_gpu_nodes():
    pool = node("gpu", gpus=[{"address": "0"}]), node("plain"), fixed("gpu", 24), workload("w", "plain")
    assert plan_of(pool, consolidating({"keepHeadroom": False})).moves == ()
