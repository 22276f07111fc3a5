"""Apart rules with awayFrom, on every path. The judge checks them among other features in `test_generated.py`."""

from itertools import product

import pytest

from tests.planning.judge import violations
from tests.planning.pools import Dice
from tests.support.builders import (
    NOW,
    draining,
    fixed,
    migration,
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
from tests.support.referee import Referee
from tests.support.seed_ranges import seed_range
from tests.support.world import World, message, reason
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.search.rearranging import Rearranger
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Purpose
from trimtab.planning.state.state import State

DB, CI, BOTH = {"db": "y"}, {"ci": "y"}, {"db": "y", "ci": "y"}
A, B, C = map(node, "abc")
RACKS = [node(name, labels={"rack": name[0]}) for name in ("x1", "x2", "y1")]
RULES_ONLY = policy(resources=[])
EITHER_WAY = pytest.mark.parametrize(("one", "other"), [(DB, CI), (CI, DB)], ids=["member", "awayFrom"])


def away(**spec):
    return rule("r", "Apart", DB, awayFrom={"selector": {"matchLabels": CI}}, **spec)


def placed(*manifests):
    return {each.workload: each.node for each in plan_of(manifests, RULES_ONLY).placements}


@EITHER_WAY
@pytest.mark.parametrize("preferred", [False, True])
def test_each_side_shares_a_node_only_with_its_own(one, other, preferred):
    pool = A, B, fixed("b", 30), workload("there", "a", labels=other), away(preferred=preferred)
    assert set(placed(pool, several("new", 3, labels=one)).values()) == {"b"}


def test_a_side_that_fits_nowhere_says_nothing_about_the_other():
    pool = A, workload("there", "a", labels=CI), workload("new1", labels=DB), workload("new2", labels=CI), away()
    assert placed(pool) == {"new2": "a"}
    assert "1 would break a required rule (r)" in plan_of(pool).blocked[0].message


def test_a_workload_on_both_sides_is_kept_from_all_but_itself():
    pool = A, B, C, workload("db", "a", labels=DB), several("both", 3, labels=BOTH), away()
    assert sorted(placed(pool).values()) == ["b", "c"]


def test_only_members_need_the_topology_label():
    assert placed(A, workload("db", labels=DB), workload("ci", labels=CI), away(topologyKey="rack")) == {"ci": "a"}


@EITHER_WAY
@pytest.mark.parametrize("preferred", [False, True])
@pytest.mark.parametrize("many", [3, 12, 40])
def test_a_repair_moves_the_smaller_side(one, other, preferred, many):
    crowd = several("small", many, "a", 1, labels=one), several("large", 2, "a", 8, labels=other)
    plan = plan_of(A, B, crowd, away(preferred=preferred), RULES_ONLY)
    assert sorted(routes(plan)) == [("large1", "a", "b"), ("large2", "a", "b")]
    assert (plan.rules["r"].violations, plan.rules["r"].left) == (2, 0)
    assert plan.rules["r"].members == (many if one is DB else 2)


@EITHER_WAY
@pytest.mark.parametrize("many", [1, 40])
def test_the_side_of_higher_priority_stays(one, other, many):
    guests = several("test", many, "a", 1, labels=one), workload("erp", "a", 1, labels=other, priority=10)
    assert [name[:4] for name, _, _ in routes(plan_of(A, B, guests, away(), RULES_ONLY))] == ["test"] * many


@EITHER_WAY
def test_the_larger_side_leaves_if_the_smaller_cannot(one, other):
    plan = plan_of(A, B, several("w", 3, "a", labels=one), fixed("a", 4, labels=other), away(), RULES_ONLY)
    assert (sorted(routes(plan)), plan.blocked) == ([(f"w{n}", "a", "b") for n in (1, 2, 3)], ())


@EITHER_WAY
def test_a_drain_gathers_one_side_to_free_a_node_for_the_other(one, other):
    guests = workload("w", "a", labels=one), workload("x", "b", labels=other), fixed("c", 4, labels=other)
    world = World(draining("a"), B, C, guests, away(), RULES_ONLY)
    Referee(world)
    assert world.settle().moves() == [("x", "b", "c"), ("w", "a", "b")]


@EITHER_WAY
def test_a_persons_move_is_not_admitted_even_while_the_other_is_leaving(one, other):
    world = World(A, B, C, workload("w", "a", labels=one), workload("x", "b", labels=other), away(), RULES_ONLY)
    world.apply(migration("leaving", "x", target="c"))
    world.tick().apply(migration("m", "w", target="b"))
    assert reason(world.tick().objects["Migration", "m"]) == "RuleConflict"
    assert world.settle().where("w") == "b"


def test_a_move_within_a_domain_is_free():
    guests = workload("db", "x1", labels=DB), workload("ci", "y1", labels=CI)
    pool = draining("x1", labels={"rack": "x"}), RACKS[1:], guests, away(topologyKey="rack"), RULES_ONLY
    assert routes(plan_of(pool)) == [("db", "x1", "x2")]


def test_headroom_needs_a_node_for_each_side():
    guests = several("db", 2, "a", labels=DB), several("ci", 2, "b", labels=CI)
    assert plan_of(A, B, guests, away()).without_headroom == ("a", "b")
    assert plan_of(A, B, C, guests, away()).without_headroom == ()
    mixed = several("db", 2, "a", labels=DB), several("ci", 2, "a", labels=CI)
    assert plan_of(A, B, mixed, away()).without_headroom == ("a",)


@pytest.mark.parametrize(("memory", "expected"), [(30, ()), (33, ("a", "b"))])
def test_headroom_looks_past_the_emptiest_hosts_if_the_rule_bars_them(memory, expected):
    builders = [[node(f"n{number}"), workload(f"ci{number}", f"n{number}", 1, labels=CI)] for number in range(70)]
    guests = [workload(f"db-{on}", on, memory, labels=DB) for on in "ab"]
    assert plan_of(A, B, builders, guests, away(), RULES_ONLY).without_headroom == expected


@EITHER_WAY
@pytest.mark.parametrize("preferred", [False, True])
def test_a_sets_replicas_keep_away(one, other, preferred):
    replicas = workload_set("s", 4, workload("like", labels=one))
    world = World(A, B, workload("x", "a", labels=other), replicas, away(preferred=preferred), RULES_ONLY).settle()
    assert (len(world.on("b")), world.moves()) == (4, [])


@pytest.mark.parametrize(("labels", "fit"), [(DB, 8), (CI, 15), (BOTH, 1)])
def test_a_set_grows_only_as_far_as_the_rule_allows(labels, fit):
    def status(count):
        replicas = workload_set("s", count, workload("like", memory=8, labels=labels))
        world = World(A, B, workload("x", "a", labels=CI), replicas, away()).settle()
        return reason(world.objects["ComputeWorkloadSet", "s"]), len(world.of_kind("ComputeWorkload")) - 1

    assert (status(fit), status(fit + 1)) == (("Scaled", fit), ("InsufficientCapacity", 0))


@pytest.mark.parametrize(
    ("more", "expected", "words"),
    [
        ([], "Unsatisfiable", "it needs 2 nodes, but the pool has 1"),
        ([B, rule("t", "Together", ["db", "ci"])], "Unsatisfiable", "keeps ci and db on one node"),
        ([B, fixed("b", 62)], "RepairBlocked", "1 workload has to move. db breaks rule r, and cannot move."),
    ],
)
def test_status(more, expected, words):
    world = World(A, workload("db", "a", labels=DB), workload("ci", "a", labels=CI), away(), more, RULES_ONLY).settle()
    found = world.objects["PlacementRule", "r"]
    assert (reason(found), words in message(found), found.status.members) == (expected, True, 1)


def test_why_names_both_sides():
    report = why("r", A, B, workload("db", "a", labels=DB), workload("ci", "b", labels=CI), away())
    assert report["summary"].endswith("1 member: db (on a). It keeps them away from ci (on b).")


@pytest.mark.parametrize("batch", seed_range(10, quick=1))
def test_the_solver_calls_impossible_just_the_drains_that_have_no_end_state(batch):
    for dice in map(Dice, range(30 * batch, 30 * batch + 30)):
        sides = {f"w{number}": dice.choice([DB, DB, CI, CI, BOTH]) for number in range(5)}
        clashes = [(x, y) for x, y in product(sides, sides) if x != y and "db" in sides[x] and "ci" in sides[y]]

        def is_kept(places, clashes=clashes):
            return all(places[x] != places[y] for x, y in clashes)

        ends = [dict(zip(sides, nodes, strict=True)) for nodes in product("abcd", repeat=len(sides))]
        if not (starts := [end for end in ends if end["w0"] == "a" and is_kept(end)]):
            continue
        start = dice.choice(starts)
        stuck = [name for name in sides if start[name] != "a" and dice.random() < 0.4]
        guests = [workload(w, start[w], labels=sides[w], mobility="Never" if w in stuck else None) for w in sides]
        manifests = [draining("a"), B, C, node("d"), guests, away(), RULES_ONLY]
        possible = any(is_kept(e) and "a" not in e.values() and all(e[w] == start[w] for w in stuck) for e in ends)

        pool, plan = pool_of(manifests), plan_of(manifests)
        state = State(pool.snapshot(NOW), pool.policy, NOW)
        rearranger = Rearranger(Targets(fit_for(state, Purpose("Drain"))), others=True)
        assert rearranger.impossible([[n] for n, name in enumerate(sides) if start[name] == "a"]) != possible
        assert (violations(manifests, plan), not plan.blocked) == ([], possible)
