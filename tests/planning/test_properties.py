"""What holds for any pool, on seeded random ones. Plans are replayed by `referee`, not by the planner's own code."""

import random
from collections import defaultdict
from itertools import combinations, groupby, product

import pytest

from tests.support.builders import (
    draining,
    fixed,
    flatten,
    migration,
    node,
    plan_of,
    policy,
    pool_of,
    routes,
    rule,
    workload,
)
from tests.support.referee import breaches, overfill
from tests.support.seed_ranges import seed_range
from tests.support.world import World


def random_rules(rng, names, nodes, count):
    for number in range(count):
        kind = rng.choice(["Apart", "Apart", "Together", "OnNodes", "OffNodes"])
        members, preferred = rng.sample(names, min(len(names), rng.randint(2, 3))), rng.random() < 0.3
        if kind in ("OnNodes", "OffNodes"):
            yield rule(f"r{number}", kind, members, rng.sample(nodes, rng.randint(1, len(nodes) - 1)), preferred)
        else:
            most = rng.choice([1, 1, 2]) if kind == "Apart" else 1
            yield rule(
                f"r{number}", kind, members, None, preferred, topologyKey=rng.choice(["", "rack"]), maxPerDomain=most
            )


def random_pool(seed, **settings):
    rng = random.Random(seed)
    free = {f"n{number}": rng.choice([32, 64, 128]) for number in range(rng.randint(3, 6))}
    states = ["Active"] * 5 + ["Draining", "Cordoned"]
    nodes = [
        node(name, rng.choice([8, 16, 32]), size, labels={"rack": rng.choice("xyz")}, state=rng.choice(states))
        for name, size in free.items()
    ]
    workloads = []
    for number in range(rng.randint(4, 22)):
        on, size = rng.choice([*free, "n0", "n1"]), rng.choice([2, 4, 8, 16, 24])
        if free[on] >= size:
            free[on] -= size
            used = rng.choice([None, *[(round(rng.uniform(0, 4), 3), size * rng.uniform(0.5, 1))] * 4])
            spec = rng.choice([{"mobility": "Never"}, {"rebalance": False}, {"state": "Stopped"}, *[{}] * 9])
            workloads.append(
                workload(f"w{number}", on if number % 9 else None, size, rng.choice([0, 2, 4, 8]), used, **spec)
            )
    names = [each["metadata"]["name"] for each in workloads]
    choices = {
        "method": rng.choice(["Steady"] * 4 + ["Exhaustive", "Topsis"]),
        "thresholdPercent": rng.choice([0, 10, 20]),
        "floorPercent": rng.choice([0, 40]),
        "overloadPercent": rng.choice([70, 90]),
        "migrations": {"maxConcurrent": rng.choice([1, 4, 8])},
    }
    return [*nodes, *workloads, *random_rules(rng, names, list(free), rng.randint(0, 4)), policy(**choices | settings)]


class Replay:
    def __init__(self, manifests):
        pool = pool_of(manifests)
        self.nodes, self.workloads = list(pool.nodes.values()), list(pool.workloads.values())
        self.required = [rule for rule in pool.rules.values() if rule.spec.enforcement == "Required"]
        self.places = {w.name: [w.node_name] for w in self.workloads if w.node_name}

    def faults(self, places=None):
        places = places or self.places
        rules = {rule.name: breaches(rule, self.nodes, self.workloads, places) for rule in self.required}
        return overfill(self.nodes, self.workloads, places) | rules

    def take(self, moves):
        before = self.faults()
        self.places.update((name, [target]) for name, target in moves)
        assert all(after <= before[key] for key, after in self.faults().items())
        assert all(node.spec.state == "Active" for node in self.nodes if node.name in dict(moves).values())


@pytest.mark.parametrize("seed", seed_range(150, quick=40))
def test_no_step_overfills_a_node_or_breaks_a_required_rule_and_input_order_is_irrelevant(seed):
    manifests = random_pool(seed)
    plan, replay = plan_of(manifests), Replay(manifests)
    for placement in plan.placements:
        replay.take([(placement.workload, placement.node)])
    for _, bundle in groupby(plan.moves, key=lambda move: move.step):
        moves = list(bundle)
        assert all(replay.places[move.workload] == [move.source] for move in moves)
        replay.take([(move.workload, move.target) for move in moves])
    assert len({move.workload for move in plan.moves}) == len(plan.moves)
    drained = {node.name for node in replay.nodes if node.spec.state == "Draining"}
    homeless = {w.name for w in replay.workloads if replay.places.get(w.name, [None])[0] in {None, *drained}}
    assert homeless <= {blocked.workload for blocked in plan.blocked}
    random.Random(seed).shuffle(manifests)
    assert plan_of(manifests) == plan


@pytest.mark.parametrize("seed", seed_range(30, quick=8))
def test_names_only_break_ties(seed):
    def pool(node_names, workload_names):
        rng = random.Random(seed)
        nodes = [node(name, rng.randint(16, 32), rng.randint(100, 200)) for name in node_names]
        uses = (
            (rng.choice(node_names[:2] + node_names), round(rng.uniform(0, 3), 3), rng.uniform(1, 14))
            for _ in workload_names
        )
        guests = [
            workload(name, on, size, used=(cpu, size))
            for name, (on, cpu, size) in zip(workload_names, uses, strict=True)
        ]
        return nodes, guests, policy(floorPercent=0, thresholdPercent=10)

    nodes, workloads = list("abcde"), [f"w{number:02}" for number in range(25)]
    mirror = dict(zip(nodes + workloads, nodes[::-1] + workloads[::-1], strict=True))
    moves = routes(plan_of(pool(nodes, workloads)))
    assert moves
    assert {tuple(map(mirror.get, move)) for move in routes(plan_of(pool(nodes[::-1], workloads[::-1])))} == set(moves)


@pytest.mark.parametrize("seed", [*seed_range(30, quick=6), 5054])
def test_under_steady_load_the_pool_comes_to_rest_without_the_help_of_cooldown(seed):
    manifests = random_pool(seed, cooldownSeconds=0, maxMovesPerHour=9999)
    world = World(manifests).settle()
    moves = world.moves()
    world.restart()
    assert world.tick(7200).settle().moves() == moves
    assert len(world.moves("Succeeded")) <= 3 * len(world.of_kind("ComputeWorkload"))
    assert all(w.status.node_name for w in world.of_kind("ComputeWorkload") if w.spec.node_name)


@pytest.mark.parametrize("seed", seed_range(60, quick=12))
def test_proposals_keep_their_names_while_nothing_changes(seed):
    world = World(random_pool(seed, mode="Recommend")).tick()
    proposals = world.moves()
    world.restart()
    assert (world.tick(600).moves("Proposed"), world.moves("Expired")) == (proposals, [])


@pytest.mark.parametrize("seed", [*seed_range(15, quick=3), 5017])
def test_whatever_happens_and_wherever_it_is_killed_the_limits_hold_and_no_room_leaks(seed):
    rng, world = random.Random(seed), World(random_pool(seed, cooldownSeconds=30))
    nodes, workloads = ([thing.name for thing in world.of_kind(kind)] for kind in ("ComputeNode", "ComputeWorkload"))
    for turn in range(25):
        world.now += rng.choice([0, 1, 20])
        for writes in world.passes():
            survivors = rng.sample(writes, rng.randint(0, len(writes))) if rng.random() < 0.15 else writes
            for write in survivors:
                world.commit(write)
            if len(survivors) < len(writes):
                world.restart()
                break
        waiting, under_way, action = (
            world.migrations("Proposed", "Admitted"),
            world.migrations("Admitted", "Running"),
            rng.randrange(9),
        )
        if action < 4 and under_way:
            world.set_phase(rng.choice(under_way), ["Running", "Succeeded", "Succeeded", "Failed"][action])
        elif action == 4:
            world.apply(workload(f"new{turn}", memory=rng.choice([2, 16])))
        elif action == 5:
            world.apply(migration(f"manual{turn}", rng.choice(workloads), target=rng.choice([None, *nodes])))
        elif action == 6 and waiting:
            world.edit("Migration", rng.choice(waiting).name, cancel=True)
        elif action == 7:
            world.edit("ComputeNode", rng.choice(nodes), state=rng.choice(["Active", "Draining"]))
    for running in world.migrations("Running"):
        world.set_phase(running, "Succeeded")
    world.settle()
    assert [w.name for w in world.of_kind("ComputeWorkload") if w.last_move.hold] == []
    arrivals = defaultdict(list)
    for name, _, target in world.moves("Succeeded"):
        arrivals[name].append(target)
    assert all(world.where(name) in targets for name, targets in arrivals.items())


@pytest.mark.parametrize("seed", seed_range(150, quick=50))
def test_a_drain_completes_whenever_brute_force_finds_a_way(seed):
    rng = random.Random(seed)
    sizes, targets = [rng.randint(3, 22) for _ in range(rng.randint(4, 6))], ["b", "c", "d"]
    # Cut the free room so that a packing exists, or only just does not.
    room = dict.fromkeys(targets, 0)
    for size in sizes:
        room[rng.choice(targets)] += size
    room[rng.choice(targets)] += rng.choice([-1, 0, 0, 1, 6])
    names = [f"w{number}" for number in range(len(sizes))]
    rules = [r for r in random_rules(rng, names, targets, rng.choice([0, 1, 1, 2])) if r["spec"]["type"] != "Together"]
    manifests = [
        draining("a", 16, 200, labels={"rack": "q"}),
        [
            (node(name, 16, 200, labels={"rack": rng.choice("xyz")}), fixed(name, 200 - max(room[name], 0)))
            for name in targets
        ],
        [workload(name, "a", size) for name, size in zip(names, sizes, strict=True)],
        rules,
    ]
    replay = Replay(manifests)
    assignments = (
        dict(zip(names, ([t] for t in choice), strict=True)) for choice in product(targets, repeat=len(names))
    )
    possible = any(not any(replay.faults(replay.places | places).values()) for places in assignments)
    assert (len(plan_of(manifests).moves) == len(names)) == possible


@pytest.mark.parametrize("seed", seed_range(60, quick=20))
def test_rules_are_repaired_with_as_few_moves_as_brute_force_needs(seed):
    rng, nodes, names = random.Random(seed), list("abcd"), [f"w{number}" for number in range(6)]
    rules = [rule(f"r{n}", "Apart", rng.sample(names, rng.randint(2, 3))) for n in range(rng.randint(2, 4))]
    manifests = list(flatten([map(node, nodes), [workload(name, rng.choice("aab")) for name in names], rules]))
    replay, plan = Replay(manifests), plan_of(manifests, policy(resources=[]))

    def repairable(movers):
        choices = (dict(zip(movers, ([t] for t in c), strict=True)) for c in product(nodes, repeat=len(movers)))
        return any(not any(replay.faults(replay.places | places).values()) for places in choices)

    fewest = next(count for count in range(7) if any(map(repairable, combinations(names, count))))
    replay.take([(move.workload, move.target) for move in plan.moves])
    assert (len(plan.moves), any(replay.faults().values())) == (fewest, False)
