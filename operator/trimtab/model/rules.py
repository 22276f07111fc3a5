"""What each placement rule chooses, as arrays. The planner's constraints say what that means."""

from dataclasses import dataclass

from trimtab.api.rule import RuleSpec
from trimtab.model.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class RuleScope:
    name: str
    spec: RuleSpec
    members: Ints
    domain: Ints  # (nodes,) numbered after its first node; a node without the topology label is a domain of its own
    labelled: Mask  # (nodes,) those that have the topology label
    chosen: Mask  # (nodes,) those of spec.nodes


@dataclass(frozen=True, eq=False)
class RuleScopes:
    """The same object for as long as no rule, label or name changes."""

    all: tuple[RuleScope, ...] = ()  # by name
