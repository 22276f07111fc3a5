"""No move is made that the plan's result does not need. Results are worked out here from the sizes alone."""

import random
from itertools import combinations

import numpy as np
import pytest

from tests.support.builders import NOW, node, plan_of, policy, pool_of, routes, several, workload
from tests.support.seed_ranges import seed_range
from trimtab.planning.goals import goal_named, purpose_of
from trimtab.planning.goals.needless import NeedlessMoves
from trimtab.planning.goals.stabilisation import StabilisationWindow
from trimtab.planning.state.state import State


def test_nothing_goes_onto_the_fullest_node_for_the_same_loads():
    nodes = [node(name, 32, 100) for name in "abc"]
    plan = plan_of(nodes, several("v", 6, "a", 15), workload("b0", "b", 12), workload("c0", "c", 12))
    assert sorted(route[1:] for route in routes(plan)) == [("a", "b"), ("a", "b"), ("a", "c"), ("a", "c")]
    assert plan.imbalance_after == pytest.approx(0.12)


def shortened(guests, *moves, first=0):
    """What is left of a plan of (goal, workload, target) on the nodes a to d."""
    pool = pool_of([node(name, 32, 100) for name in "abcd"], guests, policy())
    state, window = State(pool.snapshot(NOW), pool.policy, NOW), StabilisationWindow(None, 0, NOW)
    goals = [goal_named(name)(state, window) for name in ("Overload", "Overcommit", "Imbalance")]
    for goal, name, target in moves:
        state.apply(state.step([state.workloads.index[name]], "abcd".index(target), purpose_of(goal, pool.policy)))
    NeedlessMoves(state, first, goals, lambda goal, added: goal.shortfall(added)).remove()
    return [(s.purpose.goal, state.workloads.names[s.workloads[0]], "abcd"[s.targets[0]]) for s in state.steps]


def sized(*names, **spec):
    """The workload a30 is on a, and has 30 GiB."""
    return [workload(name, name[0], int(name[1:]), **spec) for name in names]


SMALL, LARGE = ("Overload", "a4", "b"), ("Imbalance", "a41", "d")


def test_an_overload_move_goes_if_a_later_one_ends_the_overload():
    assert shortened(sized("a4", "a41", "a47", "b48", "c44", "d2"), SMALL, LARGE) == [LARGE]


def test_it_stays_if_the_later_one_is_of_a_later_tier():
    """That one may have to wait for a window or a person."""
    assert shortened(sized("a4", "a41", "a47", "b48", "c44", "d2"), SMALL, LARGE, first=1) == [SMALL, LARGE]


def test_a_move_stays_that_keeps_its_source_within_the_overcommit_limit():
    pool = sized("a4", "a41", "a47", "b48", "c44", "d2"), workload("idle", "a", 52, used=(0, 0))
    assert shortened(pool, SMALL, LARGE) == [SMALL, LARGE]


@pytest.mark.parametrize("goal", ["Overload", "Imbalance", "Rule"])
def test_one_move_takes_the_place_of_a_chain(goal):
    pool = sized("a30", "a32", "a33", "b30", "b10", "d40")
    assert shortened(pool, (goal, "a30", "b"), ("Imbalance", "b30", "c"), first=int(goal == "Rule")) == [
        (goal, "a30", "c")
    ]


@pytest.mark.parametrize(
    ("spec", "merged"), [({}, True), ({"mobility": "Never"}, False), ({"priority": 1}, False)], ids=str
)
def test_one_move_takes_the_place_of_two_smaller_ones(spec, merged):
    pool = sized("a10", "a20", "a15", "c35", "d35"), workload("one", "a", 30, used=("200m", 30), **spec)
    moves = [("Imbalance", "a10", "b"), ("Imbalance", "a20", "b")]
    assert shortened(pool, *moves) == ([("Imbalance", "one", "b")] if merged else moves)


@pytest.mark.parametrize("seed", [*seed_range(70, quick=25), 76, 105, 156])
def test_no_move_can_be_left_out_and_no_two_can_be_made_as_one(seed):
    rng, count = random.Random(seed), 3 + seed % 4
    loads, homes, totals = [], [], np.zeros((count, 2))
    for home in range(count):  # Few sizes make many ties. Half of the pool stays free, so it never lacks headroom.
        most = rng.choice([88, 99]) if home < count // 3 else rng.choice([10, 25, 35])
        while totals[home, 1] + (memory := rng.choice([3, 3, 6, 12])) <= most:
            loads.append(np.array([memory * rng.choice([0, 0.5]), memory]))
            homes.append(home)
            totals[home] += loads[-1]
    plan = plan_of(
        [node(f"{n}", 100, 100) for n in range(count)],
        [workload(f"{w}", f"{homes[w]}", int(load[1]), 8, load.tolist()) for w, load in enumerate(loads)],
        policy(thresholdPercent=rng.choice([0, 4, 20]), maxMoves=rng.choice([4, 10])),
    )
    moves = {int(name): int(target) for name, _, target in routes(plan)}

    def result(moves):
        after = np.zeros((count, 2))
        np.add.at(after, [moves.get(w, home) for w, home in enumerate(homes)], loads)
        return after

    def faults(after):
        return np.array([np.maximum(after - 90, 0).sum(), (after**2).sum(), np.ptp(after, axis=0).max()])

    planned = result(moves)
    assert moves
    for one in moves:
        assert (faults(result({w: to for w, to in moves.items() if w != one})) > faults(planned)).any(), one
    for pair in combinations(moves, 2):
        rest = {w: to for w, to in moves.items() if w not in pair}
        singles = ({w: moves[each]} for w in range(len(loads)) for each in pair if w not in rest)
        assert not any((result(rest | single) == planned).all() for single in singles), pair
