"""Where each guest may go. The fake's own migration task is the judge of what the driver allows and forbids."""

import pytest

from tests.drivers.proxmox.cluster import AUDIT, GIB, Guest, Host
from tests.drivers.proxmox.fixtures import BOTH_VERSIONS, api_of
from tests.drivers.proxmox.host_api import NEW_CPU, OLD_CPU
from tests.support.builders import resource, workload
from trimtab.drivers.platform import Move, RefusedError
from trimtab.drivers.proxmox.inspector import Inspector
from trimtab.drivers.proxmox.mover import ProxmoxMover
from trimtab.drivers.proxmox.reader import ProxmoxReader

ON_VMBR1 = {"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr1,firewall=1"}


@pytest.fixture
def inspector(server):
    return Inspector(api_of(server))


@pytest.fixture
def prepare(server, inspector):
    """The check before vm-100 moves."""
    mover = ProxmoxMover(api_of(server), inspector)
    return lambda target: mover.prepare(Move("move", "1", resource(workload("vm-100")), "a", target), [])


@pytest.fixture
def limits(pve, server, inspector):
    """A guest's mobility, the hosts that it may be on, and its note."""
    pve.storages |= {"zfs": ("zfspool", 0, None), "thin": ("lvmthin", 0, None), "lun": ("iscsi", 0, None)}
    reader = ProxmoxReader(api_of(server), inspector)

    def limits(guest):
        pve.guests[100] = guest
        [spec] = [found.spec for found in reader.read({}, 0).found if found.name.endswith("-100")]
        return spec.get("mobility"), "".join(spec.get("nodes", {}).get("only", "abc")), spec.get("mobilityNote", "")

    return limits


def container(**fields):
    return Guest("a", type="lxc", **fields)


def accepted(pve):
    return "a" + "".join(host for host in "bc" if not pve.late_refusal(100, host))


@pytest.mark.parametrize(
    ("guest", "words"),
    [
        (Guest("a", disks=["zfs:vm-100-disk-0"], snapshots=("before",)), "snapshot before"),
        (Guest("a", disks=["thin:vm-100-disk-0"], snapshots=("before",), status="stopped"), "snapshot before"),
        (container(disks=["thin:vm-100-disk-0"], snapshots=("before",)), "snapshot before"),
        (Guest("a", disks=["/dev/disk/by-id/ata-1"]), "/dev/disk/by-id/ata-1"),
        (Guest("a", disks=["zfs:base-9-disk-0/vm-100-disk-0"]), "linked clone"),
        (Guest("a", disks=["local:9/base-9-disk-0.qcow2/100/vm-100-disk-0.qcow2"]), "linked clone"),
        (container(disks=["zfs:basevol-9-disk-0/subvol-100-disk-0"]), "linked clone"),
        (Guest("a", cdrom="local:iso/ubuntu-cloudinit.iso"), "Eject"),
    ],
)
def test_what_the_task_would_refuse_never_moves(pve, limits, guest, words):
    mobility, _, note = limits(guest)
    assert (accepted(pve), mobility) == ("a", "Never")
    assert words in note


@pytest.mark.parametrize(
    ("volume", "words"), [("thin:vm-7-disk-0", "belongs to guest 7"), ("lun:0.0.1.scsi-1", "of the type iscsi")]
)
def test_volumes_that_proxmox_does_not_copy(limits, volume, words):
    mobility, _, note = limits(Guest("a", disks=[volume]))
    assert (mobility, words in note) == ("Never", True)


@pytest.mark.parametrize(
    ("guest", "mobility"),
    [
        (Guest("a", snapshots=("before",)), None),
        (Guest("a", disks=["shared:base-9-disk-0/vm-100-disk-0"]), None),
        (Guest("a", cdrom="local:100/vm-100-cloudinit.qcow2"), None),
        (Guest("a", disks=["zfs:vm-100-disk-0"], snapshots=("before",), status="stopped"), "DiskCopy"),
        (Guest("a", disks=["local:100/vm-100-disk-0.qcow2"], snapshots=("before",), status="stopped"), "DiskCopy"),
        (container(disks=["zfs:subvol-100-disk-0"], snapshots=("before",)), "RestartAndDiskCopy"),
    ],
)
def test_what_only_looks_like_that_moves(pve, limits, guest, mobility):
    assert (limits(guest)[:2], accepted(pve)) == ((mobility, "abc"), "abc")


def test_a_replicated_snapshot_moves_and_needs_no_space(pve, limits):
    pve.replicas[100], pve.hosts["b"].storages["zfs"] = ["b"], {"disk": 3999 * GIB}
    assert (limits(Guest("a", disks=["zfs:vm-100-disk-0"], snapshots=("x",)))[:2], accepted(pve)) == (
        (None, "ab"),
        "ab",
    )


def test_replication_does_not_cover_a_disk_outside_zfs(pve, limits):
    pve.replicas[100] = ["b"]
    assert limits(Guest("a", disks=["zfs:vm-100-disk-0", "thin:vm-100-disk-1"]))[:2] == ("DiskCopy", "ab")


@pytest.mark.parametrize(
    ("config", "mobility"),
    [
        ({"lxc": [["lxc.mount.entry", "/dev/dri dev/dri none bind,optional,create=dir"]]}, "Never"),
        ({"lxc": [["lxc.mount.entry", "/tank/media media none bind 0 0"]]}, "Never"),
        ({"lxc": [["lxc.cgroup2.devices.allow", "c 188:* rwm"]]}, "Never"),
        ({"lxc": [["lxc.net.1.type", "phys"], ["lxc.net.1.link", "enp3s0"]]}, "Never"),
        ({"dev0": "/dev/ttyUSB0,gid=20"}, "Never"),
        ({"dev0": "path=/dev/net/tun"}, "Restart"),
        (
            {"lxc": [["lxc.cgroup2.devices.allow", "c 10:200 rwm"], ["lxc.mount.entry", "/dev/net/tun t none"]]},
            "Restart",
        ),
        ({"lxc": [["lxc.cgroup2.devices.allow", "a"], ["lxc.mount.entry", "tmpfs tmp tmpfs defaults"]]}, "Restart"),
    ],
)
def test_a_container_stays_with_devices_that_not_every_host_has(limits, config, mobility):
    assert limits(container(config=config))[0] == mobility


@BOTH_VERSIONS
@pytest.mark.parametrize("type_", ["qemu", "lxc"])
def test_a_target_needs_the_guests_bridges(pve, limits, type_):
    pve.hosts |= {"a": Host(bridges=("vmbr1",)), "b": Host(pending_bridges=("vmbr1",)), "c": Host(vnets=("vmbr1",))}
    _, hosts, note = limits(Guest("a", type=type_, config=ON_VMBR1))
    assert (hosts, accepted(pve), note) == ("ac", "ac", "The bridge vmbr1 is missing on b.")


def test_a_container_restarts_with_its_pending_bridge_and_a_vm_keeps_its_cpu(pve, limits):
    pve.hosts["b"], pve.hosts["c"] = Host(bridges=("vmbr1",), flags=OLD_CPU), Host()
    assert limits(container(pending=ON_VMBR1))[1] == "ab"
    assert limits(Guest("a", config={"cpu": "host"}, pending={"cpu": "x86-64-v2"}))[1] == "ac"


def test_bridges_that_the_token_cannot_see_limit_nothing(pve, limits):
    pve.privileges.remove("SDN.Audit")
    assert limits(Guest("a", config=ON_VMBR1)) == (None, "abc", "")


@pytest.mark.parametrize("guest", [Guest("a"), container()], ids=["qemu", "lxc"])
def test_a_target_needs_its_storage_to_be_available(pve, limits, guest):
    limits(guest)
    pve.hosts["b"].storages["shared"] = {"status": "unknown"}
    assert (limits(guest)[1:], accepted(pve)) == (("ac", "The storage shared is not available on b."), "ac")


def test_a_host_that_is_offline_rewrites_no_guest(pve, limits):
    pve.hosts["c"] = Host(status="offline", storages={"shared": {"status": "unknown"}})
    assert limits(Guest("a", config={"cpu": "host", "net0": "virtio,bridge=vmbr0"})) == (None, "abc", "")


def test_copied_disks_need_space_together(pve, limits):
    for host, free in (("a", 0), ("b", 199), ("c", 201)):
        pve.hosts[host].storages["thin"] = {"disk": (4000 - free) * GIB}
    guest = Guest("a", disks=["thin:vm-100-disk-0", "thin:vm-100-disk-1"], disk_size=100)
    mobility, hosts, note = limits(guest)
    assert (mobility, hosts) == ("DiskCopy", "ac")
    assert "The storage thin has less than 200 GiB free on b." in note


@pytest.mark.parametrize(("volume", "hosts"), [("thin:vm-100-disk-0", "ac"), ("zfs:subvol-100-disk-0", "abc")])
def test_a_containers_dataset_needs_only_what_it_holds(pve, limits, volume, hosts):
    pve.hosts["b"].storages = {name: {"disk": 3900 * GIB} for name in ("thin", "zfs")}
    assert limits(container(disks=[volume], disk_size=500, row={"disk": 3 * GIB}))[1] == hosts


@pytest.mark.parametrize(
    ("cpu", "status", "hosts"),
    [
        ("host", "running", "ac"),
        ("cputype=max,flags=+pcid", "running", "ac"),
        ("host", "stopped", "abc"),
        ("x86-64-v3", "running", "ac"),
        ("x86-64-v2-AES", "running", "abc"),
    ],
)
def test_a_target_needs_the_cpu_flags_that_the_vm_has(pve, limits, cpu, status, hosts):
    pve.hosts |= {"a": Host(flags=f"{NEW_CPU} hwp pti"), "b": Host(flags=OLD_CPU), "c": Host(flags=f"{NEW_CPU} sha_ni")}
    _, allowed, note = limits(Guest("a", status=status, config={"cpu": cpu}))
    assert (allowed, "abm, avx, avx2 and 6 more on b" in note) == (hosts, hosts == "ac")


def test_arm_hosts_have_no_flags_and_pass_their_cpu_on_by_default(pve, limits):
    for name, model in zip("abc", ("Neoverse-N1", "Cortex-A72", "Neoverse-N1"), strict=True):
        pve.hosts[name] = Host(model=model, flags="", row={"host-arch": "aarch64"})
    assert limits(Guest("a"))[1] == "ac"


def test_the_configuration_counts_without_the_privilege_to_migrate(pve, limits):
    pve.privileges, pve.hosts["b"].flags = AUDIT, OLD_CPU
    assert limits(Guest("a", config={"cpu": "host"}))[:2] == (None, "ac")


@pytest.mark.parametrize("reply", [596, b'{"data": null}', b'{"data": [1]}'])
@pytest.mark.parametrize("path", ["/nodes/b/network", "/nodes/b/status"])
def test_a_host_that_cannot_be_inspected_is_no_target_until_it_can(server, limits, path, reply):
    guest = Guest("a", config={"net0": "virtio,bridge=vmbr0"})
    server.intercept = lambda _, asked: reply if asked == path else None
    assert limits(guest)[1:] == ("ac", "Bridges and CPU have not been inspected on b.")
    server.intercept = lambda *_: None
    assert limits(guest)[1] == "abc"


@pytest.mark.parametrize(
    ("change", "words"),
    [({"bridges": ()}, "vmbr0 is missing on b"), ({"flags": OLD_CPU}, "it would lack abm")],
    ids=["bridge", "CPU"],
)
def test_the_target_is_inspected_again_before_a_move(pve, limits, prepare, change, words):
    assert limits(Guest("a", config={"cpu": "host", "net0": "virtio,bridge=vmbr0"}))[1] == "abc"
    pve.hosts["b"] = Host(**change)
    with pytest.raises(RefusedError, match=words):
        prepare("b")
    prepare("c")


def test_a_copy_under_way_does_not_rule_out_its_own_target(pve, server, inspector):
    pve.guests[100], reader = Guest("a", disks=["local:disk"]), ProxmoxReader(api_of(server), inspector)
    reader.read({}, 0)
    pve.guests[100].lock = "migrate"
    assert ["nodes" in found.unsure for found in reader.read({}, 0).found if found.name == "vm-100"] == [True]


def test_node_affinity_is_no_keep_apart(pve, prepare):
    pve.guests |= {100: Guest("a", hastate="started"), 101: Guest("c", hastate="started")}
    pve.rules += [
        {"rule": "on", "type": "node-affinity", "resources": "vm:100", "nodes": "a,c", "strict": 1},
        {"rule": "apart", "type": "resource-affinity", "resources": "vm:100,vm:101", "affinity": "negative"},
    ]
    with pytest.raises(RefusedError, match=r"\(node-affinity\) does not allow vm:100 on b"):
        prepare("b")
    with pytest.raises(RefusedError, match="keeps vm:100 apart from vm:101 on c"):
        prepare("c")
