"""What the driver reads from real hosts, and that libvirt refuses what it foresees. It moves nothing."""

import os
import signal
import threading

import libvirt
import pytest
import yaml

from tests.lab.hosts import IMAGES, MOVE, NEHALEM
from tests.support.harness import wait_for
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION
from trimtab.api.quantities import parse_bytes, parse_cores
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connections
from trimtab.drivers.libvirt.reader import LibvirtReader

LIVE = MOVE | libvirt.VIR_MIGRATE_LIVE


class Readings:
    """A reader, and the workloads that it last found in place of an API server."""

    def __init__(self, lab, each=None, **settings):
        hosts = {name: {"uri": host.uri} | (each or {}) for name, host in lab.hosts.items()}
        config = LibvirtConfig.model_validate({"hosts": hosts} | settings)
        self._reader, self._stored = LibvirtReader(Connections(config), config), {}

    def read(self):
        self.inventory = self._reader.read({"ComputeWorkload": self._stored}, None)
        self.nodes, self.reports = ({f.name: f.spec for f in self.of(kind)} for kind in ("ComputeNode", "UsageReport"))
        self.workloads = {found.annotations[DISPLAY_NAME_ANNOTATION]: found for found in self.of("ComputeWorkload")}
        self._stored |= {found.name: found.manifest() for found in self.of("ComputeWorkload")}
        self.warnings = {warning.reason: warning.message for warning in self.inventory.warnings}
        return self

    def of(self, kind):
        return [found for found in self.inventory.found if found.model.kind == kind]

    def limits(self, name):
        spec = self.workloads[name].spec
        return spec.get("mobility"), spec.get("nodes", {}).get("except"), spec.get("mobilityNote")

    def cores(self, name):
        entries = (entry for report in self.reports.values() for entry in report["workloads"])
        [entry] = (entry for entry in entries if entry["name"] == self.workloads[name].name)
        return parse_cores(entry["cpu"])


def refusal(domain, target, flags=LIVE):
    with pytest.raises(libvirt.libvirtError) as raised:
        domain.migrateToURI3(target.uri, {}, flags)
    return str(raised.value)


def test_an_import_is_a_pool_that_can_be_planned(lab, trimtab):
    lab["a"].start("Busy One", busy=100)
    lab["a"].start("idle")
    lab["b"].define("off", mib=128, vcpus=2)
    result = trimtab.run("import", "libvirt", *(f"--host={name}={host.uri}" for name, host in lab.hosts.items()))
    found = {(m["kind"], m["metadata"]["name"].rsplit("-", 1)[0]): m for m in yaml.safe_load_all(result.stdout)}

    node = found["ComputeNode", "b"]
    assert node["metadata"]["labels"] == {"kubernetes.io/arch": "amd64"}
    assert node["spec"]["capacity"]["cpu"] == os.sysconf("SC_NPROCESSORS_CONF")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 <= memory - parse_bytes(node["spec"]["capacity"]["memory"]) < 1 << 20
    assert found["ComputeWorkload", "off"]["spec"] == {
        "nodeName": "b",
        "resources": {"cpu": 2, "memory": "128Mi"},
        "state": "Stopped",
    }
    report = found["UsageReport", "a"]["spec"]
    busy, idle = (parse_cores(entry["cpu"]) for entry in report["workloads"])
    assert idle < 0.05 < 0.1 < busy < 1.2
    assert all(8 << 20 < parse_bytes(entry["memory"]) < 128 << 20 for entry in report["workloads"])
    assert parse_cores(report["usage"]["cpu"]) > 0.1
    assert trimtab.plan(result.stdout)["pools"][0]["blocked"] == []


def test_a_stated_capacity_and_the_load_of_the_guests_alone(lab):
    lab["a"].start("busy", busy=100)
    seen = Readings(lab, {"capacity": {"cpu": 1, "memory": "1Gi"}, "load": "Guests"}).read()
    assert seen.nodes["b"]["capacity"] == {"cpu": 1, "memory": "1Gi"}
    assert seen.nodes["b"]["topology"]["numa"][0]["cpus"] == "0"
    [entry] = seen.reports["a"]["workloads"]
    assert seen.reports["a"]["usage"] == {"cpu": entry["cpu"], "memory": entry["memory"]}
    assert seen.reports["b"]["usage"] == {"cpu": "0", "memory": "0"}


def test_a_guest_stays_one_busy_workload_through_a_migration_and_a_restart(lab, monkeypatch):
    domain, seen = lab["a"].start("busy", busy=100, ballast=20), Readings(lab)
    name = seen.read().workloads["busy"].name
    mover = libvirt.open(lab["a"].uri).lookupByName("busy")
    (thread := threading.Thread(target=mover.migrateToURI3, args=(lab["b"].uri, {"bandwidth": 1}, LIVE))).start()
    wait_for(lambda: lab.domains()["busy"].get("b") == "paused, transient" and domain.jobStats().get("data_processed"))

    [found] = seen.read().of("ComputeWorkload")
    assert (found.name, found.spec["nodeName"], "nodeName" in found.unsure) == (name, "a", True)
    assert found.spec["lockedBy"] == "a start or a migration outside Trimtab"
    assert (seen.cores("busy") > 0.1, seen.reports["b"]["workloads"], seen.warnings) == (True, [], {})
    monkeypatch.setattr("trimtab.drivers.libvirt.reader._LONG_MIGRATION_SECONDS", 0)
    assert seen.read().warnings["LeftPaused"].startswith("busy waits for a migration on b.")

    domain.migrateSetMaxSpeed(1000)
    thread.join()
    assert (seen.read().workloads["busy"].spec["nodeName"], seen.cores("busy") > 0.1) == ("b", True)
    arrived = lab["b"].libvirt.lookupByName("busy")
    arrived.destroy()
    arrived.create()
    assert (seen.read().workloads["busy"].name, seen.cores("busy") > 0.1) == (name, True)


def test_a_domain_is_known_by_its_uuid(lab):
    first, seen = lab["a"].define("web"), Readings(lab)
    lab["b"].define("web", key="another")
    one, other = sorted(seen.read().of("ComputeWorkload"), key=lambda found: found.spec["nodeName"])
    assert one.name != other.name
    assert (one.spec["nodes"], other.spec["nodes"]) == ({"except": ["b"]}, {"except": ["a"]})
    assert one.spec["mobilityNote"] == "It cannot move to b: another domain there has the same name."
    assert "already exists with uuid" in refusal(first, lab["b"], MOVE | libvirt.VIR_MIGRATE_OFFLINE)

    first.rename("Shop (live)")
    assert (seen.read().workloads["Shop (live)"].name, seen.limits("web")) == (one.name, (None, None, None))


def test_second_definitions_and_a_guest_that_runs_twice(lab):
    spare, seen = lab["a"].define("web"), Readings(lab)
    lab["b"].start("web")
    assert seen.read().workloads["web"].spec["nodeName"] == "b"
    assert "web on a" in seen.warnings["DefinedTwice"]

    lab["b"].switch_off()
    assert (seen.read().workloads, seen.nodes["b"]["availability"]) == ({}, "Offline")
    assert [kind for kind, _ in sorted(seen.inventory.kept)] == ["ComputeWorkload", "UsageReport"]

    lab["c"].start("web")
    spare.create()
    assert "RunsTwice" not in seen.read().warnings
    assert "web runs on a and c at once" in seen.read().warnings["RunsTwice"]
    assert "lockedBy" in seen.workloads["web"].spec


def test_a_host_that_hangs_is_offline_until_it_answers_again(lab):
    lab["a"].define("here")
    lab["b"].define("there")
    seen = Readings(lab, timeoutSeconds=3).read()
    name, daemon = seen.workloads["there"].name, lab["b"].daemon_pid()
    os.kill(daemon, signal.SIGSTOP)
    for _ in range(2):  # on its old connection, and then on a new one
        assert [node["availability"] for node in seen.read().nodes.values()] == ["Online", "Offline", "Online"]
        assert (list(seen.workloads), ("ComputeWorkload", name) in seen.inventory.kept) == (["here"], True)
        assert seen.warnings["HostUnreachable"].startswith("b is Offline: no answer within 3 seconds.")
    os.kill(daemon, signal.SIGCONT)
    wait_for(lambda: not seen.read().warnings)
    assert seen.workloads["there"].name == name


def test_one_guest_that_hangs_does_not_keep_its_host_offline(lab):
    lab["a"].start("hung")
    lab["a"].start("well")
    seen = Readings(lab, timeoutSeconds=2)
    os.kill(qemu := lab["a"].qemu_pid("hung"), signal.SIGSTOP)
    try:
        wait_for(lambda: seen.read().nodes["a"]["availability"] == "Online")
        assert sorted(seen.workloads) == ["hung", "well"]
    finally:
        os.kill(qemu, signal.SIGKILL)


def test_cpus_that_a_host_cannot_provide(lab):
    domain = lab["a"].start("modern", more=NEHALEM)
    lab["a"].start("own", more="<cpu mode='maximum'/>")
    lab["a"].define("own, stopped", more="<cpu mode='maximum'/>")
    lab["c"].start("own, old", more="<cpu mode='maximum'/>")
    seen = Readings(lab).read()
    for name in ("modern", "own"):
        _, refusing, note = seen.limits(name)
        assert (refusing, note.startswith("It cannot move to c: "), note.endswith(": popcnt.")) == (["c"], True, True)
    assert seen.limits("own, stopped") == seen.limits("own, old") == (None, None, None)
    assert "missing features: popcnt" in refusal(domain, lab["c"])


def test_bridges_and_networks(lab):
    def card(kind, name):
        return f"<interface type='{kind}'><source {kind}='{name}'/><model type='virtio'/><rom bar='off'/></interface>"

    network = lab["a"].libvirt.networkCreateXML(
        "<network><name>dmz</name><forward mode='bridge'/><bridge name='br0'/></network>"
    )
    bridged = lab["a"].start("bridged", devices=card("bridge", "br0"))
    routed = lab["a"].start("routed", devices=card("network", "dmz"))
    seen = Readings(lab).read()
    assert seen.limits("bridged") == (None, ["c"], "It cannot move to c: the interface br0 is missing.")
    assert seen.limits("routed") == (None, ["b", "c"], "It cannot move to b and c: the network dmz is missing.")
    assert "br0" in refusal(bridged, lab["c"])
    assert "dmz" in refusal(routed, lab["b"])
    network.destroy()

    routing = "<forward mode='open'/><dns enable='no'/><ip address='198.51.100.1' prefix='24'/>"
    network = lab["a"].libvirt.networkDefineXML(f"<network><name>own</name>{routing}</network>")
    lab["a"].define("behind", devices=card("network", "own"))
    assert seen.read().limits("behind")[::2] == (
        "Never",
        "The network own is local to its host. If it reaches all hosts, name it in sharedNetworks.",
    )
    assert Readings(lab, sharedNetworks=["own"]).read().limits("behind")[0] is None
    network.undefine()


def test_storage(lab):
    a, b, _ = lab.hosts.values()
    local = a.start("local", devices=a.disk("local.raw", bytes(1 << 20)))
    a.define("stopped", devices=a.disk("stopped.raw", bytes(512)))
    a.start("remote", devices=lab.network_disk("remote"))
    installing = a.start("installing", devices=a.disk("setup.iso", bytes(512)).replace("</disk>", "<readonly/></disk>"))
    b.disk("setup.iso", bytes(512))
    b.disk("local.raw", b"somebody's data")
    seen = Readings(lab).read()

    advice = "If all hosts share that storage, name it with --shared-path."
    assert seen.limits("local") == (
        "DiskCopy",
        ["b"],
        f"On local storage: {IMAGES}/local.raw. {advice} "
        f"It cannot move to b: {IMAGES}/local.raw exists already. Delete it if it is an old copy.",
    )
    assert seen.limits("stopped")[0] == "Never"
    assert seen.limits("stopped")[2].startswith("libvirt copies its disks only while it runs.")
    assert seen.limits("remote") == (None, None, None)
    assert seen.limits("installing") == (None, ["c"], f"It cannot move to c: {IMAGES}/setup.iso is missing.")
    assert "without shared storage is unsafe" in refusal(local, lab["c"])
    assert "setup.iso" in refusal(installing, lab["c"])
    assert Readings(lab, sharedPaths=[f"{IMAGES}/"]).read().limits("stopped") == (None, None, None)


def test_disks_that_a_move_would_leave_behind_or_fork(lab):
    a = lab["a"]
    quorum = a.disk("quorum.raw", bytes(512)).replace("</disk>", "<shareable/></disk>")
    a.start("member", devices=quorum)
    a.start("growing").attachDeviceFlags(a.disk("later.raw", bytes(512)), libvirt.VIR_DOMAIN_AFFECT_CONFIG)
    a.define(
        "stopped", devices="<disk type='file'><source file='/var/lib/x.iso'/><target dev='vda'/><readonly/></disk>"
    )
    a.libvirt.createXML(lab.xml("transient"))
    lab["b"].define("transient")
    seen = Readings(lab).read()
    assert (seen.limits("member")[0], "shares a local disk" in seen.limits("member")[2]) == ("Never", True)
    assert (seen.limits("growing")[0], "at its next start" in seen.limits("growing")[2]) == ("Never", True)
    assert seen.limits("stopped")[1:] == (
        ["b", "c"],
        "It cannot move to b and c: no storage pool there shows /var/lib/x.iso.",
    )
    assert seen.limits("transient")[1] == ["b"]


def test_host_devices_snapshots_saved_memory_and_huge_pages(lab):
    a, address = lab["a"], "<address domain='0' bus='0x41' slot='0' function='0'/>"
    a.define("gpu", devices=f"<hostdev mode='subsystem' type='pci'><source>{address}</source></hostdev>")
    a.define("huge", more="<memoryBacking><hugepages/></memoryBacking>")
    a.start("saved").managedSave()
    snapped = a.start("snapped")
    memory = f"<memory snapshot='external' file='{IMAGES}/memory'/>"
    snapped.snapshotCreateXML(f"<domainsnapshot>{memory}</domainsnapshot>")
    seen = Readings(lab).read()

    assert seen.limits("gpu") == ("Never", None, "It uses a PCI device of its host.")
    assert seen.limits("saved")[::2] == (
        "Never",
        "It has a saved memory image, which libvirt cannot move to another host.",
    )
    assert seen.limits("snapped")[::2] == ("Never", "It has snapshots, which libvirt cannot move to another host.")
    assert "1 snapshots" in refusal(snapped, lab["b"])
    assert seen.nodes["a"]["capacity"]["hugepages-2Mi"] == "128Mi"
    assert seen.limits("huge")[1:] == (
        ["b", "c"],
        "It cannot move to b and c: less than 64 MiB is free in huge pages of 2 MiB.",
    )


def test_an_import_from_no_reachable_host_is_an_error(trimtab, tmp_path):
    result = trimtab.run("import", "libvirt", f"--host=a=qemu+unix:///system?socket={tmp_path}/none")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: a is Offline: Failed to connect socket")
