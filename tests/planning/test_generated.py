"""The first seeds of the long run, `python -m tests.planning`, which also prints a seed's pool."""

from functools import cache

import pytest

from tests.planning import seeds
from tests.support.seed_ranges import seed_range

SEEDS = range(200)
check = cache(seeds.check)


@pytest.mark.parametrize("batch", seed_range(len(SEEDS) // 20, quick=2))
def test_the_judge_accepts_every_plan(batch):
    first = 20 * batch
    assert [f"seed {seed}: {violation}" for seed in range(first, first + 20) for violation in check(seed)[0]] == []


@pytest.mark.slow
def test_every_goal_and_constraint_has_a_part():
    wanted = {
        "goal": "Drain, Rule, Overload, Overcommit, Preference, Imbalance, Consolidation",
        "moved": "in a bundle, after another, by Steady, by Exhaustive, by Topsis, workload stopped, workload pinned, "
        "workload with GPUs, workload with a counted resource",
        "placed": "replicas, on a NUMA node, workload with GPUs, workload with a counted resource",
        "blocked": "InsufficientMemory, InsufficientCpu, InsufficientPinnedCpus, InsufficientGpus, "
        "InsufficientResource, RuleConflict, SelectorMismatch, Locked, MobilityNever, NeedsRestart, NeedsDiskCopy",
    }
    occurred = {feature for seed in SEEDS for feature in check(seed)[1]}
    assert {f"{kind}: {each}" for kind, listed in wanted.items() for each in listed.split(", ")} - occurred == set()
