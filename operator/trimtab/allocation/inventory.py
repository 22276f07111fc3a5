"""All that one node has to give out. A proposal is made by every allocator before anything is taken."""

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
    shortages: tuple[FreeCapacity, ...]  # the others, of which the node gives out nothing more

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
        self._owed: list[FreeCapacity] = []
        self._rooms: dict[Request, FreeCapacity | None] = {}
        for record in records:
            self.count(record, 1)

    def room(self, request: Request) -> FreeCapacity | None:
        """That of the allocator that runs out first. None if none bounds it."""
        if self._owed and (owed := self._owed_to_others(request.demand)):
            return owed
        if request not in self._rooms:
            least, asked = None, request
            for allocator in self._allocators:
                if (room := allocator.room(asked)) and (least is None or room.copies < least.copies):
                    least, asked = room, replace(request, most=min(request.most, room.copies))  # No need to count on.
            self._rooms[request] = least
        return self._rooms[request]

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
        """Why a proposal in place was refused."""
        for allocator in self._allocators:
            if allocator.propose(request, [owner], current) is None:
                outcome = allocator.propose_one(request, owner, current) if isinstance(allocator, Stepwise) else None
                return outcome if isinstance(outcome, FreeCapacity) else allocator.room(request)
        return None

    def shortage_of(self, requests: Sequence[tuple[Request, Owner]]) -> Reason:
        """What runs out if all of these are met in turn. Nothing is taken."""
        taken = list[Allocation]()
        try:
            for number, (request, owner) in enumerate(requests, 1):
                if (room := self.room(request)) and not room.copies:
                    return room.reason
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
            elif (room := NO_GPUS if allocator is self.gpus else allocator.room(request)) and room.reason in _EXCLUSIVE:
                shortages.append(room)
        return Claim(request.demand.blank(self.name).replace(**part), tuple(shortages))

    def count(self, held: Allocation | Claim, sign: int) -> None:
        """Take a record, or with a sign of -1, give it back."""
        self._rooms.clear()
        record, shortages = (held.record, held.shortages) if isinstance(held, Claim) else (held, ())
        for shortage in shortages:
            (self._owed.append if sign > 0 else self._owed.remove)(shortage)
        for allocator in self._allocators:
            (allocator.take if sign > 0 else allocator.give_back)(record)

    def free(self, name: str) -> float:
        """Of one of a demand's `amounts`."""
        if name == PINNED_CPUS:
            return (sum(self.cpus.total.values()) - self.cpus.used.total()) / self.cpus.base
        if name == GPUS:
            return len(self._host.spec.gpus) - self.gpus.used.total()
        return self._counted.total[name] - self._counted.used[name]

    def _owed_to_others(self, demand: Demand) -> FreeCapacity | None:
        return next((replace(room, copies=0) for room in self._owed if _EXCLUSIVE[room.reason](demand)), None)

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        return [entry for allocator in self._allocators for entry in allocator.usage(demand)]

    def audit(self, holders: list[tuple[str, Allocation]]) -> list[str]:
        return [fault for allocator in self._allocators for fault in allocator.audit(holders)]
