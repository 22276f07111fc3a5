"""The libvirt driver on hardware that the lab lacks, and its configuration. It needs no hosts."""

from dataclasses import replace
from xml.etree import ElementTree

import libvirt
import pytest

from tests.support.builders import pinned, plan_of, resource
from trimtab.api.allocation import Runtime
from trimtab.drivers.libvirt import inventory
from trimtab.drivers.libvirt.config import HostConfig
from trimtab.drivers.libvirt.definition import parse_cpuset, parse_definition
from trimtab.drivers.libvirt.domains import Domain, State, host_of, in_transit
from trimtab.drivers.libvirt.hosts import Hardware, Host
from trimtab.drivers.libvirt.pinning import repinned
from trimtab.drivers.libvirt.presence import Presence, repair_for
from trimtab.drivers.libvirt.storage import Storage, StoragePool
from trimtab.drivers.libvirt.usage import Counter, CpuMeter

GIB, HUGE = 1 << 30, 2 << 20
RUNNING, STOPPED = State(libvirt.VIR_DOMAIN_RUNNING, 1), State(libvirt.VIR_DOMAIN_SHUTOFF, 0)
WAITING = State(libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_MIGRATION)
HUGE_PAGES = "<memoryBacking><hugepages><page size='2048' unit='KiB'/></hugepages></memoryBacking>"
CONFIG = HostConfig(uri="qemu:///system")


def xml(devices="", more="", vcpu="<vcpu>2</vcpu>"):
    return f"<domain type='kvm'><memory unit='KiB'>{4 << 20}</memory>{vcpu}{more}<devices>{devices}</devices></domain>"


def domain(name="vm", state=RUNNING, **parts):
    return Domain(f"uuid-{name}", name, state, parse_definition(xml(**parts)), disk_sizes={"vda": 10 * GIB})


def disk(source, type="file", more=""):
    return f"<disk type='{type}'><source {source}/>{more}<target dev='vda'/></disk>"


def storage_pool(type="dir", path="/images", volumes=(), free=100, name="pool"):
    return StoragePool(name, type, path, free * GIB, frozenset(volumes))


def host(name, *domains, pools=(), shared=(), has=(), free_pages=0, free=32, **hardware):
    numa = {0: (frozenset(range(4)), 32 * GIB), 1: (frozenset(range(4, 8)), 32 * GIB)}
    usual = Hardware(
        name,
        "x86_64",
        64 * GIB,
        frozenset(frozenset({n, n + 4}) for n in range(4)),
        frozenset(range(8)),
        numa,
        {HUGE: 0},
    )
    return Host(
        name,
        replace(usual, **hardware),
        {each.uuid: each for each in domains},
        Storage(pools, shared),
        frozenset(has),
        free_memory=free * GIB,
        free_huge_pages={HUGE: free_pages * GIB},
    )


def guest(on):
    [own] = on.domains.values()
    return inventory.Guest(own.name, on, {on.name: own})


def spec_of(own, source=None, target=None):
    hosts = {"a": host("a", own, **source or {}), "b": host("b", *(target or {}).pop("domains", ()), **target or {})}
    return inventory.workload(guest(hosts["a"]), hosts).spec


NFS, LUN = {"pools": [storage_pool("netfs", "/nfs")]}, "/dev/disk/by-path/ip-san-lun-1"
SAN = {"pools": [storage_pool("iscsi", "/dev/disk/by-path", [LUN])]}
LOCAL = disk("file='/images/vm.qcow2'")


BASE = "<backingStore><source file='/images/base'/></backingStore>"
BRIDGED = "<interface type='bridge'><source bridge='br0'/></interface>"
UEFI, DECLARED = "<os><nvram>/nvram/vm.fd</nvram></os>", {"shared": ["/dev/san"]}


def case(id, mobility=None, refusal=None, source=None, target=None, both=None, **parts):
    return pytest.param(parts, both or source, both or target or {}, mobility, refusal, id=id)


@pytest.mark.parametrize(
    ("parts", "source", "target", "mobility", "refusal"),
    [
        case("NFS that libvirt mounts", devices=disk("file='/nfs/x/vm.qcow2'"), both=NFS),
        case("NFS on one", None, "no shared storage pool has /nfs/vm", NFS, devices=disk("file='/nfs/vm'")),
        case("a like name", "DiskCopy", "no storage pool is at /nfs2", both=NFS, devices=disk("file='/nfs2/vm'")),
        case("iSCSI", devices=disk(f"dev='{LUN}'", "block"), both=SAN),
        case("a local drive", "Never", devices=disk("dev='/dev/disk/by-path/pci-1'", "block"), both=SAN),
        case("a declared device", devices=disk("dev='/dev/san/vm'", "block"), both=DECLARED),
        case("a volume", None, "storage pool pool is missing", NFS, devices=disk("pool='pool' volume='vm'", "volume")),
        case("a copy", "DiskCopy", devices=LOCAL, target={"pools": [storage_pool()]}),
        case("a target that cannot tell", "DiskCopy", devices=LOCAL, target={"pools": None}),
        case("a full pool", "DiskCopy", "too little free", devices=LOCAL, target={"pools": [storage_pool(free=9)]}),
        case(
            "another's disk",
            "DiskCopy",
            "a disk of db",
            devices=LOCAL,
            target={"domains": [domain("db", devices=LOCAL)]},
        ),
        case(
            "a local base image",
            None,
            "/images/base is missing",
            NFS,
            {"pools": [*NFS["pools"], storage_pool()]},
            devices=disk("file='/nfs/vm'", more=BASE),
        ),
        case("an empty drive", devices="<disk type='file' device='cdrom'><target dev='sda'/><readonly/></disk>"),
        case("Arm", None, "its architecture is x86_64, not aarch64", target={"architecture": "aarch64"}),
        case("a cloned host", None, "the host UUID is the same", target={"uuid": "a"}),
        case(
            "AppArmor",
            None,
            "model apparmor is missing",
            {"has": [("security model", "apparmor")]},
            more="<seclabel model='apparmor'/>",
        ),
        case("hosts that list no interfaces", devices=BRIDGED),
        case("pins", None, "CPUs 4-5,7", vcpu="<vcpu cpuset='2-7,^6'>2</vcpu>", target={"cpus": frozenset(range(4))}),
        case("NUMA", None, "NUMA nodes 1", more="<numatune><memory nodeset='1'/></numatune>", target={"numa": {0: ()}}),
        case("enough huge pages", more=HUGE_PAGES, target={"free_pages": 4}),
        case("too few", None, "4 GiB is free in huge pages of 2 MiB", more=HUGE_PAGES, target={"free_pages": 3}),
        case("only huge pages", None, "4 GiB is free outside huge pages", target={"free_pages": 50, "free": 3}),
        case("invtsc", "Never", more="<cpu><feature policy='require' name='invtsc'/></cpu>"),
        case("a shared folder", "Never", devices="<filesystem type='mount'/>"),
        case("UEFI", more=UEFI),
        case("UEFI, stopped", "Never", more=UEFI, state=STOPPED),
        case("a TPM, stopped", "Never", devices="<tpm><backend type='emulator'/></tpm>", state=STOPPED),
    ],
)
def test_mobility(parts, source, target, mobility, refusal):
    spec = spec_of(domain(**parts), source, dict(target))
    assert (spec.get("mobility"), spec.get("nodes")) == (mobility, refusal and {"except": ["b"]})
    assert ("mobilityNote" in spec) == bool(mobility or refusal)
    assert (refusal or "") in spec.get("mobilityNote", "")


@pytest.mark.parametrize(
    ("pins", "expected"), [(("5", "1"), "1,5"), (("1", "1"), None), (("1", "2-3"), None), (("1",), None)]
)
def test_only_a_guest_with_a_cpu_for_each_vcpu_is_pinned(pins, expected):
    tuning = "".join(f"<vcpupin vcpu='{number}' cpuset='{cpus}'/>" for number, cpus in enumerate(pins))
    spec = spec_of(domain(more=f"<cputune>{tuning}</cputune>"), target={"cpus": frozenset({0})})
    assert (spec.get("cpuPolicy"), spec.get("pinnedCpus")) == (expected and "Pinned", expected)
    assert ("nodes" in spec) == (not expected)  # The others' pins would travel.


def test_huge_pages_are_counted_as_a_resource_and_as_load_of_their_users_alone():
    user = replace(domain(more=HUGE_PAGES), resident_memory=GIB)
    on = host("a", user, huge_pages={HUGE: 48 * GIB}, free_pages=44, free=13)
    assert inventory.node(on, CONFIG).spec["capacity"] == {"cpu": 8, "memory": "64Gi", "hugepages-2Mi": "48Gi"}
    assert inventory.workload(guest(on), {}).spec["resources"] == {"cpu": 2, "memory": "4Gi", "hugepages-2Mi": "4Gi"}
    report = inventory.report(on, CONFIG, [guest(on)], {"a": 1.5}, None).spec
    assert report == {"usage": {"cpu": "1.5", "memory": "7Gi"}, "workloads": [{"name": "vm", "memory": "5Gi"}]}


def test_a_guest_without_a_sample_counts_at_its_size():
    on = host("a", domain())
    report = inventory.report(on, CONFIG.replace(load="Guests"), [guest(on)], {}, None).spec
    assert report == {"usage": {"cpu": "2", "memory": "4Gi"}, "workloads": [{"name": "vm"}]}


@pytest.mark.parametrize("capacity", [{}, {"cpu": 6, "memory": "7G"}, {"cpu": 12, "memory": "1Ti"}, {"cpu": "500m"}])
def test_a_stated_capacity_gives_a_valid_node(capacity):
    found = inventory.node(host("a"), HostConfig(uri="qemu:///system", capacity=capacity))
    assert resource(found.manifest()).problems() == ()


def test_a_node_has_its_host_s_siblings_and_only_its_online_cpus():
    spec = inventory.node(host("a", cpus=frozenset({0, 1, 4, 5})), CONFIG).spec
    assert (spec["capacity"]["cpu"], spec["topology"]["cpus"]) == (4, "0-1,4-5")
    assert spec["topology"]["siblings"] == [{"cpus": "0-1,4-5", "stride": 4}]


def test_nothing_is_pinned_to_a_cpu_that_is_only_stated():
    node = inventory.node(host("a"), HostConfig(uri="qemu:///system", capacity={"cpu": 12})).manifest()
    assert [len(plan_of(node, pinned("w", cpus)).placements) for cpus in (8, 9)] == [1, 0]


@pytest.mark.parametrize(
    ("states", "known", "expected", "moving"),
    [
        pytest.param({"a": WAITING, "b": RUNNING}, "a", "b", True, id="the one that runs"),
        pytest.param({"a": WAITING, "b": WAITING}, "b", "b", True, id="the source at the switch"),
        pytest.param({"a": STOPPED, "b": RUNNING}, "a", "b", False, id="not an old definition"),
        pytest.param({"a": STOPPED, "b": STOPPED}, "b", "b", False, id="where it stopped"),
    ],
)
def test_the_host_of_a_domain_that_is_on_two(states, known, expected, moving):
    copies = {name: domain(state=state) for name, state in states.items()}
    assert (host_of(copies, known), in_transit(copies)) == (expected, moving)


RESUMED = State(libvirt.VIR_DOMAIN_RUNNING, libvirt.VIR_DOMAIN_RUNNING_MIGRATION_CANCELED)


@pytest.mark.parametrize(
    ("source", "target", "traits", "expected"),
    [
        pytest.param(RESUMED, RUNNING, {}, "stop the target", id="a target that woke up"),
        pytest.param(RUNNING, RUNNING, {}, None, id="one that was started by hand"),
        pytest.param(WAITING, RUNNING, {}, "stop the source", id="a source that never heard"),
        pytest.param(WAITING, RUNNING, {"job": {"operation": 5}}, None, id="not during a job"),
        pytest.param(WAITING, None, {}, "resume the source", id="a target that never took over"),
        pytest.param(WAITING, STOPPED, {}, None, id="a target that may have run it"),
        pytest.param(WAITING, None, {"persistent": False}, None, id="a transient guest leaves no such sign"),
        pytest.param(WAITING, WAITING, {}, None, id="both paused"),
    ],
)
def test_the_repair_of_a_migration_that_was_cut_short(source, target, traits, expected):
    def presence(state):
        return state and Presence(state, **{"persistent": True, "autostart": False, "job": {}} | traits)

    assert repair_for(presence(source), presence(target)) == expected


def test_a_counter_that_begins_anew_or_is_disturbed_keeps_the_last_rate():
    meter, rates = CpuMeter(), []
    readings = [("a", 0, 100), ("a", 10, 105), ("b", 20, 106), ("b", 30, 116), ("b", 40, 1), None, ("b", 60, 2)]
    for reading in [*readings, ("b", 60.1, 2), ("b", 70, 4)]:
        meter.update({"vm": reading and Counter(*reading)})
        rates.append(meter.cores.get("vm"))
    assert rates == [None, 0.5, 0.5, 1, 1, 1, 1, 1, 0.2]


def test_repinning_replaces_every_tie_to_the_old_host():
    more = """<cputune><shares>9</shares><vcpupin vcpu='0' cpuset='0'/><iothreadpin iothread='1' cpuset='1'/></cputune>
        <numatune><memory mode='strict' placement='auto'/><memnode cellid='0' nodeset='0'/></numatune>"""
    before = xml(more=more, vcpu="<vcpu placement='auto' current='2'>4</vcpu>")
    root = ElementTree.fromstring(repinned(before, Runtime(cpuset="4,6", numa_node=1)))
    assert root.find("vcpu").attrib == {"placement": "static", "current": "2", "cpuset": "4,6"}
    assert [(each.tag, each.get("cpuset")) for each in root.find("cputune")] == [
        ("shares", None),
        ("vcpupin", "4"),
        ("vcpupin", "6"),
    ]
    assert [each.attrib for each in root.find("numatune")] == [
        {"mode": "strict", "nodeset": "1"},
        {"cellid": "0", "nodeset": "1"},
    ]
    spanning = parse_definition(repinned(before, Runtime(cpuset="2-5")))
    assert (spanning.pinned_cpus, spanning.named_cpus, spanning.named_numa_nodes) == ((), parse_cpuset("2-5"), set())


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        ([], None, "no host is given: pass --host NAME=URI"),
        (["--host", "qemu+unix:///system?socket=x"], None, "must be NAME=URI"),
        (["--host", "a=kvm1"], None, "hosts.a.uri: must be a URI"),
        (["--host", "a=test:///x", "--host", "a=test:///y"], None, "'a' is given twice"),
        (["--host", "a=test:///x", "--host", "b=test:///x"], None, "test:///x is given for more than one host"),
        (["--host", "KVM_1=test:///x"], None, "hosts.KVM_1: must be lower-case letters, digits, '-' and '.'"),
        (["--host", "a=test:///x", "--shared-path", "nfs"], None, "sharedPaths[0]: must be an absolute path"),
        ([], "hosts: {a: {uri: 'test:///x', capacity: {memory: 8GB}}}", "hosts.a.capacity.memory: "),
        ([], "hosts: {a: {uri: 'test:///x', capacity: {cpu: 0}}}", "hosts.a.capacity.cpu: must be greater than 0"),
        ([], "hosts: {a: {uri: 'test:///x', load: guests}}", "hosts.a.load: must be 'Host' or 'Guests'"),
        ([], "hosts: {a: 'test:///x'}\nbandwidth: 5", "bandwidth: is not a known field"),
    ],
)
def test_a_wrong_configuration_names_its_field(trimtab, tmp_path, options, config, message):
    if config:
        (tmp_path / "hosts.yaml").write_text(config)
        options = ["--config", tmp_path / "hosts.yaml"]
    result = trimtab.run("import", "libvirt", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
