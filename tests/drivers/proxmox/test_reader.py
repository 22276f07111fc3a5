"""What the reader makes of replies that are short, slow or wrong, and of objects that exist already."""

import time
from types import SimpleNamespace

import pytest

from tests.drivers.proxmox.cluster import GIB, Guest, Host, ProxmoxRefusalError
from tests.drivers.proxmox.fixtures import BOTH_VERSIONS, api_of
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.proxmox import inspector
from trimtab.drivers.proxmox.reader import ProxmoxReader


@pytest.fixture
def read(server):
    api = api_of(server)
    reader = ProxmoxReader(api, inspector.Inspector(api))

    def read(places=None):
        bodies = {name: {"metadata": {}, "spec": {"nodeName": node}} for name, node in (places or {}).items()}
        inventory = reader.read({"ComputeWorkload": bodies}, 0)
        specs = {found.name: found.spec for found in inventory.found if found.model.kind != "UsageReport"}
        reports = {found.name: found.spec for found in inventory.found if found.model.kind == "UsageReport"}
        warnings = " ".join(warning.message for warning in inventory.warnings)
        return SimpleNamespace(specs=specs, reports=reports, warnings=warnings, complete=inventory.complete)

    return read


@pytest.fixture
def clock(monkeypatch):
    """The seconds that a test has let pass."""
    waits = []
    monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + sum(waits))
    return waits


@pytest.mark.parametrize(("last", "availability"), [("b", "Online"), ("a", "Maintenance")])
def test_a_guest_that_turns_up_elsewhere_without_figures_closes_that_host(pve, read, last, availability):
    pve.guests[100] = Guest("b", status="unknown")
    assert read({"vm-100": last}).specs["b"]["availability"] == availability


def test_a_host_that_the_listing_lacks_is_closed_and_stays_barred(pve, read):
    pve.guests[100], pve.replicas[100], pve.unlisted = Guest("a"), ["b"], {"node/c"}
    specs = read().specs
    assert (specs["c"]["availability"], specs["vm-100"]["nodes"]) == ("Offline", {"only": ["a", "b"]})


def test_a_listing_given_while_quorum_was_lost_is_not_believed(pve, server, read):
    server.intercept = lambda _, path: pve.minority.add("a") if path == "/cluster/resources" else None
    specs = read().specs
    assert [specs[name]["availability"] for name in "abc"] == ["Offline", "Online", "Online"]


@pytest.mark.parametrize("reply", [b'{"data": null}', 501])
def test_a_broken_reply_does_not_confirm_that_a_guest_is_gone(pve, server, read, reply):
    server.intercept = lambda _, path: reply if path.endswith("/config") else None
    assert not read({"vm-100": "a"}).complete


@pytest.mark.parametrize("silence", [596, 0])
@pytest.mark.parametrize(("where", "inspected"), [("/nodes/a/", ["vm-102"]), ("/100/", ["vm-101", "vm-102"])])
def test_silence_does_not_keep_other_guests_from_being_inspected(
    pve, server, read, monkeypatch, silence, where, inspected
):
    pve.guests |= {100: Guest("a"), 101: Guest("a"), 102: Guest("b")}
    waits = []
    monkeypatch.setattr(inspector, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(waits)))
    server.intercept = lambda _, path: (waits.append(30), silence)[1] if where in path else None
    read()
    found = read()
    assert [name for name in ("vm-100", "vm-101", "vm-102") if "mobility" not in found.specs[name]] == inspected
    assert "Cannot inspect" in found.warnings


def test_storage_that_does_not_exist_is_not_waited_out_in_silence(pve, read, monkeypatch):
    def refuse(*_, **__):
        raise ProxmoxRefusalError(500, "storage 'old' does not exist")

    pve.guests[100] = Guest("a")
    monkeypatch.setattr(pve, "get_nodes_qemu_migrate", refuse)
    assert "storage 'old' does not exist" in read().warnings


def test_a_guest_that_its_own_permissions_hide_is_named(pve, read, monkeypatch):
    granted = pve.get_access_permissions("a") | {"/vms/100": {"VM.Migrate": 1}, "/vms/101": {"VM.Audit": 0}}
    monkeypatch.setattr(pve, "get_access_permissions", lambda _: granted)
    assert "lacks VM.Audit on /vms/100, so" in read().warnings


def test_groups_that_version_9_still_uses_do_not_vanish_in_an_error(pve, server, read):
    pve.guests[100] = Guest("a", hastate="started", ha={"group": "g"})
    server.intercept = lambda _, path: 500 if path == "/cluster/ha/groups" else None
    with pytest.raises(PlatformError, match="ha/groups"):
        read()


@pytest.mark.parametrize("version", ["8.4"])
def test_no_cache_is_assumed_where_the_zfs_pool_is_absent(pve, read, monkeypatch):
    pve.storages["zfs"] = ("zfspool", 0, None)
    pve.hosts |= {name: Host(cache=20) for name in "ab"}
    rows = [r | {"status": "unknown"} if r["id"] == "storage/b/zfs" else r for r in pve.get_cluster_resources("a")]
    monkeypatch.setattr(pve, "get_cluster_resources", lambda _: rows)
    reports = read().reports
    assert [reports[name]["usage"].get("reclaimableMemory") for name in "ab"] == ["18Gi", None]


@BOTH_VERSIONS
def test_huge_pages_count_in_full_and_do_not_pass_for_cache(pve, server, read):
    pve.storages["zfs"] = ("zfspool", 0, None)
    pve.guests[100] = Guest("a", 32, config={"hugepages": "1024"}, row={"mem": GIB})
    server.intercept = lambda _, path: 500 if path.endswith("/rrddata") else None
    report = read().reports["a"]
    assert (report["workloads"][0]["memory"], report["usage"].get("reclaimableMemory")) == ("32Gi", None)


def test_version_9_says_how_large_the_cache_is(pve, read):
    """Also beside Ceph, and where ZFS has only the root file system. ZFS keeps a 32nd of the memory."""
    pve.storages["ceph"], pve.hosts["a"].cache = ("rbd", 1, None), 20
    found = read()
    assert [found.reports[name]["usage"].get("reclaimableMemory") for name in "ab"] == ["18Gi", None]
    assert found.warnings == ""


def test_the_caches_size_is_followed_and_an_old_one_is_dropped(pve, server, read, clock):
    def cache(after):
        clock.append(after)
        return read().reports["a"]["usage"].get("reclaimableMemory")

    pve.guests[100], pve.hosts["a"].cache = Guest("a", 32), 20
    assert cache(0) == "18Gi"
    pve.hosts["a"].cache = 10
    assert cache(60) == "8Gi"
    server.intercept = lambda _, path: 500 if path.endswith("/rrddata") else None
    assert [cache(60), cache(300)] == ["8Gi", None]


def test_requests_for_each_reading_do_not_grow_with_the_cluster(pve, server, read, clock):
    def requests():
        server.requests.clear()
        read()
        return [path for _, path in server.requests if path.startswith("/nodes/")]

    pve.hosts |= {f"h{number}": Host() for number in range(9)}
    pve.guests |= {vmid: Guest("a") for vmid in range(100, 130)}
    assert (len(requests()), requests()) == (3 * 12 + 2 * 30, [])
    clock.append(600)
    server.intercept = lambda *_: clock.append(1)  # Each request now takes a second.
    assert 0 < len(requests()) <= 25


def test_guests_under_no_access_are_named_and_do_not_pass_for_cache(pve, server, read):
    pve.storages["zfs"], pve.no_access = ("zfspool", 0, None), {"/vms/100", "/pool/secret"}
    pve.guests |= {100: Guest("a", 32), 101: Guest("b", row={"pool": "secret"})}
    server.intercept = lambda _, path: 500 if path.endswith("/rrddata") else None
    found = read()
    assert "lacks VM.Audit on /pool/secret and /vms/100, so" in found.warnings
    assert "reclaimableMemory" not in found.reports["a"]["usage"]


@pytest.mark.parametrize(("path", "words"), [("/storage", "sees no storage"), ("/sdn", "sees no bridges")])
def test_no_access_to_a_whole_branch_is_named(pve, read, path, words):
    pve.no_access = {path}
    assert words in read().warnings


def test_no_access_to_all_guests_is_no_empty_cluster(pve, read):
    pve.no_access = {"/vms"}
    with pytest.raises(PlatformError, match=r"lacks VM\.Audit on /vms"):
        read()
