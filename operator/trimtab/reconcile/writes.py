"""The changes that one pass wants made on the API server."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from trimtab.api.allocation import Allocation
from trimtab.api.base import Resource, Status
from trimtab.api.workload import ComputeWorkload, WorkloadStatus
from trimtab.model.pool import Pool


@dataclass(frozen=True)
class Write:
    """`resource` carries the uid and resourceVersion that the decision was made on."""

    verb: Literal["create", "status", "delete"]
    resource: Resource


class Vacated(NamedTuple):
    nodes: set[str]
    allocations: list[Allocation]


class Writes:
    """Collects the writes of one pass.

    Whatever uses capacity (a workload's status, a new object) goes into the pool at once, so that no later decision
    uses it again. A Migration's phase counts only once it is confirmed, since an executor may get there first.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._writes: list[Write] = []
        self._originals: dict[str, WorkloadStatus] = {}

    def revised(self, workload: str) -> bool:
        return workload in self._originals

    def pending(self, workload: str) -> bool:
        """Whether the pool shows a status for it that may not be stored."""
        return self.revised(workload) or (ComputeWorkload.kind, workload) in self._pool.unconfirmed

    def revised_workloads(self) -> list[str]:
        return list(self._originals)

    def vacated(self) -> dict[str, Vacated]:
        """For each revised workload, the nodes and allocations that its stored status has and its new one does not."""
        freed = {}
        for name, stored in self._originals.items():
            (nodes, records), (kept_nodes, kept) = _occupied(stored), _occupied(self._pool.workloads[name].status)
            if any(vacated := Vacated(nodes - kept_nodes, [record for record in records if record not in kept])):
                freed[name] = vacated
        return freed

    def revise(self, workload: ComputeWorkload, status: WorkloadStatus) -> ComputeWorkload:
        """Change a workload's status. Several changes in one pass become one write."""
        if status == workload.status:
            return workload
        self._originals.setdefault(workload.name, workload.status)
        revised = workload.replace(status=status)
        self._pool.put(revised)
        return revised

    def set_status(self, resource: Resource, status: Status) -> None:
        if status != resource.status:
            self._add(Write("status", resource.replace(status=status)))

    def create(self, resource: Resource) -> None:
        self._pool.put(resource)
        self._add(Write("create", resource))

    def delete(self, resource: Resource) -> None:
        if resource.kind == ComputeWorkload.kind and resource.name in self._originals:
            self._pool.put(resource.replace(status=self._originals.pop(resource.name)))  # One write for each object.
        self._add(Write("delete", resource))

    def finish(self) -> list[Write]:
        for name, original in self._originals.items():
            if self._pool.workloads[name].status != original:
                self._add(Write("status", self._pool.workloads[name]))
        return self._writes

    def _add(self, write: Write) -> None:
        if write.resource.key not in self._pool.unconfirmed:
            self._pool.unconfirmed.add(write.resource.key)
            self._writes.append(Write(write.verb, write.resource.without_override()))


def _occupied(status: WorkloadStatus) -> Vacated:
    reservation = status.last_move.hold if status.last_move else None
    nodes, records = (
        (status.node_name, reservation.target if reservation else None),
        (status.allocation, reservation and reservation.allocation),
    )
    return Vacated({node for node in nodes if node}, [record for record in records if record])
