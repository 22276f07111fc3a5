"""From a saved listing to a pool in Auto, by the manual's steps."""

import json
import re
import shlex
from contextlib import closing

import pytest

from tests.drivers.proxmox.five_hosts import five_hosts
from tests.drivers.proxmox.server import Server
from tests.support.builders import policy
from tests.support.harness import ROOT, wait_for

MANUAL = (ROOT / "docs/drivers/proxmox.md").read_text()


@pytest.fixture
def server(version, tmp_path):
    with closing(Server(five_hosts(version), tmp_path)) as server:
        yield server
    assert server.violations == []


def run_kubectl(pool, command):
    """As a shell would, but in the test's namespace."""
    words = shlex.split(command.replace("-n lab", f"-n {pool.name}"))
    pool.kubectl(*words[words.index("kubectl") + 1 :], stdin=words[1] if words[0] == "echo" else None)


def warnings_of_driver(pool):
    driver = pool.get("Driver", "proxmox")
    return {each.reason: each.message for each in driver.status.warnings} if driver else {}


def status(trimtab, pool):
    result = trimtab.run("status", f"--kubeconfig={pool.box.kubeconfig}", "-n", pool.name, "-o", "json")
    return json.loads(result.stdout)["pools"][0]


def routes(moves):
    return sorted((move["workload"], move["target"]) for move in moves)


def test_five_hosts_go_live_with_the_advice_of_their_import(trimtab, pool, pve, server):
    [offline] = trimtab.plan(trimtab.run("import", "proxmox", *server.options).stdout)["pools"]
    pool.start_driver("proxmox", *server.options, "--interval=0.5", "--poll=0.1")
    pool.start_operator()
    warning = wait_for(lambda: warnings_of_driver(pool).get("Overcommitted"))
    [command] = [each["command"] for each in status(trimtab, pool)["warnings"] if each["reason"] == "Overcommitted"]
    assert ("overcommit.memoryPercent: 150" in warning, warning.endswith(command)) == (True, True)
    assert pool.list("SchedulingPolicy") == []

    run_kubectl(pool, command)
    wait_for(lambda: "Overcommitted" not in warnings_of_driver(pool))
    assert routes(status(trimtab, pool)["moves"]) == routes(offline["migrations"]) != []

    [automatic] = re.findall(r"^kubectl patch spol .*Auto.*$", MANUAL, re.MULTILINE)
    run_kubectl(pool, automatic)
    pool.patch("SchedulingPolicy", "default", spec={"rebalancing": {"holdSeconds": 0}, "usage": {"settleSeconds": 0}})

    def balanced():
        pve.ha_round()
        for vmid in [vmid for vmid in pve.guests if pve.moving(vmid)]:
            pve.finish(vmid)
        condition = pool.get("SchedulingPolicy", "default").status.condition("Balanced")
        return pve.posts and condition.status == "True" and all(m.ended for m in pool.migrations())

    wait_for(balanced)
    assert sorted((f"vm-{vmid}", target) for vmid, target, _ in pve.posts) == routes(offline["migrations"])
    wait_for(lambda: status(trimtab, pool)["imbalance"]["now"] < 0.2)


def test_a_policy_that_somebody_wrote_is_left_as_it_is(trimtab, pool, server):
    pool.apply(policy(overcommit={"memoryPercent": 120}, mode="Paused"))
    pool.start_driver("proxmox", *server.options)
    warning = wait_for(lambda: warnings_of_driver(pool).get("Overcommitted"))
    assert "up to 147% on pve1, but the limit is 120%" in warning
    assert pool.get("SchedulingPolicy", "default").metadata.generation == 1
    run_kubectl(pool, warning.partition("Run: ")[2])
    spec = pool.get("SchedulingPolicy", "default").spec
    assert (spec.overcommit.memory_percent, spec.rebalancing.mode) == (150, "Paused")
    assert "Overcommitted" not in [each["reason"] for each in status(trimtab, pool)["warnings"]]
