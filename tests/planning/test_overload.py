"""Which workload leaves a hot node, when, and where to. Of a node's 16 cores, 14.4 are the limit."""

import numpy as np
import pytest

from tests.planning.test_calm import HOUR, replayed
from tests.support.builders import NOW, node, plan_of, policy, report, routes, several, workload
from tests.support.world import World, message

ONLY_OVERLOAD = policy(thresholdPercent=100, holdSeconds=60)


def busy(name, on, cores=1, **spec):
    return workload(name, on, cpu=16, used=(cores, 4), **spec)


def made(outcome):
    return [(move.workload, move.target, round(move.start - NOW)) for move in outcome.moves]


def test_the_newest_sample_counts_and_not_the_average():
    pool = [node("a"), node("b"), busy("db", "a", mobility="Never"), busy("w", "a")]
    outcome = replayed(pool, ONLY_OVERLOAD, 300, db=[1, 1, 12, 12], w=[4] * 4)
    assert (made(outcome), outcome.overloaded_node_minutes(90)) == ([("w", "b", 660)], 5)


@pytest.mark.parametrize("base", [4, 10])
@pytest.mark.parametrize(("samples", "moves"), [(5, 0), (7, 1)])
def test_a_spike_shorter_than_the_window_moves_nothing_then_or_later(base, samples, moves):
    pool = [node("a"), node("b"), busy("db", "a", mobility="Never"), busy("w", "a")]
    db = [base] * 9 + [12] * samples + [base] * 30
    assert len(replayed(pool, ONLY_OVERLOAD, 10, db=db, w=[4] * len(db)).moves) == moves


@pytest.mark.parametrize(
    ("earlier", "now", "moves"),
    [
        pytest.param(13, 10, 1, id="near the limit, and above it at its peaks"),
        pytest.param(10, 10, 0, id="never above it"),
        pytest.param(13, 9, 0, id="barely into the margin"),
        pytest.param(13, 8, 0, id="below the margin"),
    ],
)
def test_a_node_at_risk_is_relieved_before_it_is_overloaded(earlier, now, moves):
    """The two were busy in turns, so the node itself has never been above the limit."""
    pool = [node("a"), node("b"), busy("db", "a", mobility="Never"), busy("w", "a")]
    outcome = replayed(pool, ONLY_OVERLOAD, 300, db=[earlier, 1, now, now], w=[0.1, 4, 4, 4])
    assert [move.reason for move in outcome.moves] == ["Overload"] * moves
    assert outcome.overloaded_node_minutes(90) == 0


@pytest.mark.parametrize(("samples", "moves"), [(5, 0), (7, 1)])
def test_a_short_spike_on_a_node_at_risk_moves_nothing(samples, moves):
    pool = [node("a"), node("b"), busy("db", "a", mobility="Never"), busy("w", "a")]
    db = [13] * 15 + [9] * 200 + [10] * samples + [9] * 9
    assert len(replayed(pool, ONLY_OVERLOAD, 10, db=db, w=[0.1] * 30 + [4] * (len(db) - 30)).moves) == moves


def test_a_proposal_for_a_node_at_risk_outlasts_a_low_sample():
    world = World(node("a"), node("b"), policy(mode="Recommend", holdSeconds=60, floorPercent=100))
    world.apply(workload("db", "a", cpu=16, used=None, mobility="Never"), workload("w", "a", cpu=16, used=None))

    def phases(seconds, db, w=4):
        world.now += seconds
        world.apply(report("a", (db + w, 8), world.now, db=(db, 4), w=(w, 4)))
        return [migration.phase for migration in world.tick().history.values()]

    assert phases(0, 13, 0.1) + phases(300, 9.2) + phases(300, 10) == []
    assert phases(60, 10) == phases(30, 8) == ["Proposed"]
    assert message(world.policy, "Balanced").startswith("a is at risk of passing overloadPercent (90). Rebalancing")
    assert phases(1800, 8) == ["Expired"]


def test_an_overload_that_no_move_helps_is_not_called_an_imbalance():
    pool = [node("a"), node("b"), busy("db", "a", 15.5, mobility="Never"), busy("w", "a", 0.1)]
    assert "w stays on a: no move of it reduces the overload enough" in plan_of(pool, ONLY_OVERLOAD).balance.message


@pytest.mark.parametrize(("batch", "target"), [([12, 0, 0], "c"), ([0, 0, 0], "b")])
def test_a_target_that_was_busy_lately_is_avoided(batch, target):
    fixed = [busy(name, on, mobility="Never") for name, on in (("db", "a"), ("batch", "b"), ("web", "c"))]
    pool = [node("a"), node("b"), node("c"), fixed, busy("w", "a")]
    outcome = replayed(pool, ONLY_OVERLOAD, HOUR, db=[1, 1, 12], batch=batch, web=[5] * 3, w=[4] * 3)
    assert [move.target for move in outcome.moves] == [target]


@pytest.mark.parametrize(
    ("cores", "test", "moved"),
    [
        pytest.param(1, {}, ["prod"], id="equals: the best move"),
        pytest.param(2, {"priority": -1}, ["test1"], id="one lower will do"),
        pytest.param(1, {"priority": -1}, ["test1", "test2"], id="two lower will do"),
        pytest.param(0.5, {"priority": -1}, ["prod"], id="the lower ones will not do"),
    ],
)
def test_the_least_important_workloads_that_end_the_overload_move(cores, test, moved):
    rest = busy("rest", "a", 16 - 6 - 2 * cores, mobility="Never")
    tests = several("test", 2, "a", cpu=4, used=(cores, 4), **test)
    planned = plan_of(node("a"), node("b"), rest, busy("prod", "a", 6), tests, ONLY_OVERLOAD)
    assert [name for name, *_ in routes(planned)] == moved


def test_a_workload_that_needs_approval_stays_if_another_will_do():
    pool = [
        busy("rest", "a", 8, mobility="Never"),
        busy("ask", "a", 6, approval="Required"),
        busy("w", "a", 2, priority=9),
    ]
    assert routes(plan_of(node("a"), node("b"), pool, ONLY_OVERLOAD)) == [("w", "a", "b")]


def crowded(**small):
    """a has two large workloads. b and c each have 8 cores in use, and so cannot take one as they are."""
    large = [busy("large1", "a", 8), busy("large2", "a", 9)]
    rest = [busy("rest-b", "b", 4, mobility="Never"), busy("rest-c", "c", 8, mobility="Never")]
    return [node("a"), node("b"), node("c"), large, rest, busy("small", "b", 4, **small)]


def test_another_workload_makes_way_for_one_that_fits_nowhere():
    first, second = plan_of(crowded(), ONLY_OVERLOAD).moves
    assert (first.workload, first.target, first.reason) == ("small", "c", "Overload")
    assert first.expected.summary.startswith("Frees capacity on b to end an overload: b CPU 50% -> 25%")
    assert (second.workload, second.target, second.after) == ("large1", "b", ("small",))


def test_none_makes_way_if_it_may_not_move_or_the_budget_is_too_small():
    assert routes(plan_of(crowded(rebalance=False), ONLY_OVERLOAD)) == []
    assert routes(plan_of(crowded(), policy(thresholdPercent=100, maxMoves=1))) == []


def test_the_way_is_made_once_the_overload_shows_in_the_smoothed_load_and_both_moves_run():
    steps = {"large1": [0.1] + [8] * 9, "large2": [9] * 10, "small": [4] * 10, "rest-b": [4] * 10, "rest-c": [8] * 10}
    first, second = made(replayed(crowded(), ONLY_OVERLOAD, 600, **steps))
    assert (first[:2], second[:2], first[2]) == (
        ("small", "c"),
        ("large1", "b"),
        1200,
    )  # the third sample: 78% of the step


def test_noise_moves_nothing_where_all_nodes_are_near_the_limit():
    pool = [[node(name), several(name, 8, name, cpu=4)] for name in "abc"]
    noise = np.random.default_rng(0).uniform(-0.6, 0.6, (3, 8, 100))
    noise -= np.maximum(noise.sum(axis=1, keepdims=True) - 0.9, 0) / 8  # No node is ever overloaded.
    cpu = {f"{name}{n + 1}": 1.68 + noise[row, n] for row, name in enumerate("abc") for n in range(8)}
    assert replayed(pool, policy(holdSeconds=60), 300, **cpu).moves == ()


@pytest.mark.parametrize(("resources", "moves"), [(["cpu"], 1), (["memory"], 0), ([], 0)])
def test_only_balanced_resources_put_a_node_at_risk(resources, moves):
    pool = [node("a"), node("b"), busy("db", "a", mobility="Never"), busy("w", "a")]
    settings = policy(thresholdPercent=100, resources=resources)
    assert len(replayed(pool, settings, 300, db=[13, 1, 10, 10], w=[0.1, 4, 4, 4]).moves) == moves
