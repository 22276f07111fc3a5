"""A new constraint, rule type or goal is one class and one line, and a goal that fails takes no other with it."""

import gc
import json
import weakref
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from tests.planning.pools import generate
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
)
from tests.support.world import World, reason
from trimtab.api.migration import BALANCING, GoalName
from trimtab.api.reasons import Reason
from trimtab.planning.constraints import CONSTRAINTS
from trimtab.planning.constraints.base import Constraint
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.rules import RULE_TYPES
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.goals import GOALS
from trimtab.planning.goals.base import BalancingGoal
from trimtab.planning.goals.drain import Drain
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.goals.tier import Faults
from trimtab.planning.placement.capacity import capacity_for
from trimtab.planning.placement.placer import Placer
from trimtab.planning.planner import plan
from trimtab.planning.search.headroom import nodes_without_headroom, restart
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State


class NotOnB(Constraint):
    """It overrides only what it must, so every fast path has to come from the defaults."""

    remedies = {Reason.EXCLUDED: "Rename {nodes}."}  # noqa: RUF012

    def reject(self, group, nodes):
        return np.where(np.array(self.state.nodes.names)[nodes] == "b", Reason.EXCLUDED, 0).astype(np.int8)


def state_of(*manifests):
    pool = pool_of(*manifests)
    return State(pool.snapshot(NOW), pool.policy, NOW)


def arrivals(plan):
    return {move.target for move in plan.moves} | {placement.node for placement in plan.placements}


WANTING_B = {
    "placement": [node("a"), node("b"), fixed("a", 20), workload("new")],
    "drain": [draining("a"), node("b"), workload("w", "a")],
    "a bystander's move": [
        *(draining("a"), node("b", memory=10), node("c"), fixed("c", 40)),
        *(workload("w", "a", 20), workload("small", "c", 8)),
    ],
    "required rule": [node("a"), node("b"), several("w", 2, "a"), rule("r", "Apart", ["w1", "w2"])],
    "preferred rule": [node("a"), node("b"), workload("w", "a"), rule("r", "OnNodes", ["w"], ["b"], preferred=True)],
    "gathering": [
        *(node("a", memory=8), node("c", memory=8), node("b")),
        *(workload("x", "a", 6), workload("y", "c", 6), rule("r", "Together", ["x", "y"])),
    ],
    "overload": [node("a"), node("b"), several("w", 6, "a", 10), policy(thresholdPercent=100)],
    **{
        m: [node("a"), node("b"), several("w", 4, "a", 10), policy(method=m)]
        for m in ("Steady", "Exhaustive", "Topsis")
    },
}


@pytest.fixture(params=[False, True], ids=["quick", "costly"])
def register(request, monkeypatch):
    monkeypatch.setattr(NotOnB, "costly", request.param)
    return lambda: monkeypatch.setattr("trimtab.planning.constraints.fit.CONSTRAINTS", [*CONSTRAINTS, NotOnB])


@pytest.mark.parametrize("pool", WANTING_B.values(), ids=WANTING_B)
def test_no_search_skips_a_new_constraint(pool, register):
    assert "b" in arrivals(plan_of(pool))
    register()
    assert "b" not in arrivals(plan_of(pool))


def test_headroom_capacity_why_and_admission_ask_a_new_constraint(register, trimtab):
    pool = [node("a"), node("b"), workload("w", "a")]

    def answers():
        state = state_of(pool, workload("new"))
        why = json.loads(trimtab.run("why", "workload/w", "-f", "-", "-o", "json", stdin=pool).stdout)
        world = World(pool, migration("m", "w", target="b")).settle()
        copies = capacity_for(fit_for(state, PLACEMENT), state.workloads.index["new"]).of(1)
        return nodes_without_headroom(state), copies, len(why["refusals"]), world.objects["Migration", "m"].phase

    assert answers() == ([], 16, 0, "Succeeded")
    register()
    assert answers() == (["a"], 0, 1, "Proposed")


def test_a_new_rule_type_is_kept_repaired_and_reported(monkeypatch):
    class OnLastNode(Rule):
        @staticmethod
        def allowed_nodes(scope):
            return np.arange(len(scope.domain)) == len(scope.domain) - 1

    monkeypatch.setitem(RULE_TYPES, "Apart", OnLastNode)
    plan = plan_of(
        [node(name) for name in "abc"], workload("w", "a"), workload("new"), rule("r", "Apart", ["w", "new"])
    )
    assert (routes(plan), plan.placements[0].node) == ([("w", "a", "c")], "c")
    assert (plan.rules["r"].violations, plan.rules["r"].left) == (1, 0)


@pytest.mark.parametrize("seed", range(40))
def test_a_savepoint_and_the_headroom_check_leave_no_trace(seed):
    def reading():
        allocations, nodes = state.allocations, range(len(state.nodes))
        arrays = state.totals.table, state.at, state.also_at, state.claimed, allocations.pinned, allocations.gpus
        given = [allocations.of(w, n) for w in range(len(state.workloads)) for n in nodes]
        return [array.tolist() for array in arrays], given, state.steps.copy()

    state = state_of(generate(seed))
    before = reading()
    nodes_without_headroom(state)
    with state.savepoint():
        list(Placer(state).place_pending())
        restart(state, np.arange(len(state.nodes)) == 0)
    assert reading() == before


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_leaves_its_snapshot_to_no_garbage_collector(seed):
    """The operator collects seldom, and takes a snapshot of megabytes for each pass."""
    pool = pool_of(generate(seed))
    gc.disable()
    try:
        snapshot = replace(pool.snapshot(NOW))
        alive = weakref.ref(snapshot)
        plan(snapshot, pool.policy, NOW)
        del snapshot
        assert alive() is None
    finally:
        gc.enable()


BUSY = [
    *(draining("a"), node("b"), node("c"), node("d"), workload("leaves", "a")),
    *(several("apart", 2, "b"), rule("r", "Apart", ["apart1", "apart2"]), several("heavy", 6, "c", 10)),
]


@pytest.fixture
def breaking(monkeypatch):
    """Makes a goal's method fail after it has done its work."""
    monkeypatch.setattr(Faults, "__setitem__", dict.__setitem__)

    def breaking(goal, method):
        original = getattr(goal, method)

        def fail(*arguments):
            original(*arguments)
            raise KeyError(7)

        monkeypatch.setattr(goal, method, fail)

    return breaking


@pytest.mark.parametrize("method", ["__init__", "search"])
@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: goal.name)
def test_a_goal_that_fails_plans_nothing_and_the_others_go_on(goal, method, breaking):
    working = {move.goal for move in plan_of(BUSY).moves}
    assert working >= {"Drain", "Rule", "Overload"}
    breaking(goal, method)
    plan = plan_of(BUSY)
    assert list(plan.faults) == [goal.name]
    assert (
        {"Drain", "Rule", "Overload"} - {goal.name}
        <= {move.goal for move in plan.moves}
        <= {each.name for each in GOALS if each is not goal}
    )


@pytest.mark.parametrize(("goal", "method"), [(Drain, "summary"), (Drain, "blocked"), (Evenness, "hot_nodes")])
def test_a_fault_in_a_goals_explanations_stops_no_plan(goal, method, breaking):
    pool = BUSY if goal is Drain else [node("a"), node("b"), fixed("a", 50)]
    moves = routes(plan_of(pool))
    breaking(goal, method)
    assert (routes(plan := plan_of(pool)), list(plan.faults)) == (moves, [goal.name])


def test_the_api_knows_the_same_goals():
    assert {"Manual", *(goal.name for goal in GOALS)} == set(get_args(GoalName))
    assert {goal.name for goal in GOALS if issubclass(goal, BalancingGoal)} == set(BALANCING)


def test_a_fault_shows_in_the_statuses_until_it_ends(breaking, monkeypatch):
    search = Drain.search
    breaking(Drain, "search")
    world = World(BUSY, policy()).settle()
    degraded = world.objects["SchedulingPolicy", "default"].status.condition("Degraded")
    assert (degraded.status, degraded.reason) == ("True", "PlannerFault")
    assert "The search for Drain moves failed: KeyError(7)." in degraded.message
    assert (reason(world.node("a"), "Drained"), reason(world.node("b"), "Ready")) == ("PlannerFault", "Active")
    assert "Rule" in {migration.spec.reason for migration in world.of_kind("Migration")}
    monkeypatch.setattr(Drain, "search", search)
    world.settle()
    assert world.objects["SchedulingPolicy", "default"].status.condition("Degraded") is None
    assert "Drain" in {migration.spec.reason for migration in world.of_kind("Migration")}


def test_a_goal_that_fails_keeps_its_proposals(breaking):
    world = World(BUSY, policy(mode="Recommend")).settle()
    before = {migration.name: migration.phase for migration in world.of_kind("Migration")}
    breaking(Drain, "still_needed")
    assert {migration.name: migration.phase for migration in world.settle().of_kind("Migration")} == before
    assert world.objects["SchedulingPolicy", "default"].status.condition("Degraded")


def test_the_command_prints_the_rest_of_the_plan_and_fails(breaking, trimtab):
    breaking(Drain, "search")
    result = trimtab.run("plan", "-f", "-", "--check", stdin=BUSY)
    assert (result.exit_code, "Rule r" in result.stdout, "Check passed" in result.output) == (2, True, False)
    assert "default: The search for Drain moves failed: KeyError(7)." in result.stderr
