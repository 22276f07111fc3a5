"""GPUs, by whole IOMMU groups."""

from collections import Counter
from collections.abc import Sequence

from trimtab.allocation.allocator import FreeCapacity, Host, Owner, Part, Request
from trimtab.allocation.demand import Demand
from trimtab.allocation.stepwise import Stepwise
from trimtab.api.allocation import Allocation
from trimtab.api.inventory import Gpu
from trimtab.api.reasons import Reason

_NO_MODEL = FreeCapacity(0, "GPUs of that model", Reason.GPU_MODEL)
NO_GPUS = FreeCapacity(0, "GPUs", Reason.GPUS)


class GpuAllocator(Stepwise):
    def __init__(self, host: Host) -> None:
        self._gpus = host.spec.gpus
        groups: dict[object, list[Gpu]] = {}
        for gpu in sorted(self._gpus, key=lambda gpu: gpu.address):
            groups.setdefault(gpu.address if gpu.iommu_group is None else gpu.iommu_group, []).append(gpu)
        self._groups = list(groups.values())
        self.used, self._used_groups = Counter[str](), Counter[int | None]()

    def applies(self, demand: Demand) -> bool:
        return demand.needs.gpu_count > 0

    def count(self, allocation: Allocation, sign: int) -> None:
        self.used.update(dict.fromkeys(allocation.gpus, sign))
        self._used_groups.update(dict.fromkeys(allocation.iommu_groups, sign))

    def propose_one(self, request: Request, owner: Owner, current: Allocation | None) -> Part | FreeCapacity:
        need, previous = request.demand.needs.gpus, set(current.gpus) if current else set[str]()
        count, models = (need.count, need.models) if need else (0, ())
        if models and self._gpus and not any(gpu.model in models for gpu in self._gpus):
            return _NO_MODEL
        # For each number of suitable GPUs: the groups that give it with the fewest that are new, then fewest in all.
        best: dict[int, tuple[int, int, list[Gpu]]] = {0: (0, 0, [])}
        for group in self._groups:
            suitable = sum(not models or gpu.model in models for gpu in group)
            if suitable and not (self._used_groups[group[0].iommu_group] or any(self.used[g.address] for g in group)):
                new = sum(gpu.address not in previous for gpu in group)
                for reached, (added, size, chosen) in sorted(best.items(), reverse=True):
                    option, total = (added + new, size + len(group), [*chosen, *group]), min(reached + suitable, count)
                    if total not in best or option[:2] < best[total][:2]:
                        best[total] = option
        if count not in best:
            return NO_GPUS
        gpus = best[count][2]
        groups = sorted({gpu.iommu_group for gpu in gpus if gpu.iommu_group is not None})
        return {"gpus": tuple(sorted(gpu.address for gpu in gpus)), "iommu_groups": tuple(groups)}

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        total = max(len(self._gpus), 1)
        return [(1, self.used.total() / total, demand.needs.gpu_count / total)] if self.applies(demand) else []

    def audit(self, records: Sequence[tuple[str, Allocation]]) -> list[str]:
        present, faults = {gpu.address for gpu in self._gpus}, []
        for address, users in sorted((+self.used).items()):
            if users > 1 or address not in present:
                names = ", ".join(name for name, record in records if address in record.gpus)
                faults.append(
                    f"spec.gpus: {address} is {'allocated twice' if users > 1 else 'missing'}, used by {names}"
                )
        for group in self._groups:
            addresses = {gpu.address for gpu in group}
            if len(group) > 1 and len(names_ := [n for n, r in records if not addresses.isdisjoint(r.gpus)]) > 1:
                faults.append(f"spec.gpus: IOMMU group {group[0].iommu_group} is split among {', '.join(names_)}")
        return faults
