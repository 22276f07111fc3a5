"""Bringing the ledger's rows up to date with the pool's objects that have changed."""

from typing import TYPE_CHECKING

import numpy as np

from trimtab.api.base import Resource
from trimtab.api.node import ComputeNode
from trimtab.api.policy import PolicySpec
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.model import translation
from trimtab.model.arrays import NANOCORES
from trimtab.model.ledger import Ledger
from trimtab.model.readings import next_expiry, take_snapshot
from trimtab.model.samples import from_future, plausible
from trimtab.model.snapshot import Snapshot

if TYPE_CHECKING:
    from trimtab.model.pool import Key, Pool


class LedgerSync:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.outdated_nodes: set[str] = set()
        self.outdated_workloads: set[str] = set()
        self.resampled: set[str] = set()  # reports whose workloads have new samples
        self._cached: tuple[object, float, float, Snapshot] | None = None  # what it is of, from and until when
        self._future_samples: set[Key] = set()  # objects whose sample becomes usable later

    def no_longer_from_future(self, pool: "Pool", now: float) -> list[Resource]:
        """The objects whose sample has become usable since the last call."""
        due = [key for key in self._future_samples if not _has_future_sample(pool.get(key), now)]
        self._future_samples.difference_update(due)
        return list(filter(None, map(pool.get, due)))

    def update(self, pool: "Pool", now: float, most: int | None) -> bool:
        policy = pool.policy
        self._ledger.usage, self._ledger.hold_seconds = policy.usage, policy.rebalancing.hold_seconds
        self._take_samples(pool, now)
        for _ in range(min(len(self.outdated_workloads), most or len(self.outdated_workloads))):
            if workload := pool.workloads.get(name := self.outdated_workloads.pop()):
                self._note_future_sample(workload, now)
                host = pool.nodes.get((node := pool.node_of(workload)) or "")
                self._ledger.put_workload(
                    *translation.workload_record(
                        workload, node, host, pool.reports_listing(name), policy.placement, bool(pool.networks), now
                    )
                )
        if self.outdated_workloads:
            return False
        # Nodes come second: smoothing their samples needs to know of the workloads' moves.
        for name in self.outdated_nodes:
            report = pool.reports.get(name)
            self._note_future_sample(report, now)
            if host := pool.nodes.get(name):
                self._note_future_sample(host, now)
                state, has_turn = pool.state_of(name) or host.spec.state, name in pool.maintenances.closed
                self._ledger.put_node(
                    translation.node_record(host, state, has_turn, report, name in pool.networks.clashes(), now)
                )
        self.outdated_nodes.clear()
        return True

    def arrays(self, policy: PolicySpec, now: float) -> Snapshot:
        """The nodes and workloads of a snapshot. They are reused until a row changes or a sample goes stale."""

        def state() -> object:
            return self._ledger.nodes.version, self._ledger.workloads.version, policy.usage, policy.overcommit

        if self._cached is None or self._cached[0] != state() or not self._cached[1] <= now < self._cached[2]:
            snapshot = take_snapshot(self._ledger, now, policy.overcommit.count_stopped)
            self._cached = state(), now, next_expiry(self._ledger, now), snapshot
        return self._cached[3]

    def _take_samples(self, pool: "Pool", now: float) -> None:
        """Most reports bring nothing but new samples, which go into the ledger all at once."""
        names, nodes, rows = list[str](), list[str](), list[tuple[float | None, ...]]()
        for report in filter(None, map(pool.reports.get, self.resampled)):
            host, time = pool.nodes.get(report.name), report.spec.sample_time
            if host is None or time is None or not translation.is_usable(report, now):
                self.outdated_workloads.update(report.entries)
                continue
            cpu, memory = host.spec.cpu_capacity, host.spec.capacity.memory
            # One that is outdated anyway may be listed elsewhere too.
            entries = [entry for entry in report.entries.values() if entry.name not in self.outdated_workloads]
            names += [entry.name for entry in entries]
            nodes += [report.name] * len(entries)
            rows += [(entry.cpu, entry.memory, cpu, memory, time) for entry in entries]
        self.resampled.clear()
        if rows:
            table = np.array(rows, float)
            times = np.where(plausible(table[:, :2], table[:, 2:4]), table[:, 4], np.nan)
            taken = self._ledger.put_samples(names, nodes, np.round(table[:, :2] * (NANOCORES, 1)), times)
            self.outdated_workloads.update(names[index] for index in np.flatnonzero(~taken).tolist())

    def _note_future_sample(self, resource: Resource | None, now: float) -> None:
        if resource is not None and _has_future_sample(resource, now):
            self._future_samples.add(resource.key)


def _has_future_sample(resource: Resource | None, now: float) -> bool:
    if isinstance(resource, ComputeNode | ComputeWorkload):
        return resource.spec.usage is not None and from_future(resource.spec.usage.sample_time, now)
    return isinstance(resource, UsageReport) and from_future(resource.spec.sample_time, now)
