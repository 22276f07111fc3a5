"""No placement or move breaks a required rule. Each type of rule says how, in `rules`."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.constraints.base import Among, Constraint, Group, Quota, Reasons, first_of
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.state.purpose import Purpose
from trimtab.planning.state.state import State


class RequiredRules(Constraint):
    remedies = {Reason.RULE: "Loosen the rule, make it Preferred, or add a node that satisfies it."}

    def __init__(self, state: State, purpose: Purpose) -> None:
        super().__init__(state, purpose)
        self._rules = rules_of(state).required

    def concerns(self) -> Mask | bool:
        return self._rules.members(len(self.state.workloads))

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        touching = self._rules.touching(group).items()
        return first_of([(Reason.RULE, self._bars(rule, movers, nodes)) for rule, movers in touching])

    def reject_always(self, group: Group, nodes: Among) -> Reasons | None:
        """A group is taken to stay where it is. Its move as a whole is another search."""
        touching = self._rules.touching(group).items()
        return first_of([(Reason.RULE, self._bars(r, m, nodes) if r.ties else r.never(m, nodes)) for r, m in touching])

    def quotas(self, workloads: Ints, nodes: Ints) -> Iterable[Quota]:
        return (
            quota for rule in self._rules.touching(workloads.tolist()) for quota in rule.quotas(self.state, workloads)
        )

    def is_linear(self, movers: Group, bystanders: Group) -> bool:
        """Not if a group could move as a whole, and is more than one bundle."""
        ties = (rule for rule in self._rules.touching([*movers, *bystanders]) if rule.ties)
        return all(rule.by_node and not rule.violations(self.state) for rule in ties)

    def kind(self, workload: int) -> Hashable:
        return self._rules.kind(workload)

    def copies(self, group: Group, nodes: Ints, copies: Floats, lot: int) -> Iterator[tuple[Floats, str]]:
        return self._rules.copies(self.state, group, nodes, copies, lot)

    def most_rejected(self, nodes: Ints) -> Floats:
        most, bundled = (
            np.zeros(len(self.state.workloads)),
            rules_of(self.state).bundles.members(len(self.state.workloads)),
        )
        for rule in self._rules.all:
            most[rule.members] += rule.most_barred(self.state, nodes, bundled)
        return most

    def interferes(self, workloads: Group) -> bool:
        return any(rule.interferes(members) for rule, members in self._rules.touching(workloads).items())

    def rule_names(self, group: Group, nodes: Ints) -> Iterable[str]:
        return (
            rule.title for rule, movers in self._rules.touching(group).items() if self._bars(rule, movers, nodes).any()
        )

    def _bars(self, rule: Rule, movers: Group, nodes: Among) -> Mask:
        return (
            ~rule.allowed[nodes] if rule.ties and self.purpose.splits_groups else rule.bars(self.state, movers, nodes)
        )
