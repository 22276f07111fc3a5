"""How a move is asked for and how it ends, where Proxmox can do harm. test_driver.py has the rest of a move's life."""

import pytest
import yaml

from tests.drivers.proxmox.cluster import Guest
from tests.drivers.proxmox.fixtures import api_of
from tests.drivers.proxmox.test_driver import Driver, start_draining
from tests.install.tools import MANIFESTS, pod_spec
from tests.support.harness import wait_for
from trimtab.drivers.executor import IDLE_TIMEOUT_SECONDS
from trimtab.drivers.proxmox.api import ProxmoxError

TIMED_OUT = {"type": "CancelRequested", "status": "True", "reason": "TimedOut", "message": ""}
TIMED_OUT["lastTransitionTime"] = "2026-01-01T00:00:00Z"


@pytest.fixture
def driver(pool, server):
    return Driver(pool, server)


def begin(driver, pve, guest):
    pve.guests[100] = guest
    driver.admit("ct-100" if guest.type == "lxc" else "vm-100", "b")
    driver.step()
    pve.ha_round()


@pytest.mark.parametrize(
    ("type_", "before", "outcome", "after", "words"),
    [
        ("lxc", "running", "migration problems", "stopped", ["is stopped", "no bridge vmbr1", "`pct start 100`"]),
        ("lxc", "running", "OK", "stopped", ["is stopped", "`pct start 100`"]),
        ("qemu", "running", "migration problems", "paused", ["is paused", "`qm resume 100`"]),
        ("qemu", "paused", "migration problems", "stopped", ["is stopped", "`qm start 100`"]),
        ("qemu", "paused", "OK", "paused", None),
        ("lxc", "stopped", "OK", "stopped", None),
        ("lxc", "running", "migration problems", "running", None),
    ],
)
def test_a_guest_that_no_longer_runs_on_its_target_has_failed(driver, pve, type_, before, outcome, after, words):
    begin(driver, pve, Guest("a", type=type_, status=before))
    pve.finish(100, outcome, moved=True, error="no bridge vmbr1", status=after)
    driver.restart()
    driver.step()
    status = driver.status()
    assert (status.phase, status.arrived) == (("Failed", True) if words else ("Succeeded", None))
    assert [word for word in words or () if word not in status.message] == []


@pytest.mark.parametrize(
    ("listed", "real", "phase"), [("running", "stopped", "Failed"), ("stopped", "running", "Succeeded")]
)
def test_the_listing_lags_so_the_host_is_asked(driver, pve, listed, real, phase):
    begin(driver, pve, Guest("a", type="lxc"))
    pve.finish(100, status=real)
    pve.guests[100].row = {"status": listed}
    driver.step()
    assert driver.status().phase == phase


@pytest.mark.parametrize(
    ("change", "wait", "phase"),
    [
        pytest.param({"status": "running"}, 0, "Succeeded", id="starts it"),
        pytest.param({"hastate": "stopped"}, 0, "Succeeded", id="was told to stop it"),
        pytest.param({"hastate": "error"}, 0, "Failed", id="gives up"),
        pytest.param({"hastate": "error", "node": "c"}, 0, "Failed", id="gives up on a third node"),
        pytest.param({}, IDLE_TIMEOUT_SECONDS, "Failed", id="does nothing"),
    ],
)
def test_ha_has_time_to_start_a_container(driver, pool, pve, change, wait, phase):
    begin(driver, pve, Guest("a", type="lxc", hastate="started"))
    pve.finish(100, status="stopped")
    pve.ha_round()
    assert "ct-100" in driver.step()
    assert driver.status().phase == "Running"
    vars(pve.guests[100]).update(change)
    driver.step(after=wait)
    assert driver.status().phase == phase
    if "node" in change:
        assert (driver.status().arrived, pool.workload("ct-100").spec.node_name) == (None, "c")


def test_a_failed_move_says_if_it_left_its_container_stopped_on_the_source(driver, pve):
    begin(driver, pve, Guest("a", type="lxc"))
    pve.finish(100, "interrupted by signal", status="stopped")
    driver.step()
    status = driver.status()
    assert (status.phase, status.arrived, "`pct start 100` on a" in status.message) == ("Failed", None, True)


def test_a_move_that_the_last_release_began_is_followed(driver, pve):
    begin(driver, pve, Guest("a"))
    earlier = pve.moving(100).upid
    pve.finish(100, "migration aborted")
    driver.set_status(execution={"marker": earlier})
    driver.step()
    assert driver.status().phase == "Running"
    pve.guests[100].node = "b"
    driver.step()
    assert driver.status().phase == "Succeeded"


@pytest.mark.parametrize("first", ["reader", "mover"])
def test_the_operator_follows_a_container_that_did_not_start_and_halts(driver, pool, pve, first):
    del pve.hosts["c"]
    pve.guests |= {vmid: Guest("a", type="lxc") for vmid in (100, 101)}
    start_draining(pool, driver, maxConcurrent=1, haltAfterFailures=1, allowForDrain=["Restart"])
    [(vmid, *_)] = driver.until(lambda: pve.posts)
    pve.finish(vmid, "migration problems", moved=True, status="stopped")
    driver.restart()
    if first == "reader":
        driver.sync()
        wait_for(lambda: pool.migrations("Running")[0].status.observed_arrival_time)
        pool.full_pass()
        assert pool.migrations("Admitted", "Succeeded") == []
    driver.step()
    [ended] = wait_for(lambda: [m for m in pool.migrations() if m.status.condition("Recorded")])
    workload = pool.workload(f"ct-{vmid}")
    assert (ended.phase, workload.node_name, workload.last_move.hold) == ("Failed", "b", None)
    wait_for(lambda: pool.get("SchedulingPolicy", "default").status.condition("Halted"))
    driver.sync()
    pool.full_pass()
    driver.step()
    assert (len(pve.posts), pool.workload(f"ct-{vmid}").node_name) == (1, "b")


@pytest.mark.parametrize(
    ("version", "host", "capable", "sent"),
    [
        ("9.1", "b", True, 1),
        ("9.1", "a", False, None),
        ("9.1", "b", False, None),
        ("9.1", "b", None, None),
        ("8.4", "b", True, None),
    ],
    ids=["both can", "the source cannot", "the target cannot", "the target is older", "both are older"],
)
def test_connections_are_taken_along_where_both_hosts_can(driver, pve, host, capable, sent):
    pve.dbus_vmstate[host] = capable
    begin(driver, pve, Guest("a"))
    assert [options.get("with-conntrack-state") for *_, options in pve.posts] == [sent]


def test_connections_are_not_dropped_because_the_target_did_not_answer(driver, pve, server):
    server.intercept = lambda _, path: 595 if "capabilities" in path else None
    pve.guests[100] = Guest("a")
    driver.admit("vm-100", "b")
    assert "595" in driver.step()
    assert (driver.status().phase, pve.posts) == ("Admitted", [])


@pytest.mark.parametrize(
    ("settings", "replicas"),
    [({"type": "lxc"}, []), ({"disks": ["local:disk"]}, []), ({"disks": ["local:disk"]}, ["b"])],
    ids=["container", "disk copy", "replicated disk"],
)
def test_only_a_person_stops_a_containers_move_or_a_disk_copy(driver, pool, pve, settings, replicas):
    pve.replicas[100] = replicas
    begin(driver, pve, Guest("a", **settings))
    driver.set_status(conditions=[TIMED_OUT])
    driver.restart()
    warning = driver.step()
    assert not pve.moving(100).stop_asked
    assert "trimtab cancel move" in warning
    pool.patch("Migration", "move", spec={"cancel": True})
    assert (driver.step(), pve.moving(100).stop_asked) == ("", True)


@pytest.mark.parametrize("place", ["phrase", "body", "both"])
def test_an_error_is_read_wherever_it_is(server, pve, place):
    pve.guests[100], server.errors_in = Guest("a", lock="backup"), place
    with pytest.raises(ProxmoxError) as raised:
        api_of(server).get("nodes", "a", "qemu", 100, "migrate")
    assert str(raised.value).count("VM is locked (backup)") == 1


def test_a_lock_behind_a_proxy_spends_no_attempt(driver, pve, server):
    def lock(method, _):
        if method == "POST":
            pve.guests[100].lock = "backup"

    server.intercept, server.errors_in = lock, "body"
    begin(driver, pve, Guest("a"))
    assert (driver.status().phase, len(pve.posts)) == ("Admitted", 1)


@pytest.mark.parametrize(("key", "reason"), [("ca.pem", "Working"), ("absent.pem", "Untrusted")])
def test_the_manifests_secret_may_lack_the_ca(pool, pve, server, key, reason):
    pve.guests[100] = Guest("a")
    [container] = pod_spec(yaml.safe_load((MANIFESTS / "drivers/proxmox/deployment.yaml").read_text()))["containers"]
    [option] = (
        arg.replace("/etc/trimtab/ca.pem", str(server.ca_file.with_name(key)))
        for arg in container["args"]
        if "ca.pem" in arg
    )
    pool.start_driver("proxmox", *server.options[:-1], option)
    wait_for(
        lambda: (found := pool.get("Driver", "proxmox")) and reason in [c.reason for c in found.status.conditions], 20
    )


@pytest.mark.parametrize("hastate", [None, "started"])
def test_a_container_keeps_its_capacity_and_its_rules_while_its_move_restarts_it(driver, pool, pve, hastate):
    def seen():
        driver.sync()
        [rule] = pool.list("PlacementRule")
        return pool.workload("ct-100").spec.state, "ct-100" in rule.spec.workloads.names

    tags = {"tags": "plb_anti_affinity_db"}
    pve.guests |= {vmid: Guest("c", row=tags) for vmid in (101, 102)}
    begin(driver, pve, Guest("a", type="lxc", hastate=hastate, row=tags))
    pve.guests[100].status = "stopped"
    assert seen() == ("Running", True)
    [sample] = pool.get("UsageReport", "a").spec.workloads
    assert (sample.cpu, sample.memory) == (0, None)
    pve.finish(100)
    pve.ha_round()
    assert (seen(), pool.workload("ct-100").spec.node_name) == (("Running", True), "b")
    if hastate:
        assert seen() == ("Running", True)
        pve.guests[100].hastate = "error"
    assert seen() == ("Stopped", False)


def test_a_stopped_container_stays_stopped_while_it_moves(driver, pool, pve):
    begin(driver, pve, Guest("a", type="lxc", status="stopped"))
    driver.sync()
    assert pool.workload("ct-100").spec.state == "Stopped"
