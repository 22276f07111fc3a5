"""What each node has allocated, kept in step as workloads arrive and leave."""

import math
from collections import defaultdict
from typing import TypeAlias

import numpy as np

from trimtab.allocation.allocator import AddressBook, Host, Request
from trimtab.allocation.demand import Demand
from trimtab.allocation.inventory import Claim, Inventory
from trimtab.api.allocation import Allocation
from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import CPU, MEMORY, NANOCORES, NOWHERE, Floats
from trimtab.model.snapshot import Snapshot
from trimtab.model.totals import Totals
from trimtab.planning.state.journal import Journal

_Key: TypeAlias = tuple[int, int]  # a workload and a node
_Entry: TypeAlias = Allocation | Claim | None


class Allocations:
    """A pool in which nothing asks for an allocation builds no inventory, and pays nothing."""

    def __init__(self, snapshot: Snapshot, policy: PolicySpec, totals: Totals, journal: Journal, presume: bool) -> None:
        workloads, count = snapshot.workloads, len(snapshot.nodes)
        self._nodes, self._records, self._policy = snapshot.nodes, workloads.records, policy
        self._totals, self._journal, self._addresses = totals, journal, AddressBook()
        self._inventories: dict[int, Inventory] = {}
        self.holders: defaultdict[int, list[tuple[str, Allocation]]] = defaultdict(list)  # as stored
        self._confirmed: dict[_Key, _Entry] = {}  # A workload gets this back if it returns.
        self._proposed: dict[_Key, _Entry] = {}
        self.pinned = np.zeros(count)  # CPUs of each node that have a share taken or are in a slice
        self.sliced = np.zeros((count, 2))  # the CPU and memory of its slices
        self.gpus, self.storage = np.zeros(count), np.zeros(count)  # allocated
        self.versions = np.zeros(count, np.intp)  # Each rises when that node's inventory changes.
        for workload in np.flatnonzero(workloads.allocating).tolist():
            record = self._records[workload]
            self._confirmed[workload, workloads.node.item(workload)] = None
            self._confirmed[workload, workloads.target.item(workload)] = None
            for allocation in record.allocations:
                if (node := self._nodes.index.get(allocation.node_name)) is not None:
                    self._confirmed[workload, node] = allocation
                    self.holders[node].append((record.name, allocation))
                elif allocation.addresses:  # Its node is gone, but it may still be using them.
                    self._addresses.count(allocation.addresses, 1)
        for node in self.holders:
            self._sum_up(node)
        for workload in np.flatnonzero(workloads.unmet & (workloads.node != NOWHERE)).tolist() if presume else ():
            self.presume(workload, workloads.node.item(workload))

    def inventory(self, node: int) -> Inventory:
        if node not in self._inventories:
            records = (allocation for _, allocation in self.holders.get(node, ()))
            self._inventories[node] = Inventory(self._host(node, self._addresses), records)
        return self._inventories[node]

    def when_empty(self, node: int) -> Inventory:
        return Inventory(self._host(node, AddressBook()))

    def of(self, workload: int, node: int) -> Allocation | None:
        entry = self._entry((workload, node))
        return entry if isinstance(entry, Allocation) else None

    def request(self, demand: Demand, node: int, more_shared: float = 0, most: int = 1) -> Request:
        if demand.needs.cpu_policy == "Shared":
            return Request(demand, most=most)
        other_memory = int(self._totals.booked[node, MEMORY]) if demand.needs.sliced else 0
        return Request(demand, self.spare_cpus(node, more_shared), other_memory, most)

    def spare_cpus(self, node: int, more_shared: float = 0) -> int:
        """The CPUs that have to stay unpinned: the reserve, and what the shared workloads there are promised."""
        spec, percent = self._nodes.records[node].spec, self._policy.cpu_percent
        reserve = spec.reserved_cores - len(spec.reserved_cpus) if spec else 0
        shared = (self._totals.shared_cpu[node] + more_shared) / NANOCORES
        promised = min(shared, 1e-6) if percent is None else shared * 100 / percent
        return math.ceil(round(reserve + promised, 9))

    def shared_cores(self) -> Floats:
        """(nodes,): the allocatable CPU that pinning has left."""
        return np.maximum(self._nodes.allocatable[:, CPU] - self.pinned * NANOCORES, 0)

    def presume(self, workload: int, node: int) -> None:
        """Count what a workload asks for, if it runs on a node without an allocation there."""
        record = self._records[workload]
        if record.wanted and self._nodes.valid[node] and self._entry((workload, node)) is None:
            claim = self.inventory(node).claim(self.request(record.wanted, node), record.owner)
            self._put(self._confirmed, (workload, node), claim)
            self.count(claim)

    def confirm(self, workload: int, node: int) -> None:
        """Fix what a workload has whenever it is counted on a node, rather than proposing anew."""
        self._put(self._confirmed, (workload, node), self._entry((workload, node)))

    def arrive(self, workload: int, node: int, allocation: Allocation | None = None) -> None:
        key, record = (workload, node), self._records[workload]
        if allocation is not None:
            self._put(self._confirmed, key, allocation)
        elif key not in self._confirmed and record.demand is not None:
            proposed = self.inventory(node).propose(self.request(record.demand, node), [record.owner])
            if proposed:  # While a plan is rearranged, a step may be taken before it fits. It then takes what it had.
                self._put(self._proposed, key, proposed[0])
        self.count(self._entry(key))

    def leave(self, workload: int, node: int) -> None:
        self.count(self._entry((workload, node)), -1)

    def count(self, entry: _Entry, sign: int = 1) -> None:
        if entry is not None and (node := self._nodes.index.get(entry.node_name)) is not None:
            self.inventory(node).count(entry, sign)
            self._sum_up(node)
            self._journal.note(self.count, entry, -sign)

    def _entry(self, key: _Key) -> _Entry:
        return self._confirmed.get(key, self._proposed.get(key))

    def _put(self, table: dict[_Key, _Entry], key: _Key, entry: _Entry) -> None:
        self._journal.note(table.__setitem__, key, table[key]) if key in table else self._journal.note(table.pop, key)
        table[key] = entry

    def _host(self, node: int, addresses: AddressBook) -> Host:
        record = self._nodes.records[node]
        assert record.spec is not None  # Only the library has nodes without one, and it allocates nothing.
        return Host(record.name, record.spec, record.labels, self._policy, addresses)

    def _sum_up(self, node: int) -> None:
        inventory = self.inventory(node)
        self.pinned[node] = inventory.cpus.pinned_cpus
        self.sliced[node] = inventory.slices.cpus * NANOCORES, inventory.slices.memory
        self.gpus[node], self.storage[node] = inventory.gpus.used.total(), inventory.volumes.used
        self.versions[node] += 1
