"""drain, approve, cancel, migrate and `plan --live` on the real API server.

Each runs as a process once. The other cases run in this process, which is the same but for the start.
"""

import json
import os
import pty
import select
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.support.builders import called, fixed, manifest, migration, node, policy, rule, workload
from tests.support.harness import TRIMTAB, wait_for
from tests.support.pool_access import create, set_phase, where
from trimtab.api.kinds import KINDS
from trimtab.cli.drain.watch import DrainWatch
from trimtab.cluster.errors import ApiError
from trimtab.drivers.ownership import first_manifest
from trimtab.drivers.platform import Found

CALM = policy(mode="Recommend", resources=[])


def process(pool, *args, stdin=""):
    return subprocess.run([*TRIMTAB, *args, *where(pool)], input=stdin, capture_output=True, text=True, timeout=90)


@pytest.fixture
def run(trimtab, pool):
    return lambda *args, **options: trimtab.run(*args, *where(pool), **options)


def marked(pool, field):
    return sorted(m.name for m in pool.migrations() if getattr(m.spec, field))


@pytest.fixture
def failing(pool):
    """Carries out admitted moves at once. Those of the workloads that are put in this set fail."""
    names, stop = set(), threading.Event()

    def work():
        while not stop.wait(0.1):
            for move in pool.migrations("Admitted"):
                with suppress(ApiError):
                    set_phase(pool, move.name, "Failed" if move.spec.workload in names else "Succeeded")

    thread = threading.Thread(target=work)
    thread.start()
    yield names
    stop.set()
    thread.join()


class Terminal:
    def __init__(self, pool, *args):
        self._master, slave = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
        argv = [*TRIMTAB, *args, *where(pool)]
        self.process = subprocess.Popen(argv, stdin=slave, stdout=slave, stderr=slave, env=environment)
        os.close(slave)
        self.text = ""

    def expect(self, words):
        def shown():
            with suppress(OSError):  # The process has gone.
                if select.select([self._master], [], [], 0)[0]:
                    self.text += os.read(self._master, 1 << 16).decode(errors="replace")
            return words in self.text

        wait_for(shown)

    def answer(self, question, reply):
        self.expect(question)
        os.write(self._master, f"{reply}\n".encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.text)
        self.process.kill()
        self.process.wait()
        os.close(self._master)


def test_drains_and_moves_with_the_operator(pool, run, failing):
    create(pool, node("a"), node("b"), node("c"), workload("w1", "a"), workload("w2", "b"), CALM)
    create(pool, workload("stray", "c"), rule("home", "OnNodes", ["stray"], ["a"]))
    pool.start_operator()
    [repair] = wait_for(lambda: pool.migrations("Proposed"))

    result = process(pool, "drain", "a", "b", "--yes", "-o", "json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["drained"]) == (0, True), result.stderr
    assert sorted((m["workload"], m["target"], m["phase"]) for m in report["migrations"]) == [
        ("w1", "c", "Succeeded"),
        ("w2", "c", "Succeeded"),
    ]
    assert repair.name not in marked(pool, "approved")
    assert run("drain", "a", "b", "--undo").stdout == "a is Active.\nb is Active.\n"

    result = process(pool, "migrate", "w1", "b", "--wait")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "w1: c -> b: Succeeded")
    wait_for(lambda: pool.workload("w1").node_name == "b")

    # In Auto nothing is approved, and all that can leave does so before the blocker is reported.
    create(pool, fixed("b", 4), policy(resources=[]))
    approved, result = marked(pool, "approved"), run("drain", "b", "--yes")
    assert (result.exit_code, "Not drained: fixed-b cannot leave" in result.stderr) == (1, True)
    assert (pool.workload("w1").node_name != "b", marked(pool, "approved")) == (True, approved)

    failing.add("w2")
    result = run("migrate", "w2", "--wait")
    assert (result.exit_code, "ended as Failed" in result.stderr) == (1, True)


def test_a_drain_leaves_a_blocker_and_brings_the_others_back(pool, run, failing):
    guests = workload("w1", "a", 16), workload("w2", "a", 8), called(fixed("a", 4), "nas")
    create(pool, node("a", leave={"names": ["other"]}), node("b"), *guests, CALM)
    pool.start_operator()
    assert "w1 is not on b" in run("drain", "b", "--leave", "w1").stderr
    report = json.loads(run("drain", "a", "--leave", "nas", "--dry-run", "-o", "json").stdout)
    assert (report["left"], [each["after"]["workloads"] for each in report["loads"]]) == (["fixed-a"], [1, 2])
    with Terminal(pool, "drain", "a") as terminal:
        terminal.answer("Drain a?", "y")
        terminal.answer("Leave fixed-a (nas) in place", "y")
        terminal.expect("to be shut down by hand: fixed-a (nas).")
        assert terminal.process.wait(30) == 0

    assert run("drain", "a", "--undo", "--return", "--dry-run").exit_code == 0
    assert run("drain", "a", "--undo", "--return").exit_code == 2
    assert pool.node("a").spec.state == "Draining"
    create(pool, rule("away", "OffNodes", ["w2"], ["a"]))
    result = run("drain", "a", "--undo", "--return", "--yes", "--timeout=45s")
    print(result.output)
    assert (result.exit_code, "Not returned: w2 cannot return" in result.stderr) == (1, True)
    spec = pool.node("a").spec
    assert (spec.state, spec.leave.names, spec.return_workloads) == ("Active", ("other",), None)
    assert pool.node("a").metadata.annotations == {}

    create(pool, rule("away", "OffNodes", ["w2"], ["b"], preferred=True))
    assert run("drain", "a", "--undo", "--return", "--yes", "--no-wait", "--timeout=45s").exit_code == 0
    result = run("drain", "a", "--undo", "--return", "--yes", "-o", "json", "--timeout=45s")
    assert (result.exit_code, json.loads(result.stdout)["returned"]) == (0, True), result.stderr
    wait_for(lambda: pool.workload("w1").node_name == pool.workload("w2").node_name == "a")


def test_a_drain_does_not_claim_to_end_a_maintenance(pool, run):
    closed = node("a", availability="Maintenance", drainRequested=True)
    create(pool, closed, node("b"), policy(migrations={"drainInMaintenance": True}))
    for args, status in [(["--undo"], 1), (["--undo", "--return"], 2), (["--dry-run"], 0)]:
        result = run("drain", "a", *args)
        assert (result.exit_code, "its platform's maintenance" in result.output) == (status, True), result.output


def test_a_drain_warns_of_a_blackout_and_approves_its_moves(pool, run, failing):
    freeze = {"name": "freeze", "startTime": "2020-01-01T00:00:00+01:00", "endTime": "2999-01-01T00:00:00Z"}
    with pytest.raises(ApiError, match="endTime must be after startTime"):
        create(pool, policy(blackouts=[freeze | {"endTime": "2019-12-31T23:00:00Z"}]))
    create(pool, node("a"), node("b"), workload("w", "a"), policy(resources=[], blackouts=[freeze]))
    pool.start_operator()
    result = run("drain", "a", "--yes")
    assert (result.exit_code, len(marked(pool, "approved"))) == (0, 1), result.output
    assert "The blackout freeze is in effect, so moves need approval until 2999-01-01 00:00 UTC." in result.stderr


def test_a_drain_in_auto_approves_what_needs_it_and_nothing_else(pool, run, failing):
    guests = workload("db", "a", approval="Required"), workload("test", "a"), workload("erp", "c", approval="Required")
    create(
        pool, node("a"), node("b"), node("c"), *guests, rule("home", "OffNodes", ["erp"], ["c"]), policy(resources=[])
    )
    pool.start_operator()
    result = run("drain", "a", "--yes", "--timeout=45s")
    assert (result.exit_code, "Approval is required to move db." in result.output) == (0, True), result.output
    assert [m.spec.workload for m in pool.migrations() if m.spec.approved] == ["db"]
    [move] = json.loads(run("history", "db", "-ojson").stdout)["pools"][0]["moves"]
    assert (move["approval"]["by"], move["approval"]["user"]) == ("Person", pool.api.user())
    wait_for(lambda: pool.migrations("Proposed"))
    assert "With approval Required: erp." in run("approve", "--all").stdout


def test_a_terminal_is_asked_again_about_another_move_and_ctrl_c_leaves_the_drain(pool):
    create(pool, node("a"), node("b"), node("c", 2, 8), workload("w", "a"), CALM)
    with Terminal(pool, "drain", "a") as terminal:
        terminal.expect("Drain a?")
        assert pool.node("a").spec.state == "Active"
        create(pool, migration("elsewhere", "w", "a", "c", reason="Drain"))
        terminal.answer("Drain a?", "y")
        terminal.expect("Approve?")
        assert (pool.node("a").spec.state, marked(pool, "approved")) == ("Draining", [])
        terminal.answer("Approve?", "y")
        wait_for(lambda: marked(pool, "approved"))
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect("trimtab drain --undo a")
        assert (terminal.process.wait(30), pool.node("a").spec.state) == (130, "Draining")


def test_a_drain_changes_nothing_unless_it_may(pool, run, monkeypatch):
    steering = policy(mode="Recommend", resources=[])
    steering["spec"]["overrides"] = {
        "nodes": [{"names": ["b"], "state": "Active"}, {"names": ["c"], "state": "Draining"}]
    }
    create(pool, node("a", state="Active"), manager="kustomize-controller")
    create(pool, node("b"), node("c"), workload("w", "a"), fixed("a", 4), steering)
    before = pool.versions()
    for args, status, words in [
        (["a", "--dry-run"], 1, ["w     a     b", "fixed-a  MobilityNever", "Flux owns spec.state of a"]),
        (["a"], 2, ["without a terminal"]),
        (["a", "aa", "--yes"], 2, ["no node 'aa'", "did you mean node/a?"]),
        (["a", "b", "--yes"], 2, ["spec.overrides.nodes[0] of the SchedulingPolicy sets the state of b to Active"]),
        (["c", "--undo"], 2, ["sets the state of c to Draining"]),
        (["a", "--undo"], 0, ["a is not draining"]),
        (["a", "--timeout", "soon"], 2, ["not a duration"]),
    ]:
        result = run("drain", *args, stdin="y\n")
        assert (result.exit_code, [w for w in words if w not in result.output]) == (status, []), result.output
    monkeypatch.setattr("trimtab.cli.common.acting.can_ask", lambda: True)
    assert run("drain", "a", stdin="n\n").exit_code == 1
    assert pool.versions() == before


def test_a_drain_says_what_it_waited_for_and_undo_restores_a_cordon(pool, run):
    create(pool, node("a", state="Cordoned"), node("b"), workload("w", "a"), policy(mode="Paused"))
    result = run("drain", "a", "--yes")
    assert (result.exit_code, "mode is Paused" in result.stderr, pool.node("a").spec.state) == (1, True, "Draining")

    create(pool, CALM)
    result = run("drain", "a", "--yes", "--timeout", "0.1s")
    assert (result.exit_code, "Timed out after 0.1s. No operator" in result.stderr) == (1, True)

    create(pool, migration("out", "w", "a", "b", reason="Drain"), migration("even", "x", "a", "b", reason="Imbalance"))
    assert (run("drain", "a", "--yes", "--no-wait").exit_code, marked(pool, "approved")) == (0, ["out"])

    set_phase(pool, "out", "Admitted", observedGeneration=2)
    pool.patch("ComputeNode", "a", status={"observedGeneration": pool.node("a").metadata.generation})
    assert "No executor" in run("drain", "a", "--yes", "--timeout", "0.1s").stderr

    assert run("drain", "a", "--undo").exit_code == 0
    assert (pool.node("a").spec.state, pool.node("a").metadata.annotations) == ("Cordoned", {})


def test_a_drain_stops_approving_when_the_pool_halts_or_the_drain_is_lifted(pool, run, monkeypatch):
    create(
        pool, node("a"), node("b"), workload("w", "a"), policy(mode="Recommend", migrations={"haltAfterFailures": 1})
    )

    def fail_and_retry():
        create(pool, (migration(name, "w", "a", "b", reason="Drain") for name in ("first", "retry")))
        set_phase(pool, "first", "Failed")

    follow = DrainWatch.run
    for meanwhile, words in [
        (lambda: create(pool, node("a", state="Active")), "somebody ended the drain of a"),
        (fail_and_retry, "too many moves failed"),
    ]:
        monkeypatch.setattr(DrainWatch, "run", lambda *args, first=meanwhile: (first(), follow(*args)))
        result = run("drain", "a", "--yes", "--timeout", "20s")
        assert (result.exit_code, words in result.stderr, marked(pool, "approved")) == (1, True, [])


def test_approve_and_cancel_take_along_what_belongs_to_a_move(pool, run):
    def move(name, **spec):
        return migration(f"{name}-1", name, "a", "b", reason="Imbalance", **spec)

    create(pool, move("room"), move("web", bundle="pair", after=["room-1"]), move("db", bundle="pair"))
    create(pool, move("last", after=["db-1"]), move("other"), move("old"), move("done"))
    set_phase(pool, "old-1", "Expired")
    set_phase(pool, "done-1", "Succeeded")
    result = run("approve", "other", "webb")
    assert (result.exit_code, "did you mean web?" in result.stderr) == (2, True)
    assert [run(*args).exit_code for args in (["approve"], ["approve", "--all", "--dry-run"])] == [2, 0]
    assert marked(pool, "approved") == []

    result = process(pool, "approve", "db")
    assert (result.returncode, marked(pool, "approved")) == (0, ["db-1", "room-1", "web-1"])
    assert "frees capacity for web" in result.stdout
    late = [run(verb, name).exit_code for verb in ("approve", "cancel") for name in ("old-1", "migration/done-1")]
    assert late == [1, 0, 0, 1]

    result = process(pool, "cancel", "web-1", "-o", "json")
    assert sorted(m["name"] for m in json.loads(result.stdout)["migrations"]) == marked(pool, "cancel")
    assert marked(pool, "cancel") == ["db-1", "last-1", "room-1", "web-1"]
    assert (run("approve", "--all").exit_code, marked(pool, "approved")) == (0, ["db-1", "other-1", "room-1", "web-1"])
    assert (run("cancel", "--all").exit_code, len(marked(pool, "cancel"))) == (0, 5)


def test_migrate_checks_first(pool, run):
    create(pool, node("a"), node("b"), node("tiny", 2, 2), workload("w", "a"), fixed("a", 4), workload("new"))
    create(pool, workload("x", "a"), workload("y", "a"), rule("pair", "Together", ["x", "y"]))
    for args, status, words in [
        (["w", "tiny"], 1, "the target lacks memory. It fits on b."),
        (["fixed-a"], 1, "has mobility Never"),
        (["new"], 1, "has no node yet"),
        (["x", "b"], 1, "must stay with y: add --together"),
        (["w", "a"], 0, "w is on a already"),
        (["w", "tini"], 2, "did you mean node/tiny?"),
        (["w\x1b[2J"], 2, "no workload 'w\\x1b[2J'"),
        (["w", "--dry-run"], 0, "the best node, now b"),
    ]:
        result = run("migrate", *args)
        assert (result.exit_code, words in result.output) == (status, True), result.output
    assert pool.migrations() == []

    assert run("migrate", "x", "b", "--together").exit_code == 0
    x, y = pool.migrations()
    assert (x.spec.workload, y.spec.workload, y.target, x.spec.bundle is not None) == ("x", "y", "b", True)
    assert x.spec.bundle == y.spec.bundle
    assert f"already has the move {x.name}" in run("migrate", "x").stderr


def test_a_plan_of_files_over_the_cluster_is_the_plan_after_applying_them(pool, run):
    def plan(*args, **options):
        result = run("plan", "-o", "json", *args, **options)
        assert result.exit_code == 0, result.stderr
        [only] = json.loads(result.stdout)["pools"]
        return only

    pool.apply(node("a"), node("b", state="Cordoned"), workload("moved", "b", 24), CALM)
    create(pool, node("c", state="Cordoned", labels={"old": "yes"}), manager="kubectl")
    create(pool, rule("not-old", "OffNodes", ["new"], {"old": "yes"}))
    pool.patch("ComputeWorkload", "moved", status={"nodeName": "a", "observedNodeName": "b"})
    pool.patch("ComputeNode", "b", spec={"reserved": {"memory": "8Gi"}})
    files = [node("b"), node("c"), workload("moved", "b", 32), workload("new")]
    before = pool.versions()
    laid = plan("-f", "-", stdin=files)
    assert pool.versions() == before
    assert [(n["state"], n["before"]["workloads"], n["after"]["memory"]) for n in laid["nodes"]] == [
        ("Active", 1, 0.5),
        ("Active", 0, 0.125),
        ("Active", 0, 0.0625),
    ]
    create(pool, files[1], manager="kubectl")
    pool.apply(files[0], files[2:])
    applied = plan()
    assert [(each["name"], each["change"]) for each in laid.pop("changes")["objects"]] == [
        ("b", "changed"),
        ("c", "changed"),
        ("moved", "changed"),
        ("new", "added"),
    ]
    for each in (*laid["nodes"], *applied["nodes"]):
        del each["before"]
    assert laid == applied


def test_a_pull_request_shows_what_it_changes_and_prunes(pool, run):
    def shown(files, *args, command="plan"):
        result = run(command, "--live", "-f", "-", *args, stdin=files)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    kept = [node("a"), node("b"), policy(resources=[])]
    create(pool, kept, rule("off", "OffNodes", ["w"], ["a"]), node("c", memory=2), manager="trimtab-manifests")
    create(pool, workload("w", "a"), manager="kubectl")
    assert "no change against the cluster" in shown(kept, "--check")
    text = " ".join(shown([kept[:2], policy(resources=[], mode="Paused")]).split())
    assert "rebalancing.mode Auto -> Paused" in text
    assert "None of the moves below runs" in text
    text = shown(kept, "--prune", "-o", "markdown")
    assert ("| PlacementRule off | removed |" in text, "| w | gone | a | b |" in text) == (True, True), text
    assert ("| ComputeNode c | removed |" in text, "ComputeWorkload" in text) == (True, False)
    assert "47 more" in shown([node("d")], "--memory", "4Gi", command="capacity")


def test_a_check_of_a_pull_request_keeps_what_a_driver_found(pool):
    found = Found(KINDS["ComputeWorkload"], "vm", {"resources": {"cpu": 2, "memory": "16Gi"}, "nodeName": "a"})
    create(pool, node("a"), node("b", 16, 8), first_manifest(found, "pve"))
    files = [manifest("ComputeNode", "a", {"state": "Draining"}), workload("vm", memory=1)]
    result = process(pool, "plan", "--live", "-f", "-", "--check", "-o", "markdown", stdin=json.dumps(files))
    assert (result.returncode, "| vm | InsufficientMemory |" in result.stdout) == (1, True), result.stderr
    assert "the driver pve would revert spec.resources" in result.stderr


def test_display_names_are_shown_and_understood(pool, run):
    guests = [called(workload(f"vm-{n}", "a"), name) for n, name in enumerate(["Mail", "twin", "twin", "Web\x1b"])]
    create(pool, node("a"), node("b"), guests, called(fixed("a", 4), "NAS"), CALM)
    shown = run("drain", "a", "--dry-run").stdout
    assert ("vm-0 (Mail)" in shown, "fixed-a (NAS)" in shown) == (True, True)
    shown = run("migrate", "vm-3", "b").stdout
    assert ("move vm-3 (Web\\x1b) from a" in shown, f"-n {pool.name}` shows" in shown) == (True, True)

    create(pool, [migration(f"m{n}", f"vm-{n}", "a", "b", reason="Imbalance") for n in range(3)])
    result = run("approve", "twin")
    assert (result.exit_code, "workload/vm-1 (twin) and workload/vm-2 (twin)" in result.stderr) == (2, True)
    assert "did you mean Mail?" in run("approve", "Mial").stderr
    assert "vm-0 (Mail)" in run("approve", "mail").stdout
    assert (run("cancel", "workload/vm-1").exit_code, marked(pool, "approved"), marked(pool, "cancel")) == (
        0,
        ["m0"],
        ["m1"],
    )
