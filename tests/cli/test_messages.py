"""Messages agree with the tables beside them, name their object, and say what to do."""

import re

import pytest

from tests.support.builders import (
    draining,
    fixed,
    manifest,
    node,
    plan_of,
    policy,
    rule,
    several,
    with_counted,
    workload,
)
from tests.support.explanations import why

PAIR = [node("a"), node("b")]


def said(findings):
    return " ".join(finding["message"] for finding in findings)


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        pytest.param(
            [PAIR, fixed("a", 57), fixed("b", 9)],
            "Memory is uneven: 89% on a, 14% on b. The imbalance is above thresholdPercent (20), but no move helps."
            " fixed-a cannot leave a: it has mobility Never."
            " Change the workload's spec.mobility, or override it in the policy.",
            id="only the uneven resource is named",
        ),
        pytest.param(
            [PAIR, node("c", state="Cordoned"), fixed("c", 60)],
            "c is above overloadPercent (90), but no move helps. Not counted in the imbalance: c is cordoned."
            " fixed-c cannot leave c: it has mobility Never."
            " Change the workload's spec.mobility, or override it in the policy.",
            id="an overloaded pool with no imbalance is not called uneven",
        ),
        pytest.param(
            [draining("a"), node("b"), workload("w", "a", 8), fixed("b", 52)],
            "Only moves for drains and rules are planned. After them, b is above overloadPercent (90)."
            " Not counted in the imbalance: a is draining.",
            id="overload that a drain will cause is not reported as present",
        ),
        pytest.param(
            [node("a"), node("b", state="Cordoned"), draining("c"), node("d", state="Cordoned")],
            "Rebalancing needs 2 schedulable nodes, and the pool has 1."
            " Not counted in the imbalance: b and d are cordoned; c is draining.",
            id="nodes that are left out for one reason are named together",
        ),
        pytest.param(
            [PAIR, fixed("a", 30), workload("db", "a", 27, mobility="Never"), fixed("b", 9)],
            "Memory is uneven: 89% on a, 14% on b. The imbalance is above thresholdPercent (20), but no move helps."
            " db cannot leave a: it has mobility Never."
            " Change the workload's spec.mobility, or override it in the policy. The same goes for fixed-a.",
            id="workloads that stay for the same cause are named",
        ),
        pytest.param(
            [PAIR, draining("c"), fixed("a", 32), workload("w", "c", 32)],
            "Memory is uneven: 50% on a, 0% on b. After the moves for drains and rules, the imbalance is within"
            " thresholdPercent (20). Not counted in the imbalance: c is draining.",
            id="an uneven pool that a drain evens out is not called even",
        ),
        pytest.param(
            [PAIR, workload("w", "a", 28), fixed("b", 28), rule("r", "Together", ["w", "fixed-b"], preferred=True)],
            "After the moves for drains and rules, the imbalance is above thresholdPercent (20).",
            id="a pool that a preferred rule fills is not said to be below the floor",
        ),
        pytest.param(
            [PAIR, fixed("a", 40, cpu=8, used=(5, 40)), fixed("b", 40, used=(0, 40))],
            "CPU is uneven: 31% on a, 0% on b. The imbalance is above thresholdPercent (20), but rebalancing starts"
            " only when a schedulable node's CPU load is above floorPercent (40).",
            id="the floor is that of the uneven resource, while the other is above it",
        ),
    ],
)
def test_the_balance_message(manifests, message):
    assert plan_of(manifests).message == message


def test_a_node_that_looks_free_is_said_to_be_reserved_for_a_drain():
    nodes = [draining("a"), node("b"), node("c", state="Cordoned")]
    guests = [workload("locked", "a", lockedBy="backup"), workload("other", "c", 28), fixed("c", 32)]
    plan = plan_of(nodes, guests, rule("r", "Apart", ["locked", "other"]))
    assert plan.balance.causes[0].startswith("other cannot leave c. 0/2 other nodes are available")
    assert plan.balance.causes[-1] == "A drain has reserved a place for locked on b."
    report = why("other", nodes, guests, rule("r", "Apart", ["locked", "other"]))
    assert said(report["movement"]) == "other fits on b now, but a drain has reserved a place there for locked."
    assert report["remedies"] == ["Let the drain finish, or add a node."]


def test_a_reservation_that_leaves_enough_capacity_is_not_blamed():
    guests = [workload("locked", "a", lockedBy="backup"), workload("other", "c", 4)]
    report = why("other", draining("a"), node("b"), node("c", state="Cordoned"), guests)
    assert said(report["movement"]).startswith("other has no blocker")


def test_a_rule_names_each_workload_that_is_missing():
    report = why("r", PAIR, rule("r", "Apart", ["x", "y", "z"]))
    assert "there is no x in this namespace, nor y or z" in said(report["state"])


def test_a_blocker_has_the_figure_and_the_remedy():
    nodes = [with_counted(draining("a"), 5), with_counted(node("b"), 1), node("c", memory=8)]
    [blocked] = plan_of(nodes, with_counted(workload("w", "a", 16), 2)).blocked
    assert blocked.message == (
        "w cannot leave a. 0/2 other nodes are available: 1 lacks memory (needs 16 GiB unallocated),"
        " 1 lacks a counted resource (needs 2 example.com/bandwidth)."
        " Free the counted resource on b, or add it to spec.capacity."
    )


def test_a_blocked_workload_that_has_a_score_is_told_who_takes_the_node():
    report = why("old", draining("a"), node("b"), workload("old", "a", 40), workload("new", memory=40))
    assert [entry["node"] for entry in report["scores"]] == ["b"]
    assert report["movement"][-1]["message"] == "old fits on b now, but the plan puts new there first."


def test_a_nodes_figures_and_balance_are_of_the_same_moment():
    report = why("a", PAIR, workload("new", memory=40))
    assert said(report["movement"]).startswith("After placements: Memory is uneven: 62% on a, 0% on b.")


def test_an_empty_node_is_reserved_for_failover_only_if_nothing_is_placed_on_it():
    consolidating = manifest("SchedulingPolicy", "default", {"consolidation": {"enabled": True}})
    pool = [PAIR, consolidating, workload("new")]
    assert "a has workloads, or is about to get some." in said(why("a", pool)["state"])
    assert "b is empty, but is reserved for failover." in said(why("b", pool)["state"])


def test_a_node_with_little_load_says_that_it_is_overcommitted():
    report = why("a", PAIR, several("w", 2, "a", 60, used=(1, 10)))
    assert "a has 188% of its memory allocated, above overcommit.memoryPercent (100)." in said(report["state"])


def test_the_heading_says_that_its_imbalance_counts_new_workloads(trimtab):
    shown = trimtab.run("plan", "-f", "-", stdin=[PAIR, workload("new", memory=32)]).stdout
    assert shown.startswith("Pool default: imbalance 50% after placements\n")
    assert re.search(r"new +a +equal on a and b", shown)


@pytest.mark.parametrize("command", ["plan", "status"])
def test_rounding_does_not_hide_overload(trimtab, command):
    shown = trimtab.run(command, "-f", "-", stdin=[PAIR, fixed("a", 57.75), fixed("b", 57.5)]).stdout
    assert "a is above overloadPercent (90)" in shown
    assert [">90%" in line for line in shown.splitlines() if re.match("[ab]  ", line)] == [True, False]


def test_a_rule_that_matches_nothing_is_not_said_to_be_satisfied(trimtab):
    pool = [PAIR, workload("w", "a"), rule("r", "OnNodes", {"app": "typo"}, ["a"])]
    assert "PlacementRule default/r matches no workload" in trimtab.run("plan", "-f", "-", stdin=pool).stderr
    assert said(why("r", pool)["state"]) == "Rule r matches no workload. Check spec.workloads."


def test_why_explains_a_rule_and_prefers_a_workload_of_its_name():
    pool = [PAIR, workload("web", "a"), fixed("a", 4), rule("web", "Apart", ["web", "fixed-a"]), policy()]
    report = why("rule/web", pool)
    assert report["summary"] == "web is a required Apart rule with 2 members: fixed-a (on a) and web (on a)."
    assert said(report["state"]) == "Rule web is broken: 1 member has to move. The moves are planned."
    assert said(report["movement"]).startswith("The plan moves web from a to b (Rule). Repairs rule web")
    assert why("web", pool)["kind"] == "ComputeWorkload"
