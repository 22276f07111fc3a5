"""The allocations of a trial: what each node has given out, kept in step as workloads arrive and leave."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from trimtab.allocation.allocator import Request, Room
from trimtab.allocation.demand import Demand
from trimtab.allocation.stock import Stock
from trimtab.api.allocation import Allocation
from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import CPU, NANOCORES, NOWHERE, Floats
from trimtab.model.snapshot import Snapshot


class Grants:
    """A pool in which nothing asks for an allocation builds no stock, and pays nothing."""

    def __init__(self, snapshot: Snapshot, policy: PolicySpec, shared_cpu: Floats) -> None:
        """`shared_cpu` is the trial's own running total of the CPU sizes that are not pinned."""
        self._nodes, self._records, self._policy = snapshot.nodes, snapshot.workloads.records, policy
        self._shared_cpu = shared_cpu
        self._stocks: dict[int, Stock] = {}
        self.holders: defaultdict[int, list[tuple[str, Allocation]]] = defaultdict(list)  # as stored
        # What a workload has on a node for good, and so gets back if it returns there. None if it runs without.
        self._homes: dict[tuple[int, int], Allocation | None] = {}
        self._tried: dict[tuple[int, int], Allocation | None] = {}
        self.pinned = np.zeros(len(self._nodes))  # CPUs of each node that have a share taken
        workloads = snapshot.workloads
        for workload in np.flatnonzero(workloads.allocating).tolist():
            record = self._records[workload]
            self._homes[workload, int(workloads.node[workload])] = None
            self._homes[workload, int(workloads.target[workload])] = None
            for allocation in record.allocations:
                if (node := self._nodes.index.get(allocation.node_name)) is not None:
                    self._homes[workload, node] = allocation
                    self.holders[node].append((record.name, allocation))
        for node in self.holders:
            self.pinned[node] = self.stock(node).cpus.pinned_cpus

    def stock(self, node: int) -> Stock:
        if node not in self._stocks:
            records, record = (allocation for _, allocation in self.holders.get(node, ())), self._nodes.records[node]
            assert record.spec is not None  # Only the library has nodes without one, and it allocates nothing.
            self._stocks[node] = Stock(record.name, record.spec, self._policy.placement, records)
        return self._stocks[node]

    def of(self, workload: int, node: int) -> Allocation | None:
        return self._homes.get((workload, node), self._tried.get((workload, node)))

    def request(self, demand: Demand, node: int, more_shared: float = 0) -> Request:
        return Request(demand, self.spare_cpus(node, more_shared) if demand.pinned else 0)

    def spare_cpus(self, node: int, more_shared: float = 0) -> int:
        """The CPUs that have to stay unpinned: the reserve, and what the shared workloads there are promised."""
        spec, percent = self._nodes.records[node].spec, self._policy.overcommit.cpu_percent
        reserve = spec.reserved_cores - len(spec.reserved_cpus) if spec else 0
        shared = (self._shared_cpu[node] + more_shared) / NANOCORES
        promised = min(shared, 1e-6) if percent is None else shared * 100 / percent
        return math.ceil(round(reserve + promised, 9))

    def shortage(self, workloads: Sequence[int], node: int, shared_cpu: float) -> Room | None:
        """What runs out if these workloads, with so much shared CPU among them, all go to a node."""
        stock, taken = self.stock(node), list[Allocation]()
        requests = [self.request(d, node, shared_cpu) for w in workloads if (d := self._records[w].demand)]
        requests.sort(key=lambda request: -request.demand.cpu)
        try:
            for request in requests:
                if (room := stock.room(request)) and not room.copies:
                    return room
                for allocation in (stock.propose(request) or ()) if request is not requests[-1] else ():
                    stock.take(allocation)
                    taken.append(allocation)
            return None
        finally:
            for allocation in taken:
                stock.give_back(allocation)

    def settle(self, workload: int, node: int, allocation: Allocation | None) -> None:
        """Fix what a workload has whenever it is counted on a node, rather than proposing anew."""
        self._homes[workload, node] = allocation

    def unsettle(self, workload: int, node: int) -> None:
        self._homes.pop((workload, node), None)

    def arrive(self, workload: int, node: int, allocation: Allocation | None = None) -> None:
        key, demand = (workload, node), self._records[workload].demand
        if allocation is not None:
            self.settle(workload, node, allocation)
        elif key not in self._homes and demand is not None:
            # While a plan is rearranged, a step may be taken before there is room for it. It then takes what it had.
            proposed = self.stock(node).propose(self.request(demand, node))
            self._tried[key] = proposed[0] if proposed else self._tried.get(key)
        self.take(self.of(workload, node))

    def leave(self, workload: int, node: int) -> None:
        self.take(self.of(workload, node), give_back=True)

    def take(self, allocation: Allocation | None, give_back: bool = False) -> None:
        node = self._nodes.index.get(allocation.node_name, NOWHERE) if allocation else NOWHERE
        if allocation is not None and node != NOWHERE:
            stock = self.stock(node)
            (stock.give_back if give_back else stock.take)(allocation)
            self.pinned[node] = stock.cpus.pinned_cpus

    def shared_cores(self) -> Floats:
        """(nodes,): the allocatable CPU that pinning has left."""
        return np.maximum(self._nodes.allocatable[:, CPU] - self.pinned * NANOCORES, 0)
