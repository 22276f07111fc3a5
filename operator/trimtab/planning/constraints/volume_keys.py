"""A workload with a new encrypted volume goes nowhere until the operator may store its key."""

from collections.abc import Hashable

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Mask
from trimtab.planning.constraints.base import Among, Constraint, Group, Reasons, first_of


class VolumeKeys(Constraint):
    remedies = {Reason.KEYS: "Grant the operator RBAC permission to write Secrets: apply manifests/rbac-keys.yaml."}
    static = True

    def concerns(self) -> Mask | bool:
        return not self.state.snapshot.may_make_keys and self.state.workloads.allocating

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        return first_of([(Reason.KEYS, self.state.nodes.valid[nodes])]) if any(map(self.kind, group)) else None

    def kind(self, workload: int) -> Hashable:
        record = self.state.workloads.records[workload]
        return record.needs_new_key(record.demand)
