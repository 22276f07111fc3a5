"""The nodes that a workload's own spec rules out: by name, by label, and by whether they are for slices."""

from collections.abc import Hashable, Iterable

import numpy as np

from trimtab.api.needs import NodeChoice
from trimtab.api.reasons import Reason
from trimtab.model.arrays import Mask
from trimtab.planning.constraints.architecture import LABEL, Architecture
from trimtab.planning.constraints.base import Among, Constraint, Group, Reasons, first_of
from trimtab.planning.state.state import State

_OWN_REASONS = {LABEL: Reason.ARCHITECTURE, "topology.kubernetes.io/region": Reason.LOCATION}
_ANY = NodeChoice()


class Selectors(Constraint):
    remedies = {
        Reason.NOT_LISTED: "Add {nodes} to the workload's spec.nodes.only.",
        Reason.EXCLUDED: "Remove {nodes} from the workload's spec.nodes.except.",
        **Architecture.remedies,
        Reason.LOCATION: "Add a node in the workload's location.",
        Reason.REQUIRED_LABEL: "Label {nodes}, or loosen the workload's spec.nodes.require.",
        Reason.NO_SLICES: "Set spec.slices on {nodes}, or change the workload's cpuPolicy.",
        Reason.SLICES_ONLY: "Set cpuPolicy to SharedSlice or DedicatedSlice, or add a node without spec.slices.",
        Reason.SELECTOR: "Label {nodes}, or loosen the workload's spec.nodeSelector.",
    }
    static = True

    def concerns(self) -> Mask | bool:
        return bool(self.state.nodes.for_slices.any()) or ~self.state.workloads.ordinary

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        order = list(self.remedies)
        checks = sorted((check for w in group for check in self._checks(w)), key=lambda check: order.index(check[0]))
        return first_of([(reason, ~passes[nodes]) for reason, passes in checks])

    def kind(self, workload: int) -> Hashable:
        record = self.state.workloads.records[workload]
        choice = record.node_choice and record.node_choice.model_dump_json()
        return choice, *record.node_selector.items(), bool(record.demand and record.demand.needs.sliced)

    def _checks(self, workload: int) -> list[tuple[Reason, Mask]]:
        """Each with the nodes that pass it."""
        state, record = self.state, self.state.workloads.records[workload]
        choice, for_slices = record.node_choice or _ANY, state.nodes.for_slices
        sliced = record.demand and record.demand.needs.sliced
        checks = [(Reason.NO_SLICES, for_slices) if sliced else (Reason.SLICES_ONLY, ~for_slices)]
        checks += [(Reason.NOT_LISTED, self._named(choice.only))] if choice.only else []
        checks += [(Reason.EXCLUDED, ~self._named(choice.except_))] if choice.except_ else []
        for key, values in choice.require.items():
            checks.append((_OWN_REASONS.get(key, Reason.REQUIRED_LABEL), labelled(state, key, values)))
        for key, value in record.node_selector.items():
            checks.append((_OWN_REASONS.get(key, Reason.SELECTOR), labelled(state, key, (value,))))
        return checks

    def _named(self, names: Iterable[str]) -> Mask:
        mask, index = np.zeros(len(self.state.nodes), bool), self.state.nodes.index
        mask[[index[name] for name in names if name in index]] = True
        return mask


def labelled(state: State, key: str, values: tuple[str, ...]) -> Mask:
    return state.once((key, values), lambda: np.array([n.labels.get(key) in values for n in state.nodes.records], bool))
