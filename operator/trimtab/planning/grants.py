"""The allocations of a trial: what each node has given out, kept in step as workloads arrive and leave."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trimtab.allocation.allocator import AddressBook, Host, Request, Room
from trimtab.allocation.demand import Demand
from trimtab.allocation.stock import Stock
from trimtab.api.allocation import Allocation
from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import CPU, MEMORY, NANOCORES, NOWHERE, SHARED_CPU, Floats, Ints
from trimtab.model.snapshot import Snapshot
from trimtab.planning.refusals import BY_REASON, Verdicts

_UNASKED = -1


class Grants:
    """A pool in which nothing asks for an allocation builds no stock, and pays nothing."""

    def __init__(self, snapshot: Snapshot, policy: PolicySpec, booked: Floats) -> None:
        """`booked` is the trial's own running total of the bookings on each node."""
        self._nodes, self._records, self._policy = snapshot.nodes, snapshot.workloads.records, policy
        self._booked, self._addresses = booked, AddressBook()
        self._stocks: dict[int, Stock] = {}
        self.holders: defaultdict[int, list[tuple[str, Allocation]]] = defaultdict(list)  # as stored
        # What a workload has on a node for good, and so gets back if it returns there. None if it runs without.
        self._homes: dict[tuple[int, int], Allocation | None] = {}
        self._tried: dict[tuple[int, int], Allocation | None] = {}
        self.pinned = np.zeros(len(self._nodes))  # CPUs of each node that have a share taken or are in a slice
        self.sliced = np.zeros((len(self._nodes), 2))  # the CPU and memory of its slices
        self.gpus, self.storage = np.zeros(len(self._nodes)), np.zeros(len(self._nodes))  # given out
        # For each kind of demand: which nodes have been asked since they last changed, and what they said.
        self._answers: dict[Demand, Verdicts] = {}
        workloads = snapshot.workloads
        for workload in np.flatnonzero(workloads.allocating).tolist():
            record = self._records[workload]
            self._homes[workload, int(workloads.node[workload])] = None
            self._homes[workload, int(workloads.target[workload])] = None
            for allocation in record.allocations:
                if (node := self._nodes.index.get(allocation.node_name)) is not None:
                    self._homes[workload, node] = allocation
                    self.holders[node].append((record.name, allocation))
                elif allocation.addresses:  # Its node is gone, but it may still be using them.
                    self._addresses.count(allocation.addresses, 1)
        for node in self.holders:
            self._tally(node)

    def stock(self, node: int) -> Stock:
        if node not in self._stocks:
            records, record = (allocation for _, allocation in self.holders.get(node, ())), self._nodes.records[node]
            assert record.spec is not None  # Only the library has nodes without one, and it allocates nothing.
            self._stocks[node] = Stock(
                Host(record.name, record.spec, record.labels, self._policy, self._addresses), records
            )
        return self._stocks[node]

    def of(self, workload: int, node: int) -> Allocation | None:
        return self._homes.get((workload, node), self._tried.get((workload, node)))

    def request(self, demand: Demand, node: int, more_shared: float = 0, most: int = 1) -> Request:
        if demand.needs.cpu_policy == "Shared":
            return Request(demand, most=most)
        other_memory = int(self._booked[node, MEMORY]) if demand.needs.sliced else 0
        return Request(demand, self.spare_cpus(node, more_shared), other_memory, most)

    def refuse(self, workloads: Sequence[int], nodes: Ints, shared_cpu: float, verdicts: Verdicts) -> None:
        """Add the allocators' refusals of these workloads on some nodes to `verdicts`."""
        demands, answers = [demand for w in workloads if (demand := self._records[w].demand)], verdicts
        if len(demands) == 1 and demands[0].needs.cpu_policy == "Shared":  # Then its size does not matter to them.
            kind = replace(demands[0], cpu=0, memory=0, limits=None)
            if kind not in self._answers:
                self._answers[kind] = np.full(len(verdicts), _UNASKED, np.int8)
            answers = self._answers[kind]
        for node in (nodes if answers is verdicts else nodes[answers[nodes] == _UNASKED]).tolist():
            shortage = self._shortage(workloads, node, shared_cpu)
            answers[node] = BY_REASON[shortage.reason.word] if shortage else 0
        verdicts[nodes] = answers[nodes]

    def spare_cpus(self, node: int, more_shared: float = 0) -> int:
        """The CPUs that have to stay unpinned: the reserve, and what the shared workloads there are promised."""
        spec, percent = self._nodes.records[node].spec, self._policy.cpu_percent
        reserve = spec.reserved_cores - len(spec.reserved_cpus) if spec else 0
        shared = (self._booked[node, SHARED_CPU] + more_shared) / NANOCORES
        promised = min(shared, 1e-6) if percent is None else shared * 100 / percent
        return math.ceil(round(reserve + promised, 9))

    def _shortage(self, workloads: Sequence[int], node: int, shared_cpu: float) -> Room | None:
        """What runs out if these workloads, with so much shared CPU among them, all go to a node."""
        stock, taken = self.stock(node), list[Allocation]()
        records = sorted((self._records[workload] for workload in workloads), key=lambda record: -record.size[CPU])
        requests = [(self.request(r.demand, node, shared_cpu), r.owner) for r in records if r.demand]
        try:
            for number, (request, owner) in enumerate(requests, 1):
                if (room := stock.room(request)) and not room.copies:
                    return room
                for allocation in (stock.propose(request, [owner]) or ()) if number < len(requests) else ():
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
            proposed = self.stock(node).propose(self.request(demand, node), [self._records[workload].owner])
            self._tried[key] = proposed[0] if proposed else self._tried.get(key)
        self.take(self.of(workload, node))

    def leave(self, workload: int, node: int) -> None:
        self.take(self.of(workload, node), give_back=True)

    def take(self, allocation: Allocation | None, give_back: bool = False) -> None:
        node = self._nodes.index.get(allocation.node_name, NOWHERE) if allocation else NOWHERE
        if allocation is not None and node != NOWHERE:
            stock = self.stock(node)
            (stock.give_back if give_back else stock.take)(allocation)
            self._tally(node)

    def _tally(self, node: int) -> None:
        stock = self.stock(node)
        self.pinned[node], self.sliced[node] = (
            stock.cpus.pinned_cpus,
            (stock.slices.cpus * NANOCORES, stock.slices.memory),
        )
        self.gpus[node], self.storage[node] = stock.gpus.used.total(), stock.volumes.used
        for answers in self._answers.values():
            answers[node] = _UNASKED

    def shared_cores(self) -> Floats:
        """(nodes,): the allocatable CPU that pinning has left."""
        return np.maximum(self._nodes.allocatable[:, CPU] - self.pinned * NANOCORES, 0)
