"""The best single move among 100 nodes and 3,000 workloads, beside a plain Python loop.

The loop recomputes the imbalance over all nodes for each candidate. It is timed on a sample of the candidates, and
scaled to all of them. Trimtab's time includes deriving the snapshot after an update.
"""

import math
import random
import statistics
import time

from trimtab import Stats, UsageModel

NODES, WORKLOADS, SAMPLE, ROUNDS = 100, 3000, 5000, 9
GIB = 1 << 30


def make_pool(rng):
    nodes = {f"n{number:03}": [0.0, 0, *rng.choice([(64, 512 * GIB), (128, 1024 * GIB)])] for number in range(NODES)}
    workloads = {}
    for number in range(WORKLOADS):
        cpu, memory, node = round(rng.uniform(0, 3), 3), rng.choice([2, 4, 8, 16, 32]) * GIB, rng.choice(list(nodes))
        workloads[f"w{number:04}"] = cpu, memory, node
        nodes[node][0] += cpu
        nodes[node][1] += memory
    return nodes, workloads


def plain_imbalance(nodes, workload, target):
    moved_cpu, moved_memory, source = workload
    loads = []
    for name, (cpu, memory, max_cpu, max_memory) in nodes.items():
        if name == source:
            cpu, memory = cpu - moved_cpu, memory - moved_memory
        elif name == target:
            cpu, memory = cpu + moved_cpu, memory + moved_memory
        loads.append((cpu / max_cpu + memory / max_memory) / 2)
    mean = sum(loads) / len(loads)
    return math.sqrt(sum((load - mean) ** 2 for load in loads) / len(loads)) / mean / math.sqrt(len(loads) - 1)


def main():
    rng = random.Random(1)
    nodes, workloads = make_pool(rng)
    model = UsageModel()
    for name, (cpu, memory, max_cpu, max_memory) in nodes.items():
        model.add_node(name, Stats(cpu, max_cpu, memory, max_memory))
    for name, (cpu, memory, node) in workloads.items():
        model.add_workload(name, Stats(cpu, 4, memory, memory), node)
    candidates = [(workload, target) for workload in workloads.values() for target in nodes if target != workload[2]]

    ours, loops = [], []
    for _ in range(ROUNDS):
        cpu, memory, node = workloads["w0000"]
        model.remove_workload("w0000")
        model.add_workload("w0000", Stats(cpu, 4, memory, memory), node)
        started = time.perf_counter()
        [best] = model.score_migrations(limit=1)
        ours.append(time.perf_counter() - started)

        sample = rng.sample(candidates, SAMPLE)
        started = time.perf_counter()
        lowest = min(plain_imbalance(nodes, *candidate) for candidate in sample)
        loops.append((time.perf_counter() - started) * len(candidates) / SAMPLE)
        assert best.imbalance <= lowest + 1e-9
        assert math.isclose(best.imbalance, plain_imbalance(nodes, workloads[best.workload], best.target))

    ratios = sorted(loop / own for loop, own in zip(loops, ours, strict=True))
    print(f"Best of {len(candidates):,} moves, median of {ROUNDS} rounds")
    print(f"  plain loop {statistics.median(loops):.2f} s, Trimtab {1000 * statistics.median(ours):.1f} ms")
    print(f"  {statistics.median(ratios):,.0f} times faster (from {ratios[0]:,.0f} to {ratios[-1]:,.0f}); target 100")


if __name__ == "__main__":
    main()
