"""All that one node has to give out. A proposal is made by every allocator before anything is taken."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from trimtab.allocation.addresses import AddressAllocator
from trimtab.allocation.allocator import Allocator, Host, Owner, Part, Request, Room
from trimtab.allocation.counted import CountedAllocator
from trimtab.allocation.cpus import CpuAllocator
from trimtab.allocation.demand import Demand
from trimtab.allocation.gpus import GpuAllocator
from trimtab.allocation.runtime import runtime_for
from trimtab.allocation.slices import SliceAllocator
from trimtab.allocation.stepwise import Stepwise
from trimtab.allocation.volumes import VolumeAllocator
from trimtab.api.allocation import Allocation


class Stock:
    def __init__(self, host: Host, records: Iterable[Allocation] = ()) -> None:
        self.name, self.cpus = host.name, CpuAllocator(host)
        self.slices, self.gpus, self.volumes = (
            SliceAllocator(host, self.cpus),
            GpuAllocator(host),
            VolumeAllocator(host),
        )
        self._allocators: list[Allocator] = [
            *(self.cpus, self.slices, CountedAllocator(host), self.gpus, self.volumes, AddressAllocator(host))
        ]
        self._rooms: dict[Request, Room | None] = {}
        for record in records:
            self.take(record)

    def room(self, request: Request) -> Room | None:
        """That of the allocator that runs out first. None if none bounds it."""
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

    def shortage(self, request: Request, owner: Owner, current: Allocation | None) -> Room | None:
        """Why a proposal in place was refused."""
        for allocator in self._allocators:
            if allocator.propose(request, [owner], current) is None:
                outcome = allocator.propose_one(request, owner, current) if isinstance(allocator, Stepwise) else None
                return outcome if isinstance(outcome, Room) else allocator.room(request)
        return None

    def take(self, allocation: Allocation) -> None:
        self._rooms.clear()
        for allocator in self._allocators:
            allocator.take(allocation)

    def give_back(self, allocation: Allocation) -> None:
        self._rooms.clear()
        for allocator in self._allocators:
            allocator.give_back(allocation)

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        return [entry for allocator in self._allocators for entry in allocator.usage(demand)]

    def audit(self, holders: list[tuple[str, Allocation]]) -> list[str]:
        return [fault for allocator in self._allocators for fault in allocator.audit(holders)]
