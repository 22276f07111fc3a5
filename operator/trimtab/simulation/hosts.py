"""The hosts of a replay: where each workload really is, and what they would report."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.amounts import HostUsage
from trimtab.api.base import Metadata
from trimtab.api.usage_report import ReportedWorkload, ReportSpec, UsageReport
from trimtab.model.arrays import CPU, MEMORY, NOWHERE, TO_CORES, Floats, sum_by_node
from trimtab.model.pool import Pool
from trimtab.planning.reports.balance import counted_nodes
from trimtab.planning.state.state import State
from trimtab.simulation.baseline import Baseline, HostBaseline
from trimtab.simulation.trace import Trace


class Hosts:
    """A host uses its reserve, its baseline and what its workloads hold. Those offline or invalid are left out."""

    def __init__(self, pool: Pool, trace: Trace, baseline: Baseline, now: float) -> None:
        snapshot = pool.snapshot(now)
        nodes, workloads, self._trace = snapshot.nodes, snapshot.workloads, trace
        chosen = np.flatnonzero(nodes.scored)
        self.names = tuple(nodes.names[node] for node in chosen)
        unusable = nodes.open & ~counted_nodes(State(snapshot, pool.policy, now))
        self.active = ~(nodes.maintenance | nodes.cordoned | nodes.draining | unusable)[chosen]
        self._capacity = nodes.capacity[chosen] / TO_CORES
        hosts = [baseline.hosts.get(name, HostBaseline()) for name in self.names]
        own = np.array([host.own for host in hosts]).reshape(-1, 2)
        self._own = self._capacity + (own - nodes.allocatable[chosen]) / TO_CORES
        self._caches = [int(host.cache) for host in hosts]
        self._unmerged = np.array([*(1 - host.merged for host in hosts), 1])
        self._held = np.array([baseline.held.get(name, 0) for name in workloads.names])
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._workloads, self._index = workloads.names, workloads.index
        self._at = np.array([self._numbers.get(record.node or "", NOWHERE) for record in workloads.records], np.intp)
        self._size, self._running = workloads.size / TO_CORES, workloads.running.copy()
        columns = {name: column for column, name in enumerate(trace.workloads)}
        self._columns = np.array([columns.get(name, NOWHERE) for name in workloads.names], np.intp)
        self._metadata = [Metadata(name=name) for name in self.names]

    def lacks(self, workload: str, node: str | None) -> bool:
        """Whether a workload that the pool has on one of these hosts is on none of them here."""
        return node in self._numbers and (workload not in self._index or self._at[self._index[workload]] == NOWHERE)

    def move(self, workload: str, node: str) -> None:
        self._at[self._index[workload]] = self._numbers[node]

    def start_and_stop(self, step: int) -> dict[str, bool]:
        """A workload stops when both its CPU and its memory are 0, and starts when either is more. Returns changes."""
        samples = self._samples(step)
        running = (samples > 0).any(axis=1) | (self._running & ~(samples == 0).all(axis=1))
        changed = np.flatnonzero((running != self._running) & (self._at != NOWHERE))
        self._running[changed] = running[changed]
        return {self._workloads[row]: bool(running[row]) for row in changed}

    def memory_of(self, workload: str, step: int) -> int:
        return int(self._used(step)[1][self._index[workload], MEMORY])

    def utilisation(self, step: int) -> Floats:
        """(nodes, 2). It is demand, which may exceed 1."""
        return self._load(step) / self._capacity

    def reports(self, step: int, now: float) -> Iterator[UsageReport]:
        """They are built without validation, which would take longer than all the decisions."""
        entries: list[list[ReportedWorkload]] = [[] for _ in self.names]
        rows = zip(
            self._workloads, self._at.tolist(), self._running.tolist(), self._used(step)[0].tolist(), strict=True
        )
        for name, node, running, (cpu, memory) in rows:
            if running and node != NOWHERE:
                entries[node].append(ReportedWorkload.model_construct(cpu=cpu, memory=int(memory), name=name))
        hosts = zip(self._metadata, entries, self._load(step).tolist(), self._caches, strict=True)
        for metadata, listed, (cpu, memory), cache in hosts:
            usage = HostUsage.model_construct(cpu=cpu, memory=int(memory) + cache, reclaimable_memory=cache)
            yield UsageReport(
                metadata=metadata,
                spec=ReportSpec.model_construct(sample_time=now, usage=usage, workloads=tuple(listed)),
            )

    def _samples(self, step: int) -> Floats:
        """(workloads, 2) in cores and bytes."""
        samples = np.full((len(self._trace.workloads) + 1, 2), np.nan)
        samples[:-1, CPU], samples[:-1, MEMORY] = self._trace.cpu[step], self._trace.memory[step]
        return samples[self._columns]

    def _used(self, step: int) -> tuple[Floats, Floats]:
        """What each workload reports, which is its size where the trace has nothing, and what it holds."""
        samples = self._samples(step)
        reported = np.where(np.isnan(samples), self._size, samples)
        held = reported.copy()
        held[:, MEMORY] += self._held * np.maximum(self._size - reported, 0)[:, MEMORY]
        return reported * self._running[:, None], held * self._running[:, None]

    def _load(self, step: int) -> Floats:
        held = self._used(step)[1]
        held[:, MEMORY] *= np.where(np.isnan(self._samples(step)[:, MEMORY]), 1, self._unmerged[self._at])
        return self._own + sum_by_node(self._at, held, len(self.names))
