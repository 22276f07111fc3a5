"""`trimtab status`, `trimtab why` and completion against the API server."""

import json
import re
import signal
import subprocess

from click.shell_completion import ShellComplete

from tests.support.builders import UNEVEN, called, manifest, migration, node, policy, workload
from tests.support.harness import TRIMTAB, wait_for
from tests.support.terminals import on_terminal
from trimtab.api.driver import Driver
from trimtab.cli.main import main
from trimtab.cluster.client import path_of


def test_they_agree_with_the_operator_and_change_nothing(pool, trimtab):
    def ask(*args):
        argv = [*TRIMTAB, *args, f"--kubeconfig={pool.kubeconfig()}", "-n", pool.name, "-o", "json"]
        return json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)

    def printed(*args):
        return trimtab.run(*args, f"--kubeconfig={pool.box.kubeconfig}", "-n", pool.name).stdout

    pool.apply(UNEVEN, workload("huge", memory=99), policy(mode="Recommend", holdSeconds=9999))
    pool.start_operator()
    wait_for(lambda: pool.get("SchedulingPolicy", "default").status.condition("Balanced"))
    assert re.search(r"Operator   .* Moves start if that lasts for the stabilisation window", printed("status"))
    assert "lower the policy's rebalancing.holdSeconds" in printed("why", "w")

    pool.apply(policy(mode="Recommend"))
    [proposal] = wait_for(lambda: pool.migrations("Proposed"))
    wait_for(lambda: pool.workload("w").status.placement and pool.workload("huge").status.conditions)
    pool.kill_operator()
    before = pool.versions()

    [status] = ask("status")["pools"]
    assert [(move["name"], move["state"]) for move in status["moves"]] == [(proposal.name, "AwaitingApproval")]
    assert [entry["message"] for entry in status["blocked"]] == [
        pool.workload("huge").status.condition("Ready").message
    ]
    assert [round(100 * n["memory"]) for n in status["nodes"]] == [pool.node(n).status.memory_percent for n in "ab"]
    report = ask("why", "w")
    assert [(s["node"], f"{s['score']:.4f}") for s in report["scores"]] == [
        (s.node, s.score) for s in pool.workload("w").status.placement.scores
    ]
    assert report["remedies"] == [f"Approve it with `trimtab approve {proposal.name}`."]
    assert f"`trimtab approve {proposal.name} --kubeconfig {pool.box.kubeconfig} -n {pool.name}`" in printed("why", "w")
    assert proposal.status.condition("Ready").message in printed("why", f"mig/{proposal.name}")
    assert f"Pool {pool.name}: 2 nodes, 3 workloads" in printed("status", "-A")
    assert pool.versions() == before


def test_the_live_view_follows_the_pool_and_gives_the_terminal_back(pool):
    pool.apply(node("first"))
    argv = [*TRIMTAB, "status", "-w", "--interval=0.1", f"--kubeconfig={pool.box.kubeconfig}", "-n", pool.name]
    with on_terminal(*argv) as (process, read_until):
        assert "\x1b[?1049h" in read_until("first")  # the alternate screen
        pool.apply(node("second"))
        read_until("second")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in read_until("\x1b[?1049l")
        assert process.wait(45) == 0


def test_completion(pool):
    def offered(command, *words):
        words = [command, "--kubeconfig", str(pool.box.kubeconfig), *words]
        return [item.value for item in ShellComplete(main, {}, "trimtab", "").get_completions(words[:-1], words[-1])]

    pool.apply(node("a"), called(workload("vm-1"), "mail"), called(workload("vm-2"), "$(two) words"))
    pool.apply(migration("move", "vm-1"))
    assert offered("why", "-n", pool.name, "") == ["a", "mail", "move", "vm-1", "vm-2"]
    assert offered("why", "-n", pool.name, "cnode/") == ["cnode/a"]
    assert offered("drain", "-n", pool.name, "") == ["a"]
    assert offered("migrate", "-n", pool.name, "") == ["vm-1", "vm-2"]
    assert offered("approve", "-n", pool.name, "") == ["move"]
    assert pool.name in offered("status", "-n", "pool")
    assert offered("status", "--context", "") == pool.box.kubectl("config", "get-contexts", "-o", "name").stdout.split()


def test_status_shows_a_driver_that_is_not_ready(pool, trimtab):
    pool.apply(node("a"))
    for name, holds in (("pve", "False"), ("fine", "True")):
        path = path_of(Driver, pool.name, name)
        ready = {"type": "Ready", "status": holds, "reason": "Unreachable", "message": "No answer."}
        ready |= {"observedGeneration": 1, "lastTransitionTime": "2026-03-02T12:00:00Z"}
        pool.api.apply(path, manifest("Driver", name, {"platform": "proxmox"}), "test", force=True)
        pool.api.merge(f"{path}/status", {"status": {"conditions": [ready]}})
    shown = trimtab.run("status", f"--kubeconfig={pool.box.kubeconfig}", "-n", pool.name).stdout
    assert " ".join(shown.split()).endswith("Blocked: 1 drv/pve: Unreachable No answer.")
