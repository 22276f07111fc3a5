"""Required affinity and anti-affinity between pods: the nodes that they bar now, and rules for moves in one plan."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from trimtab.api.names import generated_name
from trimtab.api.rule import PlacementRule
from trimtab.drivers.kubevirt.objects import Node
from trimtab.drivers.kubevirt.pods import Pod, Term
from trimtab.drivers.platform import Found


class Neighbours:
    def __init__(self, nodes: Mapping[str, Node], pods: Sequence[Pod], movable: Container[Pod] = ()) -> None:
        """A `movable` pod may be gone by the time of a move, so no other pod's affinity can rest on it."""
        self._nodes, self._pods, self._movable = nodes, pods, movable
        self._anti_affinities = [(term, pod) for pod in pods for term in pod.apart]

    def rejections(self, pod: Pod) -> Callable[[Node], str | None]:
        """For a copy of `pod`. The pod itself is a neighbour too, since it runs until the move is over."""
        conflicts = [(term, other) for term in pod.apart for other in self._pods if term.matches(other)]
        conflicts += [(term, other) for term, other in self._anti_affinities if term.matches(pod)]
        barred = {self._domain(term, other) for term, other in conflicts}
        keys = {term.key for term, _ in conflicts}
        partners = [
            other
            for other in (self._pods if pod.near else ())
            if (other is pod or other not in self._movable) and all(term.matches(other) for term in pod.near)
        ]
        wanted = {self._domain(term, other) for term in pod.near for other in partners}

        def rejection(node: Node) -> str | None:
            if any(key in node.labels and (key, node.labels[key]) in barred for key in keys):
                return "barred by a pod anti-affinity"
            if any(t.key not in node.labels or (t.key, node.labels[t.key]) not in wanted for t in pod.near):
                return "outside its pod affinity"
            return None

        return rejection

    def _domain(self, term: Term, pod: Pod) -> tuple[str, str | None]:
        return term.key, self._nodes[pod.node].labels.get(term.key) if pod.node in self._nodes else None


def apart_rules(launchers: Mapping[str, Pod]) -> list[Found]:
    """The rules among these workloads."""
    owners = defaultdict[tuple[str, frozenset[str]], set[str]](set)
    for name, pod in launchers.items():
        for term in pod.apart:
            owners[term.key, frozenset(other for other, its in launchers.items() if term.matches(its))].add(name)
    rules, avoided = [], defaultdict[tuple[str, frozenset[str]], set[str]](set)
    for (key, matched), owning in owners.items():
        if matched == owning:
            rules += [_rule("apart", key, owning)] if len(owning) > 1 else []
        # Two kinds that avoid each other need only one rule.
        elif matched and not owning <= avoided.get((key, matched), set()):
            avoided[key, frozenset(owning)] |= matched
    rules += [_rule("away", key, names, awayFrom={"names": sorted(away)}) for (key, names), away in avoided.items()]
    return sorted(rules, key=lambda rule: rule.name)


def _rule(prefix: str, key: str, members: Iterable[str], **more: object) -> Found:
    names = sorted(members)
    spec = {"type": "Apart", "workloads": {"names": names}, "topologyKey": key, "enforcement": "Required", **more}
    return Found(PlacementRule, generated_name(f"{prefix}-{names[0]}", key, names), spec)
