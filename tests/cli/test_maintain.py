"""`trimtab maintain` without a cluster: its arguments, the dry run and the estimate."""

import json

import pytest

from tests.support.builders import called, flatten, maintenance, migration, node, policy, pool_of, several, workload
from tests.support.shared import SHARED
from trimtab.api.instants import format_instant
from trimtab.cli.common.terminal import Failure
from trimtab.cli.maintain.work import Work, arguments
from trimtab.views.lookup import labeller

GIB = 1 << 30
FIVE_HOSTS = SHARED / "cases" / "policy" / "five-hosts.yaml"
POOL = [[node(name, labels={"rack": rack}), several(name, 2, name)] for name, rack in zip("abc", "xxy", strict=True)]


@pytest.fixture
def dry_run(trimtab):
    def run(manifests, *args):
        stdin = "---\n" + "\n---\n".join(map(json.dumps, flatten(manifests)))
        return trimtab.run("maintain", "--dry-run", "-f", "-", *args, stdin=stdin)

    return run


@pytest.fixture
def tour(dry_run):
    return lambda *args: json.loads(dry_run(*args, "-o", "json").stdout)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name some nodes"),
        ("-- ssh {node}", "name some nodes"),
        ("--all ssh {node}", "put -- before the command"),
        ("a --all", "--all cannot go with"),
        ("a --", "followed by a command"),
        ("a --no-wait -- true", "would not run the command"),
        ("--skip a -- true", "a command needs nodes"),
        ("--pause --cancel", "--pause cannot go with --cancel"),
        ("a -f pool", "-f needs --dry-run"),
        ("-l rack=a,", "not a list of labels"),
    ],
)
def test_wrong_usage(trimtab, line, message):
    result = trimtab.run("maintain", *line.split())
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.mark.parametrize(
    ("line", "nodes"),
    [("--all", "abc"), ("c -- a --all", "c"), ("-l rack=x", "ab"), ("a -l rack!=x", "ac"), ("--all --skip b", "ac")],
)
def test_chooses_nodes(dry_run, line, nodes):
    steps = json.loads(dry_run(POOL, "-o", "json", *line.split()).stdout)["steps"]
    assert sorted(name for step in steps for name in step["nodes"]) == list(nodes)


@pytest.mark.parametrize(
    ("args", "message"),
    [(["d"], "no node 'd'"), (["a", "--leave", "z"], "no workload 'z'"), (["-l", "rack=z"], "check --selector")],
)
def test_an_unknown_name_is_an_error(dry_run, args, message):
    result = dry_run(POOL, *args)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_steps_empty_their_nodes_and_bring_all_back(tour):
    found = tour(POOL, "--all", "--return")
    homes = {f"{name}{number}": name for name in "abc" for number in (1, 2)}
    places = dict(homes)
    for step in found["steps"]:
        assert step.keys() == {"nodes", "migrations"}
        for move in step["migrations"]:
            assert (move.keys(), places[move["workload"]]) == (
                {"workload", "source", "target", "reason"},
                move["source"],
            )
            places[move["workload"]] = move["target"]
        assert set(step["nodes"]).isdisjoint(places.values())
    assert (places, found["steps"][-1]["nodes"]) == (homes, [])
    assert (found["moves"], found["movesPerWorkload"], found["copiedMemoryBytes"]) == (12, 2, 48 * GIB)


def test_a_blocker_can_be_left_by_its_display_name(dry_run, tour):
    pool = [POOL, called(workload("vm-1", "a", mobility="Never"), "gpu")]
    result = dry_run(pool, "--all")
    assert (result.exit_code, "--leave vm-1" in result.stderr) == (1, True)
    assert "1 workload cannot move (MobilityNever): vm-1 (gpu)\n" in result.stdout
    assert [each["workload"] for each in tour(pool, "--all")["blocked"]] == ["vm-1"]
    result = dry_run(pool, "--all", "--leave", "gpu")
    assert (result.exit_code, "for you to shut down: vm-1 (gpu)." in result.stdout) == (0, True)


@pytest.mark.skipif(not FIVE_HOSTS.exists(), reason="needs ../shared")
def test_many_blockers_share_one_message_for_each_cause(trimtab):
    result = trimtab.run("maintain", "--all", "--dry-run", "-f", str(FIVE_HOSTS))
    assert (result.exit_code, result.output.count("cannot leave")) == (1, 2)
    assert all(word in result.output for word in ("allowForDrain", "overcommit.drainMemoryPercent", "ct-148 (pihole)"))


def test_an_offline_node_is_skipped_with_a_warning(dry_run):
    result = dry_run([POOL, node("d", availability="Offline")], "--all")
    assert (result.exit_code, "of 3 nodes" in result.stdout, "d: Offline" in result.stderr) == (0, True, True)


def test_a_wrong_object_is_an_error_after_the_tour(dry_run):
    result = dry_run([POOL, workload("lost", "nowhere")], "a")
    assert (result.exit_code, "THEN WORK ON" in result.stdout, "nowhere" in result.stderr) == (2, True, True)


def test_a_maintenance_in_the_files_is_previewed_until_it_has_started(tour):
    waiting = maintenance(skip=["a"])
    assert sorted(name for step in tour([POOL, waiting], "--all")["steps"] for name in step["nodes"]) == ["b", "c"]
    status = {"phase": "Running", "startTime": format_instant(1e9), "nodes": [{"name": "b", "phase": "Draining"}]}
    found = tour([POOL, waiting | {"status": status}], "--all")
    assert (list(found), found["maintenance"]["nodes"]) == (["maintenance"], status["nodes"])


def finished(number):
    """4 GiB in 40 seconds."""
    expected = {"summary": "", "imbalanceBeforePercent": 0, "imbalanceAfterPercent": 0, "copiedMemory": "4Gi"}
    times = {"startTime": format_instant(1e9), "completionTime": format_instant(1e9 + 40)}
    body = migration(f"m{number}", "gone", "a", "b", "Succeeded")
    return body | {"status": body["status"] | times | {"expected": expected}}


@pytest.mark.parametrize(
    ("limits", "history", "seconds"),
    [
        pytest.param({}, 0, 2 * 18, id="two at a time"),
        pytest.param({"maxConcurrent": 1}, 0, 4 * 18, id="one in the pool"),
        pytest.param({"maxConcurrentPerSource": 4}, 0, 2 * 18, id="the target's limit"),
        pytest.param({"maxConcurrentPerTarget": 4}, 0, 2 * 18, id="the source's limit"),
        pytest.param({"maxConcurrentPerSource": 4, "maxConcurrentPerTarget": 4}, 0, 18, id="all at once"),
        pytest.param({}, 2, 2 * 18, id="too few to go by"),
        pytest.param({}, 3, 2 * 40, id="the pool's own rate"),
    ],
)
def test_the_estimate(tour, limits, history, seconds):
    """Four workloads go there and back. By assumption, each move takes 10 seconds and 8 more for its 4 GiB."""
    pool = [node("a"), node("b"), several("w", 4, "a"), policy(migrations=limits), map(finished, range(history))]
    assert tour(pool, "a", "--return")["estimate"]["seconds"] == 2 * seconds


def test_a_display_name_stays_text():
    label = labeller(pool_of(called(workload("w", "a"), "x\x1b]0;y\a")))
    assert label("w") == r"w (x\x1b]0;y\x07)"


def test_only_a_real_name_reaches_the_command():
    assert arguments(["ssh", "root@{node}.{node}", "awk '{print}' {}"], "a") == ["ssh", "root@a.a", "awk '{print}' {}"]
    for name in ("-v", "a b", "a\n", ""):
        with pytest.raises(Failure, match="not the name of a ComputeNode"):
            arguments(["echo", "{node}"], name)


def test_a_program_that_cannot_start_is_a_failure_of_the_work(tmp_path):
    work = Work([str(tmp_path / "{node}")], "a", attached=False)
    work.start()
    assert (work.running, work.failure) == (False, "could not be started (No such file or directory)")


@pytest.mark.parametrize(("namespace", "warned"), [("lab", False), ("shop", True)])
def test_it_says_when_the_files_only_pool_is_not_the_one_named(dry_run, namespace, warned):
    nodes = [node(name) for name in "ab"]
    in_lab = [each | {"metadata": each["metadata"] | {"namespace": "lab"}} for each in nodes]
    result = dry_run(in_lab, "--all", "-n", namespace)
    assert (result.exit_code, "their only pool, lab, is used" in result.stderr) == (0, warned), result.output
