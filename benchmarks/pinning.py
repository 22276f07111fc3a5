"""Planning a set of pinned replicas of 1.5 CPUs on nodes of 128 CPUs and two NUMA nodes, and counting capacity.

The time is that of `trimtab plan` without reading and printing: sizing the set, making its replicas, placing them,
and the rest of a plan, the headroom check included.
"""

import statistics
import time

from benchmarks.pools import resource
from trimtab.model.pool import Pool
from trimtab.model.templates import with_templates
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.capacity import capacity_for
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.views.offline import preview

ROUNDS = 5


def make_pool(nodes, replicas, cpus=128, cores="1.5"):
    topology = {"numa": [{"cpus": f"0-{cpus // 2 - 1}"}, {"cpus": f"{cpus // 2}-{cpus - 1}"}]}
    host = {"capacity": {"cpu": cpus, "memory": f"{4 * cpus}Gi"}, "topology": topology}
    template = {"spec": {"cpuPolicy": "Pinned", "resources": {"cpu": cores, "memory": "16Mi"}}}
    hosts = [resource("ComputeNode", f"n{number:04}", host) for number in range(nodes)]
    return Pool("default", [*hosts, resource("ComputeWorkloadSet", "s", {"replicas": replicas, "template": template})])


def time_plan(nodes, replicas):
    pool, started = make_pool(nodes, replicas), time.perf_counter()
    placed = len(preview(pool, 0).placements)
    assert placed == replicas
    return time.perf_counter() - started, placed


def time_capacity(*size):
    pool, started = make_pool(*size), time.perf_counter()
    snapshot, [model] = with_templates(pool.snapshot(0), [(pool.sets["s"].spec.template.spec, {})], pool.policy)
    total = capacity_for(fit_for(State(snapshot, pool.policy, 0), PLACEMENT), model).total
    return time.perf_counter() - started, total


def show(label, measure, *size):
    times, results = zip(*(measure(*size) for _ in range(ROUNDS)), strict=True)
    print(f"  {label:<44} {results[0]:>9,} {statistics.median(times):7.3f} s ({min(times):.3f} to {max(times):.3f})")
    return statistics.median(times)


def main():
    print(f"Pinned replicas placed, median of {ROUNDS} rounds (target: under 1 s)")
    small = show("100 nodes", time_plan, 100, 1000)
    print(
        f"  ten times the size: {show('1,000 nodes', time_plan, 1000, 10_000) / small:.1f} times the time (target 15)"
    )
    print("Capacity counted")
    small = show("100 nodes", time_capacity, 100, 0)
    for label, size in (("1,000 nodes", (1000, 0)), ("100 nodes of 1,280 CPUs", (100, 0, 1280))):
        print(f"  ten times the size: {show(label, time_capacity, *size) / small:.1f} times the time (target 15)")
    show("100 nodes, replicas of 0.01 CPU", time_capacity, 100, 0, 128, "10m")


if __name__ == "__main__":
    main()
