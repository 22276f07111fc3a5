"""What a trace adds: peaks, sizes and the trend."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import compress

import numpy as np

from trimtab.api.base import Json
from trimtab.api.instants import format_instant
from trimtab.api.policy import ResourceName
from trimtab.forecast.daily import pool_total
from trimtab.forecast.sizes import Advice, Finding, Size, Sizes, suggest_sizes
from trimtab.forecast.trend import Trend, fit_trend
from trimtab.model.arrays import COLUMNS, TO_CORES, Floats
from trimtab.model.pool import Pool
from trimtab.model.snapshot import Snapshot
from trimtab.simulation.baseline import reported_usage
from trimtab.simulation.outcome import Outcome
from trimtab.simulation.trace import Trace

RESOURCES: tuple[ResourceName, ...] = ("cpu", "memory")


@dataclass(frozen=True)
class History:
    trace: Trace
    unmoved: Outcome  # its replay with no moves
    rebalanced: Outcome | None  # its replay under the pool's policy, if that was made

    def capacities(self, snapshot: Snapshot) -> Floats:
        """(the replay's nodes, 2) in cores and bytes."""
        return snapshot.nodes.capacity[[snapshot.nodes.index[name] for name in self.unmoved.nodes]] / TO_CORES

    def totals(self, snapshot: Snapshot) -> Floats:
        """(steps, 2): the whole pool's load."""
        return (self.unmoved.utilisation * self.capacities(snapshot)).sum(axis=1)

    def node_peaks(self) -> dict[str, Json]:
        """None for a resource that the trace lacks, which the replay counts by size."""
        measured = [(usage > 0).any() for usage in (self.trace.cpu, self.trace.memory)]
        return {
            node: {key: peak if known else None for key, peak, known in zip(RESOURCES, peaks, measured, strict=True)}
            for node, peaks in zip(self.unmoved.nodes, self.unmoved.utilisation.max(axis=0).tolist(), strict=True)
        }

    def peak(self, snapshot: Snapshot, now: float) -> Trace:
        """One step, with the CPU of the pool's busiest step and the memory of its fullest.

        A workload that runs now and did not then counts as it does at the trace's end.
        """
        trace, workloads = self.trace, snapshot.workloads
        running = np.isin(trace.workloads, list(compress(workloads.names, workloads.running)))
        cpu, memory = (
            np.where(running & (trace.cpu[step] == 0) & (trace.memory[step] == 0), usage[-1], usage[step])[None]
            for usage, step in zip((trace.cpu, trace.memory), self.totals(snapshot).argmax(axis=0), strict=True)
        )
        return Trace(trace.workloads, np.array([now]), cpu, memory)


@dataclass(frozen=True)
class Forecast:
    """One resource's trend, and the loads at which it runs out."""

    trend: Trend
    limits: dict[str, float]

    def describe(self) -> Json:
        trend = self.trend
        return {
            "level": trend.level,
            "growthPerDay": trend.per_day,
            "horizonSeconds": trend.horizon_seconds,
            "tooShort": trend.too_short,
            "caveats": list(trend.caveats),
        } | {key: self._runs_out(limit) for key, limit in self.limits.items()}

    def _runs_out(self, limit: float) -> Json:
        end = self.trend.runs_out(limit)
        times = {"expectedTime": end.expected, "earliestTime": end.earliest, "latestTime": end.latest}
        return {"limit": limit, "state": str(end.state)} | {k: t and format_instant(t) for k, t in times.items()}


def forecasts(history: History, snapshot: Snapshot, overload_percent: int, now: float) -> dict[str, Forecast]:
    limits, totals, found = history.capacities(snapshot) * overload_percent / 100, history.totals(snapshot), {}
    for resource, usage in zip(RESOURCES, (history.trace.cpu, history.trace.memory), strict=True):
        own, beside = limits[:, COLUMNS[resource]], totals[:, COLUMNS[resource]] - pool_total(usage)
        base = float(np.nanmedian(beside)) if np.isfinite(beside).any() else 0
        found[str(resource)] = Forecast(
            fit_trend(history.trace, resource, base).since(now),
            {"pool": float(own.sum()), "withHeadroom": float(own.sum() - own.max())},
        )
    return found


def sizes_of(history: History, pool: Pool) -> Sizes:
    readable = (each for each in pool.workloads.values() if not each.is_unreadable("spec.resources"))
    sizes = {each.name: Size(each.spec.resources.cpu, each.spec.resources.memory) for each in readable}
    in_use = {name: Size(*np.nan_to_num(reported_usage(pool, name) / TO_CORES).tolist()) for name in sizes}
    return suggest_sizes(history.trace, sizes, in_use)


def advised(sizes: Sizes) -> list[Advice]:
    """Those that free most come first."""
    found = (each for each in sizes.advice if each.finding in (Finding.IDLE, Finding.OVERSIZED))
    return sorted(found, key=lambda each: (-each.freed.memory, -each.freed.cpu))


def describe_advice(advice: Advice) -> Json:
    amounts = {"size": advice.size, "suggested": advice.suggested, "freed": advice.freed}
    peak = {"cpu": advice.peak_cpu, "memory": advice.peak_memory}
    return {"name": advice.workload, "finding": str(advice.finding), "peak": peak} | {
        key: asdict(size) for key, size in amounts.items()
    }


def resize(pool: Pool, advice: Sequence[Advice]) -> None:
    """What a workload was allocated at its old size is dropped."""
    for each in advice:
        workload = pool.workloads[each.workload].without_override()
        resources = workload.spec.resources.replace(cpu=each.suggested.cpu, memory=int(each.suggested.memory))
        spec, status = workload.spec.replace(resources=resources), workload.status.replace(allocation=None)
        pool.put(workload.replace(spec=spec, status=status))
