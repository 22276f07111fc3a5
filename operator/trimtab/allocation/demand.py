"""What a workload asks of a node's allocators."""

from dataclasses import dataclass

from trimtab.api.allocation import Allocation
from trimtab.api.amounts import Limits, Resources
from trimtab.api.base import Problem
from trimtab.api.needs import Needs, NetworkNeed
from trimtab.api.policy import PlacementPolicy
from trimtab.api.quantities import format_units
from trimtab.api.workload import WorkloadSpec

_NO_NEEDS = Needs()
PINNED_CPUS, GPUS = "pinned CPUs", "GPUs of any model"  # No counted resource can have such a name.


@dataclass(frozen=True, slots=True)
class Demand:
    cpu: float
    memory: int
    limits: Limits | None = None
    counted: tuple[tuple[str, int], ...] = ()  # names and thousandths, sorted
    needs: Needs = _NO_NEEDS

    @classmethod
    def asked_by(cls, spec: WorkloadSpec, addressed: bool) -> "Demand | None":
        """None for a workload that needs only CPU and memory. In an `addressed` pool, each needs addresses."""
        plain = spec.cpu_policy == "Shared" and not (spec.gpu_count or spec.volumes or spec.image or spec.network)
        if plain and not (addressed or spec.limits or spec.resources.counted):
            return None
        return cls._of(spec.resources, spec.limits, needs_of(spec, addressed))

    @classmethod
    def granted_by(cls, allocation: Allocation) -> "Demand | None":
        needs = allocation.needs or (Needs(cpu_policy="Pinned") if allocation.cpus else _NO_NEEDS)
        return None if allocation.resources is None else cls._of(allocation.resources, allocation.limits, needs)

    @classmethod
    def _of(cls, size: Resources, limits: Limits | None, needs: Needs) -> "Demand":
        counted = tuple(sorted((name, amount) for name, amount in size.counted.items() if amount))
        return cls(size.cpu, size.memory, limits if limits != Limits() else None, counted, needs)

    @property
    def pinned(self) -> bool:
        return self.needs.cpu_policy == "Pinned"

    def amounts(self) -> dict[str, float]:
        """What it asks for, as far as that simply adds up."""
        amounts = {PINNED_CPUS: self.cpu * self.pinned, GPUS: self.needs.gpu_count, **dict(self.counted)}
        return {name: amount for name, amount in amounts.items() if amount}

    def blank(self, node: str) -> Allocation:
        """A record of what is asked for, with nothing given yet."""
        counted = {name: format_units(amount) for name, amount in self.counted}
        size = Resources.model_validate({"cpu": self.cpu, "memory": self.memory} | counted)
        needs = None if self.needs == _NO_NEEDS else self.needs
        return Allocation(node_name=node, resources=size, limits=self.limits, needs=needs)

    def shares(self, per_cpu: int) -> int:
        """To the nearest share. Truncating would make 28 of 0.29 * 100."""
        return (round(self.cpu * 10**9) * per_cpu + 10**9 // 2) // 10**9


def needs_of(spec: WorkloadSpec, addressed: bool) -> Needs:
    fields = {name: getattr(spec, name) for name in Needs.model_fields}
    return _NO_NEEDS.replace(**fields | {"network": spec.network or (NetworkNeed() if addressed else None)})


def demand_problems(field: str, spec: WorkloadSpec, policy: PlacementPolicy) -> list[Problem]:
    """What is wrong with a spec under this policy."""
    if spec.cpu_policy == "Pinned" and round(spec.resources.cpu * 10**9) * policy.shares_per_cpu < 10**9:
        return [
            Problem(
                f"{field}.resources.cpu", f"a pinned request must be at least one share, 1/{policy.shares_per_cpu} CPU"
            )
        ]
    return []
