"""Preferred rules and preferred nodes. They rank the nodes for any purpose, and bar them for some."""

from collections.abc import Hashable, Iterable

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.constraints.base import Among, Constraint, Group, Reasons, first_of
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.constraints.selectors import labelled
from trimtab.planning.state.state import State

# Added to a node's cost under every placement method. Each is large enough to outweigh a score.
_NOT_PREFERRED = 10  # It lacks a label of the workload's spec.nodes.prefer.
_GPU_NODE_WASTED = 5  # It has GPUs and the workload wants none, but would take the CPU and memory that they need.
EMPTY_NODE = 4  # The pool consolidates, and it could be switched off.


class Preferences(Constraint):
    remedies = {Reason.PREFERENCE: "Loosen the preferred rule, or the workload's spec.nodes.prefer."}

    def concerns(self) -> Mask | bool:
        purpose, workloads = self.purpose, self.state.workloads
        members = purpose.keeps_preferred_rules and rules_of(self.state).preferred.members(len(workloads))
        return purpose.keeps_gpu_nodes_free or members | (purpose.keeps_preferred_nodes and ~workloads.ordinary)

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        state, purpose, worse = self.state, self.purpose, list[Mask]()
        if purpose.keeps_preferred_rules:
            worse.append(rules_of(state).preferred.cost_change(state, group, nodes) > 0)
        if purpose.keeps_gpu_nodes_free or (purpose.keeps_preferred_nodes and any(map(self._prefers, group))):
            penalties = node_penalties(state, group)
            worse.append(penalties[nodes] > penalties[state.at[group[0]]])
        return first_of([(Reason.PREFERENCE, each) for each in worse])

    reject_always = reject  # No workload makes way for a preference.

    def kind(self, workload: int) -> Hashable:
        demand = self.state.workloads.records[workload].demand
        wants_gpus = bool(demand and demand.needs.gpu_count)
        return rules_of(self.state).preferred.kind(workload), self._prefers(workload), wants_gpus

    def rule_names(self, group: Group, nodes: Ints) -> Iterable[str]:
        touching = rules_of(self.state).preferred.touching(group).items()
        return (rule.title for rule, movers in touching if (rule.cost_change(self.state, movers, nodes) > 0).any())

    def _prefers(self, workload: int) -> Hashable:
        choice = self.state.workloads.records[workload].node_choice
        return tuple(choice.prefer.items()) if choice else ()


def node_penalties(state: State, group: Group) -> Floats:
    """(nodes,): for lacking preferred labels, and for having GPUs that none of these workloads wants."""
    records = [state.workloads.records[workload] for workload in group]
    wants_gpus = any(record.demand and record.demand.needs.gpu_count for record in records)
    penalties = _GPU_NODE_WASTED * (state.nodes.gpus > 0) * (not wants_gpus) + 0.0
    for prefer in (record.node_choice.prefer for record in records if record.node_choice and record.node_choice.prefer):
        penalties += _NOT_PREFERRED * ~np.logical_and.reduce([labelled(state, *label) for label in prefer.items()])
    return penalties
