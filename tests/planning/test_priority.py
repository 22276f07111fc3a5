"""Who gets the capacity, and who is moved. `tests/reconcile/test_approval.py` has the waiting for a person."""

from collections import Counter
from itertools import product

import pytest

from tests.planning.judge import violations
from tests.planning.pools import Dice
from tests.support.builders import (
    NOW,
    draining,
    fixed,
    node,
    plan_of,
    policy,
    pool_of,
    routes,
    rule,
    several,
    workload,
    workload_set,
)
from tests.support.explanations import why
from tests.support.seed_ranges import seed_range
from tests.support.world import World, message
from trimtab.views.what_if import what_if

CALM = policy(resources=[])
IMPORTANT = [pytest.param({"priority": 5}, id="priority"), pytest.param({"approval": "Required"}, id="approval")]


def planned(*manifests):
    plan = plan_of(CALM, *manifests)
    assert violations([CALM, *manifests], plan) == []
    return plan


def moved(plan):
    return sorted(move.workload for move in plan.moves)


def blocked(plan):
    return sorted(entry.workload for entry in plan.blocked)


def overriding(*entries, body=CALM):
    return body | {"spec": body["spec"] | {"overrides": {"workloads": list(entries)}}}


@pytest.mark.parametrize(
    ("pending", "expected"),
    [
        pytest.param([several("a", 3, None, 16), workload("z", None, 48, priority=1)], ["a1", "z"], id="higher first"),
        pytest.param([workload("a", None, 40, priority=-1), workload("z", None, 40)], ["z"], id="negative last"),
        pytest.param([workload("a", None, 8), workload("z", None, 99, priority=1)], ["a"], id="too large to matter"),
        pytest.param([workload("old", "n", 40), workload("z", None, 40, priority=9)], [], id="nothing is evicted"),
        pytest.param(
            [workload_set("s", 2, workload("t", None, 24)), workload("z", None, 40, priority=1)],
            ["z"],
            id="before a set",
        ),
        pytest.param(
            [workload("a", None, 40), workload_set("s", 2, workload("t", None, 24, priority=1))],
            ["s-0", "s-1"],
            id="a set that is yet to grow",
        ),
        pytest.param(
            [workload_set(name, 1, workload("t", None, 40, priority=n)) for n, name in enumerate("st")],
            ["t-0"],
            id="among sets",
        ),
        pytest.param(
            [
                workload("a", None, 40, priority=1),
                workload("y", None, 20),
                workload("z", None, 20, priority=2),
                rule("pair", "Together", "yz"),
            ],
            ["y", "z"],
            id="a group counts as its highest",
        ),
    ],
)
def test_placement(pending, expected):
    assert sorted(each.workload for each in planned(node("n"), pending).placements) == expected
    world = World(CALM, node("n"), pending).tick()
    assert [name for name in world.on("n") if name != "old"] == expected


def test_an_override_gives_a_set_its_priority_before_it_has_replicas():
    settings = overriding({"selector": {"matchLabels": {"tier": "prod"}}, "priority": 1})
    replicas = workload_set("s", 1, workload("t", None, 40, labels={"tier": "prod"}))
    assert World(settings, node("n"), workload("a", None, 40), replicas).tick().on("n") == ["s-0"]


def test_one_whose_status_is_being_written_keeps_its_place():
    world = World(CALM, node("n"), workload("a", None, 40), workload("z", None, 40, priority=1))
    world.pool.unconfirmed.add(("ComputeWorkload", "z"))
    assert [write.resource.status.node_name for write in world.reconciler.decide(NOW)] == [None]


@pytest.mark.parametrize(("priority", "winner"), [(1, "old"), (0, "new")])
def test_a_new_workload_leaves_a_higher_one_its_place_in_a_drain(priority, winner):
    pool = [draining("a"), node("b"), workload("old", "a", 40, priority=priority), workload("new", None, 40)]
    assert blocked(planned(pool)) == sorted({"old", "new"} - {winner})
    assert World(policy(mode="Recommend"), pool).tick().where("new") == ("b" if winner == "new" else None)
    assert World(CALM, pool).settle().on("b") == [winner]


def test_one_high_outweighs_many_low_in_a_drain_and_after_a_loss():
    guests = [several("t", 4, "a", 16), workload("z", "a", 48, priority=1)]
    assert len(moved(plan := planned(draining("a", 16, 128), node("b"), guests))) == 2
    assert "z" in moved(plan)
    lost = what_if(pool_of(CALM, node("a", 16, 128), node("b"), guests), NOW, without=["a"])
    assert [restart.workload for restart in lost.restarts][1:] == ["z"]


def test_a_lower_one_does_not_take_the_node_on_which_a_bystander_could_make_way():
    pool = [draining("a"), node("b"), node("c"), workload("by", "b", 30), fixed("c", 34)]
    plan = planned(pool, workload("low", "a", 24), workload("high", "a", 40, priority=1), fixed("b", 10))
    assert (routes(plan), blocked(plan)) == ([("by", "b", "c"), ("high", "a", "b")], ["low"])


@pytest.mark.parametrize("seed", seed_range(60, quick=12))
def test_each_priority_gets_as_much_as_the_higher_ones_leave(seed):
    dice = Dice(seed)
    free = {name: dice.randint(16, 48) for name in "bc"}
    guests = {f"w{n}": (dice.randint(5, 30), dice.randint(0, 2)) for n in range(7)}
    nodes = [draining("a", 64, 256), *(node(name, 64, size) for name, size in free.items())]
    plan = planned(nodes, [workload(name, "a", size, priority=rank) for name, (size, rank) in guests.items()])

    def ranks(targets):
        taken = Counter()
        for (size, _), target in zip(guests.values(), targets, strict=True):
            taken[target] += size
        fits = all(taken[name] <= size for name, size in free.items())
        return sorted((rank for (_, rank), t in zip(guests.values(), targets, strict=True) if t and fits), reverse=True)

    best = max(map(ranks, product([None, *free], repeat=len(guests))))
    assert sorted((guests[name][1] for name in moved(plan)), reverse=True) == best


def test_hundreds_of_priorities():
    guests = [workload(f"w{n}", "a", 2 + n % 3, priority=n) for n in range(300)]
    plan = plan_of(CALM, draining("a", 64, 1024), node("b", 64, 150), node("c", 64, 150), guests)
    assert {f"w{n}" for n in range(202, 300)} <= set(moved(plan))


def test_proposals_give_way_to_a_higher_priority_in_a_later_drain():
    pool = [node("a"), draining("b"), node("c"), workload("high", "a", 40, priority=1), several("low", 2, "b", 30)]
    world = World(policy(mode="Recommend", resources=[]), pool).tick()
    world.apply(draining("a"))
    assert world.tick().moves("Proposed") == [("high", "a", "c")]
    assert all("higher priority needs" in message(each) for each in world.migrations("Expired"))


def test_admission_goes_by_priority_and_a_move_that_makes_way_inherits_it():
    settings = policy(resources=[], migrations={"maxConcurrent": 1})
    pool = [draining("a"), node("b"), node("c"), workload("by", "b", 30, priority=-1), fixed("c", 24)]
    world = World(settings, pool, several("low", 2, "a", 2), workload("z", "a", 50, priority=1)).settle()
    done = sorted(world.history.values(), key=lambda each: each.status.admission_time)
    assert [each.spec.workload for each in done][:2] == ["by", "z"]
    assert world.on("a") == []


@pytest.mark.parametrize("important", IMPORTANT)
@pytest.mark.parametrize("preferred", [False, True])
class TestRules:
    def test_apart(self, important, preferred):
        guests = [workload("db", "a", 2, **important), workload("test", "a", 30)]
        assert moved(planned(node("a"), node("b"), guests, rule("r", "Apart", ["db", "test"], None, preferred))) == [
            "test"
        ]

    def test_a_large_apart(self, important, preferred):
        nodes = [node(f"n{n}") for n in range(80)]
        guests = [[workload(f"db{n}", f"n{n}", 2, **important), workload(f"t{n}", f"n{n}", 8)] for n in range(40)]
        names = [guest["metadata"]["name"] for pair in guests for guest in pair]
        assert {name[0] for name in moved(planned(nodes, guests, rule("r", "Apart", names, None, preferred)))} == {"t"}

    def test_together(self, important, preferred):
        guests = [workload("db", "a", 2, **important), several("t", 3, "b")]
        together = rule("r", "Together", ["db", "t1", "t2", "t3"], None, preferred)
        assert moved(planned(node("a"), node("b"), guests, together)) == ["t1", "t2", "t3"]


@pytest.mark.parametrize("important", IMPORTANT)
def test_the_less_important_bystanders_make_way(important):
    there = [workload("db", "b", 16, **important), several("t", 2, "b", 8), fixed("b", 8), fixed("c", 44)]
    assert moved(planned(draining("a"), node("b"), node("c"), there, workload("w", "a", 40))) == ["t1", "t2", "w"]


@pytest.mark.parametrize("important", IMPORTANT)
def test_consolidation_empties_the_node_of_the_less_important(important):
    settings = policy()
    settings["spec"]["consolidation"] = {"enabled": True, "keepHeadroom": False}
    plan = plan_of(settings, node("a"), node("b"), workload("db", "a", 4, **important), workload("test", "b", 8))
    assert routes(plan) == [("test", "b", "a")]


def test_why_names_the_higher_priority():
    pending = why("a", CALM, node("n"), workload("a", None, 40), workload("z", None, 40, priority=7))
    assert [finding["message"] for finding in pending["state"] if finding["reason"] == "Priority"] == [
        "a has priority 0, below 1 workload. Higher priorities get free capacity first, and are moved last.",
        "a fits on n now, but a higher priority gives that capacity to z.",
    ]
    pool = [draining("a", 16, 128), node("b"), workload("w", "a", 40), workload("z", "a", 40, priority=7)]
    assert "a higher priority gives that capacity to z" in str(why("w", CALM, pool)["movement"])


@pytest.mark.parametrize(
    ("first", "warns"),
    [({"mobility": "Live"}, True), ({"approval": "NotRequired"}, False), ({}, False)],
    ids=["for another purpose", "on purpose", "an exemption"],
)
def test_an_override_that_hides_a_later_approval(first, warns):
    settings = overriding({"names": ["w"]} | first, {"selector": {}, "approval": "Required"})
    world = World(settings, node("a"), workload("w", "a")).tick()
    assert ("spec.overrides.workloads[1].approval: does not apply to w" in message(world.policy)) == warns
