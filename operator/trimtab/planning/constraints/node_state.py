"""A node gets no workloads while it is unschedulable, or its load is unknown."""

from collections.abc import Hashable

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Mask
from trimtab.planning.constraints.base import ALL, Among, Constraint, Group, Reasons, first_of


class NodeState(Constraint):
    remedies = {
        Reason.INVALID_NODE: "Correct the spec of {nodes}.",
        Reason.OFFLINE: "Bring {nodes} back online.",
        Reason.DRAINING: "Set spec.state to Active on {nodes}.",
        Reason.CORDONED: "Set spec.state to Active on {nodes}.",
        Reason.MAINTENANCE: "End the maintenance of {nodes}.",
        Reason.STALE: "Check the driver that samples {nodes}: see `kubectl get drivers`.",
        Reason.UNSIZED: "Correct spec.resources of the invalid workloads on {nodes}.",
        Reason.ORPHANED_MOVE: "Wait for the move to {nodes} to end, or cancel it: see `kubectl get mig`.",
    }
    static = True

    def concerns(self) -> Mask | bool:
        return self.purpose.past_cordons and bool(self.state.nodes.cordoned.any()) and ~self.state.workloads.ordinary

    def closed(self) -> Reasons | None:
        return self._reasons(ALL, cordons=True)

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        return self._reasons(nodes, cordons=not all(map(self.kind, group)))

    def kind(self, workload: int) -> Hashable:
        """Whether it may go to a cordoned node."""
        choice = self.state.workloads.records[workload].node_choice
        return bool(choice and choice.allow_cordoned)

    def _reasons(self, among: Among, cordons: bool) -> Reasons | None:
        nodes = self.state.nodes
        checks = [
            (Reason.INVALID_NODE, ~nodes.valid & ~nodes.offline),  # One that is offline need not have a size.
            (Reason.OFFLINE, nodes.offline),
            (Reason.MAINTENANCE, nodes.closed_for_maintenance),  # also for a workload that allows cordons
            (Reason.DRAINING, nodes.draining),
            (Reason.CORDONED, nodes.cordoned & cordons),
            (Reason.MAINTENANCE, nodes.maintenance),
            (Reason.STALE, nodes.stale),
            (Reason.UNSIZED, nodes.unsized),
            (Reason.ORPHANED_MOVE, self.state.snapshot.orphaned_arrivals > 0),
        ]
        return first_of([(reason, applies[among]) for reason, applies in checks])
