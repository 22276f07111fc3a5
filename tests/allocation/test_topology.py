"""Sibling threads, and gaps in the CPUs' numbers."""

import random
from collections import Counter

import pytest
import yaml

from tests.support.builders import node, pinned, plan_of, resource, vm, workload
from tests.support.world import World, allocation, message, reason
from trimtab.api.cpu_lists import format_cpu_list
from trimtab.drivers.host import describe_topology

SPREAD = {"threadsPerCore": 2, "siblings": [{"cpus": "0-7", "stride": 4}]}
HYBRID = {"threadsPerCore": 2, "siblings": [{"cpus": "0-3"}]}
ADJACENT = {"threadsPerCore": 2}


def cpusets(*manifests):
    placements = sorted(plan_of(manifests).placements, key=lambda placement: placement.workload)
    return [placement.allocation.runtime.cpuset for placement in placements]


def sliced(topology, cpus=8):
    return node("a", cpus, 256, topology=topology, slices=True)


def applied(world, *manifests):
    world.apply(*manifests)
    return world.tick()


def tenants(count=4):
    return [vm(f"t{number}") for number in range(count)]


def imported(cores):
    online = {cpu for core in cores for cpu in core}
    return node("a", len(online), topology=describe_topology(online, cores, {0: (online, 1 << 36)}, 1 << 36))


@pytest.mark.parametrize(
    ("cores", "siblings"),
    [
        ([(n, n + 128) for n in range(128)], [{"cpus": "0-255", "stride": 128}]),
        ([(n, n + 24) for n in range(12)], [{"cpus": "0-11,24-35", "stride": 24}]),
        ([(0, 1), (2, 3), (4,), (5,)], [{"cpus": "0-3"}]),
        ([(0,), (1, 2), (3, 4)], [{"cpus": "1-4"}]),
        ([(0, 2, 4, 6), (1, 3, 5)], [{"cpus": "0,2,4,6", "stride": 2}, {"cpus": "1,3,5"}]),
        ([(0,), (1,)], None),
    ],
)
def test_an_imported_topology_is_short(cores, siblings):
    assert imported(cores)["spec"]["topology"].get("siblings") == siblings


@pytest.mark.parametrize("seed", range(50))
def test_any_imported_topology_is_valid_and_gives_the_same_cores(seed):
    rng = random.Random(seed)
    cpus, cores = rng.sample(range(16), 14), set()
    while cpus:
        size = rng.randint(1, 2 + seed % 3)
        cores.add(tuple(sorted(cpus[:size])))
        del cpus[:size]
    host = resource(imported(cores))
    assert host.problems() == ()
    assert set(host.spec.topology.cores(host.spec.cpus).values()) == cores


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        (SPREAD, ["0,4", "1,5", "2,6", "3,7"]),
        (SPREAD | {"reservedCpus": "0"}, ["1,5", "2,6", "3,7"]),
        (ADJACENT, ["0-1", "2-3", "4-5", "6-7"]),
        (ADJACENT | {"reservedCpus": "0"}, ["2-3", "4-5", "6-7"]),
        (HYBRID | {"reservedCpus": "1,4"}, ["2-3", "5-6"]),
    ],
)
def test_slices_get_whole_cores(topology, expected):
    assert cpusets(sliced(topology), tenants()) == expected


def test_a_slice_is_resized_by_whole_cores():
    world = World(sliced(SPREAD), tenants(2)).tick()
    for cpu, expected in ((3, "1-2,5-6"), (1, "1,5")):
        assert allocation(applied(world, vm("t1", cpu)), "t1").runtime.cpuset == expected


def test_slices_keep_their_cpus_when_siblings_are_named_and_the_node_says_who_shares():
    world = World(sliced(ADJACENT), tenants()).tick()
    applied(world, sliced(SPREAD), vm("t0", memory=6))
    assert [allocation(world, f"t{n}").runtime.cpuset for n in range(4)] == ["0-1", "2-3", "4-5", "6-7"]
    assert allocation(world, "t0").resources.memory == 6 << 30
    assert "standard-0 shares a core with CPU 4-5, which is reserved or in use; move t0" in message(
        world.node("a"), "Consistent"
    )


def test_nothing_that_comes_later_gets_the_rest_of_a_slice_s_cores():
    world = World(sliced(ADJACENT), vm("first")).tick()
    applied(world, sliced(SPREAD), pinned("adopted", 2, on="a", pinnedCpus="4-5"))
    applied(world, tenants(2))
    held = [allocation(world, name).runtime.cpuset for name in ("first", "adopted", "t0")]
    assert held == ["0-1", "2,6", "3,7"]
    assert (reason(world.workload("t1")), world.node("a").status.shared_cpus) == ("InsufficientSliceCpus", "")


def test_a_shared_slice_on_the_core_of_another_takes_no_new_member():
    def member(name):
        return vm(name, 0.5, 1, cpuPolicy="SharedSlice")

    world = applied(World(sliced(ADJACENT), member("m0")).tick(), vm("own"))
    applied(world, sliced({"threadsPerCore": 2, "siblings": [{"cpus": "0-7", "stride": 2}]}), member("m1"))
    assert allocation(world, "m1").runtime.cpuset == "4,6"


def test_reserving_the_sibling_of_a_slice_is_reported():
    world = applied(World(sliced(ADJACENT), vm("t")).tick(), sliced(SPREAD | {"reservedCpus": "4"}))
    assert "shares a core with CPU 4," in message(world.node("a"), "Consistent")


@pytest.mark.parametrize(
    ("topology", "sizes", "expected"),
    [
        (SPREAD, [2, 4], ["0,4", "1-2,5-6"]),
        (SPREAD, [1.5, 2], ["0,4", "1,5"]),
        (SPREAD, [1, 2, 1], ["0", "1,5", "4"]),
        (SPREAD, [3, 0.5, 2], ["0-1,4", "5", "2,6"]),
        (ADJACENT | {"reservedCpus": "0"}, [2, 1], ["2-3", "1"]),
        (HYBRID, [1, 2], ["4", "0-1"]),
        (SPREAD | {"shares": dict.fromkeys("01234567", 200)}, [2], ["0,4"]),
    ],
)
def test_pinning_prefers_whole_cores(topology, sizes, expected):
    world = World(node("a", 8, topology=topology))
    for number, size in enumerate(sizes):
        applied(world, pinned(f"w{number}", size))
    assert [allocation(world, f"w{number}").runtime.cpuset for number in range(len(sizes))] == expected


def test_a_pinned_workload_grows_into_its_sibling_and_shrinks_to_a_whole_core():
    world = World(node("a", 8, topology=SPREAD))
    for cpu, expected in ((1, "0"), (2, "0,4"), (4, "0-1,4-5"), (2, "0,4")):
        assert allocation(applied(world, pinned("w", cpu)), "w").runtime.cpuset == expected


@pytest.mark.parametrize("size", [0.3, 1, 1.5, 2, 3, 3.5, 7])
def test_siblings_cost_pinning_no_capacity(size):
    def placed(topology):
        guests = [pinned(f"w{number}", size) for number in range(30)]
        return plan_of(node("a", 8, topology=topology | {"reservedCpus": "1"}), guests).placements

    assert len(placements := placed(SPREAD)) == len(placed({})) > 0
    assert max(sum((Counter(each.allocation.cpus) for each in placements), Counter()).values()) <= 100


@pytest.mark.parametrize(
    "host",
    [
        imported([(n, n + 24) for n in range(12)]),
        node("a", 36, topology={"reservedCpus": "12-23", "numa": [{"cpus": "0-11,24-35"}]}),
    ],
)
def test_cpus_that_do_not_exist_are_neither_capacity_nor_load(host, trimtab):
    world = World(host, workload("wide", cpu=32)).tick()
    assert (world.node("a").status.cpu_percent, world.workload("wide").node_name) == (0, None)
    assert cpusets(host, pinned("w", 24)) == ["0-11,24-35"]
    output = trimtab.run("capacity", "-f", "-", "-o", "json", stdin=yaml.safe_dump(host)).stdout
    [shown] = yaml.safe_load(output)["pools"][0]["nodes"]
    assert shown["sharedCpus"] == format_cpu_list(cpu["cpu"] for cpu in shown["cpus"]) == "0-11,24-35"


def test_reserved_cpus_at_the_start_exist_although_no_numa_node_lists_them():
    host = node("a", 8, topology={"reservedCpus": "0-1", "numa": [{"cpus": "2-7"}]})
    assert World(host).tick().node("a").status.cpu_percent == 25


def test_a_pinned_cpu_that_goes_offline_is_reported():
    world = World(node("a", 8, topology=SPREAD), pinned("w", 2)).tick()
    applied(world, node("a", 7, topology={"cpus": "0-3,5-7"}))
    assert "spec.topology.cpus: CPU 4 is missing, used by w" in message(world.node("a"), "Consistent")


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        ({"cpus": "0-3"}, "cpus: lists 4 CPUs, but spec.capacity.cpu is 8"),
        ({"cpus": "0-3,8-11", "reservedCpus": "4"}, "reservedCpus: names CPU 4, but spec.topology.cpus is 0-3,8-11"),
        ({"cpus": "0-3,8-11", "shares": {"5": 1}}, "shares: has the key '5'"),
        (ADJACENT | {"siblings": [{"cpus": "0,8"}]}, "siblings[0].cpus: names CPU 8"),
        (
            ADJACENT | {"siblings": [{"cpus": "0,4"}, {"cpus": "4-5"}]},
            "siblings[1].cpus: overlaps an earlier entry in 4",
        ),
        (ADJACENT | {"siblings": [{"cpus": "0-7", "stride": 3}]}, "siblings[0]: leaves the core of CPU 6 with 1 of 2"),
        ({"siblings": [{"cpus": "0-7"}]}, "threadsPerCore: is 1"),
    ],
)
def test_a_wrong_topology_names_the_field_and_loses_nothing(topology, words):
    world = applied(World(sliced(SPREAD), vm("t")).tick(), sliced(topology))
    assert f"spec.topology.{words}" in message(world.node("a"))
    assert allocation(world, "t").runtime.cpuset == "0,4"
