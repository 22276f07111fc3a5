"""The interface behind which each kind of resource is given out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from trimtab.allocation.demand import Demand
from trimtab.api.allocation import Allocation
from trimtab.api.node import NodeSpec
from trimtab.api.policy import PlacementPolicy

# Fields of an Allocation, by their Python names.
Part = dict[str, object]


@dataclass(frozen=True)
class Room:
    """How many more copies of a demand fit, and what runs out then."""

    copies: int
    resource: str  # as people name it, such as example.com/bandwidth
    reason: str  # of the refusal, once none fits


@dataclass(frozen=True, slots=True)
class Request:
    demand: Demand
    spare_cpus: int = 0  # CPUs that have to stay unpinned, for the node's shared workloads and its reserve


class Allocator(Protocol):
    """One kind of resource on one node. It keeps no record of its own: it is built from the workloads' allocations."""

    def __init__(self, node: NodeSpec, policy: PlacementPolicy) -> None: ...

    def room(self, request: Request) -> Room | None:
        """How many fit. None if the demand asks for nothing of this kind."""

    def propose(self, request: Request, copies: int, current: Allocation | None) -> list[Part] | None:
        """A part for each copy, or None if not all fit. It takes nothing.

        `current` is what a workload that is resized had, which has been given back.
        """

    def take(self, allocation: Allocation) -> None:
        """Count a record, even one that conflicts with others."""

    def give_back(self, allocation: Allocation) -> None: ...

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        """For each resource that the demand asks for: its weight, the share used, and the share that a copy adds."""

    def audit(self, holders: Sequence[tuple[str, Allocation]]) -> list[str]:
        """Each way in which the records of these workloads disagree with the node."""
