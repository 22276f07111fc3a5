"""`trimtab plan`: its output, and files as people save them. Agreement with the API server is tested in `live`."""

import json

import pytest
import yaml

from tests.support.builders import NOW, called, fixed, node, policy, workload

POOL = [node("a"), node("b"), fixed("a", 24), workload("w", "a", 24), workload("web"), workload("db", memory=99)]
TEXT = yaml.safe_dump_all(POOL)


def test_json_has_the_documented_shape_and_skips_hold_and_mode(trimtab):
    [pool] = trimtab.plan([*POOL, policy(mode="Paused", holdSeconds=999)])["pools"]
    assert "Memory is uneven: 75% on a, 6% on b." in pool.pop("message")
    assert pool == {
        "namespace": "default",
        "imbalance": {"before": 0.6875, "after": pytest.approx(0.125)},
        "placements": [
            {
                "workload": "web",
                "node": "b",
                "allocation": {},
                "scores": [{"node": "b", "score": 1}, {"node": "a", "score": 0}],
            }
        ],
        "migrations": [{"workload": "w", "source": "a", "target": "b", "reason": "Imbalance"}],
        "survivesNodeLoss": True,
        "nodesWithoutHeadroom": [],
        "freeToSwitchOff": [],
        "brokenRules": [],
        "restarts": [],
        "nodes": [
            {
                "name": "a",
                "state": "Active",
                "before": {"cpu": 0.0125, "memory": 0.75, "workloads": 2},
                "after": {"cpu": 0.00625, "memory": 0.375, "workloads": 1},
            },
            {
                "name": "b",
                "state": "Active",
                "before": {"cpu": 0, "memory": 0, "workloads": 0},
                "after": {"cpu": 0.13125, "memory": 0.4375, "workloads": 2},
            },
        ],
        "blocked": [
            {
                "workload": "db",
                "reason": "InsufficientMemory",
                "message": "0/2 nodes are available: 2 lack memory (needs 99 GiB unallocated)."
                " Free memory on a and b, add a node, shrink the workload, or raise overcommit.memoryPercent.",
            }
        ],
    }


def test_namespaces_are_separate_pools(trimtab):
    elsewhere = workload("far") | {"metadata": {"name": "far", "namespace": "other"}}
    pools = trimtab.plan([node("a"), elsewhere], "-n", "mine")["pools"]
    assert [(pool["namespace"], len(pool["blocked"])) for pool in pools] == [("mine", 0), ("other", 1)]


def test_now_fixes_the_clock(trimtab):
    pool = [node("a", used=(1, 1, NOW)), workload("new")]
    assert trimtab.plan(pool, "--now", "2026-03-02T13:05:00+01:00")["pools"][0]["placements"]
    assert trimtab.plan(pool, "--now", "2026-03-02T12:05:01Z")["pools"][0]["blocked"][0]["reason"] == "StaleUsage"
    assert trimtab.run("plan", "-f", "-", "--now", "noon", stdin=pool).exit_code == 2


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"\xef\xbb\xbf" + TEXT.encode(), id="byte-order mark"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(TEXT.encode("utf-16"), id="UTF-16"),
        pytest.param(TEXT.encode("utf-16-be"), id="UTF-16 without a mark"),
        pytest.param(TEXT.encode("utf-32"), id="UTF-32"),
        pytest.param(TEXT.replace("---\n", "---\n\ufeff").encode(), id="files with marks, joined"),
        pytest.param("\n".join(json.dumps(body, indent=2) for body in POOL).encode(), id="JSON values in a row"),
        pytest.param(json.dumps([*POOL, {"kind": "ConfigMap", "data": "\U0001f600"}]).encode(), id="an emoji in JSON"),
        pytest.param(json.dumps({"kind": "List", "items": [{"kind": "List", "items": POOL}]}), id="a list of lists"),
        pytest.param(f"---\n# nothing\n---\n{TEXT}---\n".encode(), id="empty documents"),
        pytest.param(json.dumps({"kind": "List", "items": POOL[::-1]}, indent="\t").encode(), id="a JSON list"),
        pytest.param(
            f"{TEXT}---\napiVersion: v1\nkind: ConfigMap\n---\nresources: [a.yaml]\n".encode(), id="other kinds"
        ),
        pytest.param(f"{TEXT}---\napiVersion: forklift.konveyor.io/v1\nkind: Migration\n".encode(), id="a namesake"),
        pytest.param(
            TEXT.replace("capacity:", "capacity: &size", 1)
            .replace("capacity:\n    cpu: 16", "capacity:\n    <<: *size")
            .encode(),
            id="anchors",
        ),
    ],
)
def test_other_spellings_give_the_same_plan(trimtab, data):
    assert trimtab.plan(data) == trimtab.plan(TEXT)


BOMB = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: [", "<stdin>:2: not valid YAML"),
        (b"\xff\x00\xfe", "not text"),
        ("just words", "not a Kubernetes object"),
        ("a: 1\na: 2", "<stdin>:2: the key 'a' is given twice"),
        ("[" * 200, "nested deeper"),
        (BOMB, "aliases expand"),
        ('// saved by hand\n{\n"kind": "List"}', "a comment begins with #"),
        (TEXT.replace("  name", "\tname"), "indent with spaces, not tabs"),
        (TEXT.replace(": ", ":\u00a0", 1), "no-break space"),
        (f"```yaml\n{TEXT}```", "remove the Markdown fence"),
        (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "<stdin>:2: is nested deeper"),
        ("a: 1\n# caf\xe9".encode("cp1252"), "<stdin>:2: not text in UTF-8 or UTF-16, at the byte 0xe9"),
        ('{"a": 1}\n{"a": 1,\n"a": 2}', "<stdin>:3: the key 'a' is given twice"),
        (TEXT.replace("nodeName", "nodename"), "spec.nodename: is not a known field; did you mean nodeName?"),
        (
            TEXT.replace("  memory: 64Gi", "memory: 64Gi"),
            "spec.memory: is not a known field; did you mean spec.capacity",
        ),
        (TEXT.replace("memory: 64Gi", "memroy: 64Gi"), "is memroy a misspelling of it?"),
        (TEXT.replace("spec:", "spce:"), "spce: is not a known field; did you mean spec?"),
        (TEXT.replace("kind:", "Kind:"), "Kind: is not a known field; did you mean kind?"),
        (TEXT.replace("name: a", "name: a\n  lables: {}"), "did you mean labels?"),
        (
            json.dumps(policy(windows=[{"strat": "22:00"}])),
            "windows[0].strat: is not a known field; did you mean start?",
        ),
        (json.dumps({"kind": "List", "item": POOL}), "did you mean items?"),
        (f"{TEXT}---\n{TEXT}", "ComputeNode a: is already defined at <stdin>:1"),
        (TEXT.replace("kind: ComputeNode", "kind: ComputNode"), "did you mean ComputeNode?"),
        (TEXT.replace("v1alpha1", "v1"), "apiVersion: must be trimtab.dev/v1alpha1"),
        (TEXT.replace("name: a", 'name: "\\e[31m"'), "ComputeNode \\x1b[31m: metadata.name"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_exits_2_and_prints_no_plan(trimtab, text, complaint):
    result = trimtab.run("plan", "-f", "-", stdin=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_what_the_operator_would_flag_exits_2_and_the_rest_is_planned(trimtab, tmp_path):
    (tmp_path / "pool.yaml").write_text(TEXT)
    (tmp_path / "stray.json").write_text(json.dumps(workload("stray", "c")))
    result = trimtab.run("plan", "-f", tmp_path, "-o", "json")
    assert result.exit_code == 2
    assert (
        f"{tmp_path / 'stray.json'}:1: ComputeWorkload stray: spec.nodeName: there is no ComputeNode c" in result.stderr
    )
    assert json.loads(result.stdout) == trimtab.plan(TEXT)


def test_a_missing_file_is_named(trimtab, tmp_path):
    result = trimtab.run("plan", "-f", tmp_path / "absent.yaml")
    assert (result.exit_code, "absent.yaml: No such file" in result.stderr) == (2, True)


def test_tables_have_display_names_which_stay_text(trimtab):
    pool = [*POOL[:3], called(POOL[3], "Mail\x1b[2J"), called(POOL[4], "@all|x"), called(POOL[5], "db")]
    table = trimtab.run("plan", "-f", "-", stdin=pool).stdout
    assert ("w (Mail\\x1b[2J)  a" in table, "web (@all|x)  b" in table, "db (" in table) == (True, True, False)
    assert "| ` web (@all\\|x) ` | b |" in trimtab.run("plan", "-f", "-", "-o", "markdown", stdin=pool).stdout


@pytest.mark.parametrize("option", ["--drain", "--without"])
def test_a_node_is_named_as_for_drain(trimtab, option):
    assert trimtab.plan(POOL, option, "node/a") == trimtab.plan(POOL, option, "A") == trimtab.plan(POOL, option, "a")


def test_the_table_counts_the_blocked_workloads_that_it_leaves_out(trimtab):
    pool = [node("a"), *(workload(f"w{number:03}", memory=99) for number in range(103))]
    shown = trimtab.run("plan", "-f", "-", stdin=pool).stdout
    assert (shown.count("InsufficientMemory"), shown.splitlines()[-1]) == (100, "And 3 more. `-o json` lists all.")
    assert len(trimtab.plan(pool)["pools"][0]["blocked"]) == 103
