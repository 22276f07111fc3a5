"""`trimtab import proxmox`, and through it what the driver makes of a cluster. test_driver.py has the rest."""

import json

import pytest
import yaml

from tests.drivers.proxmox.cluster import AUDIT, Guest, Host
from tests.drivers.proxmox.five_hosts import LISTING
from tests.drivers.proxmox.fixtures import BOTH_VERSIONS, make_ordinary
from tests.drivers.proxmox.server import SECRET
from tests.support.builders import NOW, plan_of, policy, pool_of, resource, routes
from tests.support.shared import BACKEND_DATA, NEEDS_BACKEND_DATA
from trimtab.views.what_if import what_if


class Imported:
    def __init__(self, result):
        assert result.exit_code == 0, result.stderr
        self.text, self.warnings = result.stdout, result.stderr
        self.objects = {(m["kind"], m["metadata"]["name"]): m for m in yaml.safe_load_all(result.stdout)}

    def names(self, kind):
        return [name for each, name in self.objects if each == kind]

    def spec(self, name, kind="ComputeWorkload"):
        return self.objects[kind, name]["spec"]

    def drain(self, node, **settings):
        self.spec(node, "ComputeNode")["state"] = "Draining"
        return plan_of(list((self.objects | {("SchedulingPolicy", "default"): policy(**settings)}).values()))


@pytest.fixture
def imported(trimtab, server):
    return lambda *more: Imported(trimtab.run("import", "proxmox", *server.options, *more))


def recorded(trimtab, name):
    pool = Imported(trimtab.run("import", "proxmox", "-f", BACKEND_DATA / f"cluster-resources-{name}.json"))
    assert "does not show local disks" in pool.warnings
    assert trimtab.plan(pool.text)["pools"][0]["migrations"] == []
    return pool


@NEEDS_BACKEND_DATA
def test_the_recorded_four_nodes(trimtab):
    pool = recorded(trimtab, "four-nodes")
    assert pool.names("ComputeWorkload") == ["vm-100", "vm-102", "vm-200"]  # 101 is a template.
    assert pool.spec("node2", "ComputeNode")["capacity"] == {"cpu": 12, "memory": f"{33567911936 // 1024}Ki"}
    assert pool.spec("node2", "UsageReport")["usage"]["cpu"] == "0.044"
    assert pool.spec("node2", "UsageReport")["workloads"] == [{"name": "vm-100", "cpu": "0.025", "memory": "822804Ki"}]
    assert pool.spec("vm-102") == {"nodeName": "node1", "resources": {"cpu": 4, "memory": "8000Mi"}, "state": "Stopped"}
    assert (
        "tag.proxmox.trimtab.dev/go-proxmox-cloud-init"
        in pool.objects["ComputeWorkload", "vm-102"]["metadata"]["labels"]
    )


@NEEDS_BACKEND_DATA
def test_the_recorded_single_node(trimtab):
    pool = recorded(trimtab, "8.4-single-node")
    assert pool.spec("node1", "UsageReport")["workloads"] == [{"name": "vm-100", "cpu": "0.929", "memory": "195481340"}]
    assert (pool.spec("ct-101")["mobility"], pool.spec("ct-101")["resources"]["cpu"]) == ("Restart", 1)
    assert pool.spec("ct-111")["resources"]["cpu"] == 0  # It is listed with all 72 cores of its host.
    assert pool.objects["ComputeWorkload", "ct-101"]["metadata"]["labels"] == {
        "proxmox.trimtab.dev/type": "lxc",
        "proxmox.trimtab.dev/name": "test-container",
        "proxmox.trimtab.dev/pool": "pool-1",
    } | {f"tag.proxmox.trimtab.dev/{tag}": "true" for tag in ("owner-a", "test", "testtag")}


@NEEDS_BACKEND_DATA
def test_the_recorded_offline_node(trimtab):
    pool = recorded(trimtab, "offline-node")
    assert [pool.spec(name, "ComputeNode")["availability"] for name in ("node1", "node2")] == ["Offline", "Online"]
    assert pool.names("UsageReport") == ["node2"]


HOST = {"id": "node/PVE-1", "type": "node", "node": "PVE-1", "status": "online", "maxcpu": 8, "maxmem": 1 << 36}
VM = {
    "id": "qemu/100",
    "type": "qemu",
    "vmid": 100,
    "node": "PVE-1",
    "status": "running",
    "maxcpu": 2,
    "maxmem": 1 << 30,
}


def test_a_saved_listing_of_every_sort_of_row(trimtab):
    used = {"cpu": 0.25, "mem": 3 << 30}
    container = VM | {"id": "lxc/103", "type": "lxc", "vmid": 103, "name": "dns", "pool": "core", "tags": "edge;eu"}
    rows = [
        HOST | used,
        {"id": "node/down", "type": "node", "node": "down", "status": "offline"},
        {"id": "storage/PVE-1/local", "type": "storage", "node": "PVE-1", "storage": "local", "status": "available"},
        VM | {"cpu": 0.75, "mem": 512 << 20},
        VM | {"id": "qemu/101", "vmid": 101, "status": "stopped", "template": 1},
        VM | {"id": "qemu/102", "vmid": 102, "status": "stopped", "cpu": 0, "mem": 0},
        container | {"maxcpu": 8, "cpu": 0.0625, "mem": 64 << 20},  # Without a limit, it shows its host's cores.
    ]
    pool = Imported(trimtab.run("import", "proxmox", "-f", "-", stdin=json.dumps(rows)))
    assert "does not show local disks" in pool.warnings
    assert sorted(pool.names("ComputeWorkload")) == ["ct-103", "vm-100", "vm-102"]
    assert [pool.spec(name, "ComputeNode")["availability"] for name in ("down", "pve-1")] == ["Offline", "Online"]
    assert pool.names("UsageReport") == ["pve-1"]
    report = resource(pool.objects["UsageReport", "pve-1"])
    assert (report.spec.usage.cpu, report.spec.usage.memory) == (0.25 * 8, 3 << 30)
    assert {name: (entry.cpu, entry.memory) for name, entry in report.entries.items()} == {
        "ct-103": (0.0625 * 8, 64 << 20),
        "vm-100": (0.75 * 2, 512 << 20),
    }
    assert pool.spec("vm-102") == {"nodeName": "pve-1", "resources": {"cpu": 2, "memory": "1Gi"}, "state": "Stopped"}
    assert (pool.spec("ct-103")["mobility"], pool.spec("ct-103")["resources"]["cpu"]) == ("Restart", 0)
    assert pool.objects["ComputeWorkload", "ct-103"]["metadata"]["labels"] == {
        "proxmox.trimtab.dev/type": "lxc",
        "proxmox.trimtab.dev/name": "dns",
        "proxmox.trimtab.dev/pool": "core",
        "tag.proxmox.trimtab.dev/edge": "true",
        "tag.proxmox.trimtab.dev/eu": "true",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, "\t"])
def test_a_listing_as_people_save_it(trimtab, tmp_path, encoding, indent):
    twins = [VM | {"name": "Web_01", "cpu": 5e-05}, VM | {"vmid": "101", "name": "Web_01", "tags": 2024}]
    (tmp_path / "saved").write_text(json.dumps([HOST, *twins], indent=indent), encoding, newline="\r\n")
    pool = Imported(trimtab.run("import", "proxmox", "-f", tmp_path / "saved"))
    assert (pool.names("ComputeNode"), pool.names("ComputeWorkload")) == (["pve-1"], ["vm-100", "vm-101"])
    assert trimtab.plan(pool.text)["pools"][0]["blocked"] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "pvesh get"), ("┌────┐\n│ id │", "pvesh get"), ("[1]", "list of rows"), (json.dumps([VM]), "has no node")],
)
def test_a_file_that_is_no_listing_is_refused(trimtab, text, message):
    result = trimtab.run("import", "proxmox", "-f", "-", stdin=text)
    assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)


@pytest.mark.parametrize("row", [VM | {"maxmem": -1}, VM | {"maxmem": None}, VM | {"status": "unknown"}])
def test_a_guest_of_unknown_size_closes_its_host(trimtab, row):
    pool = Imported(trimtab.run("import", "proxmox", "-f", "-", stdin=json.dumps([HOST, row, VM | {"vmid": 101}])))
    assert (pool.names("ComputeWorkload"), pool.spec("pve-1", "ComputeNode")["availability"]) == (
        ["vm-101"],
        "Maintenance",
    )
    assert "100" in pool.warnings


@BOTH_VERSIONS
def test_disks_and_devices_become_mobility(pve, imported):
    pve.storages["fast"] = ("nfs", 1, ["a", "c"])
    pve.guests |= {
        100: Guest("a", cdrom="local:vm-100-cloudinit"),
        101: Guest("a", disks=["local:disk"]),
        102: Guest("a", devices=["hostpci0"]),
        103: Guest("a", cdrom="local:iso/debian.iso"),
        104: Guest("a", mapped={"hostpci0": {"live-migration": 1}}),
        105: Guest("a", mapped={"usb0": {}}),
        106: Guest("a", disks=["fast:disk"]),
        107: Guest("a", type="lxc", disks=["fast:subvol"]),
        108: Guest("a", type="lxc", disks=["local:subvol"]),
        109: Guest("a", type="lxc", config={"mp0": "/srv/data,mp=/data"}),
        110: Guest("a", type="lxc", config={"mp0": "/mnt/nfs,mp=/data,shared=1"}),
        111: Guest("a", row={"template": 1}),
        112: Guest("a", lock="backup"),
    }
    pool = imported()
    assert {n: (pool.spec(n).get("mobility"), pool.spec(n).get("nodes")) for n in pool.names("ComputeWorkload")} == {
        "vm-100": (None, None),
        "vm-101": ("DiskCopy", None),
        "vm-102": ("Never", None),
        "vm-103": ("Never", None),
        "vm-104": (None, None),
        "vm-105": ("Never", None),
        "vm-106": (None, {"only": ["a", "c"]}),
        "ct-107": ("Restart", {"only": ["a", "c"]}),
        "ct-108": ("RestartAndDiskCopy", None),
        "ct-109": ("Never", None),
        "ct-110": ("Restart", None),
        "vm-112": ("Never", None),  # Proxmox does not answer for a locked VM.
    }
    assert pool.spec("vm-112")["lockedBy"] == "backup"
    plan = pool.drain("a")
    assert ("vm-106", "a", "c") in routes(plan)
    assert "hostpci0" in next(blocked.message for blocked in plan.blocked if blocked.workload == "vm-102")


def test_offline_and_maintenance(pve, imported):
    pve.hosts |= {"b": Host(maintenance=True), "c": Host(status="offline"), "d": Host(status="offline", expired=True)}
    pve.guests |= {100: Guest("a"), 101: Guest("c"), 102: Guest("d")}
    pool = imported()
    assert [pool.spec(n, "ComputeNode")["availability"] for n in "abcd"] == [
        "Online",
        "Maintenance",
        "Offline",
        "Offline",
    ]
    assert (pool.names("UsageReport"), pool.names("ComputeWorkload")) == (["a", "b"], ["vm-100", "vm-101"])
    assert routes(pool.drain("a")) == []


def test_ha_rules(pve, imported):
    pve.guests |= {vmid: Guest("a", hastate="started", ha={"failback": 0}) for vmid in range(100, 104)}
    pve.guests[104] = Guest("b", hastate="started", type="lxc")
    pve.rules += [
        {"rule": "Pin_1", "type": "node-affinity", "resources": "vm:100", "nodes": "a:2,c:1", "strict": 1},
        {"rule": "pair", "type": "resource-affinity", "resources": "vm:101,vm:102", "affinity": "positive"},
        {"rule": "apart", "type": "resource-affinity", "resources": "vm:103,ct:104", "affinity": "negative"},
        {"rule": "off", "type": "node-affinity", "resources": "vm:103", "nodes": "a", "strict": 1, "disable": 1},
    ]
    pool = imported()
    rules = [pool.spec(name, "PlacementRule") for name in pool.names("PlacementRule")]
    assert [(r["type"], r["enforcement"], r["workloads"]["names"]) for r in rules] == [
        ("OnNodes", "Required", ["vm-100"]),
        ("Together", "Required", ["vm-101", "vm-102"]),
        ("Apart", "Required", ["ct-104", "vm-103"]),
    ]
    assert "nodes" not in pool.spec("vm-103")  # The rule says it, and goes on holding when ct-104 moves.
    targets = {workload: target for workload, _, target in routes(pool.drain("a"))}
    assert (targets["vm-100"], targets["vm-103"], targets["vm-101"]) == ("c", "c", targets["vm-102"])


@BOTH_VERSIONS
def test_no_move_that_failback_would_reverse(pve, imported):
    for vmid, nodes in ((100, "a:2,b:1"), (101, "a:1,c:1")):
        pve.guests[vmid] = Guest("a", hastate="started", ha={} if pve.nine else {"group": f"g{vmid}"})
        pve.rules.append({"rule": f"r{vmid}", "type": "node-affinity", "resources": f"vm:{vmid}", "nodes": nodes})
        pve.groups.append({"group": f"g{vmid}", "nodes": nodes})
    plan = imported().drain("a")
    assert (routes(plan), [blocked.workload for blocked in plan.blocked]) == ([("vm-101", "a", "c")], ["vm-100"])
    assert "`ha-manager crm-command node-maintenance enable a`" in plan.blocked[0].message
    assert ("set vm:100 --failback 0" if pve.nine else "groupset g100 --nofailback 1") in plan.blocked[0].message

    pve.hosts["a"].maintenance = True
    assert ("vm-100", "a", "b") in routes(imported().drain("a"))


@pytest.mark.parametrize("crs", ["ha=dynamic,ha-auto-rebalance=1", {"ha": "static", "ha-auto-rebalance": 1}])
def test_proxmoxs_own_rebalancer_keeps_its_guests(pve, imported, crs):
    pve.options["crs"] = crs
    pve.guests |= {100: Guest("a", hastate="started"), 101: Guest("a"), 102: Guest("a", hastate="ignored")}
    pve.guests[103] = Guest("a", hastate="started", ha={"auto-rebalance": 0})
    pool = imported()
    assert "leaves 1 HA guest alone" in pool.warnings
    assert [blocked.workload for blocked in pool.drain("a").blocked] == ["vm-100"]

    pve.options["crs"] = "ha=basic,ha-auto-rebalance=1"
    assert imported().drain("a").blocked == ()


@BOTH_VERSIONS
def test_an_ordinary_cluster_is_balanced(trimtab, pve, imported):
    make_ordinary(pve)
    pool = imported()
    assert "up to 157% on a" in pool.warnings
    assert pool.spec("default", "SchedulingPolicy") == {"overcommit": {"memoryPercent": 160}}
    assert ("ZFS's cache" in pool.warnings) != pve.nine
    cache = pool.spec("a", "UsageReport")["usage"].get("reclaimableMemory")
    assert cache == ("56Gi" if pve.nine else None)  # It is 64Gi, of which ZFS keeps 8. Version 8 hides all of it.

    # Cache of unknown size may be the guests' memory, and then fewer of them fit elsewhere.
    for text, left in ((pool.text, 0.5 if pve.nine else 0.75), (imported("--reclaimable-memory=64Gi").text, 0.5)):
        [plan] = trimtab.plan(text)["pools"]
        assert plan["imbalance"]["after"] < plan["imbalance"]["before"] * left
        for move in plan["migrations"]:
            vmid = int(move["workload"][3:])
            assert (move["target"] in pve.replicas[vmid], pve.guests[vmid].lock) == (True, None)


def test_cephs_memory_does_not_pass_for_cache(pve, server, imported):
    make_ordinary(pve)
    server.intercept = lambda _, path: 500 if path.endswith("/rrddata") else None
    assert imported().spec("a", "UsageReport")["usage"]["reclaimableMemory"] == "38Gi"  # KSM hides some of the 64Gi.
    pve.storages["ceph"] = ("rbd", 1, None)
    assert "reclaimableMemory" not in imported().spec("a", "UsageReport")["usage"]


@BOTH_VERSIONS
def test_audit_privileges_give_advice_with_a_warning(trimtab, pve, imported):
    pve.privileges = AUDIT
    pve.guests |= {vmid: Guest("a") for vmid in range(100, 107)}
    pool = imported()
    assert "lacks VM.Migrate on /vms for 7 guests" in pool.warnings
    assert trimtab.plan(pool.text)["pools"][0]["migrations"]


@pytest.mark.parametrize("privilege", ["VM.Audit", "Sys.Audit"])
def test_missing_audit_privileges_are_named(trimtab, pve, server, privilege):
    pve.privileges.remove(privilege)
    result = trimtab.run("import", "proxmox", *server.options)
    assert (result.exit_code, result.stdout, f"lacks {privilege} on /" in result.stderr) == (2, "", True)


def test_a_host_that_is_down_or_without_quorum_is_passed_over(trimtab, pve, server, imported):
    pve.minority = {"a"}
    assert [imported().spec(name, "ComputeNode")["availability"] for name in "ab"] == ["Offline", "Online"]
    server.down = {"b"}
    result = trimtab.run("import", "proxmox", *server.options)
    assert (result.exit_code, "no quorum" in result.stderr) == (2, True)
    pve.minority, server.down = set(), {"a"}
    assert imported().names("ComputeNode") == ["a", "b", "c"]


def test_access(trimtab, server, monkeypatch):
    address, _, token, authority = server.options

    def error(*options):
        result = trimtab.run("import", "proxmox", *options)
        assert (result.exit_code, SECRET in result.output) == (2, False)
        return result.stderr

    monkeypatch.delenv("PROXMOX_TOKEN", raising=False)
    assert "--ca-file" in error(address, token)
    assert "PROXMOX_TOKEN" in error(address, authority)
    assert "--token-file" in error(address, authority, f"--token-file=trimtab@pve!driver={SECRET}")
    assert "https://HOST" in error(f"--address=http://{server.addresses[0]}", token, authority)
    for value, words in ((SECRET, "USER@REALM!TOKENID=SECRET"), (f"other@pve!x={SECRET}", "does not accept")):
        monkeypatch.setenv("PROXMOX_TOKEN", value)
        assert words in error(address, authority)
    monkeypatch.setenv("PROXMOX_TOKEN", server.token_file.read_text())
    assert trimtab.run("import", "proxmox", address, authority).exit_code == 0


@pytest.mark.parametrize("path", ["/cluster/resources", "/cluster/status", "/cluster/ha/rules", "/access/permissions"])
@pytest.mark.parametrize("reply", [b"<html>", b"{}", b'{"data": null}', b'{"data": [1]}', 500, 596, 0])
def test_a_broken_reply_gives_no_manifests(trimtab, server, path, reply):
    server.intercept = lambda _, asked: reply if asked == path else None
    result = trimtab.run("import", "proxmox", *server.options)
    assert (result.exit_code, result.stdout) == (2, "")


def test_ha_guests_restart_first_unless_an_override_says_otherwise(trimtab):
    pool = Imported(trimtab.run("import", "proxmox", "-f", LISTING))
    managed = {f"vm-{row['vmid']}" for row in json.loads(LISTING.read_text()) if row.get("hastate")}
    assert {name for name in pool.names("ComputeWorkload") if pool.spec(name).get("priority") == 100} == managed

    def stranded():
        return {each.workload for each in what_if(pool_of(pool.objects.values()), NOW, without=["pve1"]).plan.blocked}

    assert "vm-142" in stranded() - managed == stranded()
    pool.spec("default", "SchedulingPolicy")["overrides"] = {"workloads": [{"names": ["vm-103"], "priority": -1}]}
    assert stranded() & managed == {"vm-103"}
