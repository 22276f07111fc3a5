"""What each placement rule chooses, as arrays. The planner's constraints say what that means."""

from dataclasses import dataclass

from trimtab.api.rule import RuleSpec
from trimtab.model.arrays import Ints, Mask


def rule_title(name: str, spec: RuleSpec, value: str | None) -> str:
    """For messages about a rule, or about one value of its groupBy."""
    return name if value is None else f"{name} for {spec.group_by}={value}"


@dataclass(frozen=True, eq=False)
class RuleScope:
    """A rule with groupBy has one for each value of the label, after an empty one without a value."""

    name: str
    spec: RuleSpec
    value: str | None
    members: Ints
    away: Ints  # those of spec.awayFrom
    domain: Ints  # (nodes,) numbered after its first node; a node without the topology label is a domain of its own
    labelled: Mask  # (nodes,) those that have the topology label
    chosen: Mask  # (nodes,) those of spec.nodes

    @property
    def label(self) -> str | None:
        return None if self.value is None else f"{self.spec.group_by}={self.value}"


@dataclass(frozen=True, eq=False)
class RuleScopes:
    """The same object for as long as no rule, label or name changes."""

    all: tuple[RuleScope, ...] = ()  # by name, and then by value
