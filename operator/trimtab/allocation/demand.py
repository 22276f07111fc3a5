"""What a workload asks of a node's allocators."""

from dataclasses import dataclass

from trimtab.api.allocation import Allocation
from trimtab.api.amounts import Limits, Resources
from trimtab.api.base import Problem
from trimtab.api.policy import PlacementPolicy
from trimtab.api.quantities import format_units
from trimtab.api.workload import WorkloadSpec


@dataclass(frozen=True, slots=True)
class Demand:
    cpu: float
    memory: int
    pinned: bool = False
    limits: Limits | None = None
    counted: tuple[tuple[str, int], ...] = ()  # names and thousandths, sorted

    @classmethod
    def asked_by(cls, spec: WorkloadSpec) -> "Demand | None":
        """None for a workload that needs nothing but room, and so gets no allocation."""
        if spec.cpu_policy == "Shared" and spec.limits is None and not spec.resources.counted:
            return None
        return cls._of(spec.resources, spec.cpu_policy == "Pinned", spec.limits)

    @classmethod
    def granted_by(cls, allocation: Allocation) -> "Demand | None":
        size = allocation.resources
        return None if size is None else cls._of(size, bool(allocation.cpus), allocation.limits)

    @classmethod
    def _of(cls, size: Resources, pinned: bool, limits: Limits | None) -> "Demand":
        counted = tuple(sorted((name, amount) for name, amount in size.counted.items() if amount))
        return cls(size.cpu, size.memory, pinned, limits if limits != Limits() else None, counted)

    def resources(self) -> Resources:
        counted = {name: format_units(amount) for name, amount in self.counted}
        return Resources.model_validate({"cpu": self.cpu, "memory": self.memory} | counted)

    def shares(self, per_cpu: int) -> int:
        """To the nearest share. Truncating would make 28 of 0.29 * 100."""
        return (round(self.cpu * 10**9) * per_cpu + 10**9 // 2) // 10**9


def demand_problems(field: str, spec: WorkloadSpec, policy: PlacementPolicy) -> list[Problem]:
    """What is wrong with a spec under this policy."""
    if spec.cpu_policy == "Pinned" and round(spec.resources.cpu * 10**9) * policy.shares_per_cpu < 10**9:
        return [
            Problem(
                f"{field}.resources.cpu", f"a pinned request must be at least one share, 1/{policy.shares_per_cpu} CPU"
            )
        ]
    return []
