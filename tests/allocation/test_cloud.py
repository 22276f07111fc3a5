"""Host filters, slices, GPUs, volumes and addresses. Pack's arithmetic is left to the vectors, and keys to `live`."""

import random
from collections import Counter
from ipaddress import ip_network

import pytest

from tests.support.builders import (
    cloud_host,
    migration,
    node,
    pinned,
    plan_of,
    policy,
    vm,
    volume,
    workload,
    workload_set,
)
from tests.support.seed_ranges import seed_range
from tests.support.world import World, allocation, allocations_held, message, reason

STILL = policy(resources=[])
BURSTABLE = {"cpuPolicy": "SharedSlice", "slice": {"family": "burstable", "cores": 1}}


def allocations(*manifests):
    return {placement.workload: placement.allocation for placement in plan_of(manifests).placements}


@pytest.mark.parametrize(
    ("host", "guest", "refusal"),
    [
        ({}, {"nodes": {"only": ["other"]}}, "NotInOnly"),
        ({}, {"nodes": {"except": ["a"]}}, "Excluded"),
        ({}, {"nodes": {"require": {"kubernetes.io/arch": ["arm64"]}}}, "ArchitectureMismatch"),
        ({}, {"nodeSelector": {"topology.kubernetes.io/region": "fsn1"}}, "LocationMismatch"),
        ({"labels": {"tier": "b"}}, {"nodes": {"require": {"tier": "a"}}}, "RequiredLabelMismatch"),
        ({"labels": {"tier": "b"}}, {"nodes": {"require": {"tier": ["a", "b"]}, "prefer": {"x": ["y"]}}}, None),
        ({"state": "Cordoned"}, {}, "NodeCordoned"),
        ({"state": "Cordoned"}, {"nodes": {"allowCordoned": True}}, None),
        ({"state": "Draining"}, {"nodes": {"allowCordoned": True}}, "NodeDraining"),
        ({"slices": False}, {}, "SlicesUnsupported"),
        ({}, {"cpuPolicy": "Shared"}, "SlicesOnly"),
        ({}, {"cpuPolicy": "Pinned"}, "SlicesOnly"),
        ({}, {"slice": {"cores": 17}}, "InsufficientSliceCpus"),
        ({}, {"slice": {"memory": "257Gi"}}, "InsufficientSliceMemory"),
        ({}, {"memory": 9}, "SliceTooSmall"),
        ({}, {"gpus": {"count": 5}}, "InsufficientGpus"),
        ({}, {"gpus": {"models": ["l4"]}}, "GpuModelMismatch"),
        ({}, {"image": "debian"}, "ImageUnavailable"),
        ({"images": [{"name": "ubuntu", "active": False}]}, {"image": "ubuntu"}, "ImageUnavailable"),
        ({}, {"volumes": [{"name": "v", "readOnly": True, "image": "weights"}]}, "ImageUnavailable"),
        ({}, {"volumes": [volume("v", 401)]}, "InsufficientStorage"),
        ({}, {"volumes": [volume(n, 1) for n in "uvw"], "distinctDevices": True}, "InsufficientStorage"),
        (
            {"storage": {"devices": [{"name": "d", "capacity": "1Ti", "enabled": False}]}},
            {"volumes": [volume("v", 1)]},
            "InsufficientStorage",
        ),
        (
            {"storage": {"devices": [{"name": "d", "capacity": "1Ti"}], "backends": [{"name": "b", "weight": 0}]}},
            {"volumes": [volume("v", 1)]},
            "NoStorageBackend",
        ),
        ({"network": None}, {"network": {"ipv4": True}}, "InsufficientAddresses"),
    ],
)
def test_each_refusal_has_its_own_reason(host, guest, refusal):
    status = World(cloud_host("a", **host), vm("w", **guest)).tick().workload("w").status
    assert ([r.reason for r in status.placement.rejected], status.node_name) == (
        ([refusal], None) if refusal else ([], "a")
    )


@pytest.mark.parametrize("method", ["Topsis", "MostIdle", "Pack"])
def test_preferences_and_the_gpu_penalty_count_under_every_method(method):
    hosts = (
        node("gpu", 64, 512, gpus=[{"address": "0"}]),
        node("plain", 32, 256),
        node("near", 8, 16, labels={"zone": "x"}),
    )
    settings = policy(placement={"method": method})
    assert plan_of(hosts, settings, workload("w")).placements[0].scores[-1][0] == "gpu"
    assert plan_of(hosts, settings, workload("w", nodes={"prefer": {"zone": ["x"]}})).placements[0].node == "near"


@pytest.mark.parametrize(
    ("host", "guest", "settings", "expected"),
    [
        ({}, {"cpu": 3}, {}, ((0, 1, 2, 3), 16)),
        ({"topology": {"reservedCpus": "0,2"}}, {"slice": {"cores": 2, "memory": "5Gi"}}, {}, ((1, 3), 5)),
        ({"labels": {"kubernetes.io/arch": "arm64"}}, {"cpu": 4}, {}, ((0, 1, 2, 3), 6)),
        ({}, {"cpu": 4, "gpus": {"count": 1}}, {}, ((0, 1, 2, 3), 21)),
        ({}, {"slice": {"family": "fat"}}, {"sliceMemory": [{"family": "fat", "memoryPerCore": "32Gi"}]}, ((0, 1), 32)),
    ],
)
def test_a_slice_takes_the_lowest_cpus_and_memory_by_ratio(host, guest, settings, expected):
    piece = allocations(cloud_host("a", **host), vm("w", **guest), policy(placement=settings))["w"].slice
    assert (piece.cpus, piece.memory >> 30) == expected


def test_a_shared_slice_is_made_reused_and_freed_with_its_last_member():
    guests = [vm(f"w{number}", 0.5, 2, limits={"cpu": 1}, **BURSTABLE) for number in range(3)]
    world = World(cloud_host("a"), guests, vm("x", 0.5, 2, cpuPolicy="SharedSlice")).tick()
    assert [allocation(world, name).slice.name for name in ("w0", "w1", "w2", "x")] == [
        "burstable-0",
        "burstable-0",
        "burstable-2",
        "standard-4",
    ]
    assert (allocation(world, "w0").runtime.cpuset, allocation(world, "w0").runtime.cpu_quota_microseconds) == (
        "0-1",
        100_000,
    )
    for name, slices in (("w0", 3), ("w1", 2)):
        world.delete("ComputeWorkload", name)
        assert world.tick().node("a").status.requested.memory == slices * 8 << 30
    world.apply(cloud_host("a", disabledSlices=["burstable-2"]), guests[0])
    assert allocation(world.tick(), "w0").slice.name == "burstable-0"


def test_slices_and_pinned_workloads_never_get_the_same_cpu():
    world = World(cloud_host("a", slices=False), pinned("p", 1.5)).tick()
    world.apply(cloud_host("a"), vm("w", 30, slice={"memory": "8Gi"}))
    assert set(allocation(world.tick(), "w").slice.cpus).isdisjoint(map(int, allocation(world, "p").cpus))
    world.apply(cloud_host("a", slices=False), pinned("q", 1))
    assert world.tick().where("q") is None


@pytest.mark.parametrize(("count", "groups"), [(1, (3,)), (2, (1,)), (3, (1, 3)), (4, (1, 2))])
def test_gpus_go_by_whole_groups_with_the_least_waste(count, groups):
    gpus = [{"address": f"g{number}", "iommuGroup": group} for number, group in enumerate([1, 1, 2, 2, 3])]
    record = allocations(cloud_host("a", gpus=gpus), vm("w", gpus={"count": count}))["w"]
    assert (record.iommu_groups, len(record.gpus)) == (groups, count)


def test_the_rest_of_a_group_goes_to_nobody_else():
    gpus = [{"address": f"g{number}", "model": model, "iommuGroup": 1} for number, model in enumerate("xy")]
    found = allocations(cloud_host("a", gpus=gpus), [vm(model, gpus={"models": [model]}) for model in "xy"])
    assert {name: record.gpus for name, record in found.items()} == {"x": ("g0", "g1")}


def test_volumes_record_their_device_backend_image_and_limits():
    backends = [{"name": "new", "copyOnAccess": True}, {"name": "old", "weight": 0}]
    host = cloud_host("a", storage=cloud_host("a")["spec"]["storage"] | {"backends": backends})
    volumes = [
        volume("root", 40, boot=True),
        volume("data", 90, maxIops=500),
        {"name": "cd", "readOnly": True, "image": "ubuntu"},
    ]
    record = allocations(host, vm("w", image="ubuntu", volumes=volumes))["w"]
    assert [(v.name, v.device, v.backend, v.image_version, v.copy_on_access) for v in record.volumes] == [
        ("root", "large", "new", "1.10", True),
        ("data", "small", "new", None, False),
        ("cd", None, "new", "1.10", False),
    ]
    assert [(v.max_iops, v.read_only) for v in record.runtime.volumes] == [(None, False), (500, False), (None, True)]


def test_backends_are_drawn_by_weight_and_plans_repeat():
    storage = {
        "devices": [{"name": "d", "capacity": "1Pi"}],
        "backends": [{"name": "x", "weight": 75}, {"name": "y", "weight": 25}],
    }
    pool = (
        node("a", storage=storage),
        [workload(f"w{n}", memory=0, volumes=[volume(f"v{m}", 1) for m in range(20)]) for n in range(20)],
    )
    drawn = Counter(v.backend for record in allocations(pool).values() for v in record.volumes)
    assert 270 < drawn["x"] < 330
    assert allocations(pool) == allocations(pool[::-1])


def test_addresses():
    found = allocations(cloud_host("a"), vm("private"), vm("public", network={"ipv4": True}))
    assert [record.addresses.to_json() for record in found.values()] == [
        {"ipv6": "2001:db8:1:0:1::/80", "link": "169.254.1.0/31", "primary": "2001:db8:1:0:1::2"},
        {"ipv4": "203.0.113.9", "ipv6": "2001:db8:1:0:2::/80", "link": "169.254.1.2/31", "primary": "203.0.113.9"},
    ]
    assert len(allocations(cloud_host("a"), [vm(f"w{n}", network={"ipv4": True}) for n in range(9)])) == 7
    huge = node("a", network={"ipv4": ["0.0.0.0/0"], "ipv6": "2000::/3"})
    assert allocations(huge, workload("w", network={"ipv4": True}))["w"].addresses.ipv4 == "0.0.0.1"


def test_an_address_is_not_given_again_after_its_range_changes_nodes():
    world = World(cloud_host("a"), vm("old", network={"ipv4": True})).tick()
    world.apply(cloud_host("a", 2, state="Cordoned"), cloud_host("b", 1), vm("new", network={"ipv4": True}))
    assert [allocation(world.tick(), name).addresses.ipv4 for name in ("old", "new")] == ["203.0.113.9", "203.0.113.10"]
    assert "spec.network.ipv4: 203.0.113.9 of old is in none of its ranges" in message(world.node("a"), "Consistent")


def test_a_move_changes_addresses_and_keeps_keys():
    world = World(
        cloud_host("a"), cloud_host("b", 2), vm("w", on="a", volumes=[volume("root", 9, encrypted=True)]), STILL
    ).tick()
    before = allocation(world, "w")
    world.apply(migration("m", "w", target="b"))
    after = allocation(world.settle(), "w")
    assert (after.addresses.ipv6, after.volumes) == ("2001:db8:2:0:1::/80", before.volumes)
    world.edit("ComputeWorkload", "w", node_name="b")
    world.tick().edit("ComputeWorkload", "w", node_name="a")
    assert [key.secret_name for key in world.tick().workload("w").status.volume_keys] == [before.volumes[0].key_secret]


def test_mobility_follows_from_devices():
    world = World(cloud_host("a"), vm("gpu", gpus={"count": 1}), vm("disk", volumes=[volume("v", 1)])).tick()
    assert [reason(world.workload(name), "Movable") for name in ("gpu", "disk")] == ["MobilityNever", "NeedsDiskCopy"]


def test_a_resize_keeps_devices_and_addresses():
    def guest(size, gpus, **settings):
        return vm(
            "w",
            gpus={"count": gpus},
            network={"ipv4": True},
            image="ubuntu",
            volumes=[volume("root", size, boot=True, **settings)],
        )

    world = World(cloud_host("a"), vm("early", gpus={"count": 2}, network={"ipv4": True}), guest(40, 1)).tick()
    before = allocation(world, "w")
    world.delete("ComputeWorkload", "early")
    world.apply(cloud_host("a", images=[]), guest(100, 2))
    after = allocation(world.tick(), "w")
    assert (after.volumes, after.addresses, after.slice.cpus) == (before.volumes, before.addresses, before.slice.cpus)
    assert set(after.gpus) > set(before.gpus)
    for wish, why in (
        (guest(101, 2), "InsufficientStorage"),
        (guest(100, 2, encrypted=True), "VolumeFixed"),
        (guest(9, 2), "VolumeFixed"),
    ):
        world.apply(wish)
        assert (allocation(world.tick(), "w"), reason(world.workload("w"), "Allocated")) == (after, why)


@pytest.mark.parametrize(
    ("change", "condition", "words"),
    [
        ({"gpus": [{"address": "x"}, {"address": "x"}]}, "Ready", "spec.gpus: lists x more than once"),
        (
            {"network": {"ipv4": ["10.0.0.0/8", "10.1.0.0/16"]}},
            "Ready",
            "spec.network.ipv4[1]: overlaps spec.network.ipv4[0]",
        ),
        ({"network": {"ipv4": ["10.0.0.1/8"]}}, "Ready", "spec.network.ipv4[0]: must be a range"),
        ({"network": {"ipv6": "10.0.0.0/8"}}, "Ready", "spec.network.ipv6: must be a range"),
        ({"network": {"ipv6": "2001:db8::/32"}}, "Ready", "spec.network.ipv6: overlaps spec.network.ipv6 of older"),
        ({"gpus": []}, "Consistent", "spec.gpus: 0000:00:00.0 is missing, used by w"),
        ({"storage": None}, "Consistent", "spec.storage.devices: small is missing, but has volumes of w"),
        (
            {"storage": {"devices": [{"name": "small", "capacity": "1Ti", "enabled": False}]}},
            "Consistent",
            "small is disabled",
        ),
        ({"topology": {"reservedCpus": "1"}}, "Consistent", "CPU 1 of the slice standard-0 is gone or reserved"),
    ],
)
def test_a_wrong_node_names_the_field_and_loses_nothing(change, condition, words):
    world = World(cloud_host("older", 2, state="Cordoned")).tick(1)
    world.apply(cloud_host("a"), vm("w", gpus={"count": 1}, volumes=[volume("v", 9)]))
    before = allocation(world.tick(), "w")
    world.apply(cloud_host("a", **change))
    assert words in message(world.tick().node("a"), condition)
    assert (allocation(world, "w"), reason(world.node("older"))) == (before, "Cordoned")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"volumes": [volume("v", 1), volume("v", 2)]}, "spec.volumes: lists v more than once"),
        ({"volumes": [{"name": "v"}]}, "spec.volumes[0].size: is required"),
        ({"cpuPolicy": "Shared", "slice": {}}, "spec.slice: is only for"),
        ({"image": "absent"}, "lacks an image of spec.image"),
    ],
)
def test_a_wrong_workload_names_the_field(spec, words):
    world = World(cloud_host("a"), vm("w", **spec), vm("neighbour")).tick()
    assert (words in message(world.workload("w")), world.where("neighbour")) == (True, "a")


def test_a_refusal_by_the_last_allocator_leaves_the_first_untouched():
    everything = {"cpu": 32, "slice": {"memory": "256Gi"}, "gpus": {"count": 4}, "volumes": [volume("v", 400)]}
    found = allocations(
        cloud_host("a", network={"ipv4": ["192.0.2.0/32"]}),
        vm("first", network={"ipv4": True}, **everything),
        vm("second", **everything),
    )
    assert list(found) == ["second"]


def random_vm(rng, name):
    spec = rng.choice([{}, BURSTABLE]) | {
        "gpus": {"count": rng.choice([0, 0, 1, 2])},
        "volumes": [volume(f"v{n}", rng.choice([10, 60, 150])) for n in range(rng.randint(0, 2))],
        "network": {"ipv4": rng.random() < 0.6},
    }
    return vm(
        name, rng.choice([0.5, 1, 2] if "slice" in spec else [2, 6, 12]), rng.randint(1, 6), mobility="Live", **spec
    )


def nothing_is_given_twice(world):
    given, slices, stored = Counter(), {}, Counter()
    for guest in world.of_kind("ComputeWorkload"):
        for record in allocations_held(guest):
            host, addresses = record.node_name, record.addresses
            given.update((host, gpu) for gpu in record.gpus)
            given.update(ip_network(a) for a in (addresses.ipv4, addresses.ipv6, addresses.link) if a)
            slices.setdefault((host, record.slice), []).append(record.resources)
            for placed, asked in zip(record.volumes, record.needs.volumes, strict=True):
                stored[host, placed.device] += asked.size >> 30
    for (host, piece), members in slices.items():
        given.update((host, cpu) for cpu in piece.cpus)
        assert piece.shared or len(members) == 1
        assert sum(member.cpu for member in members) <= len(piece.cpus)
        assert sum(member.memory for member in members) <= piece.memory
    assert max(given.values(), default=1) == 1
    assert all(size <= {"small": 100, "large": 400}[device] for (_, device), size in stored.items())


@pytest.mark.parametrize("seed", seed_range(8, quick=2))
def test_nothing_is_given_twice_and_deleting_everything_frees_everything(seed):
    rng = random.Random(seed)
    probes = [workload_set(f"probe{number}", 0, random_vm(rng, "t")) for number in range(3)]
    world = World(
        cloud_host("a"), cloud_host("b", 2), probes, policy(placement={"method": rng.choice(["Topsis", "Pack"])})
    ).tick()
    world.checks.append(nothing_is_given_twice)
    began = [probe.status.nodes for probe in world.of_kind("ComputeWorkloadSet")]
    for turn in range(15):
        for step, action in enumerate(rng.choices(range(7), k=rng.randint(1, 3))):
            guests, under_way = world.of_kind("ComputeWorkload"), world.migrations("Admitted")
            if action < 4 or not guests:
                world.apply(random_vm(rng, rng.choice(guests).name if action == 3 and guests else f"w{turn}-{step}"))
            elif action == 4:
                world.apply(migration(f"m{turn}-{step}", rng.choice(guests).name))
            elif action == 5 and under_way:
                world.set_phase(rng.choice(under_way), rng.choice(["Succeeded", "Failed"]))
            elif action == 6:
                world.delete(*rng.choice(guests).key)
        if rng.random() < 0.2:
            world.restart()
        assert {reason(host, "Consistent") for host in world.tick(1).of_kind("ComputeNode")} == {"RecordsAgree"}
    for guest in world.of_kind("ComputeWorkload"):
        world.delete(*guest.key)
    assert [probe.status.nodes for probe in world.tick().of_kind("ComputeWorkloadSet")] == began


@pytest.mark.parametrize("seed", seed_range(15, quick=5))
def test_a_capacity_of_n_means_that_n_fit_and_one_more_does_not(seed):
    template, world = random_vm(random.Random(seed), "t"), World(cloud_host("a"), cloud_host("b", 2), STILL)
    world.apply(workload_set("s", 0, template))
    capacity = world.tick().objects["ComputeWorkloadSet", "s"].status.capacity
    for replicas, placed in ((capacity + 1, 0), (capacity, capacity)):
        world.apply(workload_set("s", replicas, template))
        assert world.tick().objects["ComputeWorkloadSet", "s"].status.placed_replicas == placed
    nothing_is_given_twice(world)


def test_a_slices_memory_is_not_given_to_others_when_the_node_stops_taking_slices():
    world = World(cloud_host("a"), vm("w", slice={"memory": "200Gi"}), vm("v")).tick()
    world.apply(vm("v", cpuPolicy="Shared"))
    assert reason(world.tick().workload("v"), "Allocated") == "SlicesOnly"
    world.apply(cloud_host("a", slices=False), workload("plain", memory=60))
    assert reason(world.tick().workload("plain")) == "InsufficientMemory"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"distinctDevices": True}, "VolumeFixed"),
        ({"image": "debian"}, "VolumeFixed"),
        (
            {"volumes": [volume("root", 9, boot=True), volume("cd", 1, readOnly=True, image="absent")]},
            "ImageUnavailable",
        ),
    ],
)
def test_an_edit_of_volumes_is_not_granted_unchecked(change, why):
    spec = {
        "image": "ubuntu",
        "volumes": [volume("root", 9, boot=True), volume("cd", 1, readOnly=True, image="ubuntu")],
    }
    world = World(cloud_host("a", images=[{"name": "ubuntu"}, {"name": "debian"}]), vm("w", **spec)).tick()
    world.apply(vm("w", **spec | change))
    assert reason(world.tick().workload("w"), "Allocated") == why


def test_a_copied_disk_keeps_its_version_and_a_key_exists_before_the_move():
    guest = vm("w", on="a", image="ubuntu", volumes=[volume("root", 9, boot=True)])
    homeless = vm("v", on="bare", volumes=[volume("root", 9, encrypted=True)])
    target = cloud_host("b", 2, images=[{"name": "ubuntu", "version": "0.1"}])
    world = World(cloud_host("a"), target, cloud_host("bare", 3, storage=None), guest, homeless, STILL).tick()
    world.apply(migration("m", "w", target="b"), migration("n", "v", target="b"))
    copied, keyed = (move.status.allocation.volumes[0] for move in world.tick().migrations("Admitted"))
    assert (copied.image_version, keyed.key_secret) == ("1.10", world.workload("v").status.volume_keys[0].secret_name)


def test_a_key_is_looked_after_even_when_its_volume_is_gone():
    world = World(cloud_host("a"), vm("w", volumes=[volume("v", 1, encrypted=True)])).tick()
    world.apply(vm("w"))
    assert world.tick().pool.keys.users == {"w"}


def test_addresses_outlive_the_last_network_and_a_disabled_slice_its_members_resize():
    world = World(cloud_host("a"), vm("w", 0.5, 2, **BURSTABLE)).tick()
    before = allocation(world, "w")
    world.apply(cloud_host("a", network=None, disabledSlices=["burstable-0"]), vm("w", 0.5, 3, **BURSTABLE))
    after = allocation(world.tick(), "w")
    assert (after.addresses, after.slice, after.resources.memory) == (before.addresses, before.slice, 3 << 30)
    assert "spec.network.ipv6" in message(world.node("a"), "Consistent")


@pytest.mark.parametrize("volumes", [["v"], ["u", "v"]])
def test_a_missing_key_stays_missing_across_a_takeover_whatever_the_message_says(volumes):
    world = World(cloud_host("a"), vm("w", volumes=[volume(name, 9, encrypted=True) for name in volumes])).tick()
    secret = world.workload("w").status.volume_keys[-1].secret_name
    world.pool.keys.update(True, {"w": secret})
    before = world.tick().workload("w").status.condition("Stalled")
    status = world.workload("w").status.replace(conditions=(before.replace(message="reworded"),))
    world._store(world.workload("w").replace(status=status))
    world.restart()
    world.pool.keys.reset()
    after = world.tick(60).workload("w").status.condition("Stalled")
    assert (after.reason, after.last_transition_time) == ("KeyMissing", before.last_transition_time)
    assert secret in after.message
    world.pool.keys.update(True, {})
    assert world.tick().workload("w").status.condition("Stalled") is None
