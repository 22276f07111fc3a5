"""For allocators that allocate one copy at a time: counting and proposing several, by taking and giving back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import repeat

from trimtab.allocation.allocator import FreeCapacity, Owner, Part, Request
from trimtab.allocation.demand import Demand
from trimtab.api.allocation import Allocation

_NOBODY = Owner("")


class Stepwise(ABC):
    @abstractmethod
    def applies(self, demand: Demand) -> bool: ...

    @abstractmethod
    def propose_one(self, request: Request, owner: Owner, current: Allocation | None) -> Part | FreeCapacity:
        """A part, or a FreeCapacity of 0 that says what is short."""

    @abstractmethod
    def count(self, allocation: Allocation, sign: int) -> None:
        """Take a record, or with a sign of -1, give it back."""

    def free_capacity(self, request: Request) -> FreeCapacity | None:
        if not self.applies(request.demand):
            return None
        parts, short = self._several(request, repeat(_NOBODY, request.most), None)
        return short and FreeCapacity(len(parts), short.resource, short.reason)

    def propose(self, request: Request, owners: Sequence[Owner], current: Allocation | None) -> list[Part] | None:
        if not self.applies(request.demand):
            return [{}] * len(owners)
        parts, short = self._several(request, owners, current)
        return None if short else parts

    def take(self, allocation: Allocation) -> None:
        self.count(allocation, 1)

    def give_back(self, allocation: Allocation) -> None:
        self.count(allocation, -1)

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        return []

    def _several(
        self, request: Request, owners: Iterable[Owner], current: Allocation | None
    ) -> tuple[list[Part], FreeCapacity | None]:
        parts, taken, short = list[Part](), list[Allocation](), None
        for owner in owners:
            if parts:  # The last one need not be taken, which spares a single proposal the work.
                taken.append((taken[-1] if taken else request.demand.blank("")).replace(**parts[-1]))
                self.take(taken[-1])
            if isinstance(outcome := self.propose_one(request, owner, current), FreeCapacity):
                short = outcome
                break
            parts.append(outcome)
        for record in taken:
            self.give_back(record)
        return parts, short
