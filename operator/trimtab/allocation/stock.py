"""All that one node has to give out. A proposal is made by every allocator before anything is taken."""

from collections.abc import Iterable

from trimtab.allocation.allocator import Allocator, Part, Request, Room
from trimtab.allocation.counted import CountedAllocator
from trimtab.allocation.cpus import CpuAllocator
from trimtab.allocation.demand import Demand
from trimtab.allocation.runtime import runtime_for
from trimtab.api.allocation import Allocation
from trimtab.api.node import NodeSpec
from trimtab.api.policy import PlacementPolicy


class Stock:
    def __init__(self, name: str, node: NodeSpec, policy: PlacementPolicy, records: Iterable[Allocation] = ()) -> None:
        self.name = name
        self.cpus, self.counted = CpuAllocator(node, policy), CountedAllocator(node, policy)
        self._allocators: list[Allocator] = [self.cpus, self.counted]
        self._rooms: dict[Request, Room | None] = {}
        for record in records:
            self.take(record)

    def room(self, request: Request) -> Room | None:
        """That of the allocator that runs out first. None if none bounds it."""
        if request not in self._rooms:
            rooms = filter(None, (allocator.room(request) for allocator in self._allocators))
            self._rooms[request] = min(rooms, key=lambda room: room.copies, default=None)
        return self._rooms[request]

    def propose(self, request: Request, copies: int = 1, current: Allocation | None = None) -> list[Allocation] | None:
        """Allocations for all copies, or None. Nothing is taken either way."""
        demand, parts = request.demand, [Part() for _ in range(copies)]
        for allocator in self._allocators:
            if (proposed := allocator.propose(request, copies, current)) is None:
                return None
            for part, more in zip(parts, proposed, strict=True):
                part.update(more)
        blank = Allocation(node_name=self.name, resources=demand.resources(), limits=demand.limits)
        return [(record := blank.replace(**part)).replace(runtime=runtime_for(demand, record)) for part in parts]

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
