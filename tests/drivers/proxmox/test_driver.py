"""The Proxmox driver between the real API server and a fake Proxmox. test_reader.py has what it reads."""

import time

import pytest
import yaml

from tests.drivers.proxmox.cluster import AUDIT, Guest, Host
from tests.drivers.proxmox.fixtures import BOTH_VERSIONS, api_of, make_ordinary
from tests.drivers.proxmox.server import SECRET
from tests.support.builders import migration, policy
from tests.support.harness import wait_for
from trimtab.api.migration import Migration
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.drivers.executor import IDLE_TIMEOUT_SECONDS, Executor
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.proxmox.inspector import Inspector
from trimtab.drivers.proxmox.mover import ProxmoxMover
from trimtab.drivers.proxmox.reader import ProxmoxReader
from trimtab.drivers.sync import MISSES_TO_DELETE, Sync


class Driver:
    """The driver's two halves under its own Role, a step at a time and with a clock that the test turns."""

    def __init__(self, pool, server):
        self.pool, self._server, self._skipped = pool, server, 0
        self._cluster = Cluster(load_configuration(pool.driver_kubeconfig("proxmox"), None))
        self.restart()

    def restart(self):
        api, cluster, namespace = api_of(self._server), self._cluster, self.pool.name
        inspector = Inspector(api)
        self._sync = Sync(cluster, namespace, "proxmox", ProxmoxReader(api, inspector))
        mover = ProxmoxMover(api, inspector, 1000)
        self._executor = Executor(cluster, namespace, "proxmox", mover, lambda _: True, self.sync, clock=self._clock)

    def _clock(self):
        return time.time() + self._skipped

    def sync(self):
        return {warning.reason for warning in self._sync.step(time.time())}

    def step(self, after=0):
        self._skipped += after
        return " ".join(warning.message for warning in self._executor.step())

    def until(self, condition):
        return wait_for(lambda: (self.step(), condition())[1])

    def admit(self, workload, target, name="move"):
        """Do the operator's part."""
        self.sync()
        self.pool.api.request("POST", path_of(Migration, self.pool.name), migration(name, workload, "a", target))
        self.set_status(name, phase="Admitted")

    def set_status(self, name="move", **status):
        self.pool.api.merge(f"{path_of(Migration, self.pool.name, name)}/status", {"status": status})

    def status(self, name="move"):
        return self.pool.get("Migration", name).status


@pytest.fixture
def driver(pool, server):
    return Driver(pool, server)


def start_draining(pool, driver, **settings):
    driver.sync()
    pool.apply(policy(resources=[], migrations=settings))
    pool.start_operator()
    pool.patch("ComputeNode", "a", spec={"state": "Draining"})


@BOTH_VERSIONS
def test_each_kind_of_guest_moves(driver, pve):
    live = {"online": 1} | ({"with-conntrack-state": 1} if pve.nine else {})
    guests = {
        "vm-100": (Guest("a"), live),
        "vm-101": (Guest("a", disks=["local:disk"]), live | {"with-local-disks": 1}),
        "vm-102": (Guest("a", status="stopped"), {}),
        "ct-103": (Guest("a", type="lxc", hastate="started"), {"restart": 1}),
    }
    for name, (guest, _) in guests.items():
        pve.guests[int(name[3:])] = guest
        driver.admit(name, "b", name)
    driver.step()
    assert sorted(pve.posts) == [(int(name[3:]), "b", flags | {"bwlimit": 1000}) for name, (_, flags) in guests.items()]
    pve.ha_round()
    driver.step()
    assert driver.status("vm-100").execution.task == pve.moving(100).upid
    pve.finish(100, "WARNINGS: 2")
    pve.finish(101, "migration problems", moved=True)
    pve.finish(102)
    pve.finish(103)
    pve.ha_round()
    driver.step()
    assert {driver.status(name).phase for name in guests} == {"Succeeded"}


def test_a_failure_has_proxmoxs_words_and_does_not_pass_for_the_next_attempts(driver, pve):
    pve.guests[100] = Guest("a", hastate="started")
    driver.admit("vm-100", "b")
    driver.step()
    pve.ha_round()
    pve.finish(100, "migration aborted", error="no route to b")
    pve.ha_round()
    driver.step()
    assert (driver.status().phase, "migration aborted; no route to b" in driver.status().message) == ("Failed", True)

    driver.admit("vm-100", "c", "again")
    driver.step()
    driver.step()
    assert driver.status("again").phase == "Running"


@pytest.mark.parametrize("lost", [("after", 596), ("after", 0)])
def test_a_lost_reply_starts_nothing_twice(driver, pve, server, lost):
    pve.guests[100] = Guest("a")
    driver.admit("vm-100", "b")
    server.intercept = lambda method, _: lost if method == "POST" else None
    for _ in range(3):
        driver.step(after=IDLE_TIMEOUT_SECONDS)
    assert driver.status().phase == "Running"
    pve.finish(100)
    driver.step()
    assert (driver.status().phase, len(pve.posts)) == ("Succeeded", 1)


@pytest.mark.parametrize("cause", ["596 before it ran", "HA drops it"])
def test_a_request_that_starts_no_task_fails_after_the_timeout(driver, pve, server, cause):
    pve.guests[100] = Guest("a", hastate="started")
    driver.admit("vm-100", "b")
    server.intercept = lambda method, _: 596 if method == "POST" and "596" in cause else None
    driver.step()
    pve.hosts["b"].maintenance = True
    pve.ha_round()
    driver.step()
    assert driver.status().phase == "Running"
    driver.step(after=IDLE_TIMEOUT_SECONDS)
    assert (driver.status().phase, sum(method == "POST" for method, _ in server.requests)) == ("Failed", 1)


@pytest.mark.parametrize("hindrance", ["lock", "late lock", "595", "VM.Migrate"])
def test_a_temporary_error_spends_no_attempt(driver, pve, server, hindrance):
    pve.guests[100], privileges = Guest("a"), pve.privileges
    driver.admit("vm-100", "b")

    def intercept(method, _):
        if method == "POST" and hindrance == "late lock":
            pve.guests[100].lock = "backup"
        return 595 if method == "POST" and hindrance == "595" else None

    server.intercept, pve.guests[100].lock = intercept, "backup" if hindrance == "lock" else None
    pve.privileges = AUDIT if hindrance == "VM.Migrate" else privileges
    assert hindrance.removeprefix("late ") in driver.step()
    assert (driver.status().phase, pve.tasks) == ("Admitted", [])
    server.intercept, pve.guests[100].lock, pve.privileges = lambda *_: None, None, privileges
    driver.step(after=IDLE_TIMEOUT_SECONDS)
    assert (driver.status().phase, len(pve.tasks)) == ("Running", 1)


@pytest.mark.parametrize("change", [{"devices": ["usb0"]}, {"disks": ["local:new"]}])
def test_a_guest_that_changed_since_the_plan_is_not_sent(driver, pool, pve, change):
    pve.guests[100] = Guest("a")
    driver.admit("vm-100", "b")
    pve.guests[100] = Guest("a", **change)
    driver.step()
    driver.sync()
    assert (driver.status().phase, pve.posts) == ("Failed", [])
    assert pool.workload("vm-100").spec.mobility == ("Never" if "devices" in change else "DiskCopy")


def test_an_override_lifts_a_disk_copy_but_not_what_proxmox_would_refuse(driver, pool, pve):
    pve.guests |= {100: Guest("a", disks=["local:disk"]), 101: Guest("a", devices=["usb0"])}
    driver.sync()
    pool.apply(policy(resources=[], migrations={"maxAttempts": 1}))
    overrides = {"nodes": [{"names": ["a"], "state": "Draining"}], "workloads": [{"selector": {}, "mobility": "Live"}]}
    pool.patch("SchedulingPolicy", "default", spec={"overrides": overrides})
    pool.start_operator()
    [failed] = driver.until(lambda: pve.posts and pool.migrations("Failed"))
    assert ("usb0" in failed.status.message, [vmid for vmid, *_ in pve.posts]) == (True, [100])


def test_partners_that_ha_takes_along_are_not_sent_again(driver, pve):
    pve.guests |= {vmid: Guest("a", hastate="started") for vmid in (100, 101)}
    pve.rules.append({"rule": "r", "type": "resource-affinity", "resources": "vm:100,vm:101", "affinity": "positive"})
    for name in ("vm-100", "vm-101"):
        driver.admit(name, "b", name)
    for happen in (pve.ha_round, lambda: pve.finish(100), pve.ha_round, lambda: pve.finish(101), pve.ha_round):
        driver.step()
        happen()
    driver.step()
    assert ([driver.status(name).phase for name in ("vm-100", "vm-101")], len(pve.posts)) == (["Succeeded"] * 2, 1)


def test_the_loss_of_the_node_that_it_talks_to(driver, pool, pve, server):
    pve.guests[100] = Guest("a", hastate="started")
    driver.admit("vm-100", "b")
    driver.step()
    server.down, pve.hosts["a"] = {"a"}, Host(status="offline", expired=True)
    driver.sync()
    node = pool.node("a").spec
    assert (node.availability, node.capacity.cpu, pool.workload("vm-100").spec.resources.cpu) == ("Offline", 16, 2)
    with pytest.raises(PlatformError, match="595"):
        driver.step()
    assert driver.status().phase == "Running"
    pve.guests[100].node = "b"
    driver.step(after=60)
    assert driver.status().phase == "Succeeded"


def test_without_quorum_nothing_is_written_or_started(driver, pool, pve):
    pve.guests[100] = Guest("a")
    driver.admit("vm-100", "b")
    before, pve.minority = pool.versions(), {"a", "b"}
    for half in (driver.sync, driver.step):
        with pytest.raises(PlatformError, match="no quorum"):
            half()
    assert (pool.versions(), pve.posts) == (before, [])


def test_what_is_written(driver, pool, pve):
    def written():
        before = pool.versions()
        driver.sync()
        return sorted(key for key, version in pool.versions().items() if before.get(key) != version)

    pve.guests |= {100: Guest("a", disks=["local:disk"]), 101: Guest("b")}
    driver.sync()
    pool.patch("ComputeNode", "a", spec={"state": "Draining"})
    pool.patch("ComputeWorkload", "vm-100", spec={"rebalance": False}, metadata={"labels": {"team": "db"}})
    reports = [("UsageReport", name) for name in "abc"]
    assert written() == reports
    pve.hosts["c"].measuring = False
    assert written() == reports[:2]

    # A backup keeps a driver that has just started from asking about the disks.
    driver.restart()
    pve.guests[100].lock = "backup"
    driver.sync()
    assert (pool.workload("vm-100").spec.locked_by, pool.workload("vm-100").spec.mobility) == ("backup", "DiskCopy")

    pve.guests[100].lock = None
    for host in [Host(status="offline"), *[Host(status="offline", expired=True)] * MISSES_TO_DELETE, Host()]:
        pve.hosts["a"] = host
        driver.sync()
    node, workload = pool.node("a").spec, pool.workload("vm-100")
    assert (node.state, node.availability) == ("Draining", "Online")
    assert (workload.spec.rebalance, workload.metadata.labels["team"], workload.spec.locked_by) == (False, "db", None)


def test_only_what_proxmox_confirms_to_be_gone_is_deleted(driver, pool, pve):
    pve.guests |= {vmid: Guest(node) for vmid, node in enumerate("abc", 100)}
    driver.sync()
    everything = set(pool.versions())
    for pve.unlisted in ({"qemu/100"}, {"node/c", "qemu/102"}):
        assert {"PartialReply"} == set.union(*(driver.sync() for _ in range(MISSES_TO_DELETE + 1)))
        assert set(pool.versions()) == everything
    pve.unlisted = set()
    del pve.guests[100]
    for _ in range(MISSES_TO_DELETE):
        driver.sync()
    assert everything - set(pool.versions()) == {("ComputeWorkload", "vm-100")}


def test_a_driver_takes_over_from_an_import(trimtab, driver, pool, pve, server):
    pve.guests |= {100: Guest("a", lock="backup", row={"tags": "old"}), 101: Guest("a", type="lxc"), 102: Guest("b")}
    pool.apply(*yaml.safe_load_all(trimtab.run("import", "proxmox", *server.options).stdout))
    assert pool.workload("vm-100").spec.mobility == "Never"
    pve.guests = {100: Guest("a", row={"name": "web"}), 101: Guest("a", type="lxc", disks=["local:subvol"])}
    assert driver.sync() == {"LeftOver"}
    vm = pool.workload("vm-100")
    assert (vm.spec.mobility, vm.spec.mobility_note, vm.spec.locked_by) == (None, None, None)
    assert sorted(vm.metadata.labels.values()) == ["proxmox", "qemu", "web"]
    assert pool.workload("ct-101").spec.mobility == "RestartAndDiskCopy"


def test_the_next_move_waits_until_the_last_one_has_really_ended(driver, pool, pve):
    del pve.hosts["c"]
    pve.guests |= {vmid: Guest("a", hastate="started") for vmid in (100, 101)}
    start_draining(pool, driver, maxConcurrent=1)
    [(first, *_)] = driver.until(lambda: pve.posts)
    for happen in (lambda: None, pve.ha_round, lambda: pve.finish(first)):
        happen()
        driver.sync()
        driver.step(after=10)
        pool.full_pass()
        assert (pool.migrations("Succeeded", "Failed"), len(pve.posts)) == ([], 1)
    pve.ha_round()
    driver.until(lambda: len(pve.posts) == 2)
    assert pool.workload(f"vm-{first}").node_name == "b"

    pve.ha_round()
    pve.finish(201 - first, "migration aborted", error="the link is down")
    pve.ha_round()
    [failed] = driver.until(lambda: [m for m in pool.migrations("Failed") if m.status.condition("Recorded")])
    assert ("the link is down" in failed.status.message, pool.workload(failed.spec.workload).node_name) == (True, "a")


def test_a_move_that_times_out_keeps_its_reservation_until_it_ends(driver, pool, pve):
    pve.guests |= {100: Guest("a", 32), 101: Guest("a", 24, hastate="started")}
    start_draining(pool, driver, maxAttempts=1)
    driver.until(lambda: len(pve.posts) == 2)
    pve.ha_round()
    pool.patch("SchedulingPolicy", "default", spec={"migrations": {"timeoutSeconds": 1}})
    driver.until(lambda: all(pve.moving(vmid).stop_asked for vmid in pve.guests))
    pool.full_pass()
    assert (len(pool.migrations("Running")), all(w.last_move.hold for w in pool.list("ComputeWorkload"))) == (2, True)

    pve.finish(100, "interrupted by signal", keep_lock=True)
    pve.finish(101)  # It completes before the cancel lands.
    pve.ha_round()
    driver.until(lambda: all(m.status.condition("Recorded") for m in pool.migrations()))
    [failed], [_] = pool.migrations("Failed"), pool.migrations("Succeeded")
    assert failed.status.condition("Ready").message.startswith("Timed out.")
    assert "qm unlock 100" in failed.status.message
    assert [(w.node_name, w.last_move.hold) for w in pool.list("ComputeWorkload")] == [
        ("a", None),
        (pve.guests[101].node, None),
    ]


def test_a_move_runs_once_though_driver_and_operator_are_killed_during_it(pool, pve, server):
    pve.guests[100] = Guest("a", 16)
    options = [*server.options, "--interval=0.3", "--poll=0.1"]

    def kill_on_request(method, _):
        if method == "POST":
            first.kill()
            pool.operator.kill()

    server.intercept, first = kill_on_request, pool.start_driver("proxmox", *options)
    wait_for(lambda: pool.node("a"))
    pool.apply(policy())
    pool.start_operator()
    pool.patch("ComputeNode", "a", spec={"state": "Draining"})
    wait_for(lambda: pve.moving(100))
    assert pool.migrations()[0].status.execution.task is None
    server.intercept = lambda *_: None
    pool.start_driver("proxmox", *options)
    pool.start_operator()
    wait_for(lambda: pool.migrations()[0].status.execution.task)
    assert pool.workload("vm-100").last_move.hold
    pve.finish(100)
    pool.kubectl("wait", "cnode/a", "--for=condition=Drained")
    assert ([m.phase for m in pool.migrations()], len(pve.posts)) == (["Succeeded"], 1)

    server.down = {"a", "b"}
    wait_for(lambda: "Unreachable" in pool.kubectl("get", "drivers").stdout)
    assert SECRET not in pool.log("drivers") + pool.kubectl("get", "trimtab,events", "-o=json").stdout


def test_the_running_move_of_a_deleted_workload_expires_once_its_guest_is_gone(driver, pool, pve):
    pve.guests[100] = Guest("a")
    driver.admit("vm-100", "b")
    driver.step()
    pool.kubectl("delete", "cwl", "vm-100")
    driver.step()
    assert driver.status().phase == "Running"
    pve.finish(100, "migration aborted")
    del pve.guests[100]
    driver.step()
    assert driver.status().phase == "Expired"


def test_a_migration_expires_when_someone_moves_or_deletes_its_guest(driver, pool, pve):
    pve.guests |= {100: Guest("a"), 101: Guest("a")}
    driver.sync()
    uid = pool.workload("vm-100").metadata.uid
    pool.apply(migration("moved", "vm-100", "a", "b"), migration("deleted", "vm-101", "a", "b"))
    pool.start_operator()
    wait_for(lambda: len(pool.migrations("Admitted")) == 2)
    pve.guests[100].node = "c"
    del pve.guests[101]
    driver.until(lambda: (driver.sync(), len(pool.migrations("Expired")) == 2)[1])
    wait_for(lambda: pool.workload("vm-100").last_move.hold is None)
    workload = pool.workload("vm-100")
    assert (workload.status.node_name, workload.last_move.target, workload.metadata.uid) == ("c", "c", uid)
    assert ("Superseded" in driver.status("moved").message, pve.posts) == (True, [])


@pytest.mark.parametrize("version", ["8.4"])
def test_an_ordinary_cluster_is_evened_out_without_a_refusal(driver, pool, pve):
    make_ordinary(pve)
    settings = policy(overcommit={"memoryPercent": 160})
    settings["spec"]["overrides"] = {"nodes": [{"selector": {}, "reclaimableMemory": "64Gi"}]}
    pool.apply(settings)
    driver.sync()
    pool.start_operator()

    def cpu_gap():
        cores = [sum(guest.cores_used for guest in pve.guests.values() if guest.node == name) for name in "abc"]
        return max(cores) - min(cores)

    def evened():
        for vmid in [task.vmid for task in pve.tasks if task.outcome is None]:
            pve.finish(vmid)
        driver.sync()
        return pve.tasks and all(m.ended for m in pool.migrations()) and cpu_gap() < before / 2

    before = cpu_gap()
    driver.until(evened)
    assert {task.outcome for task in pve.tasks} == {"OK"}
    assert (pool.migrations("Failed"), pve.guests[100].node, pve.guests[101].node) == ([], "a", "a")
