"""A pool in Auto, with workloads whose moves wait for a person."""

import pytest

from tests.support.builders import (
    draining,
    fixed,
    migration,
    node,
    plan_of,
    policy,
    routes,
    rule,
    several,
    workload,
)
from tests.support.explanations import why
from tests.support.world import World, message, reason


def asking(name, on, memory=4, **spec):
    return workload(name, on, memory, approval="Required", **spec)


def approve(world):
    for each in world.migrations("Proposed"):
        world.edit("Migration", each.name, approved=True)
    return world.settle()


HOT = [node("a"), node("b"), fixed("a", 36), asking("db", "a", 24)]


def test_the_move_waits_says_so_and_runs_once_approved():
    world = World(policy(), HOT).settle()
    [move] = world.migrations()
    assert (move.phase, reason(move)) == ("Proposed", "AwaitingApproval")
    assert "db has approval Required" in message(move)
    assert reason(world.policy, "Balanced") == "AwaitingApproval"
    assert "db has approval Required, so its move waits" in message(world.policy, "Balanced")
    written = len(world.writes)
    assert len(world.tick(60).writes) == written
    assert approve(world).moves() == [("db", "a", "b")]
    assert world.where("db") == "b"


def test_a_person_s_own_move_needs_none():
    assert World(policy(resources=[]), HOT, migration("m", "db", target="b")).settle().where("db") == "b"


def test_an_override_asks_for_it_and_its_removal_lets_the_move_run():
    settings = policy()
    settings["spec"]["overrides"] = {"workloads": [{"selector": {}, "approval": "Required"}]}
    world = World(settings, HOT[:3], workload("db", "a", 24)).settle()
    assert world.where("db") == "a"
    world.apply(policy())
    assert world.settle().moves() == world.moves("Succeeded") == [("db", "a", "b")]


def test_a_proposal_gives_way_to_a_workload_that_can_do_the_job_by_itself():
    pool = [node("a"), node("b"), fixed("a", 12), asking("db", "a", 24), workload("test", "a", 24, lockedBy="backup")]
    world = World(policy(), pool).settle()
    assert world.moves() == [("db", "a", "b")]
    world.edit("ComputeWorkload", "test", locked_by=None)
    assert (world.settle().moves("Succeeded"), world.moves("Proposed")) == ([("test", "a", "b")], [])


def test_a_waiting_proposal_takes_neither_the_budget_nor_a_slot():
    world = World(policy(maxMoves=1, maxMovesPerHour=2, migrations={"maxConcurrent": 1}), HOT).settle()
    [waiting] = world.migrations("Proposed")
    world.apply(node("c"), node("d"), fixed("c", 36), workload("test", "c", 24, nodes={"except": ["b"]}))
    assert world.settle().moves("Succeeded") == [("test", "c", "d")]
    assert [each.name for each in world.migrations("Proposed")] == [waiting.name]


def test_no_half_of_a_swap_runs_by_itself():
    guests = [asking("db", "a", 30), fixed("a", 26), workload("test", "b", 8), fixed("b", 16)]
    assert World(policy(), node("a"), node("b"), guests).settle().moves("Succeeded") == []


def test_a_bundle_waits_as_a_whole_and_the_rest_of_the_drain_goes_on():
    guests = [asking("db", "a"), workload("app", "a"), several("t", 3, "a"), rule("r", "Together", ["db", "app"])]
    world = World(policy(resources=[], migrations={"maxConcurrent": 2}), draining("a"), node("b"), guests).settle()
    assert world.on("a") == ["app", "db"]
    assert {reason(each) for each in world.migrations("Proposed")} == {"AwaitingApproval"}
    assert reason(world.node("a"), "Drained") == "AwaitingApproval"
    assert "db has approval Required" in message(world.node("a"), "Drained")
    assert reason(approve(world).node("a"), "Drained") == "Empty"


def test_a_drain_names_the_bystander_that_it_waits_for():
    pool = [draining("a"), node("b"), node("c"), workload("w", "a", 50), asking("db", "b", 30), fixed("c", 24)]
    world = World(policy(resources=[]), pool).settle()
    assert "db has approval Required" in message(world.node("a"), "Drained")
    assert approve(world).on("a") == []


@pytest.mark.parametrize("later", [draining("c"), node("c", 16, 44)], ids=["a drain", "an overload"])
def test_no_move_counts_on_the_node_that_a_waiting_repair_would_leave(later):
    pool = [node("a"), node("b"), asking("db", "a", 40), rule("r", "OnNodes", ["db"], ["b"])]
    world = World(policy(), pool).settle()
    assert "db has approval Required" in message(world.objects["PlacementRule", "r"], "Satisfied")
    world.apply(later, node("d"), fixed("d", 12), workload("test", "c", 30), fixed("c", 12))
    assert world.settle().where("test") == "d"


def test_nor_on_a_repair_that_waits_for_that_one():
    guests = [
        asking("db", "a", 40),
        workload("app", "c", 40),
        workload("test", "d", 30),
        fixed("d", 30),
        fixed("e", 24),
    ]
    rules = [rule("r", "OnNodes", ["db"], ["b"]), rule("s", "OnNodes", ["app"], ["a"])]
    nodes = [node("a"), node("b"), node("c"), node("d"), node("e")]
    assert World(policy(), nodes, guests, rules).settle().moves("Succeeded") == [("test", "d", "e")]


def test_consolidation_asks_once_for_a_whole_node():
    settings = policy()
    settings["spec"]["consolidation"] = {"enabled": True, "keepHeadroom": False}
    world = World(settings, node("a"), node("b"), asking("db", "a"), workload("test", "a"), fixed("b", 30)).settle()
    assert world.moves() == world.moves("Proposed") == [("db", "a", "b"), ("test", "a", "b")]
    assert approve(world).on("a") == []


def test_plan_and_why_say_it_before_anything_is_proposed():
    plan = plan_of(policy(), HOT)
    assert (routes(plan), plan.moves[0].needs_approval) == ([("db", "a", "b")], True)
    report = why("db", policy(), HOT)
    assert "ApprovalRequired" in [finding["reason"] for finding in report["state"]]
    assert "Once the operator proposes the move, run `trimtab approve db`." in report["remedies"]
