"""Pools of real VMs, each with a week of their measured CPU, from `../shared/traces`."""

import csv
import gzip
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.pools import SHARED
from trimtab.simulation.trace import Trace

START, WEEK_STEPS, STEP_SECONDS = 1378072800, 2016, 300
MEMORY_FILL, LARGEST_MIB, LEAST_BUSY, MOST_BUSY = 0.65, 64 * 1024, 0.65, 0.85


@dataclass(frozen=True)
class Shape:
    trace: str
    week: int
    nodes: int
    workloads: int
    busy: float  # the share of the pool's CPU that is in use at the week's peak, as near as whole cores allow
    seed: int

    def __str__(self):
        return f"{self.trace} week {self.week + 1}, {self.nodes}x{self.workloads}"


_SIZES = {
    "bitbrains": [(4, 60, 0.85), (8, 130, 0.7), (16, 300, 0.8), (32, 493, 0.75)],
    "bitbrains-july": [(3, 45, 0.7), (5, 80, 0.85), (8, 130, 0.65), (12, 200, 0.8)],
    "materna": [(3, 50, 0.85), (3, 40, 0.7), (4, 50, 0.75), (4, 45, 0.8)],
}
_REPORTED = [
    Shape(trace, 0 if trace == "bitbrains" else 2 + number % 2, *size, seed=number)
    for trace, sizes in _SIZES.items()
    for number, size in enumerate(sizes)
]
_TUNING = [
    Shape(trace, week, *size, seed=100 + 10 * week + number)
    for trace in ("bitbrains-july", "materna")
    for week in (0, 1)
    for number, size in enumerate(_SIZES[trace])
]
POOLS = {"reported": _REPORTED, "tuning": _TUNING}


@cache
def measured(trace):
    """The VMs, and (steps, VMs) of the cores that they used. A gap has the last sample before it."""
    with (SHARED / "traces" / trace / "vms.csv").open() as file:
        vms = list(csv.DictReader(file))
    with gzip.open(SHARED / "traces" / trace / "usage.csv.gz", "rt") as file:
        _, *rows = csv.reader(file)
    columns = {vm["name"]: column for column, vm in enumerate(vms)}
    steps = np.array([int(row[0]) for row in rows])
    cpu = np.full((steps.max() + 1, len(vms)), np.nan)
    cpu[steps, [columns[row[1]] for row in rows]] = [float(row[2] or "nan") for row in rows]
    last = np.maximum.accumulate(np.where(np.isnan(cpu), 0, np.arange(len(cpu))[:, None]))
    return vms, np.nan_to_num(np.take_along_axis(cpu, last, axis=0))


def traced_pool(shape):
    """A snapshot and its trace. The nodes are alike, and the VMs start spread evenly by their memory."""
    (vms, cpu), rng = measured(shape.trace), np.random.default_rng(shape.seed)
    memory = np.array([int(vm["memory_mib"]) for vm in vms])
    chosen = rng.permutation(np.flatnonzero(memory <= LARGEST_MIB))[: shape.workloads]
    cpu = cpu[shape.week * WEEK_STEPS : (shape.week + 1) * WEEK_STEPS, chosen]
    peak = cpu.sum(axis=1).max() / shape.nodes
    cores = int(np.clip(round(peak / shape.busy), np.ceil(peak / MOST_BUSY), peak // LEAST_BUSY))
    each_mib = int(memory[chosen].sum() / MEMORY_FILL / shape.nodes)
    taken, workloads = np.zeros(shape.nodes), []
    for column in np.argsort(-memory[chosen], kind="stable").tolist():
        vm, node = vms[chosen[column]], int(taken.argmin())
        taken[node] += int(vm["memory_mib"])
        size = {"cores": min(int(vm["cores"]), cores), "memoryMiB": int(vm["memory_mib"])}
        workloads.append({"name": vm["name"], "node": f"node{node:02}", "cpuUsed": 0} | size)
    nodes = [{"name": f"node{node:02}", "cores": cores, "memoryMiB": each_mib} for node in range(shape.nodes)]
    times = START + STEP_SECONDS * np.arange(len(cpu), dtype=float)
    trace = Trace(tuple(vms[each]["name"] for each in chosen), times, cpu, np.full_like(cpu, np.nan))
    return {"nodes": nodes, "workloads": workloads}, trace
