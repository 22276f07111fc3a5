"""The interface behind which each kind of resource is allocated."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from trimtab.allocation.demand import Demand
from trimtab.api.allocation import Addresses, Allocation
from trimtab.api.node import NodeSpec
from trimtab.api.policy import PolicySpec
from trimtab.api.reasons import Reason

# Fields of an Allocation, by their Python names.
Part = dict[str, object]


@dataclass(frozen=True)
class FreeCapacity:
    """How many more copies of a demand fit, and what runs out then."""

    copies: int
    resource: str  # as people name it, such as example.com/bandwidth
    reason: Reason  # once none fits


@dataclass(frozen=True, slots=True)
class Request:
    demand: Demand
    spare_cpus: int = 0  # CPUs that have to stay unpinned, for the node's shared workloads and its reserve
    other_memory: int = 0  # memory that workloads outside slices have
    most: int = 1  # An allocator need not count further than this, and may then answer that nothing bounds it.


class Owner(NamedTuple):
    """Whom a proposal is for."""

    name: str
    uid: str = ""
    keys: tuple[tuple[str, str], ...] = ()  # its volumes that have a key already, with their Secrets
    versions: tuple[tuple[str, str], ...] = ()  # its volumes that exist already, with their images' versions


class AddressBook:
    """The addresses in use in a whole pool, so that none is given twice even after a range has changed nodes."""

    def __init__(self) -> None:
        self.taken = Counter[str]()
        self._searched: dict[str, int] = {}

    def count(self, addresses: Addresses, sign: int) -> None:
        self.taken.update(dict.fromkeys(filter(None, (addresses.ipv4, addresses.ipv6, addresses.link)), sign))
        if sign < 0:
            self._searched.clear()

    def lowest_free(self, series: str, indices: range, spell: Callable[[int], str]) -> str | None:
        for index in range(max(self._searched.get(series, 0), indices.start), indices.stop):
            if not self.taken[address := spell(index)]:
                self._searched[series] = index
                return address
        self._searched[series] = indices.stop
        return None


@dataclass(frozen=True)
class Host:
    """What the allocators of one node are built from."""

    name: str
    spec: NodeSpec
    labels: Mapping[str, str]
    policy: PolicySpec
    addresses: AddressBook


class Allocator(Protocol):
    """One kind of resource on one node. It keeps no record of its own: it is built from the workloads' allocations."""

    def free_capacity(self, request: Request) -> FreeCapacity | None:
        """How many fit. None if the demand asks for nothing of this kind."""

    def propose(self, request: Request, owners: Sequence[Owner], current: Allocation | None) -> list[Part] | None:
        """A part for each owner, or None if not all fit. It takes nothing.

        `current` is what a workload that is resized had, which has been given back.
        """

    def take(self, allocation: Allocation) -> None:
        """Count a record, even one that conflicts with others."""

    def give_back(self, allocation: Allocation) -> None: ...

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        """For each resource that the demand asks for: its weight, the share used, and the share that a copy adds."""

    def audit(self, records: Sequence[tuple[str, Allocation]]) -> list[str]:
        """Each way in which the records of these workloads disagree with the node."""
