"""The changes that one pass wants made on the API server."""

from dataclasses import dataclass
from typing import Literal

from trimtab.api.base import Resource, Status
from trimtab.api.migration import Migration
from trimtab.api.workload import ComputeWorkload, WorkloadStatus
from trimtab.model.pool import Pool


@dataclass(frozen=True)
class Write:
    """`resource` carries the uid and resourceVersion that the decision was made on."""

    verb: Literal["create", "status", "delete"]
    resource: Resource


class Writes:
    """Collects the writes of one pass.

    Whatever takes room (a workload's status, a new Migration) goes into the pool at once, so that no later decision
    spends the same room. A Migration's phase counts only once it is confirmed, since an executor may get there first.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._writes: list[Write] = []
        self._originals: dict[str, WorkloadStatus] = {}

    def revised(self, workload: str) -> bool:
        return workload in self._originals

    def revised_workloads(self) -> list[str]:
        return list(self._originals)

    def vacated(self) -> dict[str, set[str]]:
        """For each revised workload, the nodes on which its stored status still has room, and its new one has none."""
        freed = {name: _nodes(old) - _nodes(self._pool.workloads[name].status) for name, old in self._originals.items()}
        return {name: nodes for name, nodes in freed.items() if nodes}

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

    def create(self, migration: Migration) -> None:
        self._pool.put(migration)
        self._add(Write("create", migration))

    def delete(self, resource: Resource) -> None:
        self._add(Write("delete", resource))

    def finish(self) -> list[Write]:
        for name, original in self._originals.items():
            if self._pool.workloads[name].status != original:
                self._add(Write("status", self._pool.workloads[name]))
        return self._writes

    def _add(self, write: Write) -> None:
        if write.resource.key not in self._pool.unconfirmed:
            self._pool.unconfirmed.add(write.resource.key)
            self._writes.append(write)


def _nodes(status: WorkloadStatus) -> set[str]:
    hold = status.last_move.hold if status.last_move else None
    return {node for node in (status.node_name, hold.target if hold else None) if node}
