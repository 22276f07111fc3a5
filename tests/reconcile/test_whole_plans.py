"""While nothing but its own moves changes the load, a plan is carried out whole, however its reports arrive."""

from random import Random

import pytest

from tests.support.builders import NOW, node, policy, report, workload
from tests.support.seed_ranges import seed_range
from tests.support.world import World
from trimtab.api.migration import Execution

NODES = "abcde"


class Platform:
    """Where the workloads really are. Each uses a part of its size, and each host needs some memory itself."""

    def __init__(self, random):
        homes = random.choices(NODES, (8, 5, 2, 1, 2), k=40)
        self.at = {f"w{number}": home for number, home in enumerate(homes)}
        self.size = {name: random.choice((8, 16, 32)) for name in self.at}
        self.used = {name: (random.randint(1, 3), size * random.randint(3, 6) // 8) for name, size in self.size.items()}

    def manifests(self):
        workloads = [workload(name, home, self.size[name], 8, used=None) for name, home in self.at.items()]
        return [node(name, 64, 256) for name in NODES], workloads, [self.report(name, NOW) for name in NODES]

    def report(self, name, time):
        here = {each: self.used[each] for each, home in self.at.items() if home == name}
        used = sum(cpu for cpu, _ in here.values()), 4 + sum(memory for _, memory in here.values())
        return report(name, used, time, **here)


def advance(world, platform, migration):
    """A move ends on the platform first. Its driver then changes the spec and the phase, in either order."""
    name = migration.spec.workload
    if migration.phase == "Admitted":
        world.set_phase(migration, "Running", execution=Execution(driver="d", claim="c"))
    elif platform.at[name] == migration.source:
        platform.at[name] = migration.target
    else:
        world.set_phase(migration, "Succeeded")


@pytest.mark.parametrize("settle", [0, 60])
@pytest.mark.parametrize("seed", seed_range(40, quick=4))
def test_no_move_is_dropped_and_none_is_added(seed, settle):
    random = Random(seed)
    platform = Platform(random)
    settings = policy({"settleSeconds": settle}, {"memoryPercent": 200}, resources=["memory"])
    world = World(platform.manifests(), settings).tick()
    planned = world.moves()
    assert len(planned) > 2

    while under_way := world.tick(1).migrations("Admitted", "Running"):
        if (chance := random.random()) < 0.45:
            advance(world, platform, random.choice(under_way))
        elif chance < 0.9:
            world.apply(platform.report(random.choice(NODES), world.now))
        else:
            for name in [name for name, home in platform.at.items() if world.workload(name).spec.node_name != home]:
                world.edit("ComputeWorkload", name, node_name=platform.at[name])
        # A search may begin before the quick pass has followed that event.
        early = world.reconciler.plan_request(world.now).run()
        assert (early.dropped, [move.workload for move in early.moves if not move.migration]) == ({}, [])
    assert world.moves("Succeeded") == world.moves() == planned
