"""How resources become load: samples, their age, and what they cannot know yet."""

import pytest

from tests.support.builders import NOW, amounts, fixed, migration, node, policy, pool_of, report, workload, workload_set
from tests.support.world import World, reason

GIB = 1 << 30


def memory(pool, reading="cautious", now=NOW):
    nodes = pool.snapshot(now).nodes
    return dict(zip(nodes.names, getattr(nodes, reading)[:, 1] / GIB, strict=True))


def flagged(world, flag):
    nodes = world.pool.snapshot(world.now).nodes
    return [name for name, value in zip(nodes.names, getattr(nodes, flag), strict=True) if value]


HELD_BACK = {"reserved": amounts(1, 4)}


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        pytest.param([node("a", used=(1, 30)), workload("w", "a", 16)], 30, id="the node's own sample"),
        pytest.param([node("a", **HELD_BACK), workload("w", "a", 16, used=(1, 6))], 10, id="else reserve and samples"),
        pytest.param([node("a"), workload("w", "a", 16, used=None)], 16, id="else sizes"),
        pytest.param([node("a"), workload("w", "a", 16, used=(0, 0))], 0, id="a sample of 0 is a sample"),
        pytest.param([node("a"), workload("w", "a", 16, used=(1, 6, NOW - 301))], 16, id="a stale one is not"),
        pytest.param([node("a"), workload("w", "a", 16, used=(1, 6, NOW + 999))], 16, id="nor one from the future"),
        pytest.param([node("a"), workload("w", "a", 16, state="Stopped")], 0, id="stopped uses nothing"),
        pytest.param([node("a", usage=amounts(1, 30) | {"reclaimableMemory": "12Gi"})], 18, id="cache is not load"),
        pytest.param([node("a", usage={"cpu": 1}), workload("w", "a", 16)], 16, id="half a sample"),
        pytest.param([node("a", used=(1, 30, NOW - 9)), report("a", (1, 20), NOW - 5)], 20, id="newer report"),
        pytest.param([node("a", used=(1, 30, NOW - 1)), report("a", (1, 20), NOW - 5)], 30, id="newer spec"),
        pytest.param([node("a", used=(1, 30, NOW)), report("a", (1, 20), NOW + 999)], 30, id="the future is not newer"),
        pytest.param([node("a"), workload("w", "a", 16), report("a", None, NOW, w=(1, 5))], 5, id="reported workload"),
        pytest.param([node("a", used=(0, 1, NOW - 999)), workload("w", "a", 16)], 16, id="stale never looks idle"),
        pytest.param(
            [node("a", used=(1, 30), **HELD_BACK), workload("w", "a", 16, used=(1, 6)), policy({"basis": "Static"})],
            20,
            id="static is reserve and sizes",
        ),
    ],
)
def test_load(manifests, expected):
    assert memory(pool_of(manifests)) == memory(pool_of(manifests[::-1])) == {"a": expected}


@pytest.mark.parametrize("sighting", [workload("w", "a", 16), report("a", (1, 12), NOW, w=(1, 2))])
def test_a_placed_workload_counts_at_its_size_until_it_is_seen(sighting):
    world = World(node("a", used=(1, 12, NOW)), workload("w", memory=16)).tick()
    assert memory(world.pool) == {"a": 28}
    world.apply(sighting)
    assert memory(world.tick().pool) == {"a": 12}


@pytest.mark.parametrize(
    "old",
    [
        [node("dead", availability="Offline"), report("dead", None, NOW - 9, w=(1, 1))],
        report("a", None, NOW - 9, w=(1, 1)),
    ],
    ids=["of another node", "from before it was made"],
)
def test_a_report_about_an_earlier_workload_of_that_name_is_no_sighting(old):
    world = World(node("a", used=(1, 12, NOW)), old, workload("w", memory=16)).tick()
    assert memory(world.pool)["a"] == 28


@pytest.mark.parametrize(
    ("declared", "name", "pause"),
    [(workload("w", memory=40), "w", 5), (workload_set("s", 1, workload("like", memory=40)), "s-0", 0)],
    ids=["made again by a person", "a replica, within the second"],
)
def test_a_report_about_an_earlier_workload_of_that_name_does_not_place_it(declared, name, pause):
    world = World(node("a"), declared).tick()
    world.apply(report("a", (1, 1), NOW, **{name: (1, 1)}))
    world.tick(pause).delete("ComputeWorkload", name)
    world.apply(fixed("a", 48), node("b"), declared)
    assert world.tick().where(name) == "b"


def test_a_typo_in_the_node_name_frees_no_room():
    world = World(node("a"), workload("db", "a", 48), workload("new", memory=48)).tick()
    world.apply(workload("db", "aa", 48))
    assert (reason(world.tick().workload("db")), world.where("db"), world.where("new")) == ("UnknownNode", "a", None)
    world.apply(node("aa"))
    assert (world.tick().where("db"), world.where("new")) == ("aa", "a")


def test_absurd_samples_are_flagged_and_not_believed():
    world = World(node("a", used=(12, 60)), node("b", used=(1, 4)), node("c", used=(650, 1)))
    world.apply(workload("x", "a", used=(500, 4)), migration("m", "x", target="b"), policy(resources=[]))
    assert (reason(world.settle().workload("x")), reason(world.node("c"))) == ("AbsurdSample", "AbsurdSample")
    assert (world.node("a").status.cpu_percent, flagged(world, "stale")) == (62, ["c"])


def test_sizes_may_add_up_to_more_than_one_amount_can_be():
    world = World(node("a"), [workload(name, "a", cpu=60000) for name in "vw"]).tick()
    assert world.node("a").status.requested.cpu == 100_000


def moving(time):
    """w, which uses 10 GiB, is admitted to move from a to b at NOW + 10."""
    nodes = node("a", used=(1, 30, time)), node("b", used=(1, 5, time))
    world = World(nodes, workload("w", "a", 10, used=(1, 10)), policy({"settleSeconds": 60}, resources=[])).tick(10)
    world.apply(migration("m", "w", target="b"))
    return world.tick()


@pytest.mark.parametrize("time", [None, NOW], ids=["undated", "dated"])
def test_a_sample_from_before_a_move_is_shifted_by_it(time):
    world = moving(time)
    assert memory(world.pool) == {"a": 30, "b": 15}
    assert memory(world.pool, "expected") == {"a": 20, "b": 15}
    assert memory(world.pool, "booked") == {"a": 10, "b": 10}
    world.settle().delete("Migration", "m")
    world.restart()
    for reading in ("cautious", "expected", "trend"):
        assert memory(world.tick().pool, reading) == {"a": 20, "b": 15}
    assert (memory(world.pool, "booked"), flagged(world, "unsettled")) == ({"a": 0, "b": 10}, [])


def test_a_sample_soon_after_a_move_is_read_the_cautious_way():
    world = moving(NOW).settle().tick(30)
    world.apply(node("a", used=(1, 30, world.now)), node("b", used=(1, 5, world.now)))
    world.restart()
    assert (memory(world.pool, now=world.now), flagged(world, "unsettled")) == ({"a": 30, "b": 15}, ["a", "b"])
    world.tick(31).apply(node("a", used=(1, 20, world.now)), node("b", used=(1, 15, world.now)))
    assert (memory(world.pool, now=world.now), flagged(world, "unsettled")) == ({"a": 20, "b": 15}, [])


def test_a_node_is_not_relieved_of_a_workload_that_its_sample_never_held():
    world = moving(NOW).settle()
    world.apply(node("c", used=(1, 5, NOW)), migration("on", "w", target="c"))
    assert memory(world.settle().pool, now=world.now)["b"] == 5


def test_smoothing_goes_by_time_and_follows_a_move():
    def trend(interval):
        world = World(node("a", used=(0, 0, NOW)), policy({"smoothingSeconds": 100})).tick()
        for _ in range(100 // interval):
            world.tick(interval).apply(node("a", used=(0, 10, world.now)))
        return memory(world.pool, "trend", world.now)["a"]

    assert trend(5) == pytest.approx(trend(100)) == pytest.approx(6.3212, abs=1e-4)
    world = moving(NOW).settle()
    for seconds in (30, 60):
        world.tick(seconds).apply(node("a", used=(1, 20, world.now)), node("b", used=(1, 15, world.now)))
        assert memory(world.pool, "trend", world.now) == {"a": 20, "b": 15}


def reported_pair():
    """v and w use 4 of their 16 GiB each, on a."""
    nodes = node("a"), node("b"), report("a", (1, 8), NOW, v=(1, 4), w=(1, 4)), report("b", (0, 0), NOW)
    workloads = [workload(name, "a", 16, used=None) for name in "vw"]
    return World(nodes, workloads, policy({"settleSeconds": 60}, resources=[])).tick()


def load_of(world, name):
    workloads = world.pool.snapshot(world.now).workloads
    return workloads.load[workloads.index[name], 1] / GIB


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
def test_a_workload_keeps_its_sample_between_its_sources_report_and_its_targets(phase):
    world = reported_pair()
    world.apply(migration("m", "w", target="b"))
    world.set_phase(world.tick(1).migrations()[0], phase)
    world.tick(10).apply(report("a", (1, 4), world.now, v=(1, 4)))
    assert (load_of(world, "w"), memory(world.pool, "trend", world.now)) == (4, {"a": 4, "b": 4})
    assert load_of(world.tick(3600), "w") == 16


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param([{"mobility": "Restart"}], 16, id="restarted by its move"),
        pytest.param([{"mobility": "RestartAndDiskCopy"}], 16, id="restarted and copied"),
        pytest.param([{"state": "Stopped"}, {}], 16, id="stopped and started"),
        pytest.param([{"memory": 32}], 32, id="resized"),
    ],
)
def test_the_sample_from_before_a_move_does_not_outlast_a_restart_or_a_resize(changes, expected):
    world = reported_pair()
    world.apply(migration("m", "w", target="b"))
    world.settle().tick(10).apply(report("a", (1, 4), world.now, v=(1, 4)))
    for change in changes:
        world.tick().apply(workload("w", "b", used=None, **{"memory": 16} | change))
    assert load_of(world.tick(), "w") == expected


def test_the_copy_of_a_failed_move_stays_out_of_its_targets_average():
    world = reported_pair()
    world.apply(migration("m", "w", target="b"))
    world.set_phase(move := world.tick(1).migrations()[0], "Running")
    world.tick(100).apply(report("b", (0, 4), world.now))
    world.tick().set_phase(move, "Failed")
    assert memory(world.tick().pool, "trend", world.now)["b"] == 0


def test_a_workload_that_leaves_its_report_without_a_move_counts_at_its_size():
    world = reported_pair()
    world.tick(10).apply(report("a", None, world.now, v=(1, 4)))
    assert load_of(world, "w") == 16


def test_a_move_under_way_keeps_a_sample_out_of_the_average_whatever_moved_before():
    world = reported_pair()
    world.apply(migration("first", "v", target="b"))
    world.settle().tick(60).apply(migration("second", "w", target="b"))
    world.tick().tick(1).apply(report("a", (0, 0), world.now))
    assert memory(world.pool, "trend", world.now) == {"a": 0, "b": 8}
    world.apply(report("b", (2, 8), world.now, v=(1, 4), w=(1, 4)))
    assert memory(world.pool, "trend", world.now) == {"a": 0, "b": 8}


def test_a_move_counts_before_the_workloads_status_shows_it():
    world = reported_pair().tick(10)
    world.edit("ComputeWorkload", "w", node_name="b")
    assert memory(world.pool, "trend", world.now) == memory(world.tick().pool, "trend", world.now)
    assert memory(world.pool, "trend", world.now)["b"] == 4


def test_a_sample_from_the_future_counts_once_its_time_has_come():
    world = World(node("a", used=(1, 30, NOW + 600))).tick()
    assert (reason(world.node("a")), flagged(world, "stale")) == ("SampleFromFuture", ["a"])
    assert (reason(world.tick(600).node("a")), world.node("a").status.memory_percent) == ("Active", 47)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        pytest.param([report("a", (1, 1), NOW)], "b", id="its node's fresh report omits it"),
        pytest.param([node("a", availability="Offline")], "b", id="its node is offline"),
        pytest.param([report("a", (1, 1), NOW, w=(1, 1))], "a", id="both list it"),
        pytest.param([report("a", (1, 1), NOW - 999)], "a", id="its node's report is stale"),
        pytest.param([], "a", id="its node has no report"),
    ],
)
def test_a_report_moves_a_workload_only_beyond_doubt(source, expected):
    world = World(node("a"), node("b"), workload("w", "a")).tick()
    world.apply(source, report("b", (1, 1), NOW, w=(1, 1)))
    assert world.tick().where("w") == expected


@pytest.mark.parametrize("dated", [True, False])
def test_a_lagging_report_does_not_undo_a_move(dated):
    world = moving(NOW).settle().tick(5)
    time = world.now if dated else None
    world.apply(report("a", (1, 30), time, w=(1, 10)), report("b", (1, 5), time))
    assert world.tick(100).where("w") == "b"
