"""`trimtab plan` as a what-if and a check, on files, and the pure parts of the commands that change a pool."""

import json

import pytest
from markdown_it import MarkdownIt

from tests.support.builders import (
    NOW,
    draining,
    fixed,
    migration,
    node,
    pinned,
    policy,
    pool_of,
    report,
    rule,
    several,
    workload,
    workload_set,
)
from trimtab.cli.plan import markdown as plan_markdown
from trimtab.manifests.gitops import ownership_warning
from trimtab.views.related import to_cancel
from trimtab.views.requests import preview_drain

CALM = policy(resources=[])


def only(trimtab, pool, *args):
    [result] = trimtab.plan(pool, "--now", "2026-03-02T12:00:00Z", *args)["pools"]
    return result


def memory(result):
    return {n["name"]: (n["before"]["memory"], n["after"]["memory"]) for n in result["nodes"]}


def test_drain_plans_as_if_the_node_were_draining(trimtab):
    rest = [node("b"), workload("w", "a", 16), fixed("a", 8)]
    result = only(trimtab, [node("a"), rest], "--drain", "a")
    assert result == only(trimtab, [draining("a"), rest])
    assert memory(result) == {"a": (0.375, 0.125), "b": (0, 0.25)}


@pytest.mark.parametrize("time", [None, NOW - 5, NOW + 30], ids=["undated", "earlier", "a fast clock"])
def test_without_restarts_workloads_whatever_their_mobility(trimtab, time):
    pool = [node("a"), node("b"), fixed("a", 16), workload("big", "a", 60), workload("off", "a", state="Stopped")]
    reports = [report("a", (1, 64), time), report("b", (1, 8), time)]
    result = only(trimtab, [pool, reports, CALM], "--without", "a")
    assert result["restarts"] == [{"workload": "fixed-a", "source": "a", "target": "b", "mobility": "Never"}]
    assert [(b["workload"], b["message"].partition(".")[0]) for b in result["blocked"]] == [
        ("big", "big cannot restart if a fails")
    ]
    assert memory(result) == {"a": (1, None), "b": (0.125, 0.375)}


def test_without_keeps_rules_pins_and_ends_the_moves_of_the_node(trimtab):
    pool = [node("a"), node("b"), node("c"), workload("x", "a"), workload("y", "b"), pinned("p", 2, on="a")]
    moves = [migration("in", "y", "b", "a", "Running"), migration("out", "p", "a", "c", "Running")]
    result = only(trimtab, [pool, moves, rule("r", "Apart", ["x", "y"]), CALM], "--without", "a", "--check")
    assert {r["workload"]: r["target"] for r in result["restarts"]}["x"] == "c"
    assert [n["after"]["workloads"] for n in result["nodes"]] in ([0, 2, 1], [0, 1, 2])


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ([], 0, "Check passed"),
        ([workload("huge", memory=99)], 1, "1 workload would be blocked"),
        ([several("w", 2, "a"), rule("r", "Apart", ["w1", "w2"])], 0, "Check passed"),
        ([several("w", 3, "a"), rule("r", "Apart", ["w1", "w2", "w3"])], 1, "1 required rule would stay broken"),
        ([several("w", 3, "a"), rule("r", "Apart", ["w1", "w2", "w3"], preferred=True)], 0, "Check passed"),
        ([workload("huge", memory=99), workload("lost", "z")], 2, "there is no ComputeNode z"),
    ],
)
def test_check(trimtab, more, status, words):
    pool = [node("a"), node("b"), more]
    result = trimtab.run("plan", "-f", "-", "--check", stdin=pool)
    assert (result.exit_code, words in result.stderr) == (status, True)
    assert trimtab.run("plan", "-f", "-", stdin=pool).exit_code == (2 if status == 2 else 0)


@pytest.mark.parametrize(
    "pool", ["", [CALM], [rule("r", "Apart", ["x"])], [report("a", (1, 1))], [CALM, workload_set("s", 0)]]
)
def test_a_check_without_a_node_or_a_workload_does_not_pass(trimtab, pool):
    result = trimtab.run("plan", "-f", "-", "--check", "-o", "markdown", stdin=pool)
    assert (result.exit_code, result.stdout, "nothing to check" in result.stderr) == (2, "", True)


def test_nothing_can_be_planned_but_not_checked(trimtab, tmp_path):
    assert trimtab.run("plan", "-f", "-", stdin=[CALM]).exit_code == 0
    assert trimtab.run("plan", "-f", tmp_path, "--check").exit_code == 2


@pytest.mark.parametrize(
    ("more", "args", "expected"),
    [
        pytest.param([], [], None, id="kept"),
        pytest.param([workload("big", "c", 60), fixed("b", 8)], ["--drain", "b"], None, id="never had"),
        pytest.param([fixed("b", 30)], ["--drain", "c"], ("drain", ["a", "b"]), id="a drain"),
        pytest.param([fixed("b", 30)], ["--without", "c"], ("without", ["a", "b"]), id="a lost node"),
        pytest.param(several("new", 2, memory=30), [], ("placements", ["a"]), id="placements"),
        pytest.param(
            [workload("x", "b", 30), workload("y", "b", 30), rule("r", "OnNodes", ["y"], ["c"])],
            [],
            ("moves", ["a", "c"]),
            id="moves",
        ),
    ],
)
def test_lost_headroom_is_mentioned(trimtab, more, args, expected):
    pool = [node("a"), node("b"), node("c"), workload("w", "a", 40), CALM, more]
    lost = only(trimtab, pool, *args).get("lostHeadroom")
    assert (lost and (lost["cause"], lost["nodes"])) == expected
    for output in ("table", "markdown"):
        shown = trimtab.run("plan", "-f", "-", "-o", output, *args, stdin=pool).stdout
        assert ("no longer survives the loss" in shown) == bool(expected)


def test_a_what_if_that_would_change_nothing_is_an_error(trimtab):
    steering = policy()
    steering["spec"]["overrides"] = {"nodes": [{"selector": {}, "state": "Active"}]}
    for option, name, words in [("--without", "pve", "did you mean pve1?"), ("--drain", "pve1", "overrides.nodes[0]")]:
        result = trimtab.run("plan", "-f", "-", option, name, stdin=[node("pve1"), steering])
        assert (result.exit_code, result.stdout, words in result.stderr) == (2, "", True)


@pytest.mark.parametrize(
    "words", ["a | b", "<img src=x>", "[a](b)", "`` `", "*a* _b_", "@team #1", "www.example.com", "&amp;", ":tada:"]
)
def test_markdown_keeps_words_as_text(words):
    tokens = MarkdownIt("commonmark").enable("table").parse(plan_markdown.table(["A"], [[words]]))
    [_, cell] = [token for token in tokens if token.type == "inline"]
    assert [(child.type, child.content) for child in cell.children] == [("code_inline", words)]


@pytest.mark.parametrize("output", ["table", "markdown"])
def test_a_note_reaches_the_output_as_text(trimtab, output):
    pool = [draining("a"), node("b"), fixed("a", 4, mobilityNote="[red]x\n# y\x1b[2J")]
    assert "[red]x\\n# y\\x1b[2J" in trimtab.run("plan", "-f", "-", "-o", output, stdin=pool).stdout


def test_a_large_pool_lists_only_the_nodes_that_change(trimtab):
    pool = [[node(f"n{number:02}") for number in range(30)], workload("w", "n00")]
    lines = trimtab.run("plan", "-f", "-", "--drain", "n00", stdin=pool).stdout.splitlines()
    assert [line.split("  ")[0] for line in lines[-4:]] == ["NODE", "n00", "n01", "(28 unchanged)"]


def test_a_drain_includes_the_move_that_makes_room_and_no_other():
    nodes = [node("a"), node("b"), node("c", memory=20), node("d", memory=8), node("e", memory=8, state="Draining")]
    pool = pool_of(nodes, workload("big", "a", 56), workload("small", "b", 16), workload("other", "e", 1), CALM)
    assert [(m.workload, m.after) for m in preview_drain(pool, ["a"], NOW).moves] == [
        ("small", ()),
        ("big", ("small",)),
    ]


@pytest.mark.parametrize(
    ("more", "along"),
    [
        pytest.param([], True, id="it only made room"),
        pytest.param([migration("too", "z", "c", "b", reason="Drain", after=["room"])], False, id="another waits"),
        pytest.param([draining("b")], False, id="its own node drains"),
        pytest.param([migration("room", "y", "b", "c", "Running", reason="Drain")], False, id="it runs"),
    ],
)
def test_cancel_takes_a_prerequisite_along_only_if_nothing_else_needs_it(more, along):
    moves = [
        migration("move", "x", "a", "b", reason="Drain", after=["room"]),
        migration("room", "y", "b", "c", reason="Drain"),
    ]
    assert list(to_cancel(pool_of(moves, more), ["move"])) == ["move", "room"][: 1 + along]


@pytest.mark.parametrize(
    ("metadata", "start"),
    [
        (
            {"managedFields": [{"manager": "argocd-controller", "fieldsV1": {"f:spec": {"f:state": {}}}}]},
            "Argo CD owns",
        ),
        ({"managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:state": {}}}}]}, "None"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "x"}}, "Flux manages"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "Helm manages"),
    ],
)
def test_who_owns_the_state(metadata, start):
    assert str(ownership_warning({"metadata": {"name": "a"} | metadata}, "state")).startswith(start)


def test_a_list_names_the_line_of_its_item(trimtab):
    text = '{"kind": "List", "items": [\n' + json.dumps(node("a")) + ",\n" + json.dumps(node("a")) + "]}"
    assert (
        "<stdin>:3: ComputeNode a: is already defined at <stdin>:2" in trimtab.run("plan", "-f", "-", stdin=text).stderr
    )


def test_capacity_warns_of_empty_input_and_still_answers(trimtab):
    result = trimtab.run("capacity", "-f", "-", "-o", "json", stdin="")
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"pools": []})
    assert "no Trimtab objects" in result.stderr
