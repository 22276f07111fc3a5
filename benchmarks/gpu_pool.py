"""Alibaba's GPU cluster (cluster-trace-gpu-v2023), replayed in arrival order without departures.

Each pod gets whole GPUs, CPU is not overcommitted, and a pod is taken to be running before the next arrives. A free GPU
is stranded if its node has less CPU or memory left than the median pod asks for each GPU.
"""

import csv
import gzip
import statistics
import time

import numpy as np

from benchmarks.pools import SHARED, resource
from trimtab.model.pool import Pool
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.placer import Placer
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State

TRACE = SHARED / "traces" / "alibaba-gpu"
METHODS = {
    "first-fit": None,
    "Topsis": {"method": "Topsis"},
    "MostIdle": {"method": "MostIdle"},
    "Pack": {"method": "Pack"},
    "Pack, targetPercent 100": {"method": "Pack", "targetPercent": 100},
}


def rows(name):
    with gzip.open(TRACE / f"{name}.csv.gz", "rt") as file:
        return list(csv.DictReader(file))


def size(row):
    return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}


def make_pool(pods, placement):
    settings = {"usage": {"basis": "Static"}, "overcommit": {"cpuPercent": 100}, "placement": placement or {}}
    pool = Pool("default", [resource("SchedulingPolicy", "default", settings)])
    for row in rows("nodes"):
        gpus = [{"address": str(n), "model": row["model"], "iommuGroup": n} for n in range(int(row["gpu"]))]
        pool.put(resource("ComputeNode", row["sn"], {"capacity": size(row), "gpus": gpus}))
    for number, row in enumerate(sorted(pods, key=lambda row: int(row["creation_time"]))):
        gpus = {"count": int(row["num_gpu"]), "models": sorted(set(filter(None, row["gpu_spec"].split("|"))))}
        pool.put(resource("ComputeWorkload", f"pod-{number:05}", {"resources": size(row), "gpus": gpus}))
    return pool


def replay(pods, placement):
    pool, started = make_pool(pods, placement), time.perf_counter()
    state = State(pool.snapshot(0), pool.policy, 0)
    if placement is None:
        fit = fit_for(state, PLACEMENT)
        for pod in range(len(state.workloads)):
            if not (reasons := fit.reasons([pod])).all():
                state.place(pod, int(reasons.argmin()))
    else:
        for _ in Placer(state, most_scores=5).place_pending():
            state.starting[:] = 0
    seconds, with_gpus = time.perf_counter() - started, [row for row in pods if int(row["num_gpu"])]
    typical = [
        unit * statistics.median(int(row[column]) / int(row["num_gpu"]) for row in with_gpus)
        for column, unit in (("cpu_milli", 10**6), ("memory_mib", 1 << 20))
    ]
    starved = (state.nodes.allocatable - state.totals.booked < typical).any(axis=1)
    stranded = (state.nodes.gpus - state.allocations.gpus)[starved].sum()
    return np.count_nonzero(state.at >= 0), int(state.allocations.gpus.sum()), int(stranded), seconds


def main():
    if not TRACE.is_dir():
        print("Skipped: ../shared/traces/alibaba-gpu is absent.")
        return
    for title, name in (("Any GPU model", "pods"), ("A third of the GPU pods name models", "pods-gpuspec33")):
        print(f"\n{title}\n{'method':<26} pods  GPUs stranded seconds")
        for method, placement in METHODS.items():
            print("{:<25} {:5} {:5} {:8} {:7.1f}".format(method, *replay(rows(name), placement)), flush=True)


if __name__ == "__main__":
    main()
