"""Which objects each rule selects. A changed label updates only the rules that could match it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from trimtab.api.rule import PlacementRule
from trimtab.api.selectors import Selection
from trimtab.model.arrays import Ints, Mask
from trimtab.model.rules import RuleScope, RuleScopes
from trimtab.model.snapshot import Snapshot

K = TypeVar("K")

# What an object can be found by: ("", its name), each of its labels, and _ANYTHING.
IndexKey = tuple[str, str]
_ANYTHING: IndexKey = ("", "")


def _keys_of(name: str, labels: Mapping[str, str]) -> list[IndexKey]:
    return [_ANYTHING, ("", name), *labels.items()]


def _candidate_keys(selection: Selection) -> list[IndexKey]:
    """Whatever the selection selects has one of these keys."""
    anchors, selector = [("", name) for name in selection.names], selection.selector
    if selector is None:
        return anchors
    choices = [[label] for label in selector.match_labels.items()]
    choices += [[(r.key, value) for value in r.values] for r in selector.match_expressions if r.operator == "In"]
    return anchors + min(choices, key=len, default=[_ANYTHING])


class Membership:
    """The labels of one kind of object, and the selections over them, each under the name of its rule."""

    def __init__(self) -> None:
        self.version = 0  # rises with each change
        self._labels: dict[str, Mapping[str, str]] = {}
        self._objects: defaultdict[IndexKey, set[str]] = defaultdict(set)
        self._selections: dict[str, Selection] = {}
        self._rules_by_key: defaultdict[IndexKey, set[str]] = defaultdict(set)
        self._members: dict[str, list[str]] = {}

    def set_labels(self, name: str, labels: Mapping[str, str] | None) -> None:
        """None removes the object."""
        old = self._labels.get(name)
        if old == labels:
            return
        self.version += 1
        for present, state in ((False, old), (True, labels)):
            for index_key in _keys_of(name, state) if state is not None else ():
                link(self._objects, index_key, name, present)
                for rule in self._rules_by_key.get(index_key, ()):
                    self._members.pop(rule, None)
        if labels is None:
            del self._labels[name]
        else:
            self._labels[name] = labels

    def set_selection(self, rule: str, selection: Selection | None) -> None:
        self.version += 1
        self._members.pop(rule, None)
        for present, state in ((False, self._selections.pop(rule, None)), (True, selection)):
            for index_key in _candidate_keys(state) if state else ():
                link(self._rules_by_key, index_key, rule, present)
        if selection is not None:
            self._selections[rule] = selection

    def members(self, rule: str) -> list[str]:
        """Sorted."""
        if rule not in self._members:
            selection = self._selections[rule]
            named, selector = set(selection.names), selection.selector
            found = {name for index_key in _candidate_keys(selection) for name in self._objects.get(index_key, ())}
            self._members[rule] = sorted(
                name for name in found if name in named or (selector and selector.matches(self._labels[name]))
            )
        return self._members[rule]


def link(index: defaultdict[K, set[str]], key: K, value: str, present: bool) -> None:
    """Add to or remove from an index, leaving no empty entry behind."""
    if present:
        index[key].add(value)
    else:
        index[key].discard(value)
        if not index[key]:
            del index[key]


class RuleIndex:
    """The valid rules of a pool, turned into arrays again only after a rule, a label or a name has changed."""

    def __init__(self) -> None:
        self.nodes, self.workloads = Membership(), Membership()
        self._resources: dict[str, PlacementRule] = {}
        self._compiled: tuple[object, RuleScopes] = (None, RuleScopes())

    def set_rule(self, name: str, rule: PlacementRule | None) -> None:
        old, rule = self._resources.pop(name, None), None if rule is None or rule.problems() else rule
        if rule is not None:
            self._resources[name] = rule
        if (old and old.spec) != (rule and rule.spec):
            self.workloads.set_selection(name, rule.spec.workloads if rule else None)
            self.nodes.set_selection(name, rule.spec.nodes if rule else None)

    def compile(self, snapshot: Snapshot) -> RuleScopes:
        version = (self.nodes.version, self.workloads.version)
        if self._compiled[0] != version:
            topologies = {
                key: _topology(snapshot, key) for key in {r.spec.topology_key for r in self._resources.values()}
            }
            rules = tuple(
                self._compile(self._resources[name], snapshot, topologies) for name in sorted(self._resources)
            )
            self._compiled = version, RuleScopes(rules)
        return self._compiled[1]

    def _compile(
        self, rule: PlacementRule, snapshot: Snapshot, topologies: Mapping[str, tuple[Ints, Mask]]
    ) -> RuleScope:
        domain, chosen = topology = topologies[rule.spec.topology_key]
        if rule.spec.nodes is not None:
            chosen = np.zeros(len(domain), bool)
            chosen[[snapshot.nodes.index[name] for name in self.nodes.members(rule.name)]] = True
        members = np.array([snapshot.workloads.index[name] for name in self.workloads.members(rule.name)], np.intp)
        return RuleScope(rule.name, rule.spec, members, *topology, chosen)


def _topology(snapshot: Snapshot, key: str) -> tuple[Ints, Mask]:
    """Each node's domain, numbered after the domain's first node, and whether the node has the label."""
    values = [record.labels.get(key) if key else record.name for record in snapshot.nodes.records]
    first: dict[str, int] = {}
    domain = [node if value is None else first.setdefault(value, node) for node, value in enumerate(values)]
    return np.array(domain, np.intp), np.array([value is not None for value in values], bool)
