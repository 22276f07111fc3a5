"""A RollingMaintenance from its start to its end. `tests/planning/test_tour.py` judges the moves that it plans."""

from collections import Counter

import pytest

from tests.support.builders import (
    NOW,
    fixed,
    maintenance,
    migration,
    node,
    policy,
    pool_of,
    report,
    resource,
    rule,
    several,
    workload,
)
from tests.support.world import World, message, reason
from trimtab.reconcile import reconciler
from trimtab.reconcile.takeover import write_term
from trimtab.views.requests import preview_tour

KIND = "RollingMaintenance"
POOL = [
    *map(node, "abc"),
    *several("a", 4, "a", 8),
    *several("b", 5, "b", 8),
    *several("c", 6, "c", 8),
]


def tour(world, name="tour"):
    return world.objects[KIND, name]


def state(world, name="tour"):
    return tour(world, name).status.phase, reason(tour(world, name))


def ready(world):
    return list(tour(world).status.ready_nodes)


def finish_work(world):
    world.edit(KIND, "tour", done=(*tour(world).spec.done, *ready(world)))


def places(world):
    return {w.name: w.node_name for w in world.of_kind("ComputeWorkload")}


def go_through(world, staying=()):
    """Return the nodes of each step."""
    steps = []
    while ready(world.settle()):
        steps.append(tuple(ready(world)))
        assert {name for each in steps[-1] for name in world.on(each)} <= set(staying)
        finish_work(world)
    return steps


@pytest.mark.parametrize("returning", [False, True])
@pytest.mark.parametrize("restarts", [False, True], ids=["", "restarted after every write"])
def test_the_operator_makes_the_moves_of_the_preview_and_writes_no_spec(returning, restarts):
    body = maintenance(returnWorkloads=returning)
    planned = preview_tour(pool_of(POOL, policy(holdSeconds=60)), resource(body), NOW)
    world = World(POOL, policy(holdSeconds=60), body)
    before, nodes = places(world), [n.spec for n in world.of_kind("ComputeNode")]
    if restarts:
        world.passes = restarting(world)
    assert go_through(world) == [step.nodes for step in planned.steps if step.nodes]
    assert Counter(world.moves("Succeeded")) == Counter((m.workload, m.source, m.target) for m in planned.moves)
    assert (state(world), tour(world).status.progress) == (("Succeeded", "Succeeded"), "3/3")
    assert (places(world) == before) == returning
    assert {m.spec.maintenance_name for m in world.migrations()} == {"tour"}
    assert [n.spec for n in world.of_kind("ComputeNode")] == nodes
    assert {reason(n) for n in world.tick().of_kind("ComputeNode")} == {"Active"}


def restarting(world):
    def passes():
        for writes in World.passes(world):
            yield writes
            if any(write.resource.kind == KIND for write in writes):
                world.restart()

    return passes


def test_a_node_that_is_ready_takes_no_workload_and_rebalancing_waits():
    world = World(POOL, node("d"), fixed("d", 56), policy(), maintenance("a", "b")).settle()
    assert (ready(world), reason(tour(world), "ReadyForWork")) == (["a"], "ReadyForWork")
    assert (reason(world.node("a")), reason(world.node("a"), "Drained")) == ("Draining", "Empty")
    world.apply(workload("new", memory=1))
    assert world.settle().where("new") not in ("a", None)
    assert reason(world.policy, "Balanced") == "MaintenanceUnderWay"


def test_balancing_proposals_give_way_and_overload_is_still_relieved():
    pool = [*map(node, "abcd"), *several("b", 6, "b", 8), workload("a1", "a")]
    world = World(pool, policy(mode="Recommend")).tick()
    assert {m.goal for m in world.migrations("Proposed")} == {"Imbalance"}
    world.apply(maintenance("a", approved=True))
    assert (ready(world.settle()), world.migrations("Proposed")) == (["a"], [])
    world.apply(workload("b7", "b", 12))
    assert {(m.goal, reason(m)) for m in world.tick().migrations("Proposed")} == {("Overload", "AwaitingApproval")}


def test_a_workload_that_appears_on_a_ready_node_withdraws_the_offer_until_it_has_left():
    world = World(POOL, policy(), maintenance("a")).settle()
    world.apply(workload("late", "a"))
    assert (ready(world.tick()), ready(world.settle())) == ([], ["a"])


def test_in_recommend_it_moves_once_it_is_approved_and_approves_no_other_drain():
    world = World(POOL, node("d", state="Draining"), workload("d1", "d"), policy(mode="Recommend"), maintenance("a"))
    assert (state(world.settle()), world.moves("Succeeded")) == (("Running", "AwaitingApproval"), [])
    world.edit(KIND, "tour", approved=True)
    assert (ready(world.settle()), world.where("d1")) == (["a"], "d")


def test_it_waits_for_a_sample_from_after_the_node_has_stayed_online():
    def sample(world):
        world.apply(report("a", (0, 1), world.now))
        return state(world.settle())[1]

    world = World(POOL, policy(), maintenance("a", minReadySeconds=30))
    finish_work(world.settle())
    assert sample(world) == "ComingBack"
    world.tick(10).edit("ComputeNode", "a", availability="Offline")  # The reboot begins late.
    world.tick(100).edit("ComputeNode", "a", availability="Maintenance")
    assert sample(world.tick(100)) == "ComingBack"
    world.edit("ComputeNode", "a", availability="Online")
    assert sample(world.tick().tick(29)) == "ComingBack"
    assert state(world.tick(60))[1] == "ComingBack"
    assert sample(world) == "Succeeded"


@pytest.mark.parametrize("remedy", ["it comes back", "skip"])
def test_it_stops_if_a_node_does_not_come_back(remedy):
    world = World(POOL, node("d"), policy(), maintenance("a", "b", onlineTimeoutSeconds=600)).settle()
    world.edit("ComputeNode", "a", availability="Offline")
    assert ready(world.tick(5000)) == ["a"]  # The work may take any time.
    finish_work(world)
    assert state(world.tick().tick(599)) == ("Running", "ComingBack")
    assert (state(world.tick(1)), reason(tour(world), "Stalled")) == (("Stopped", "NodeNotBack"), "NodeNotBack")
    if remedy == "skip":
        world.edit(KIND, "tour", skip=("a",))
    else:
        world.edit("ComputeNode", "a", availability="Online")
    assert (go_through(world), state(world)[0]) == ([("b",)], "Succeeded")


def test_it_stops_when_another_node_goes_offline_but_not_for_one_that_was():
    world = World(POOL, node("d", availability="Offline"), node("e"), policy(), maintenance("a", "d")).tick()
    assert world.migrations("Admitted")
    world.edit("ComputeNode", "c", availability="Offline")
    assert (state(world.tick()), world.migrations("Proposed", "Admitted")) == (("Stopped", "NodeOffline"), [])
    assert message(tour(world)).startswith("c went Offline")
    world.edit("ComputeNode", "c", availability="Online")
    assert go_through(world) == [("a",)]
    assert message(tour(world)) == "1 node is done. Skipped: d."


def test_it_stops_when_moves_keep_failing_until_a_person_resumes_it():
    world = World(POOL, policy(migrations={"haltAfterFailures": 3}), maintenance(approved=True))
    assert state(world.settle(lambda _: "Failed")) == ("Stopped", "MovesFailing")
    assert (state(world.tick(5000)), world.migrations("Proposed", "Admitted")) == (("Stopped", "MovesFailing"), [])
    for paused in (True, False):
        world.edit(KIND, "tour", paused=paused)
    assert (len(go_through(world)), state(world)[0]) == (3, "Succeeded")


def test_a_pause_withdraws_moves_and_keeps_the_node_closed():
    world = World(POOL, policy(), maintenance("a")).tick()
    world.edit(KIND, "tour", paused=True)
    assert (state(world.settle()), world.moves("Succeeded")) == (("Paused", "Paused"), [])
    assert reason(world.node("a")) == "Cordoned"
    world.edit(KIND, "tour", paused=False)
    assert go_through(world) == [("a",)]


@pytest.mark.parametrize("how", ["cancel", "delete"])
def test_its_end_opens_the_node_and_no_cooldown_keeps_the_pool_from_recovering(how):
    world = World([*map(node, "ab"), fixed("b", 24), workload("w", "a", 24)], policy(), maintenance("a")).settle()
    world.edit(KIND, "tour", cancel=True) if how == "cancel" else world.delete(KIND, "tour")
    assert (world.settle().where("w"), reason(world.node("a"))) == ("a", "Active")
    if how == "cancel":
        world.edit(KIND, "tour", cancel=False)
        assert state(world.tick()) == ("Cancelled", "Cancelled")


def test_a_blocker_on_a_later_node_is_named_before_anything_moves_and_can_be_left():
    world = World(POOL, fixed("c", 1), policy(holdSeconds=60), maintenance()).settle()
    assert (state(world), world.moves()) == (("Blocked", "Blocked"), [])
    assert [(each.workload, each.reason) for each in tour(world).status.blockers] == [("fixed-c", "MobilityNever")]
    world.apply(maintenance(leave={"names": ["fixed-c", "a1"]}))
    assert (len(go_through(world, ["fixed-c", "a1"])), state(world)[0]) == (3, "Succeeded")
    assert (world.where("a1"), tour(world).status.blockers) == ("a", ())


def test_a_list_that_a_single_drain_has_left_on_the_node_keeps_no_workload_there():
    world = World(POOL, node("a", leave={"names": ["a1"]}), policy(), maintenance("a")).settle()
    assert (ready(world), world.on("a")) == (["a"], [])


def test_it_waits_for_a_lock_instead_of_stalling():
    world = World(POOL, workload("backup", "a", 1, lockedBy="vzdump"), policy(), maintenance("a")).settle()
    assert (state(world), message(tour(world))) == (("Running", "Draining"), "Draining a. Waiting for backup.")
    world.edit("ComputeWorkload", "backup", locked_by=None)
    assert ready(world.settle()) == ["a"]


def test_it_plans_again_for_a_new_node_and_a_new_blocker():
    world = World(POOL, policy(), maintenance()).settle()
    world.apply(node("d"), workload("d1", "d"), fixed("c", 1))
    assert (go_through(world), state(world)) == ([("a",)], ("Blocked", "Blocked"))
    world.delete("ComputeWorkload", "fixed-c")
    assert sorted(go_through(world)) == [("b",), ("c",), ("d",)]


def test_a_node_that_is_done_before_its_turn_is_not_drained():
    world = World(POOL, policy(), maintenance(done=["b"]))
    assert (sorted(go_through(world)), tour(world).status.progress) == ([("a",), ("c",)], "3/3")


def test_a_workload_that_cannot_return_is_named_at_the_end():
    world = World(POOL, policy(holdSeconds=60), maintenance("a", returnWorkloads=True)).settle()
    world.apply(rule("off-a", "OffNodes", ["a1"], ["a"]))
    go_through(world)
    assert (world.on("a"), message(tour(world))) == (["a2", "a3", "a4"], "1 node is done. Could not return: a1.")
    assert tour(world).status.blockers[0].message == "a1 cannot return to a: that node would break a required rule."


def test_a_workload_does_not_return_to_the_home_of_an_earlier_drain():
    world = World(POOL, node("d", state="Draining"), workload("d1", "d"), policy(resources=[])).settle()
    world.tick(100).edit("ComputeNode", "d", state="Active")
    before = places(world)
    world.apply(maintenance("a", "b", "c", returnWorkloads=True))
    go_through(world)
    assert places(world) == before


def test_one_runs_at_a_time_and_a_wrong_one_stops_no_other():
    world = World(POOL, policy(), maintenance("z", name="typo"), maintenance(name="empty", nodes={})).tick()
    world.apply(maintenance("a"))
    world.tick(1).apply(maintenance("b", name="next"))
    assert (ready(world.settle()), state(world, "next")) == (["a"], ("Pending", "Queued"))
    assert (state(world, "typo"), state(world, "empty")) == (("Pending", "UnknownNode"), ("Pending", "InvalidSpec"))
    finish_work(world)
    assert tour(world.settle(), "next").status.ready_nodes == ("b",)


def test_the_mode_paused_begins_nothing():
    world = World(POOL, policy(mode="Paused"), maintenance(approved=True)).settle()
    assert (state(world), {reason(n) for n in world.of_kind("ComputeNode")}) == (("Paused", "Paused"), {"Active"})


def test_a_fault_in_planning_the_tour_is_reported_and_stops_no_other_move(monkeypatch):
    monkeypatch.setattr(reconciler, "plan_tour", lambda *_: 1 / 0)
    world = World(POOL, node("d", state="Draining"), workload("d1", "d"), policy(), maintenance("a")).settle()
    assert (state(world), world.on("d")) == (("Blocked", "PlannerFault"), [])


@pytest.mark.parametrize("change", [{"paused": True}, {"done": ("a",), "min_ready_seconds": 60}])
def test_a_node_that_is_out_takes_not_even_a_workload_that_allows_cordons(change):
    world = World(node("a"), node("b", memory=8), policy(), maintenance("a")).settle()
    world.edit(KIND, "tour", **change)
    world.tick().apply(workload("new", memory=32, nodes={"allowCordoned": True}))
    assert world.tick().where("new") is None
    world.edit(KIND, "tour", cancel=True)
    assert world.tick().where("new") == "a"


@pytest.mark.parametrize("state", ["Active", "Cordoned", "Draining"])
def test_a_node_that_has_its_turn_is_rejected_for_the_maintenance_whatever_its_own_state(state):
    world = World(node("a", state=state), node("b", memory=8), policy(), maintenance("a")).settle()
    world.edit(KIND, "tour", paused=True)
    world.tick().apply(workload("new", memory=32))
    assert "1 is in maintenance" in world.tick().workload("new").status.condition("Ready").message


def test_a_parked_workload_blocks_no_tour():
    parked = workload("off", "a", state="Stopped", mobility="Never", labels={"trimtab.dev/parked": "true"})
    assert len(go_through(World(POOL, parked, policy(), maintenance()), ["off"])) == 3


def test_a_node_is_not_offered_while_all_workloads_are_being_deleted():
    world = World(node("a"), node("b"), workload("w", "a"), policy(mode="Recommend"), maintenance("a")).tick()
    stored = world.workload("w")
    world.pool.put(stored.replace(metadata=stored.metadata.replace(resource_version="1")))
    world.delete("ComputeWorkload", "w")
    assert (ready(world.tick()), ready(world.tick(6))) == ([], ["a"])


def test_a_node_is_not_offered_before_the_last_departure_is_stored():
    world = World(node("a"), node("b"), workload("w", "a"), policy(), maintenance("a")).tick()
    world.set_phase(*world.migrations("Admitted"), "Succeeded")
    departure = world.reconciler.decide(world.now)
    assert ready(world.tick()) == []
    for write in departure:
        world.commit(write)
    assert ready(world.tick()) == ["a"]


def test_a_new_leader_outdates_the_late_writes_of_an_open_maintenance():
    world = World(POOL, maintenance(), maintenance(name="over", cancel=True)).tick()
    written = [write.resource for write in write_term(world.pool, "2", world.now) if write.resource.kind == KIND]
    assert [(each.name, each.status.term) for each in written] == [("tour", "2")]


def test_a_proposal_that_comes_to_need_another_move_first_is_made_anew():
    world = World(node("a"), node("b"), node("c", memory=16), workload("big", "a", 48), policy(mode="Recommend"))
    world.apply(workload("small", "b", 8), maintenance("a"))
    assert world.tick().moves("Proposed") == [("big", "a", "b")]
    world.apply(fixed("b", 12))
    moves = {move.spec.workload: move for move in world.tick().migrations("Proposed")}
    assert moves["big"].spec.after == (moves["small"].name,)
    world.edit(KIND, "tour", approved=True)
    assert ready(world.settle()) == ["a"]


def test_a_step_does_not_begin_while_its_moves_fit_only_at_the_lower_reading():
    def sample(world, **used):
        world.apply(report(name, (1, gib), world.now) for name, gib in used.items())
        return world.tick()

    guests = workload("big", "a", 30), workload("new", "c", 20)
    world = World(
        node("a"), node("b"), node("c", memory=20), guests, policy(resources=[]), migration("m", "new", "c", "b")
    )
    sample(world, a=30, b=0, c=20).settle().tick(10)
    sample(world, a=30, b=20, c=0).apply(maintenance("a"))
    assert (state(world.tick()), world.moves("Proposed")) == (("Pending", "Settling"), [])
    assert ready(sample(world.tick(300), a=30, b=20, c=0).settle()) == ["a"]


def test_a_node_is_not_offered_on_a_stale_sample():
    world = World(node("a"), node("b"), report("a", (3, 40), NOW - 5000), policy(), maintenance("a")).settle()
    assert (ready(world), message(tour(world))) == ([], "Draining a. There is no fresh usage sample of a.")
    world.apply(report("a", (0, 1), world.now))
    assert (ready(world.tick()), ready(world.tick(5000))) == (["a"], ["a"])


@pytest.mark.parametrize("remedy", [report("a", (0, 1), NOW), maintenance("a", leave={"names": ["vm"]})])
def test_a_node_is_not_offered_while_it_reports_a_workload_that_has_no_object(remedy):
    world = World(node("a"), node("b"), report("a", (3, 40), NOW, vm=(1, 30)), policy(), maintenance("a")).settle()
    assert (ready(world), message(tour(world))) == ([], "Draining a. Waiting for vm.")
    assert [each.reason for each in tour(world).status.blockers] == ["NoComputeWorkload"]
    world.apply(remedy)
    assert (ready(world.tick()), any("Ignored" in str(write.resource.status) for write in world.writes)) == (
        ["a"],
        False,
    )


def test_it_names_the_node_whose_sample_it_waits_for():
    world = World(node("a"), node("b"), workload("w", "a"), report("b", (3, 4), NOW - 5000), maintenance("a")).tick()
    assert state(world) == ("Pending", "Settling")
    assert message(tour(world)).endswith("There is no fresh usage sample of b.")


def test_a_pool_that_never_comes_to_rest_does_not_hide_a_lack_of_capacity():
    pool = [node("a"), node("b", memory=8), node("c", memory=8), workload("big", "a", 32), workload("w", "b")]
    world = World(pool, migration("m", "w", "b", "c")).tick()
    world.set_phase(*world.migrations("Admitted"), "Running")
    world.apply(maintenance("a"))
    assert (state(world.tick().tick(599)), state(world.tick(1))) == (("Pending", "Settling"), ("Blocked", "Blocked"))


def test_it_shows_a_move_that_has_run_for_too_long():
    world = World(node("a"), node("b"), workload("w", "a"), policy(), maintenance("a")).tick()
    world.set_phase(*world.migrations("Admitted"), "Running")
    assert state(world.tick().tick(9000)) == ("Running", "CancelRequested")


def test_a_late_sample_delays_the_return_and_does_not_end_it():
    world = World(POOL, policy(), maintenance("a", returnWorkloads=True))
    finish_work(world.settle())
    world.tick().apply(report("a", (0, 1), world.now - 5000))
    assert state(world.settle()) == ("Running", "Returning")
    assert "Waiting for a" in message(tour(world))
    world.tick(100).apply(report("a", (0, 1), world.now))
    assert (state(world.settle())[0], len(world.on("a"))) == ("Succeeded", 4)


def test_a_workload_that_left_a_node_overloaded_by_the_drain_returns_too():
    pool = [*map(node, "abc"), workload("big", "a", 30), *several("b", 6, "b", 5), fixed("c", 36)]
    world = World(pool, policy(), maintenance("a", returnWorkloads=True))
    before = places(world)
    go_through(world)
    assert ("Overload" in {m.goal for m in world.migrations()}, places(world)) == (True, before)


def test_the_nodes_of_a_large_last_step_are_all_refilled():
    pool = [[node(name), several(name, 5, name, 6)] for name in "abcd"]
    world = World(pool, policy(holdSeconds=60), maintenance(maxUnavailable=2))
    assert list(map(len, go_through(world))) == [2, 2]
    loads = [len(world.on(name)) * 6 / 64 for name in "abcd"]
    assert max(loads) - min(loads) <= 0.2


@pytest.mark.parametrize("cause", ["Blackout", "AwaitingApproval"])
def test_in_auto_a_blackout_and_approval_required_hold_it_until_it_is_approved(cause):
    freeze = {"startTime": "2026-03-01T00:00:00Z", "endTime": "2026-03-03T00:00:00Z"}
    settings = policy(blackouts=[freeze] * (cause == "Blackout"))
    world = World(node("a"), node("b"), workload("db", "a"), settings, maintenance("a"))
    if cause == "AwaitingApproval":
        world.edit("ComputeWorkload", "db", approval="Required")
    assert (state(world.settle()), world.where("db")) == (("Running", cause), "a")
    world.edit(KIND, "tour", approved=True)
    assert ready(world.settle()) == ["a"]
