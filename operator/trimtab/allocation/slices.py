"""Slices: whole cores with memory, for one workload or shared by several. One exists while it has a member."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.allocation.allocator import FreeCapacity, Host, Owner, Part, Request
from trimtab.allocation.cpus import CpuAllocator
from trimtab.allocation.demand import Demand
from trimtab.allocation.stepwise import Stepwise
from trimtab.api.allocation import Allocation, Slice
from trimtab.api.amounts import Limits, Resources
from trimtab.api.cpu_lists import format_cpu_list
from trimtab.api.needs import SliceNeed
from trimtab.api.quantities import GIB
from trimtab.api.reasons import Reason

_NO_CPUS = FreeCapacity(0, "CPUs for a slice", Reason.SLICE_CPUS)
_NO_MEMORY = FreeCapacity(0, "memory for a slice", Reason.SLICE_MEMORY)
_TOO_SMALL = FreeCapacity(0, "a slice that is large enough", Reason.SLICE_SIZE)
_DEFAULT = SliceNeed()


@dataclass
class _Use:
    members: int = 0
    nanocores: int = 0
    memory: int = 0


def _nanocores(size: Resources | Demand, limits: Limits | None) -> int:
    """What a member takes of its slice's CPU."""
    return round(((limits and limits.cpu) or size.cpu) * 10**9)


class SliceAllocator(Stepwise):
    def __init__(self, host: Host, cpus: CpuAllocator) -> None:
        self._host, self._cpus = host, cpus
        self._threads = host.spec.topology.threads_per_core if host.spec.topology else 1
        self._uses: dict[Slice, _Use] = {}
        self._sliced_cpus = Counter[int]()
        self.cpus = self.memory = 0  # in all slices

    def applies(self, demand: Demand) -> bool:
        return demand.needs.sliced

    def count(self, allocation: Allocation, sign: int) -> None:
        if (piece := allocation.slice) is None:
            return
        use = self._uses.setdefault(piece, _Use())
        use.members += sign
        if allocation.resources:
            use.nanocores += sign * _nanocores(allocation.resources, allocation.limits)
            use.memory += sign * allocation.resources.memory
        if use.members == (sign > 0):  # its first member, or its last
            self.cpus, self.memory = self.cpus + sign * len(piece.cpus), self.memory + sign * piece.memory
            self._sliced_cpus.update(dict.fromkeys(piece.cpus, sign))
        if not use.members:
            del self._uses[piece]

    def size(self, demand: Demand) -> tuple[int, int]:
        """The CPUs and the memory of a new slice for a demand."""
        need = demand.needs.slice or _DEFAULT
        cores = need.cores or max(math.ceil(_nanocores(demand, demand.limits) / 10**9 / self._threads), 1)
        architecture = self._host.labels.get("kubernetes.io/arch")
        ratio = self._host.policy.placement.memory_per_core(need.family, architecture, demand.needs.gpu_count > 0)
        return cores * self._threads, cores * ratio // GIB * GIB if need.memory is None else need.memory

    def joinable(self, demand: Demand, current: Slice | None = None) -> Slice | None:
        """The least used shared slice that fits a demand, or the one that it is in."""
        if demand.needs.cpu_policy != "SharedSlice":
            return None
        family, cpus = (demand.needs.slice or _DEFAULT).family, self.size(demand)[0]
        fitting = [
            (piece != current, use.nanocores, piece.cpus, piece)
            for piece, use in self._uses.items()
            if (piece.shared, piece.family, len(piece.cpus) // self._threads) == (True, family, cpus // self._threads)
            and use.nanocores + _nanocores(demand, demand.limits) <= cpus * 10**9
            and use.memory + demand.memory <= piece.memory
            and (piece == current or not (piece.name in self._host.spec.disabled_slices or self._neighbours(piece)))
        ]
        return min(fitting, key=lambda entry: entry[:3])[3] if fitting else None

    def propose_one(self, request: Request, owner: Owner, current: Allocation | None) -> Part | FreeCapacity:
        demand, previous = request.demand, current.slice if current else None
        if piece := self.joinable(demand, previous):
            return {"slice": piece}
        count, memory = self.size(demand)
        if _nanocores(demand, demand.limits) > count * 10**9 or demand.memory > memory:
            return _TOO_SMALL
        # The CpuAllocator does not know of the slices that are only being counted.
        free = set(self._cpus.shared_cpus()).difference(+self._sliced_cpus)
        cpus = self._whole_cores(free, count, previous) or self._same_cpus(count, previous)
        if not cpus or len(free.difference(cpus)) < request.spare_cpus:
            return _NO_CPUS
        if self.memory + request.other_memory + memory > self._memory_limit():
            return _NO_MEMORY
        family, shared = (demand.needs.slice or _DEFAULT).family, demand.needs.cpu_policy == "SharedSlice"
        # A slice that was disabled and has ended must not hand its name, and so its ban, to the next one there.
        name = f"{family}-{cpus[0]}"
        while name in self._host.spec.disabled_slices:
            name += "-x"
        if previous is not None and not any(piece.name == previous.name for piece in self._uses):
            name = previous.name if previous.cpus[0] in cpus and previous.family == family else name
        return {"slice": Slice(name=name, cpus=format_cpu_list(cpus), memory=memory, shared=shared, family=family)}

    def audit(self, records: Sequence[tuple[str, Allocation]]) -> list[str]:
        faults = []
        for piece, use in sorted(self._uses.items(), key=lambda item: item[0].name):
            if gone := [cpu for cpu in piece.cpus if cpu not in self._cpus.total]:
                field = self._cpus.numbering_field
                faults.append(f"{field}: CPU {format_cpu_list(gone)} of the slice {piece.name} is gone or reserved")
            if twice := [cpu for cpu in piece.cpus if self._sliced_cpus[cpu] > 1 or cpu in self._cpus.used]:
                faults.append(
                    f"spec.topology: CPU {format_cpu_list(twice)} of the slice {piece.name} is allocated twice"
                )
            if not piece.shared and (others := self._neighbours(piece)):
                members = ", ".join(name for name, record in records if record.slice == piece)
                faults.append(
                    f"spec.topology.siblings: the dedicated slice {piece.name} shares a core with CPU "
                    f"{format_cpu_list(others)}, which is reserved or in use; move {members} to give it whole cores"
                )
            if use.memory > piece.memory or use.nanocores > len(piece.cpus) * 10**9 or (use.members > 1 > piece.shared):
                faults.append(f"spec.slices: the slice {piece.name} has more allocated than its size")
        return faults

    def _whole_cores(self, free: set[int], count: int, previous: Slice | None) -> list[int]:
        """Free cores with `count` CPUs in all, or none. First the `previous` ones, then those with most threads."""
        own, cpus = set(previous.cpus if previous else ()), list[int]()
        cores = filter(free.issuperset, set(map(self._cpus.core, free)))
        for core in sorted(cores, key=lambda core: (own.isdisjoint(core), -len(core), core)):
            cpus += core
            if len(cpus) >= count:
                return sorted(cpus)
        return []

    def _same_cpus(self, count: int, previous: Slice | None) -> list[int]:
        """A slice that already shares a core may stay as it is, or its memory could not change on a full node."""
        if previous is None or len(previous.cpus) != count:
            return []
        taken = any(cpu not in self._cpus.total or self._in_use(cpu) for cpu in previous.cpus)
        return [] if taken else list(previous.cpus)

    def _neighbours(self, piece: Slice) -> list[int]:
        """The threads of a slice's cores that are reserved, or that others use."""
        outside = self._cpus.with_siblings(piece.cpus).difference(piece.cpus)
        return [cpu for cpu in outside if cpu in self._cpus.reserved or self._in_use(cpu)]

    def _in_use(self, cpu: int) -> bool:
        return cpu in self._cpus.used or self._sliced_cpus[cpu] > 0

    def _memory_limit(self) -> int:
        spec = self._host.spec
        return max(spec.capacity.memory - spec.reserved_memory, 0) * self._host.policy.overcommit.memory_percent // 100
