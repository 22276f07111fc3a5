"""All that one node can allocate. A proposal is made by every allocator before anything is taken."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from trimtab.allocation.addresses import AddressAllocator
from trimtab.allocation.allocator import Allocator, FreeCapacity, Host, Owner, Part, Request
from trimtab.allocation.counted import CountedAllocator
from trimtab.allocation.cpus import CpuAllocator
from trimtab.allocation.demand import GPUS, PINNED_CPUS, Demand
from trimtab.allocation.gpus import NO_GPUS, GpuAllocator
from trimtab.allocation.runtime import runtime_for
from trimtab.allocation.slices import SliceAllocator
from trimtab.allocation.stepwise import Stepwise
from trimtab.allocation.volumes import VolumeAllocator
from trimtab.api.allocation import Allocation
from trimtab.api.reasons import Reason

# What a workload has to itself, and whether a demand asks for that.
_EXCLUSIVE: dict[Reason, Callable[[Demand], bool]] = {
    Reason.PINNED_CPUS: lambda demand: demand.pinned,
    Reason.SLICE_CPUS: lambda demand: demand.needs.sliced,
    Reason.GPUS: lambda demand: demand.needs.gpu_count > 0,
}


@dataclass(frozen=True)
class Claim:
    """What a workload that runs without an allocation is taken to use."""

    record: Allocation  # the parts that the node has
    shortages: tuple[FreeCapacity, ...]  # the others, of which the node allocates nothing more

    @property
    def node_name(self) -> str:
        return self.record.node_name


class Inventory:
    def __init__(self, host: Host, records: Iterable[Allocation] = ()) -> None:
        self.name, self.cpus = host.name, CpuAllocator(host)
        self.slices, self.gpus, self.volumes = (
            SliceAllocator(host, self.cpus),
            GpuAllocator(host),
            VolumeAllocator(host),
        )
        self._counted, self._host = CountedAllocator(host), host
        self._allocators: list[Allocator] = [
            *(self.cpus, self.slices, self._counted, self.gpus, self.volumes, AddressAllocator(host))
        ]
        self._unmet: list[FreeCapacity] = []
        self._free_capacities: dict[Request, FreeCapacity | None] = {}
        for record in records:
            self.count(record, 1)

    def free_capacity(self, request: Request) -> FreeCapacity | None:
        """That of the allocator that runs out first. None if none bounds it."""
        if self._unmet and (unmet := self._unmet_claim(request.demand)):
            return unmet
        if request not in self._free_capacities:
            least, asked = None, request
            for allocator in self._allocators:
                if (free := allocator.free_capacity(asked)) and (least is None or free.copies < least.copies):
                    least, asked = free, replace(request, most=min(request.most, free.copies))  # No need to count on.
            self._free_capacities[request] = least
        return self._free_capacities[request]

    def propose(
        self, request: Request, owners: Sequence[Owner], current: Allocation | None = None
    ) -> list[Allocation] | None:
        """An allocation for each owner, or None. Nothing is taken either way."""
        demand, parts = request.demand, [Part() for _ in owners]
        for allocator in self._allocators:
            if (proposed := allocator.propose(request, owners, current)) is None:
                return None
            for part, more in zip(parts, proposed, strict=True):
                part.update(more)
        blank = demand.blank(self.name)
        return [(record := blank.replace(**part)).replace(runtime=runtime_for(demand, record)) for part in parts]

    def shortage(self, request: Request, owner: Owner, current: Allocation | None) -> FreeCapacity | None:
        """Why a proposal in place failed."""
        for allocator in self._allocators:
            if allocator.propose(request, [owner], current) is None:
                outcome = allocator.propose_one(request, owner, current) if isinstance(allocator, Stepwise) else None
                return outcome if isinstance(outcome, FreeCapacity) else allocator.free_capacity(request)
        return None

    def shortage_of(self, requests: Sequence[tuple[Request, Owner]]) -> Reason:
        """What runs out if all of these are met in turn. Nothing is taken."""
        taken = list[Allocation]()
        try:
            for number, (request, owner) in enumerate(requests, 1):
                if (free := self.free_capacity(request)) and not free.copies:
                    return free.reason
                for allocation in (self.propose(request, [owner]) or ()) if number < len(requests) else ():
                    self.count(allocation, 1)
                    taken.append(allocation)
            return Reason.NONE
        finally:
            for allocation in taken:
                self.count(allocation, -1)

    def claim(self, request: Request, owner: Owner) -> Claim:
        """Counted resources are claimed whether or not there are enough."""
        part, shortages = Part(), list[FreeCapacity]()
        for allocator in self._allocators:
            if proposed := allocator.propose(request, [owner], None):
                part |= proposed[0]
            elif (
                free := NO_GPUS if allocator is self.gpus else allocator.free_capacity(request)
            ) and free.reason in _EXCLUSIVE:
                shortages.append(free)
        return Claim(request.demand.blank(self.name).replace(**part), tuple(shortages))

    def count(self, entry: Allocation | Claim, sign: int) -> None:
        """Take a record, or with a sign of -1, give it back."""
        self._free_capacities.clear()
        record, shortages = (entry.record, entry.shortages) if isinstance(entry, Claim) else (entry, ())
        for shortage in shortages:
            (self._unmet.append if sign > 0 else self._unmet.remove)(shortage)
        for allocator in self._allocators:
            (allocator.take if sign > 0 else allocator.give_back)(record)

    def free(self, name: str) -> float:
        """Of one of a demand's `amounts`."""
        if name == PINNED_CPUS:
            return (sum(self.cpus.total.values()) - self.cpus.used.total()) / self.cpus.base
        if name == GPUS:
            return len(self._host.spec.gpus) - self.gpus.used.total()
        return self._counted.total[name] - self._counted.used[name]

    def _unmet_claim(self, demand: Demand) -> FreeCapacity | None:
        return next((replace(free, copies=0) for free in self._unmet if _EXCLUSIVE[free.reason](demand)), None)

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        return [entry for allocator in self._allocators for entry in allocator.usage(demand)]

    def audit(self, records: list[tuple[str, Allocation]]) -> list[str]:
        return [fault for allocator in self._allocators for fault in allocator.audit(records)]
