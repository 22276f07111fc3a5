"""The hosts of a replay: where each workload really is, and what they would report."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.amounts import HostUsage
from trimtab.api.base import Metadata
from trimtab.api.usage_report import ReportedWorkload, ReportSpec, UsageReport
from trimtab.model.arrays import CPU, MEMORY, NANOCORES, NOWHERE, Floats, sum_by_node
from trimtab.model.pool import Pool
from trimtab.simulation.trace import Trace

_TO_CORES = np.array([NANOCORES, 1])


class Hosts:
    """A host uses its reserve and what its running workloads use. Nodes that are offline or invalid are left out."""

    def __init__(self, pool: Pool, trace: Trace, now: float) -> None:
        snapshot = pool.snapshot(now)
        nodes, workloads, self._trace = snapshot.nodes, snapshot.workloads, trace
        chosen = np.flatnonzero(nodes.scored)
        self.names = tuple(nodes.names[node] for node in chosen)
        self.active = ~(nodes.maintenance | nodes.cordoned | nodes.draining)[chosen]
        self._capacity = nodes.capacity[chosen] / _TO_CORES
        self._reserved = self._capacity - nodes.allocatable[chosen] / _TO_CORES
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._workloads, self._index = workloads.names, workloads.index
        self._at = np.array([self._numbers.get(record.node or "", NOWHERE) for record in workloads.records], np.intp)
        self._size, self._running = workloads.size / _TO_CORES, workloads.running
        columns = {name: column for column, name in enumerate(trace.workloads)}
        self._columns = np.array([columns.get(name, NOWHERE) for name in workloads.names], np.intp)
        self._metadata = [Metadata(name=name) for name in self.names]

    def lacks(self, workload: str, node: str | None) -> bool:
        """Whether a workload that the pool has on one of these hosts is on none of them here."""
        return node in self._numbers and (workload not in self._index or self._at[self._index[workload]] == NOWHERE)

    def move(self, workload: str, node: str) -> None:
        self._at[self._index[workload]] = self._numbers[node]

    def memory_of(self, workload: str, step: int) -> int:
        return int(self._used(step)[self._index[workload], MEMORY])

    def utilisation(self, step: int) -> Floats:
        """(nodes, 2). It is demand, which may exceed 1."""
        return self._load(self._used(step)) / self._capacity

    def reports(self, step: int, now: float) -> Iterator[UsageReport]:
        """They are built without validation, which would take longer than all the decisions."""
        used = self._used(step)
        entries: list[list[ReportedWorkload]] = [[] for _ in self.names]
        rows = zip(self._workloads, self._at.tolist(), self._running.tolist(), used.tolist(), strict=True)
        for name, node, running, (cpu, memory) in rows:
            if running and node != NOWHERE:
                entries[node].append(ReportedWorkload.model_construct(cpu=cpu, memory=int(memory), name=name))
        for metadata, listed, (cpu, memory) in zip(self._metadata, entries, self._load(used).tolist(), strict=True):
            usage = HostUsage.model_construct(cpu=cpu, memory=int(memory), reclaimable_memory=0)
            yield UsageReport(
                metadata=metadata,
                spec=ReportSpec.model_construct(sample_time=now, usage=usage, workloads=tuple(listed)),
            )

    def _used(self, step: int) -> Floats:
        """(workloads, 2) in cores and bytes: the trace's sample, or else the size."""
        samples = np.full((len(self._trace.workloads) + 1, 2), np.nan)
        samples[:-1, CPU], samples[:-1, MEMORY] = self._trace.cpu[step], self._trace.memory[step]
        samples = samples[self._columns]
        return np.where(np.isnan(samples), self._size, samples) * self._running[:, None]

    def _load(self, used: Floats) -> Floats:
        return self._reserved + sum_by_node(self._at, used, len(self.names))
