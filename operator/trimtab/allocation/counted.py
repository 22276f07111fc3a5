"""Resources of any name that are simply counted, such as bandwidth or licences."""

from collections import Counter
from collections.abc import Sequence

from trimtab.allocation.allocator import FreeCapacity, Host, Owner, Part, Request
from trimtab.allocation.demand import Demand
from trimtab.api.allocation import Allocation
from trimtab.api.quantities import format_units
from trimtab.api.reasons import Reason


class CountedAllocator:
    """Its record is `allocation.resources`, which every allocation has."""

    def __init__(self, host: Host) -> None:
        self.total, self.used = Counter(host.spec.capacity.counted), Counter[str]()

    def free_capacity(self, request: Request) -> FreeCapacity | None:
        fitting = [(max(self.total[name] - self.used[name], 0) // each, name) for name, each in request.demand.counted]
        return FreeCapacity(*min(fitting), Reason.RESOURCE) if fitting else None

    def propose(self, request: Request, owners: Sequence[Owner], current: Allocation | None) -> list[Part] | None:
        copies = len(owners)
        previous = current.resources.counted if current and current.resources else {}
        # What a resize does not raise it may keep, even on a node that has shrunk.
        raised = [(name, each) for name, each in request.demand.counted if each > previous.get(name, 0)]
        return (
            None if any(self.used[name] + copies * each > self.total[name] for name, each in raised) else [{}] * copies
        )

    def take(self, allocation: Allocation) -> None:
        self.used.update(allocation.resources.counted if allocation.resources else {})

    def give_back(self, allocation: Allocation) -> None:
        self.used.subtract(allocation.resources.counted if allocation.resources else {})

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        totals = ((name, each, self.total[name]) for name, each in demand.counted if self.total[name])
        return [(1, self.used[name] / total, each / total) for name, each, total in totals]

    def audit(self, records: Sequence[tuple[str, Allocation]]) -> list[str]:
        return [
            f"spec.capacity.{name}: {format_units(used)} of {format_units(self.total[name])} is allocated"
            for name, used in sorted(self.used.items())
            if used > self.total[name]
        ]
