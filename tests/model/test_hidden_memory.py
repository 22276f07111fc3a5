"""Memory that a node's sample has, and the samples of its workloads lack."""

import pytest

from tests.support.builders import (
    NOW,
    amounts,
    draining,
    migration,
    node,
    policy,
    pool_of,
    report,
    routes,
    several,
    workload,
)
from tests.support.world import World, reason
from trimtab.model.warnings import memory_warnings
from trimtab.views.what_if import what_if

GIB = 1 << 30


def loads(*manifests):
    snapshot = pool_of(*manifests).snapshot(NOW)
    warnings = [warning.reason for warning in memory_warnings(snapshot.nodes)]
    return (snapshot.workloads.load[:, 1] / GIB).tolist(), warnings


def cached(used, cache):
    return node("a", usage=amounts(1, used) | {"reclaimableMemory": f"{cache}Gi"})


def overriding(cache):
    body = policy()
    body["spec"]["overrides"] = {"nodes": [{"selector": {}, "reclaimableMemory": f"{cache}Gi"}]}
    return body


@pytest.mark.parametrize(
    ("host", "expected", "warnings"),
    [
        pytest.param([node("a", used=(1, 8))], [4, 4], [], id="explained"),
        pytest.param([node("a", used=(1, 6))], [4, 4], [], id="shared pages"),
        pytest.param([node("a")], [4, 4], [], id="no sample of the node"),
        pytest.param([node("a", used=(1, 12))], [7, 5], [], id="a little, by what each could still hold"),
        pytest.param([node("a", used=(1, 16))], [10, 6], ["WorkloadsUnderreport"], id="much"),
        pytest.param([node("a", used=(1, 26))], [16, 8], ["WorkloadsUnderreport"], id="up to their sizes"),
        pytest.param([node("a", used=(1, 40))], [16, 8], ["WorkloadsUnderreport", "UnexplainedMemory"], id="more"),
        pytest.param([node("a", used=(1, 24), reserved=amounts(0, 16))], [4, 4], [], id="the node's reserve"),
        pytest.param([cached(24, 16)], [4, 4], [], id="cache in the sample"),
        pytest.param([node("a", used=(1, 24)), overriding(16)], [4, 4], [], id="cache in the policy"),
        pytest.param([node("a", used=(1, 24)), policy({"basis": "Static"})], [16, 8], [], id="Static"),
    ],
)
def test_the_rest_belongs_to_the_workloads(host, expected, warnings):
    guests = [workload("big", "a", 16, used=(1, 4)), workload("small", "a", 8, used=(1, 4))]
    stopped = workload("stopped", "a", 8, state="Stopped")
    assert loads(host, guests, stopped) == ([*expected, 0], warnings)


def lopsided(time=None):
    """Each guest holds 16 GiB and reports 4. A host needs 2 for itself."""
    hosts = node("a", 32, 128, used=(3, 114, time)), node("b", 32, 128, used=(3, 18, time))
    return hosts, several("vm", 7, "a", 16, used=("200m", 4)), workload("other", "b", 16, used=("200m", 4))


def memory_after(result):
    return [round(100 * change.after.memory) for change in result.nodes]


@pytest.mark.parametrize("time", [None, NOW])
def test_a_plan_moves_what_the_guests_really_hold(time):
    result = what_if(pool_of(lopsided(time)), NOW)
    assert (len(result.plan.moves), memory_after(result)) == (3, [52, 52])
    assert {move.expected.copied_memory for move in result.plan.moves} == {16 * GIB}


def test_an_emptied_node_is_empty():
    assert memory_after(what_if(pool_of(lopsided(), node("c", 32, 128, used=(1, 2))), NOW, drain=["a"]))[0] == 2


def test_a_filled_node_is_full_however_far_sizes_may_be_overcommitted():
    hosts = draining("a", 32, 128, used=(3, 114)), node("b", used=(1, 2))
    result = what_if(pool_of(hosts, lopsided()[1], policy(overcommit={"memoryPercent": 400})), NOW)
    assert len(result.plan.moves) == 3
    assert [entry.reason for entry in result.plan.blocked] == ["InsufficientMemory"] * 4
    assert "memory in use" in result.plan.blocked[0].message


@pytest.mark.parametrize(("free", "moved"), [(15, 0), (16, 1), (32, 2)])
def test_where_any_guest_could_hold_the_rest_each_needs_space_for_it(free, moved):
    """Of 20 GiB in use, 12 are not reported. On average a guest holds 10, but either may hold 16."""
    hosts = draining("a", used=(1, 20)), node("b", used=(1, 64 - free))
    result = what_if(pool_of(hosts, several("vm", 2, "a", 32, used=(1, 4))), NOW)
    assert len(result.plan.moves) == moved


def test_leaving_frees_no_more_than_the_estimate():
    hosts = node("a", used=(1, 20)), node("b", used=(1, 0))
    world = World(
        hosts, several("vm", 2, "a", 32, used=(1, 4)), migration("m", "vm1", target="b"), policy(resources=[])
    )
    assert (world.tick().pool.snapshot(NOW).nodes.cautious[:, 1] / GIB).tolist() == [20, 16]
    assert (world.settle().pool.snapshot(NOW).nodes.expected[:, 1] / GIB).tolist() == [10, 10]


def test_auto_does_not_overshoot_as_the_samples_come_in():
    world = World(node("a", 32, 128), node("b", 32, 128), policy())
    world.apply(several("vm", 7, "a", 16, used=None), workload("other", "b", 16, used=None))
    places = {"other": "b"} | {f"vm{number}": "a" for number in range(1, 8)}
    for _ in range(30):
        for host in "ab":
            guests = {name: ("200m", 4) for name, place in places.items() if place == host}
            world.apply(report(host, (3, 2 + 16 * len(guests)), world.now, **guests))
        world.settle().tick(60)
        places = {name: world.where(name) for name in places}
    assert [move[1:] for move in world.moves("Succeeded")] == [("a", "b")] * 3
    assert reason(world.node("a"), "Measured") == "WorkloadsUnderreport"
    assert routes(what_if(world.pool, world.now).plan) == []
