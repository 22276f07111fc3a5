"""How even Steady leaves a pool within a budget of moves, beside hbal, ProxLB and Proxmox's rule, and beside a release.

`../shared/peers` runs the peers and scores every plan. They need `proxlb` from PyPI and `hbal` from Debian's
ganeti-htools. With `--recorded`, or if one is missing, the peers' results come from `../shared/peers/results.csv`.
"""

import csv
import importlib.util
import statistics
import sys
import time

from benchmarks.hbal import fetch_hbal
from benchmarks.pools import SHARED, as_pool, generated_pools, resource, shared_pools
from benchmarks.release import RELEASE, on_release
from trimtab.planning.planner import plan

PEERS = ("hbal", "hbal-tuned", "proxlb", "proxlb-tuned", "proxlb-cpu", "proxmox-rule")
BUDGETS = (10, 30)


def steady(snapshot, budget):
    settings = {"thresholdPercent": 0, "floorPercent": 0, "overloadPercent": 100, "maxMoves": budget}
    pool = as_pool(snapshot, resource("SchedulingPolicy", "default", {"rebalancing": settings}))
    started = time.process_time()
    moves = plan(pool.snapshot(0), pool.policy, 0).moves
    return [(move.workload, move.target) for move in moves], time.process_time() - started


def has_peers():
    return bool(fetch_hbal() and importlib.util.find_spec("proxlb"))


def run_peers(name, snapshot, budget):
    import peers
    import score

    return {peer: score.score(snapshot, peers.PEERS[peer](snapshot, budget, "full")) for peer in PEERS}


def recorded_peers(name, snapshot, budget):
    with (SHARED / "peers" / "results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["snapshot"], row["budget"]) == (name, str(budget))]
    return {r["peer"]: {key: float(r[key]) for key in ("std_both", "gib_moved")} for r in rows if r["peer"] in PEERS}


def compare(title, pools, results_of):
    import score

    print(f"\n{title}\n{'pool':<16} budget moves std_both  best peer      std_both  ratio  copied  overbooked  seconds")
    rows = []
    for name, snapshot in pools.items():
        for budget in BUDGETS:
            moves, seconds = steady(snapshot, budget)
            own = score.score(snapshot, moves)
            peer, best = min(results_of(name, snapshot, budget).items(), key=lambda item: item[1]["std_both"])
            ratio, copied = own["std_both"] / best["std_both"], own["gib_moved"] / best["gib_moved"]
            rows.append((ratio, copied, own["nodes_overbooked"], seconds))
            print(
                f"{name:<16} {budget:6} {len(moves):5} {own['std_both']:8.4f}  {peer:<14} {best['std_both']:8.4f}"
                f" {ratio:6.2f} {copied:7.2f} {own['nodes_overbooked']:11} {seconds:8.2f}",
                flush=True,
            )
    ratios, copies, overbooked, times = zip(*rows, strict=True)
    print(
        f"std_both {statistics.geometric_mean(ratios):.2f} (target 0.80), worst {max(ratios):.2f} (1.05);"
        f" memory copied {statistics.geometric_mean(copies):.2f} (1.1); overbooked {sum(overbooked)} (0);"
        f" slowest {max(times):.2f} s (1)"
    )


def measure(folder):
    """The spread, the GiB copied and the seconds of each plan."""
    import score

    results = []
    for snapshot in shared_pools(folder).values():
        for moves, seconds in (steady(snapshot, budget) for budget in BUDGETS):
            own = score.score(snapshot, moves)
            results.append((own["std_both"], own["gib_moved"], seconds))
    return results


def beside_release(folder):
    theirs = on_release("balance", "measure", folder, path=[SHARED / "peers"])
    ours = measure(folder)
    spread, copied, seconds = ([a[n] / b[n] for a, b in zip(ours, theirs, strict=True)] for n in range(3))
    mean = statistics.geometric_mean
    print(
        f"\n{folder}, over {RELEASE}: std_both {mean(spread):.3f} (target 0.97),"
        f" median {statistics.median(spread):.2f},"
        f" worst {max(spread):.2f}; memory copied {mean(copied):.3f} (1); CPU time {mean(seconds):.1f};"
        f" slowest {max(row[2] for row in ours):.2f} s",
        flush=True,
    )


def main():
    if not (SHARED / "peers").is_dir():
        print("Skipped: ../shared/peers is absent.")
        return
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(SHARED / "peers"))
    for folder in ("snapshots", "roadef"):
        beside_release(folder)
    live = "--recorded" not in sys.argv and has_peers()
    compare(
        "Pools of Bitbrains VMs" + ("" if live else ", against recorded results"),
        shared_pools(),
        run_peers if live else recorded_peers,
    )
    if live:
        compare("Generated pools", generated_pools(), run_peers)
    else:
        print("\nGenerated pools skipped: they need hbal and proxlb.")


if __name__ == "__main__":
    main()
