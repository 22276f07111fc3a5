"""A node must be able to allocate all that a workload asks for: pinned CPUs, slices, GPUs, volumes and the like."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from trimtab.allocation.allocator import Request
from trimtab.allocation.demand import GPUS, PINNED_CPUS, Demand
from trimtab.api.quantities import format_units
from trimtab.api.reasons import Reason
from trimtab.api.workload_set import MAX_REPLICAS
from trimtab.model.arrays import CPU, NANOCORES, Floats, Ints, Mask
from trimtab.planning.constraints.base import Among, Constraint, Group, Quota, Reasons
from trimtab.wording import listed


class Allocators(Constraint):
    remedies = {
        Reason.PINNED_CPUS: "Free pinned CPUs on {nodes}: see `trimtab capacity --topology`.",
        Reason.RESOURCE: "Free the counted resource on {nodes}, or add it to spec.capacity.",
        Reason.SLICE_SIZE: "Enlarge the workload's spec.slice.",
        Reason.SLICE_CPUS: "Free whole cores on {nodes}, or ask for a smaller slice.",
        Reason.SLICE_MEMORY: "Free memory on {nodes}, or ask for a smaller slice.",
        Reason.GPU_MODEL: "Ask for another GPU model, or add a node with this one.",
        Reason.GPUS: "Free GPUs on {nodes}, in whole IOMMU groups, or ask for fewer.",
        Reason.IMAGE: "Put the image on {nodes}, and list it in spec.images.",
        Reason.BACKEND: "Give a storage backend of {nodes} a weight above 0.",
        Reason.STORAGE: "Free storage on {nodes}, or ask for smaller volumes.",
        Reason.VOLUME_FIXED: "Revert the change to the workload's spec.volumes.",
        Reason.ADDRESSES: "Add a range to spec.network of {nodes}.",
    }
    costly = True

    def concerns(self) -> Mask:
        return self.state.workloads.allocating

    def reject(self, group: Group, nodes: Among) -> Reasons:
        state, demands = self.state, [demand for workload in group if (demand := self._demand(workload))]
        nodes = np.arange(len(state.nodes))[nodes]
        if len(demands) != 1 or demands[0].needs.cpu_policy != "Shared":
            return np.fromiter(self._shortages(group, nodes), np.int8)
        # Then its size does not matter to the allocators, and a node's answer is valid until its inventory changes.
        answers, asked = state.once(
            replace(demands[0], cpu=0, memory=0, limits=None),
            lambda: (np.zeros(len(state.nodes), np.int8), np.full(len(state.nodes), -1)),
        )
        changed = nodes[asked[nodes] != state.allocations.versions[nodes]]
        answers[changed], asked[changed] = list(self._shortages(group, changed)), state.allocations.versions[changed]
        return answers[nodes]

    def reject_always(self, group: Group, nodes: Among) -> Reasons:
        def when_empty(node: int) -> Reason:
            empty = self.state.once(("empty", node), lambda: self.state.allocations.when_empty(node))
            each = (empty.free_capacity(Request(demand)) for workload in group if (demand := self._demand(workload)))
            return next((free.reason for free in each if free and not free.copies), Reason.NONE)

        return np.array([when_empty(node) for node in np.arange(len(self.state.nodes))[nodes].tolist()], np.int8)

    def shortage(self, group: Group, reason: Reason, nodes: Ints) -> str:
        asked = Counter[str]()
        for demand in filter(None, map(self._demand, group)):
            asked.update(demand.amounts())
        exclusive = {Reason.PINNED_CPUS: asked.pop(PINNED_CPUS, 0), Reason.GPUS: asked.pop(GPUS, 0)}
        if reason is not Reason.RESOURCE:
            return f"needs {exclusive[reason]:g}" if exclusive.get(reason) else ""
        inventories = list(map(self.state.allocations.inventory, nodes.tolist()))
        short = [name for name in sorted(asked) if any(each.free(name) < asked[name] for each in inventories)]
        return f"needs {listed(f'{format_units(asked[name])} {name}' for name in short)}" if short else ""

    def quotas(self, workloads: Ints, nodes: Ints) -> Iterator[Quota]:
        """Only sums. The solver learns of NUMA nodes, IOMMU groups and the like when its answer is checked."""
        wanted = [demand.amounts() if (demand := self._demand(w)) else {} for w in workloads.tolist()]
        each_node = np.arange(len(self.state.nodes))
        for name in sorted({name for amounts in wanted for name in amounts}):
            free = np.zeros(len(each_node))
            free[nodes] = [self.state.allocations.inventory(node).free(name) for node in nodes.tolist()]
            amounts = np.array([each.get(name, 0) for each in wanted], float)
            if name == PINNED_CPUS and (percent := self.state.policy.cpu_percent):  # Shared workloads need CPUs too.
                amounts += self.state.parts.shared_cpu[workloads] / NANOCORES * 100 / percent
                free -= self.state.totals.shared_cpu / NANOCORES * 100 / percent
            yield Quota(amounts, free, each_node)

    def is_linear(self, movers: Group, bystanders: Group) -> bool:
        """Pinned CPUs and slices that leave a node raise its limits."""
        return all(demand.needs.cpu_policy == "Shared" for demand in map(self._demand, bystanders) if demand)

    def kind(self, workload: int) -> Hashable:
        return self._demand(workload)

    def copies(self, group: Group, nodes: Ints, copies: Floats, lot: int) -> Iterator[tuple[Floats, str]]:
        allocations, demand = self.state.allocations, self._demand(group[0])
        causes: dict[str, Floats] = {}
        for row in np.flatnonzero(copies).tolist() if demand else ():
            node, most = nodes.item(row), int(min(copies[row], MAX_REPLICAS)) + 1
            if demand and (
                free := allocations.inventory(node).free_capacity(allocations.request(demand, node, most=most))
            ):
                causes.setdefault(free.resource, np.full(len(nodes), np.inf))[row] = free.copies
        return ((bound, resource) for resource, bound in causes.items())

    def _demand(self, workload: int) -> Demand | None:
        return self.state.workloads.records[workload].demand

    def _shortages(self, group: Group, nodes: Ints) -> Iterator[Reason]:
        """For each node, what runs out if these workloads all go there."""
        state, allocations = self.state, self.state.allocations
        records = sorted((state.workloads.records[workload] for workload in group), key=lambda r: -r.size[CPU])
        wanted, shared_cpu = [(r.demand, r.owner) for r in records if r.demand], state.parts.shared_cpu[group,].sum()
        for node in nodes.tolist():
            requests = [(allocations.request(demand, node, shared_cpu), owner) for demand, owner in wanted]
            yield allocations.inventory(node).shortage_of(requests)
