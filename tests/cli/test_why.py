"""`trimtab why`: that it agrees with the planner, and finds what a person means."""

import json

import numpy as np
import pytest

from tests.support.builders import (
    NOW,
    UNEVEN,
    called,
    cloud_host,
    draining,
    fixed,
    migration,
    node,
    plan_of,
    policy,
    pool_of,
    rule,
    several,
    vm,
    workload,
    workload_set,
)
from tests.support.explanations import moved, why
from tests.support.shared import ROOT
from trimtab.api.instants import format_instant
from trimtab.api.reasons import Reason
from trimtab.model import topsis
from trimtab.planning.constraints import ranks

PAIR = [node("a"), node("b")]
MIXED = [
    node("a"),
    node("b", 32, 128),
    node("c", 8, 32),
    node("full"),
    fixed("a", 20),
    fixed("c", 4),
    fixed("full", 60),
]


def reasons(findings):
    return [finding["reason"] for finding in findings]


@pytest.mark.parametrize("method", ["Topsis", "MostIdle", "Pack"])
def test_scores_are_the_placers_and_follow_from_the_criteria(method):
    pool = [
        MIXED[:3],
        MIXED[4:6],
        workload("first", memory=8),
        workload("w", memory=8),
        policy(placement={"method": method}),
    ]
    report, [placed] = why("w", pool), [p for p in plan_of(pool).placements if p.workload == "w"]
    assert [(entry["node"], entry["score"]) for entry in report["scores"]] == list(placed.scores)
    criteria = np.array([list(entry["criteria"].values()) for entry in report["scores"]]).T
    expected = 1 / (1 + criteria.sum(axis=0))
    if method == "Topsis":
        (scale := topsis.Scale()).add(1 + criteria)
        expected = scale.scores(1 + criteria)
    assert [entry["score"] for entry in report["scores"]] == pytest.approx(expected.tolist())


def test_a_running_workload_is_scored_now_and_without_its_own_load():
    stale = {"status": {"nodeName": "a", "placement": {"scores": [{"node": "b", "score": "1.0000"}]}}}
    report = why("w", PAIR, workload("w", "a", 40) | stale, fixed("b", 8))
    assert [(entry["node"], entry["load"]["memory"]) for entry in report["scores"]] == [("a", 40 / 64), ("b", 48 / 64)]
    assert reasons(report["state"]) == ["Declared", "Rank"]


def test_each_other_node_has_its_reason():
    nodes = [node("full"), node("tiny", 1), node("shut", state="Cordoned"), node("ruled"), node("ruled2")]
    rules = [rule("r1", "OffNodes", ["w"], ["ruled"]), rule("r2", "OffNodes", ["w"], ["ruled2"])]
    report = why("w", nodes, rules, fixed("full", 60), workload("w", memory=8))
    assert {entry["node"]: entry["message"] for entry in report["refusals"]} == {
        "full": "lacks memory (needs 8 GiB, has 4 GiB unallocated)",
        "tiny": "has too few cores (needs 2 cores, has 1 core in total)",
        "shut": "is cordoned",
        "ruled": "would break a required rule (r1)",
        "ruled2": "would break a required rule (r2)",
    }
    assert reasons(report["state"]) == ["InsufficientMemory"]
    assert report["remedies"][0].startswith("Free memory on full")


@pytest.mark.parametrize(
    ("manifests", "reason", "said", "advised"),
    [
        ([PAIR, workload("w", "a", mobility="Never", mobilityNote="USB.")], "MobilityNever", "USB.", "spec.mobility"),
        ([PAIR, workload("w", "a", mobility="Restart")], "NeedsRestart", "restart", "allowForBalance"),
        ([draining("a"), node("b"), workload("w", "a", mobility="Restart")], "NeedsRestart", "leave a", "ForDrain"),
        ([PAIR, workload("w", "a", lockedBy="backup")], "Locked", "locked by backup", "lockedBy"),
        ([PAIR, moved(workload("w", "a"), "b", 600)], "Cooldown", "ends in 20m", "cooldownSeconds"),
        ([PAIR, workload("w", "a")], "WithinThreshold", "thresholdPercent (20)", "Lower"),
        ([UNEVEN, policy(mode="Paused")], "Paused", "Paused", "mode"),
        ([UNEVEN, policy(maxMovesPerHour=0)], "BudgetSpent", "maxMovesPerHour (0)", "raise"),
        ([UNEVEN], "Planned", "from a to b (Imbalance)", "approve"),
        ([UNEVEN, rule("r", "Together", ["w", "fixed-a"])], "MobilityNever", "stay with fixed-a", "For fixed-a"),
        ([PAIR, workload("w", "a", 30), fixed("b", 30)], "WouldOverload", "0/1 other nodes", "overloadPercent"),
        ([draining("a"), node("b", 16, 2), workload("w", "a")], "InsufficientMemory", "cannot leave a", "Free memory"),
        ([draining("a"), node("b"), workload("w", "a"), policy(mode="Paused")], "Paused", "Paused", "mode"),
    ],
)
def test_why_it_has_not_moved(manifests, reason, said, advised):
    report = why("w", manifests)
    assert report["movement"][-1]["reason"] == reason
    assert said in report["movement"][-1]["message"]
    assert advised in report["remedies"][0]


def test_why_here_names_the_move_that_brought_it():
    report = why("w", PAIR, moved(workload("w", "a"), "b", 7200), migration("m", "w", "b", "a", "Succeeded"))
    assert report["state"][0]["message"].endswith("by Migration m (Manual).")


def test_a_node():
    report = why("a", draining("a"), node("b"), fixed("a", 8), workload("w", "a"))
    assert [(w["name"], w["reason"]) for w in report["workloads"]] == [("fixed-a", "MobilityNever"), ("w", "Planned")]
    assert reasons(report["state"]) == ["Draining", "Blocked", "Headroom"]
    report = why("b", PAIR, fixed("b", 60), workload("huge", memory=99))
    assert "Overloaded" in reasons(report["state"])
    assert report["state"][-1]["message"].endswith("b lacks memory (needs 99 GiB, has 64 GiB in total).")


def test_a_migration_says_what_it_waits_for():
    pool = [PAIR, workload("w", "a", 8), fixed("b", 60), migration("m", "w", "a", "b")]
    report = why("m", pool)
    assert report["movement"][-1]["message"] == "b lacks memory (needs 8 GiB, has 4 GiB unallocated)."
    assert report["remedies"][0].startswith("Free memory on b")
    report = why("n", pool, workload("v", "a"), migration("n", "v", after=["m"]))
    assert reasons(report["movement"]) == ["WaitingForMigration"]
    assert report["state"][-1]["message"] == "It waits for m (Proposed)."


def test_everything_in_an_awkward_pool_has_an_explanation():
    nodes = [PAIR, draining("d"), node("off", 0, 0, availability="Offline"), node("bad", 0), cloud_host("cloud")]
    guests = [workload("lost", "typo"), workload("stranded", "off"), workload("on-bad", "bad"), vm("sliced", gpus=None)]
    guests += [
        workload("stopped", "a", state="Stopped"),
        workload("whole", "b", cpu=0, used=None),
        several("w", 4, "d"),
    ]
    moves = [
        migration("gone", "nobody"),
        migration("failed", "w1", "d", "a", "Failed"),
        migration("astray", "w2", "d", "x"),
    ]
    pool = [nodes, guests, moves, migration("run", "w3", "d", "a", "Running"), migration("early", "sliced")]
    pool += [rule("soft", "Apart", ["w1", "whole"], preferred=True)]
    known = pool_of(pool)
    for name in (*known.nodes, *known.workloads, *known.migrations):
        assert why(name, pool)["state"], name


def test_every_reason_has_a_remedy():
    assert set(Reason) - set(ranks()) == {Reason.NONE, Reason.SAME_NODE, Reason.NO_NODES, Reason.SET_ASIDE}


NAMED = [
    *PAIR,
    workload("a", "b"),
    called(workload("vm-100", "a"), "Mail"),
    called(workload("vm-101", "a"), "web"),
    called(workload("vm-102", "a"), "web"),
    workload_set("set", 1),
    workload("vm-100", None) | {"metadata": {"name": "twice", "namespace": "one"}},
    workload("vm-100", None) | {"metadata": {"name": "twice", "namespace": "two"}},
]


@pytest.mark.parametrize(
    ("args", "found"),
    [
        (["node/a"], ("ComputeNode", "default", "a")),
        (["cwl/a"], ("ComputeWorkload", "default", "a")),
        (["computenodes.trimtab.dev/a"], ("ComputeNode", "default", "a")),
        (["mail"], ("ComputeWorkload", "default", "vm-100")),
        (["workload/Mail"], ("ComputeWorkload", "default", "vm-100")),
        (["set-0"], ("ComputeWorkload", "default", "set-0")),
        (["twice", "-n", "two"], ("ComputeWorkload", "two", "twice")),
    ],
)
def test_names(trimtab, args, found):
    report = json.loads(trimtab.run("why", *args, "-f", "-", "-o", "json", stdin=NAMED).stdout)
    assert (report["kind"], report["namespace"], report["name"]) == found


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("a", "name one of workload/a -n default and node/a -n default"),
        ("web", "workload/vm-101 -n default (web) and workload/vm-102"),
        ("twice", "workload/twice -n one and workload/twice -n two"),
        ("mial", "did you mean workload/vm-100 -n default (Mail)?"),
        ("node/vm-100", "there is no node 'vm-100' in the input; did you mean workload/vm-100"),
        ("nod/a", "did you mean node/a?"),
        ("spol/default", "is a SchedulingPolicy; name a workload, node, migration, rule or maintenance"),
        ("", "`trimtab status -f -` shows the pool"),
    ],
)
def test_names_that_find_no_one_object(trimtab, name, advice):
    result = trimtab.run("why", name, "-f", "-", stdin=NAMED)
    assert (result.exit_code, result.stdout) == (2, "")
    assert advice in result.stderr


def test_500_nodes_stay_readable_at_80_columns(trimtab, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    pool = [
        [node(f"host-{n:03}", memory=64 if n % 2 else 2) for n in range(500)],
        workload("w", "host-499"),
        fixed("host-499", 9),
    ]
    output = trimtab.run("why", "w", "-f", "-", stdin=pool).stdout
    assert max(map(len, output.splitlines())) <= 80
    assert len(output.splitlines()) < 45
    assert "250  host-499 *" in output
    assert "250  host-000 lacks memory (needs 4 GiB, has 2 GiB in total)" in output


@pytest.mark.parametrize(
    ("method", "balancing", "hours", "barred"),
    [("Steady", True, 1, True), ("Steady", True, 7, False), ("Steady", False, 1, False), ("Topsis", True, 1, False)],
)
def test_steady_does_not_send_it_back(method, balancing, hours, barred):
    body, start = moved(workload("w", "a", 24), "b", hours * 3600), format_instant(NOW - hours * 3600 - 60)
    body["status"]["lastMove"] |= {"startTime": start, "balancingTimes": [start] * balancing}
    movement = why("w", PAIR, fixed("a", 24), body, policy(method=method))["movement"]
    said = [finding["message"] for finding in movement if finding["reason"] == "NoReturn"]
    assert ["from b, so Steady does not send it back there for another 5h" in text for text in said] == [True] * barred
    assert ("Planned" in reasons(movement)) != barred


@pytest.mark.parametrize(("time", "peak_seconds", "said"), [(NOW, 60, True), (NOW, 0, False), (None, 60, False)])
def test_a_planned_move_may_yet_fail_at_the_peaks(time, peak_seconds, said):
    pool = [PAIR, fixed("a", 24), workload("w", "a", 24, used=(2, 24, time)), policy({"peakSeconds": peak_seconds})]
    assert reasons(why("w", pool)["movement"]) == ["Planned", *["RecentPeaks"] * said]


def test_kind_and_name_may_be_two_words(trimtab):
    assert trimtab.run("why", "node", "a", "-f", "-", stdin=UNEVEN).stdout.startswith("ComputeNode a ")


def test_the_name_may_follow_a_shells_list_of_files(trimtab):
    files = sorted((ROOT / "manifests" / "examples" / "uneven-pool").iterdir())
    assert trimtab.run("why", "-f", *files, "erp").stdout == trimtab.run("why", "erp", "-f", *files).stdout != ""
