"""Which nodes count in the gap, and which workloads are moved to close it."""

import json
from statistics import geometric_mean

import pytest

from benchmarks.balance import measure
from tests.planning.pools import ARCH
from tests.support.builders import NOW, node, plan_of, policy, pool_of, routes, rule, several, workload
from tests.support.shared import SHARED
from tests.support.world import World
from trimtab.planning.constraints.selectors import Selectors
from trimtab.planning.reports.balance import counted_nodes
from trimtab.planning.state.state import State

METHODS = pytest.mark.parametrize("method", ["Steady", "Exhaustive", "Topsis"])
WORKER = {"role": "worker", ARCH: "amd64"}


def cluster(spare, *more, on_w2=12, **spec):
    """Two workers at 60% and 48%, and a third node."""
    workers = [node(name, 32, 100, labels=WORKER) for name in ("w1", "w2")]
    return [*workers, spare, *several("x", 15, "w1", **spec), *several("y", on_w2, "w2", **spec), *more]


SPARE, NOT_THERE = node("spare", 8, 32), {"nodes": {"except": ["spare"]}}
UNUSABLE = {
    "excluded": cluster(SPARE, **NOT_THERE),
    "selector": cluster(SPARE, nodeSelector={"role": "worker"}),
    "preferred nodes": cluster(SPARE, nodes={"prefer": {"role": ["worker"]}}),
    "architecture": cluster(node("spare", 8, 32, labels={ARCH: "arm64"})),
    "too few cores": cluster(node("spare", 1, 32)),
    "too little memory": cluster(node("spare", 8, 3)),
    "rule": cluster(SPARE, rule("r", "OffNodes", {}, ["spare"])),
    "preferred rule": cluster(SPARE, rule("r", "OnNodes", {}, ["w1", "w2"], preferred=True)),
    "groups are too large": cluster(
        SPARE,
        *(rule(p, "Together", [f"{p}{n}" for n in range(1, count + 1)]) for p, count in (("x", 15), ("y", 12))),
    ),
    "only for one that never moves": cluster(SPARE, workload("z", "w1", 1, used=(0, 0), mobility="Never"), **NOT_THERE),
    "only for a stopped one": cluster(SPARE, workload("z", "spare", used=None, state="Stopped"), **NOT_THERE),
}


@pytest.mark.parametrize("pool", UNUSABLE.values(), ids=UNUSABLE)
def test_a_node_that_no_workload_can_use_does_not_count(pool):
    plan = plan_of(pool)
    assert (plan.moves, plan.imbalance_before, plan.imbalance_after) == ((), *[pytest.approx(0.12)] * 2)
    assert plan.figures == "The widest gap is in memory: 60% on w1, 48% on w2."
    assert plan.balance.reason == "WithinThreshold"
    assert plan.balance.message.endswith("Not counted in the imbalance: spare can take none of the workloads.")


@METHODS
def test_the_others_are_evened_out_as_if_it_were_not_there(method):
    pool = cluster(SPARE, policy(method=method), on_w2=2, **NOT_THERE)
    plan, without = plan_of(pool), plan_of([each for each in pool if each is not SPARE])
    assert plan.moves
    assert (plan.moves, plan.imbalance_after) == (without.moves, without.imbalance_after)


@pytest.mark.parametrize("spec", [{}, {"lockedBy": "backup"}], ids=str)
def test_one_workload_that_can_use_it_makes_it_count(spec):
    plan = plan_of(cluster(SPARE, workload("z", "w2", **spec), **NOT_THERE))
    assert plan.imbalance_before == pytest.approx(0.6)


def test_it_stops_counting_when_its_last_workload_has_to_leave():
    plan = plan_of(cluster(SPARE, rule("r", "OffNodes", {}, ["spare"]), workload("z", "spare")))
    assert (routes(plan), plan.imbalance_after) == ([("z", "spare", "w2")], pytest.approx(0.08))


def test_the_operator_and_status_report_the_same_gap(trimtab):
    world = World(UNUSABLE["excluded"], policy()).settle()
    shown = json.loads(trimtab.run("status", "-f", "-", "-o", "json", stdin=UNUSABLE["excluded"]).stdout)
    assert (world.moves(), world.policy.status.imbalance_percent) == ([], 12)
    assert shown["pools"][0]["imbalance"]["now"] == pytest.approx(0.12)


def test_workloads_that_are_alike_are_asked_about_together(monkeypatch):
    asked, reject = [], Selectors.reject
    monkeypatch.setattr(Selectors, "reject", lambda *arguments: asked.append(1) or reject(*arguments))
    nodes = [(node(f"n{n}"), several(f"w{n}-", 5, f"n{n}", **NOT_THERE)) for n in range(100)]
    pool = pool_of(nodes, SPARE)
    assert (counted_nodes(State(pool.snapshot(NOW), pool.policy, NOW)).sum(), len(asked)) == (100, 2)


def moved(*guests, **settings):
    """Node a has 60 points more than b, of which these workloads are a part."""
    rest = 70 - sum(int(guest["spec"]["resources"]["memory"][:-2]) for guest in guests)
    stay = workload("rest", "a", rest, mobility="Never"), workload("other", "b", 10, mobility="Never")
    return sorted(
        move.workload
        for move in plan_of(node("a", 32, 100), node("b", 32, 100), stay, guests, policy(**settings)).moves
    )


@METHODS
@pytest.mark.parametrize("spec", [{"priority": 10}, {"approval": "Required"}], ids=str)
def test_of_two_moves_that_do_the_job_the_less_important_is_made(method, spec):
    def first(**spec):
        return moved(workload("prod", "a", 30, **spec), workload("test", "a", 24), method=method, maxMoves=1)

    assert (first(), first(**spec)) == (["prod"], ["test"])


def test_the_lowest_of_several_priorities_moves():
    guests = (workload(f"p{n}", "a", 23 - n, priority=-n) for n in range(3))
    assert moved(*guests, maxMoves=1) == ["p2"]


def test_a_few_small_workloads_move_in_the_place_of_an_important_one():
    assert moved(workload("prod", "a", 30, priority=1), *several("t", 3, "a", 10)) == ["t1", "t2", "t3"]


@METHODS
def test_an_important_workload_moves_if_no_other_does_the_job(method):
    assert "prod" in moved(workload("prod", "a", 30, priority=1), workload("test", "a", 4), method=method)


def test_a_group_is_as_important_as_its_most_important_member():
    pair = workload("app", "a", 15), workload("db", "a", 15, priority=1)
    nodes = node("a", 32, 100), node("b", 32, 100), workload("other", "b", 10, mobility="Never")
    guests = workload("test", "a", 26), workload("rest", "a", 14, mobility="Never")
    assert routes(plan_of(nodes, pair, guests, rule("r", "Together", ["app", "db"]))) == [("test", "a", "b")]


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "peers").is_dir(), reason="../shared/peers is absent")
@pytest.mark.parametrize(("folder", "spread", "copied"), [("snapshots", 0.1048, 279.4), ("roadef", 0.05107, 883.8)])
def test_with_thresholds_of_0_plans_are_3_percent_more_even_than_the_releases(folder, spread, copied, monkeypatch):
    """The figures are the geometric means of e030f7c."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(SHARED / "peers")
    spreads, copies, _ = zip(*measure(folder), strict=True)
    assert geometric_mean(spreads) <= 0.97 * spread
    assert geometric_mean(copies) <= copied
