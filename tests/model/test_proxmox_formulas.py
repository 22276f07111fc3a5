"""Proxmox's TOPSIS and imbalance, against figures worked out on paper and against the formulas in plain Python."""

import math
import random
from statistics import fmean, pstdev

import pytest

from trimtab import Candidate, Stats, UsageModel

GIB = 1 << 30


def stats(cpu, memory, max_cpu=10, max_memory=100):
    return Stats(cpu=cpu, max_cpu=max_cpu, memory=memory * GIB, max_memory=max_memory * GIB)


def size(cpu, memory):
    return stats(cpu, memory, cpu, memory)


def model_of(basis="Dynamic", **nodes):
    model = UsageModel(basis=basis)
    for name, node in nodes.items():
        model.add_node(name, stats(*node))
    return model


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        pytest.param([(6, 60), (2, 20)], 0.2 / 0.4, id="the deviation over the mean"),
        pytest.param([(6, 60), (3, 30), (0, 0)], math.sqrt(0.06) / 0.3 / math.sqrt(2), id="scaled by the node count"),
        pytest.param([(1, 50), (0, 0), (0, 0), (0, 0)], 1, id="one node carries everything"),
        pytest.param([(8, 20), (2, 80)], 0, id="a load is the mean of CPU and memory"),
        pytest.param([(2, 20), (8, 40, 40, 200)], 0, id="a load is relative to its node"),
        pytest.param([(0, 0), (0, 0)], 0, id="no load"),
        pytest.param([(5, 50)], 0, id="one node"),
    ],
)
def test_imbalance(nodes, expected):
    model = model_of(**{f"n{number}": node for number, node in enumerate(nodes)})
    assert model.imbalance() == pytest.approx(expected)


def test_topsis_weighs_memory_above_cpu():
    """On a, the nodes end at 0.8 and 0 in CPU, and at 0.2 and 0.3 in memory. On b: 0.6 and 0.2, and 0.1 and 0.4.

                      on a      on b      weight * difference / norm
    typical CPU       1.565685  1.447214   1 * 0.055566
    peak CPU          1.8       1.6        2 * 0.083045
    typical memory    1.254951  1.291548   5 * 0.020322
    peak memory       1.3       1.4       10 * 0.052342

    So a is 0.175139 from the ideal, in CPU, and 0.533195 from the worst, in memory.
    """
    scores = model_of(a=(6, 10), b=(0, 30)).score_nodes(size(2, 10))
    on_a = 0.533195 / (0.175139 + 0.533195)
    assert dict(scores) == pytest.approx({"a": on_a, "b": 1 - on_a}, abs=1e-5)


@pytest.mark.parametrize(
    ("basis", "expected"),
    [
        # Sizes, on both ends of a move. A workload without a CPU limit counts as its whole node.
        ("Static", {"a": (2 + 4, 8 + 16), "b": (1 + 10, 4 + 2), "c": (4, 16)}),
        # Samples, and the size of what is starting.
        ("Dynamic", {"a": (3, 30), "b": (1 + 1, 10 + 4)}),
    ],
)
def test_what_counts_as_used(basis, expected):
    model = model_of(basis, a=(3, 30), b=(1, 10), c=(0, 0))
    model.add_workload("running", stats(1, 5, 2, 8), "a")
    model.add_workload("moving", stats(1, 5, 4, 16), "a", "c")
    model.add_workload("starting", stats(0, 0, 1, 4), "b", starting=True)
    model.add_workload("unlimited", stats(1, 1, 0, 2), "b")
    used = {name: model.node_stats(name) for name in expected}
    assert {name: (node.cpu, node.memory / GIB) for name, node in used.items()} == expected


def test_moves_are_ranked_by_the_imbalance_that_they_leave():
    model = model_of(a=(7, 70), b=(1, 10))
    for name, cores in {"small": 1, "right": 3, "large": 4}.items():
        model.add_workload(name, size(cores, 10 * cores), "a")
    moves = model.score_migrations(None, 2, "Exhaustive")
    assert [(m.workload, m.imbalance) for m in moves] == [("right", pytest.approx(0)), ("large", pytest.approx(0.25))]
    [bundle] = model.score_migrations([Candidate("small", ["small", "large"], ["b"])], 9, "Exhaustive")
    assert (bundle.workload, bundle.imbalance) == ("small", pytest.approx(0.2 / 0.4))  # 0.2 on a, 0.6 on b


# The formulas. A pool gives each node's used CPU and memory, and then its capacity of both.


def shares(pool):
    return [(cpu / max_cpu, memory / max_memory) for cpu, memory, max_cpu, max_memory in pool.values()]


def imbalance(pool):
    loads = [fmean(node) for node in shares(pool)]
    return pstdev(loads) / fmean(loads) / math.sqrt(len(loads) - 1)


def topsis(pools):
    def costs(pool):
        for used in zip(*shares(pool), strict=True):
            yield 1 + math.sqrt(fmean(share**2 for share in used))
            yield 1 + max(used)

    columns = zip(*map(costs, pools.values()), strict=True)
    columns = [
        [weight * cost / math.hypot(*column) for cost in column]
        for weight, column in zip((1, 2, 5, 10), columns, strict=True)
    ]
    ideal, worst = list(map(min, columns)), list(map(max, columns))
    return {
        name: math.dist(point, worst) / (math.dist(point, ideal) + math.dist(point, worst))
        for name, point in zip(pools, zip(*columns, strict=True), strict=True)
    }


def added(pool, node, cpu, memory):
    return pool | {node: (pool[node][0] + cpu, pool[node][1] + memory, *pool[node][2:])}


def random_pool(seed, basis):
    """The pool, its workloads' nodes and amounts, and the model of both. Only the basis's own figures are true."""
    rng, workloads = random.Random(seed), {}
    pool = {f"n{n}": (0, 0, rng.choice([8, 24, 64]), rng.choice([64, 96, 256])) for n in range(rng.randint(2, 6))}
    for number, memory in enumerate(rng.sample(range(1, 30), 8)):
        workloads[f"w{number}"] = rng.choice(list(pool)), rng.randint(1, 4000) / 1000, memory
        pool = added(pool, *workloads[f"w{number}"])
    model = model_of(basis, **{n: node if basis == "Dynamic" else (1, 1, *node[2:]) for n, node in pool.items()})
    for name, (node, cpu, memory) in workloads.items():
        model.add_workload(name, stats(cpu, memory, 4, 32) if basis == "Dynamic" else stats(0, 1, cpu, memory), node)
    return pool, workloads, model


@pytest.mark.parametrize("basis", ["Static", "Dynamic"])
@pytest.mark.parametrize("seed", range(20))
def test_a_burst_of_placements_follows_the_formula(seed, basis):
    pool, _, model = random_pool(seed, basis)
    for number, (cpu, memory) in enumerate([(2, 16), (0, 4), (6, 4), (1, 8)]):
        after = {name: added(pool, name, cpu or node[2], memory) for name, node in pool.items()}  # 0 is all cores.
        expected, scores = topsis(after), model.score_nodes(size(cpu, memory))
        best = max(expected, key=lambda node: round(expected[node], 9))
        assert (dict(scores), scores[0][0]) == (pytest.approx(expected, abs=1e-9), best)
        model.add_workload(f"new{number}", size(cpu, memory), best, starting=True)
        pool = after[best]


@pytest.mark.parametrize("method", ["Exhaustive", "Topsis"])
@pytest.mark.parametrize("basis", ["Static", "Dynamic"])
@pytest.mark.parametrize("seed", range(20))
def test_the_best_moves_follow_the_formula(seed, basis, method):
    pool, workloads, model = random_pool(seed, basis)
    after = {
        (name, source, target): added(added(pool, source, -cpu, -memory), target, cpu, memory)
        for name, (source, cpu, memory) in workloads.items()
        for target in pool
        if target != source
    }
    merit = topsis(after) if method == "Topsis" else {move: -imbalance(each) for move, each in after.items()}
    best = sorted(after, key=lambda move: -round(merit[move], 9))[:5]
    assert model.imbalance() == pytest.approx(imbalance(pool), abs=1e-9)
    assert [((m.workload, m.source, m.target), m.imbalance) for m in model.score_migrations(None, 5, method)] == [
        (move, pytest.approx(imbalance(after[move]), abs=1e-9)) for move in best
    ]
