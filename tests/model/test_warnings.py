"""The warning about overcommit. tests/drivers/proxmox/test_going_live.py runs its commands."""

import re

import pytest

from tests.support.builders import NOW, amounts, migration, node, policy, workload
from tests.support.world import World
from trimtab.model.warnings import overcommit_warning

FOR_DRAINS = policy(overcommit={"drainMemoryPercent": 200})


@pytest.mark.parametrize(
    ("manifests", "limit"),
    [
        pytest.param([workload("w", "a", 64)], None, id="exactly full"),
        pytest.param([workload("w", "a", 65)], 105, id="rounded up"),
        pytest.param([workload("w", "a", 96)], 150, id="exactly a step"),
        pytest.param([workload("w", "a", 96, state="Stopped")], None, id="stopped"),
        pytest.param([workload("w", "a", 96), policy(overcommit={"memoryPercent": 150})], None, id="allowed"),
        pytest.param([workload("w", "a", 96), policy(overcommit={"memoryPercent": 120})], 150, id="too low"),
        pytest.param([workload("w", "a", 64), node("a", reserved=amounts(0, 32))], 200, id="of what is allocatable"),
        pytest.param([workload("w", "a", 96), node("a", availability="Offline")], None, id="offline"),
        pytest.param([workload(n, "a", 40) for n in "vw"] + [migration("m", "w", target="b")], None, id="leaving"),
        pytest.param([workload("w", "a", 96), workload("v", "b", 64), FOR_DRAINS], 150, id="more than a drain"),
    ],
)
def test_the_limit_that_allows_the_fullest_node(manifests, limit):
    pool = World(node("a"), node("b"), manifests).tick().pool
    warning = overcommit_warning(pool, pool.snapshot(NOW))
    assert (warning and int(re.search(r"set overcommit.memoryPercent: (\d+) ", warning.message)[1])) == limit


@pytest.mark.parametrize("availability", ["Online", "Maintenance"])
def test_what_a_drain_explains_is_told_without_advice_to_raise_the_limit(availability):
    pool = World(node("a"), node("b", availability=availability), workload("w", "a", 96), FOR_DRAINS).tick().pool
    warning = overcommit_warning(pool, pool.snapshot(NOW))
    assert (warning.command, "A drain may go that far. See `trimtab why node/a`" in warning.message) == (None, True)
