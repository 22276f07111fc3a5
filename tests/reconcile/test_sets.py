"""ComputeWorkloadSets. The strategies' arithmetic is left to the vectors."""

import json
import random

import pytest

from tests.support.builders import fixed, node, pinned, plan_of, policy, rule, with_counted, workload, workload_set
from tests.support.seed_ranges import seed_range
from tests.support.world import World, message, reason

# Room for 8, 6 and 2 replicas of 8 GiB.
POOL = (
    [node(name, labels={"rack": rack}) for name, rack in zip("abc", "xxy", strict=True)],
    fixed("b", 16),
    fixed("c", 48),
)
APP = workload("t", memory=8, labels={"app": "web"})


def counts(world):
    return [sum(name.startswith("s-") for name in world.on(host)) for host in "abc"]


def the_set(world):
    return world.objects["ComputeWorkloadSet", "s"]


@pytest.mark.parametrize(
    ("strategy", "limit", "sizes"),
    [
        ("Auto", 0, {2: [1, 1, 0], 7: [3, 2, 2], 12: [5, 5, 2]}),
        ("Auto", 3, {4: [2, 1, 1], 8: [3, 3, 2]}),
        ("Global", 0, {2: [2, 0, 0], 6: [4, 2, 0], 13: [7, 5, 1]}),
        ("Drained", 0, {1: [0, 0, 1], 5: [0, 3, 2], 9: [1, 6, 2]}),
        ("Each", 0, {1: [1, 1, 1], 2: [2, 2, 2]}),
        ("Each", 2, {1: [1, 1, 0], 6: [6, 6, 0]}),
        ("Fill", 1, {2: [2, 0, 0], 8: [8, 0, 0]}),
    ],
)
def test_scaling_down_undoes_scaling_up(strategy, limit, sizes):
    world = World(POOL, policy(resources=[]))
    for replicas, expected in [*sizes.items(), *reversed(sizes.items()), (0, [0, 0, 0])]:
        world.apply(workload_set("s", replicas, strategy=strategy, node_limit=limit))
        assert (counts(world.tick()), reason(the_set(world))) == (expected, "Scaled")
        assert the_set(world).status.replicas == sum(expected)


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        ("Auto", "15 more replicas are wanted, but only 14 would fit. Limited by: memory"),
        ("Each", "on each of 3 nodes, but would fit on 0"),
    ],
)
def test_a_request_that_is_too_large_places_nothing_and_says_how_many_fit(strategy, words):
    world = World(POOL, workload_set("s", 2, strategy=strategy)).tick()
    before = counts(world)
    world.apply(workload_set("s", 17, strategy=strategy))
    assert (counts(world.tick()), len(world.of_kind("ComputeWorkload"))) == (before, sum(before) + 2)
    assert words in message(the_set(world))


def test_capacity_names_what_runs_out_first():
    hosts = (
        with_counted(node("a"), 3),
        with_counted(node("b", 4), 9),
        with_counted(node("c", 16, 8), 9),
        node("d", state="Cordoned"),
    )
    status = the_set(World(hosts, workload_set("s", 0, with_counted(pinned("t", 2, 8), 1))).tick()).status
    assert [(n.capacity, n.limited_by) for n in status.nodes] == [
        (3, "example.com/bandwidth"),
        (2, "pinned CPUs"),
        (1, "memory"),
        (0, "NodeCordoned"),
    ]
    assert status.capacity == 6


def test_a_template_that_asks_for_nothing_is_unbounded():
    world = World(POOL, workload_set("s", 6, workload("t", memory=0, cpu=0), "Global")).tick()
    assert (the_set(world).status.capacity, counts(world)) == (None, [2, 2, 2])


@pytest.mark.parametrize(
    ("constraint", "most", "expected"),
    [
        (rule("r", "Apart", {"app": "web"}), 3, [1, 1, 1]),
        (rule("r", "Apart", {"app": "web"}, topologyKey="rack", maxPerDomain=4), 6, [2, 2, 2]),
        (rule("r", "Together", {"app": "web"}), 8, [8, 0, 0]),
        (rule("r", "Together", {"app": "web"}, topologyKey="rack"), 14, [8, 6, 0]),
        (rule("r", "OffNodes", {"trimtab.dev/set": "s"}, ["a"]), 8, [0, 6, 2]),
    ],
)
def test_replicas_obey_required_rules(constraint, most, expected):
    assert counts(World(POOL, constraint, workload_set("s", most + 1, APP)).tick()) == [0, 0, 0]
    assert counts(World(POOL, constraint, workload_set("s", most, APP)).tick()) == expected


def test_replicas_obey_selectors_preferences_and_rules_that_name_them():
    assert counts(World(POOL, workload_set("s", 2, workload("t", nodeSelector={"rack": "y"}))).tick()) == [0, 0, 2]
    assert counts(
        World(POOL, rule("r", "OnNodes", {"app": "web"}, ["b"], preferred=True), workload_set("s", 3, APP)).tick()
    ) == [0, 3, 0]
    assert World(POOL, rule("r", "OnNodes", ["s-0"], ["c"]), workload_set("s", 3)).tick().where("s-0") == "c"


def test_a_change_of_template_applies_to_new_replicas_only():
    world = World(POOL, workload_set("s", 2)).tick()
    world.apply(workload_set("s", 3, workload("t", memory=1)))
    assert [world.tick().workload(f"s-{n}").spec.resources.memory >> 30 for n in range(3)] == [8, 8, 1]
    world.delete("ComputeWorkload", "s-0")
    assert (world.tick().workload("s-0").spec.resources.memory, the_set(world).status.updated_replicas) == (1 << 30, 2)


def test_replicas_are_owned_inherit_no_tracking_and_leave_others_names_alone():
    template = workload("t", labels={"app": "web", "app.kubernetes.io/instance": "shop"})
    world = World(POOL, workload("s-0", "a"), workload_set("s", 1, template)).tick()
    replica = world.workload("s-1")
    assert (replica.owner.uid, sorted(replica.metadata.labels)) == (
        the_set(world).metadata.uid,
        ["app", "trimtab.dev/set", "trimtab.dev/template"],
    )
    world.delete("ComputeWorkloadSet", "s")
    assert sorted(w.name for w in world.tick().of_kind("ComputeWorkload")) == ["fixed-b", "fixed-c", "s-0"]


def test_a_long_name_gives_valid_replicas():
    [replica] = World(node("a"), workload_set("x" * 253, 1)).tick().of_kind("ComputeWorkload")
    assert max(map(len, [replica.name, *replica.metadata.labels.values()])) <= 63


def test_two_sets_do_not_count_on_the_same_room():
    world = World(POOL, workload_set("s", 10), workload_set("t", 10)).tick()
    assert (sum(counts(world)), len(world.of_kind("ComputeWorkload"))) == (10, 12)
    assert [write for write in world.writes if write.verb == "delete"] == []


def test_each_follows_nodes_that_come_and_are_drained():
    world = World(POOL, workload_set("s", 1, strategy="Each"), policy(resources=[])).tick()
    world.apply(node("d"), node("a", state="Draining"))
    assert (counts(world.settle()), len(world.on("d")), reason(the_set(world))) == ([0, 1, 1], 1, "Scaled")


@pytest.mark.parametrize("strategy", ["Auto", "Global", "Drained", "Each", "Fill"])
@pytest.mark.parametrize("seed", seed_range(4, quick=1))
def test_a_crash_at_any_write_loses_and_repeats_nothing(strategy, seed):
    wanted = workload_set("s", 2 if strategy in ("Each", "Fill") else 9, pinned("t", 1.5, 8), strategy)
    rng, world = random.Random(seed), World(POOL, wanted)
    for _ in range(6):
        for write in (writes := next(world.passes()))[: rng.randint(0, len(writes))]:
            world.commit(write)
        world.restart()
    assert counts(world.tick()) == counts(World(POOL, wanted).tick())
    assert [write for write in world.writes if write.verb == "delete"] == []


def test_plan_lists_new_replicas_and_a_set_that_is_refused():
    plan = plan_of(POOL, workload_set("s", 3, pinned("t", 1)), workload_set("t", 99))
    assert [(p.workload, p.allocation.runtime.cpuset) for p in plan.placements] == [
        ("s-0", "0"),
        ("s-1", "0"),
        ("s-2", "0"),
    ]
    assert [(b.workload, b.reason) for b in plan.blocked] == [("t", "InsufficientCapacity")]


def test_the_capacity_command(trimtab):
    def ask(*args):
        return trimtab.run("capacity", "-f", "-", *args, stdin=[POOL, workload_set("s", 0), pinned("w", 1.5, 0, "a")])

    [pool] = json.loads(ask("-o", "json").stdout)["pools"]
    assert [(t["set"], t["capacity"], [n["capacity"] for n in t["nodes"]]) for t in pool["templates"]] == [
        ("s", 16, [8, 6, 2])
    ]
    assert [cpu["usedShares"] for cpu in pool["nodes"][0]["cpus"] if cpu["usedShares"]] == [50, 100]
    assert "6 more workloads of this size fit, limited by pinned CPUs" in ask("--cpu", "6", "--pinned").stdout
    for args, complaint in (
        (["other"], "no ComputeWorkloadSet other"),
        (["--memory", "8GB"], "memory: '8GB'"),
        (["--pinned"], "one share"),
    ):
        assert (ask(*args).exit_code, complaint in ask(*args).stderr) == (2, True)


@pytest.mark.parametrize("strategy", ["Auto", "Global", "Drained"])
def test_capacity_counts_the_replicas_that_a_set_has_yet_to_make_as_a_plan_does(trimtab, strategy):
    def pool(replicas):
        return [POOL, workload_set("s", replicas, strategy=strategy)]

    [answer] = json.loads(trimtab.run("capacity", "-f", "-", "-o", "json", stdin=pool(3)).stdout)["pools"]
    most = 3 + answer["templates"][0]["capacity"]
    assert [bool(plan_of(pool(replicas)).blocked) for replicas in (most, most + 1)] == [False, True]


def deletions(world):
    return [write.resource.name for write in world.writes if write.verb == "delete"]


def test_a_drain_costs_no_replica_that_cannot_be_made_again():
    world = World(
        node("a"),
        [node(name, memory=20) for name in "bcd"],
        workload_set("s", 4, strategy="Fill", node_limit=1),
        policy(),
    )
    world.tick().apply(node("a", state="Draining"))
    assert (world.settle().on("a"), deletions(world), reason(the_set(world))) == ([], [], "InsufficientCapacity")


def test_a_move_that_fails_costs_no_replica_and_one_that_succeeds_costs_the_arrival():
    world = World(node("a"), node("b"), workload_set("s", 1, strategy="Each"), policy()).tick()
    world.apply(node("a", state="Draining"))
    assert deletions(world.settle(lambda _: "Failed")) == []
    assert deletions(world.tick(60).settle()) == ["s-0"]


def test_replicas_whose_node_is_gone_are_reported_and_go_first():
    world = World(node("a"), node("b"), workload_set("s", 4)).tick()
    world.delete("ComputeNode", "b")
    assert reason(the_set(world.tick())) == "UnknownNode"
    world.apply(workload_set("s", 2))
    assert (len(world.tick().on("a")), reason(the_set(world))) == (2, "Scaled")


def test_scaling_down_keeps_the_present_template():
    world = World(node("a"), workload_set("s", 2)).tick()
    world.apply(workload_set("s", 4, workload("t", memory=1)))
    world.tick(9).apply(workload_set("s", 2))
    assert the_set(world.tick()).status.updated_replicas == 2


@pytest.mark.parametrize(
    ("constraint", "wanted", "expected"),
    [
        (rule("r", "Apart", {"app": "web"}, preferred=True, topologyKey="rack"), workload_set("s", 2, APP), [1, 0, 1]),
        (rule("r", "Apart", {"app": "web"}, preferred=True), workload_set("s", 6, APP, "Drained"), [2, 2, 2]),
        (rule("r", "Together", {"app": "web"}, preferred=True), workload_set("s", 2, APP), [2, 0, 0]),
        (
            rule("r", "Apart", {"app": "web"}, topologyKey="rack", maxPerDomain=3),
            workload_set("s", 3, APP, "Each", 1),
            [3, 0, 0],
        ),
        (
            [rule("r", "Together", {"app": "web"}, topologyKey="rack"), node("c", 16, 999, labels={"rack": "y"})],
            workload_set("s", 2, APP, "Auto", 1),
            [1, 1, 0],
        ),
    ],
)
def test_rules_and_the_strategy_are_met_together(constraint, wanted, expected):
    assert counts(World(POOL, constraint, wanted).tick()) == expected


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        (workload_set("s", 4, node_limit=1), "Limited by: nodeLimit"),
        (workload_set("s", 3, strategy="Each"), "would fit on 2, not on c"),
        ([workload_set("s", 3), rule("r", "OnNodes", ["s-1"], {"no": "where"})], "s-1 is not placed: 0/3 nodes are"),
    ],
)
def test_a_refusal_names_its_real_cause(manifests, words):
    assert words in message(the_set(World(POOL, manifests).tick()))
