"""Time and memory from 500 x 10,000 to 5,000 x 100,000, with rules on a tenth of the workloads.

Each size runs in a process of its own. Memory is the peak that a step allocates beyond what was there, by tracemalloc,
in a run of its own. The planner's total is the peak resident size of the timed process, with its input.
"""

import gc
import multiprocessing
import resource as limits
import statistics
import time
import tracemalloc

from benchmarks.measuring import duration, timed
from benchmarks.pools import as_manifests, large_pool, parsed, resource, rules_for
from trimtab.model.pool import Pool
from trimtab.planning.placement.placer import Placer
from trimtab.planning.planner import plan
from trimtab.planning.search.headroom import nodes_without_headroom
from trimtab.planning.state.state import State

SIZES, ROUNDS = (500, 5000), 3


def steps(nodes):
    """Yield each step's name and work, after making the pool ready for it."""
    snapshot, loaded = large_pool(nodes, 20 * nodes), []
    manifests = [*as_manifests(snapshot), *rules_for(snapshot)]

    def load():
        loaded.append(Pool("default", map(parsed, manifests)))
        loaded[0].snapshot(0)

    def moves(reason):
        assert any(move.reason == reason for move in plan(pool.snapshot(0), pool.policy, 0).moves)

    def headroom():
        assert nodes_without_headroom(State(pool.snapshot(0), pool.policy, 0)) == []  # So it has not given up.

    def place():
        for workload in new:
            pool.put(workload)
        assert all(
            s.node for group in Placer(State(pool.snapshot(0), pool.policy, 0), 5).place_pending() for s in group
        )
        for workload in new:
            pool.remove(workload.key)

    yield "Loading", load, 1
    [pool] = loaded
    yield "A Steady plan", lambda: moves("Overload"), ROUNDS
    yield "The headroom check", headroom, ROUNDS
    new = [resource("ComputeWorkload", f"new{n}", {"resources": {"cpu": 2, "memory": "4Gi"}}) for n in range(100)]
    yield "Placing 100 workloads", place, ROUNDS
    node = pool.nodes[snapshot["workloads"][0]["node"]]
    pool.put(node.replace(spec=node.spec.replace(state="Draining")))
    pool.put(resource("SchedulingPolicy", "default", {"rebalancing": {"resources": []}}))
    pool.snapshot(0)
    yield "A drain", lambda: moves("Drain"), ROUNDS


def seconds(nodes):
    gc.set_threshold(50_000, 20, 20)  # as the command does
    found = {
        name: statistics.median(timed(work, time.process_time) for _ in range(n)) for name, work, n in steps(nodes)
    }
    return found, limits.getrusage(limits.RUSAGE_SELF).ru_maxrss / 1024


def mebibytes(nodes):
    found = {}
    for name, work, _ in steps(nodes):
        tracemalloc.start()
        work()
        found[name] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    return found


def main():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as processes:
        (small, _), (large, total) = processes.map(seconds, SIZES, 1)
        little, much = processes.map(mebibytes, SIZES, 1)
    print("Growth for ten times the pool; target 15 times at most")
    for name in small:
        print(
            f"  {name:<22} {duration(small[name]):>8} to {duration(large[name]):>8},"
            f" {large[name] / small[name]:4.1f} times;"
            f" {little[name]:6.1f} to {much[name]:6.1f} MiB, {much[name] / little[name]:4.1f} times"
        )
    print(f"  The whole process at 5,000 x 100,000: {total:.0f} MiB; target 1,024")


if __name__ == "__main__":
    main()
