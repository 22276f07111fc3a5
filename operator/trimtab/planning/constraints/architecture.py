"""A workload moves only between nodes of one architecture, where both have the label."""

from collections.abc import Hashable

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Ints, Mask
from trimtab.planning.constraints.base import Among, Constraint, Group, Reasons, first_of

LABEL = "kubernetes.io/arch"
_UNKNOWN = 0


class Architecture(Constraint):
    remedies = {Reason.ARCHITECTURE: "Add a node of the workload's architecture."}
    static = True

    def concerns(self) -> Mask | bool:
        return self.purpose.is_move and bool(self._architectures().max() > 1)

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        theirs = self._architectures()[:-1][nodes]
        own = {self.kind(workload) for workload in group} - {_UNKNOWN}
        return first_of([(Reason.ARCHITECTURE, (theirs != each) & (theirs != _UNKNOWN)) for each in own])

    def kind(self, workload: int) -> Hashable:
        return self._architectures().item(self.state.origin[workload])

    def _architectures(self) -> Ints:
        """A number for each node's, and a last entry for NOWHERE."""

        def number() -> Ints:
            numbers: dict[str | None, int] = {None: _UNKNOWN}
            labels = [*(record.labels.get(LABEL) for record in self.state.nodes.records), None]
            return np.array([numbers.setdefault(label, len(numbers)) for label in labels])

        return self.state.once(LABEL, number)
