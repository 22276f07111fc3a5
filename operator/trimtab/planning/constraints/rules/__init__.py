"""The types of placement rule, and a pool's rules by their members."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from trimtab.api.rule import RuleType
from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.model.rules import RuleScopes
from trimtab.planning.constraints.base import ALL, Among, Group
from trimtab.planning.constraints.rules.apart import Apart
from trimtab.planning.constraints.rules.away_from import AwayFrom
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.constraints.rules.off_nodes import OffNodes
from trimtab.planning.constraints.rules.on_nodes import OnNodes
from trimtab.planning.constraints.rules.together import Together
from trimtab.planning.state.state import State

RULE_TYPES: dict[RuleType, type[Rule]] = {
    "Apart": Apart,
    "OffNodes": OffNodes,
    "OnNodes": OnNodes,
    "Together": Together,
}


class RuleSet:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.all = tuple(rules)  # by name

    @cached_property
    def of(self) -> dict[int, tuple[Rule, ...]]:
        """By member."""
        found: dict[int, tuple[Rule, ...]] = {}
        for rule in self.all:
            for member in rule.members.tolist():
                found[member] = (*found.get(member, ()), rule)
        return found

    def kind(self, workload: int) -> Hashable:
        """Workloads of one kind get the same answers from all of these rules."""
        return tuple([rule.kind(workload) for rule in self.of.get(workload, ())])

    def members(self, count: int) -> Mask:
        """(workloads,)"""
        mask = np.zeros(count, bool)
        mask[self._members] = True
        return mask

    def group_sizes(self, count: int) -> Ints:
        """(workloads,)"""
        sizes = np.ones(count, np.intp)
        sizes[self._members] = self._sizes
        return sizes

    def touching(self, workloads: Iterable[int]) -> dict[Rule, list[int]]:
        """Each rule that has some of these workloads as members, with those."""
        found: dict[Rule, list[int]] = {}
        for workload in workloads:
            for rule in self.of.get(workload, ()):
                found.setdefault(rule, []).append(workload)
        return found

    def cost(self, state: State, workloads: Iterable[int]) -> int:
        """Of the rules that these workloads are in."""
        return sum(rule.cost(state) for rule in self.touching(workloads))

    def cost_change(self, state: State, group: Group, nodes: Among = ALL) -> Ints:
        changes = (rule.cost_change(state, movers, nodes) for rule, movers in self.touching(group).items())
        return sum(changes, np.zeros(len(state.nodes.valid[nodes]), np.intp))

    def copies(
        self, state: State, group: Group, nodes: Ints, copies: Floats, lot: int, slack: int = 0
    ) -> Iterator[tuple[Floats, str]]:
        """As each rule in turn cuts them down, the narrowest first."""
        relating = (entry for entry in self.touching(group).items() if entry[0].relates)
        for rule, movers in sorted(relating, key=lambda entry: (entry[0].ties, not entry[0].by_node)):
            yield (copies := rule.copies(state, movers, nodes, copies, lot, slack)), f"rule {rule.title}"

    @cached_property
    def components(self) -> list[list[Rule]]:
        """The rules that share members, however indirectly. Both lists are in the order of `all`."""
        number, seen, found = {rule: n for n, rule in enumerate(self.all)}, set[Rule](), []
        for first in (rule for rule in self.all if rule not in seen):
            seen.add(first)
            found.append(component := [first])
            for rule in component:
                new = {other for member in rule.members.tolist() for other in self.of[member]} - seen
                seen |= new
                component += new
            component.sort(key=number.__getitem__)
        return found

    def group(self, workload: int) -> Sequence[int]:
        """A workload and all that share a rule with it, however indirectly."""
        return self._groups.get(workload) or [workload]

    def split(self, workloads: Iterable[int], places: Ints | None = None) -> list[list[int]]:
        """Into their groups, in the order of their first members. With `places`, also by the node that each is on."""
        parts: dict[tuple[int, int], list[int]] = {}
        for workload in workloads:
            key = self.group(workload)[0], 0 if places is None else places.item(workload)
            parts.setdefault(key, []).append(workload)
        return [sorted(part) for part in parts.values()]

    def around(self, workloads: Iterable[int], places: Ints) -> list[list[int]]:
        """These workloads, each with the members of its group that are on its node."""
        keys = {(self.group(workload)[0], places.item(workload)) for workload in workloads}
        heads = sorted({head for head, _ in keys})
        return self.split((w for head in heads for w in self.group(head) if (head, places.item(w)) in keys), places)

    @cached_property
    def _members(self) -> Ints:
        return np.array(list(self.of), np.intp)

    @cached_property
    def _sizes(self) -> Ints:
        return np.array([len(self.group(member)) for member in self.of], np.intp)

    @cached_property
    def _groups(self) -> dict[int, list[int]]:
        groups = (sorted({m for rule in component for m in rule.members.tolist()}) for component in self.components)
        return {member: group for group in groups for member in group}


class PoolRules:
    def __init__(self, scopes: RuleScopes) -> None:
        rules = [(AwayFrom if scope.spec.away_from else RULE_TYPES[scope.spec.type])(scope) for scope in scopes.all]
        self.every = RuleSet(rules)
        self.required = RuleSet(rule for rule in rules if rule.required)
        self.preferred = RuleSet(rule for rule in rules if not rule.required)
        # Their groups must share a domain, must share a node, and would rather share a node.
        self.ties = RuleSet(rule for rule in self.required.all if rule.ties)
        self.bundles = RuleSet(rule for rule in self.ties.all if rule.by_node)
        self.preferred_bundles = RuleSet(rule for rule in rules if rule.ties and rule.by_node)


_compiled = WeakKeyDictionary[RuleScopes, PoolRules]()


def rules_of(state: State) -> PoolRules:
    """Shared by all snapshots that have the same scopes."""
    if (rules := _compiled.get(scopes := state.snapshot.rules)) is None:
        rules = _compiled[scopes] = PoolRules(scopes)
    return rules
