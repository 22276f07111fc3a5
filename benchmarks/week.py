"""Weeks of real load under Steady's defaults, beside the last release, doing nothing, and Proxmox's two methods.

Guests take their full memory size, and their measured CPU. With `--tuning`, it replays the pools that Steady's
constants may be tuned on, which share no week with the reported ones.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.pools import SHARED, as_resources, resource
from benchmarks.release import RELEASE, on_release
from benchmarks.traced_pools import POOLS, traced_pool
from trimtab.simulation.replay import replay

OVERLOAD_PERCENT, STEP_MINUTES = 90, 5
OTHERS = {"nothing": None} | {
    f"{method}, {percent}%": {"rebalancing": {"method": method, "thresholdPercent": percent}}
    for method, percent in (("Exhaustive", 30), ("Exhaustive", 5), ("Topsis", 5))
}


def measure(pools, settings):
    """For each pool: moves, overloaded node-minutes, returns, and the mean imbalance."""
    policy, rows = None if settings is None else resource("SchedulingPolicy", "default", settings), []
    for snapshot, trace in map(traced_pool, POOLS[pools]):
        outcome = replay(as_resources(snapshot), policy, trace)
        overload = outcome.overloaded_node_minutes(OVERLOAD_PERCENT)
        rows.append((len(outcome.moves), overload, len(outcome.returns), outcome.mean_imbalance()))
    return rows


def summary(name, rows, theirs):
    """A geometric mean cannot take a zero, so it counts as one move, or as one step of overload."""
    rows, least = np.array(rows), (1, STEP_MINUTES)
    moves, overload = np.exp(
        np.log(np.maximum(rows[:, :2], least) / np.maximum(np.array(theirs)[:, :2], least)).mean(0)
    )
    total = rows.sum(axis=0)
    return (
        f"{name:<16} {total[0]:6.0f} {total[1]:9.0f} {total[2] / max(total[0], 1):8.1%} {rows[:, 3].mean():10.0%}"
        f" {moves:12.2f} {overload:15.2f}"
    )


def main():
    if not (SHARED / "traces").is_dir():
        print("Skipped: ../shared/traces is absent.")
        return
    pools = "tuning" if "--tuning" in sys.argv else "reported"
    with ProcessPoolExecutor() as executor:
        runs = {"Steady": executor.submit(measure, pools, {})}
        runs[RELEASE] = executor.submit(on_release, "week", "measure", pools, {})
        runs |= {name: executor.submit(measure, pools, settings) for name, settings in OTHERS.items()}
        ours, theirs = runs["Steady"].result(), runs[RELEASE].result()
        print(f"{'':<32} moves  overload  {RELEASE}: moves  overload")
        for shape, new, old in zip(POOLS[pools], ours, theirs, strict=True):
            print(f"{shape!s:<32} {new[0]:5} {new[1]:9.0f} {old[0]:15} {old[1]:9.0f}")
        print(f"\n{'':<16}  moves  overload  returns  imbalance  moves ratio  overload ratio")
        for name, run in runs.items():
            print(summary(name, run.result(), theirs), flush=True)
    print(f"Ratios are geometric means over {RELEASE}. Steady's targets: 0.50, 0.85, and under 2% returns.")


if __name__ == "__main__":
    main()
