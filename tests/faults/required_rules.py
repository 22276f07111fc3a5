"""Judges each placement and each reservation for a move by the required rules. It imports nothing of Trimtab.

A rule may be broken from its creation, and a write may have been decided before the operator saw the rule. So a
decision is judged only by the rules whose status was written before its inputs: the workload's previous version, and
the Migration's creation.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

NEVER = float("inf")


@dataclass
class _Known:
    body: dict
    created: int
    written: int
    since: float  # A workload has been where it is, or the operator has known of another object, since this version.


def decisions_judged(history):
    """By rule type. A run that judged none has shown nothing."""
    pools = defaultdict(RequiredRules)
    for event in history:
        if event["kind"] in ("ComputeNode", "ComputeWorkload", "Migration", "PlacementRule"):
            pools[event["object"]["metadata"]["namespace"]].after(event)
    return sum((pool.judged for pool in pools.values()), Counter())


def _reservation(workload):
    return workload.get("status", {}).get("lastMove", {}).get("hold") or {}


def _places(workload):
    return workload.get("status", {}).get("nodeName"), _reservation(workload).get("target")


def _selects(selection, name, labels):
    selector = selection.get("selector")
    assert not (selector or {}).get("matchExpressions"), "only matchLabels are understood"
    by_labels = selector is not None and selector.get("matchLabels", {}).items() <= labels.items()
    return by_labels or name in selection.get("names", ())


class RequiredRules:
    def __init__(self):
        self.judged = Counter()
        self._objects, self._node_labels, self._bundles = defaultdict(dict), defaultdict(dict), defaultdict(set)

    def after(self, event):
        """A message for each rule that this write breaks."""
        kind, body, version = event["kind"], event["object"], event["version"]
        name, objects = body["metadata"]["name"], self._objects[kind]
        old = objects.pop(name, None)
        if event["type"] == "DELETED":
            return []
        if kind == "ComputeWorkload":
            since = old.since if old and _places(old.body) == _places(body) else version
        elif body.get("status", {}).get("observedGeneration") == body["metadata"].get("generation", 1):
            since = min(old.since if old else NEVER, version)
        else:
            since = NEVER
        objects[name] = _Known(body, old.created if old else version, version, since)
        if kind == "ComputeNode":
            self._node_labels[name] = body["metadata"].get("labels", {})
        elif kind == "Migration" and "bundle" in body["spec"]:
            self._bundles[body["spec"]["bundle"]].add(body["spec"]["workload"])
        elif kind == "ComputeWorkload" and old and since == version:
            return list(self._judge(name, old, body))
        return []

    def _judge(self, name, old, body):
        (was_on, _), (node, target), reservation = _places(old.body), _places(body), _reservation(body)
        migration = self._objects["Migration"].get(reservation.get("migrationName"))
        if node and not was_on and not body["spec"].get("nodeName"):
            target, inputs, bundle = node, old.written, ()
        elif migration and migration.body.get("status", {}).get("phase", "Proposed") == "Proposed":
            inputs, bundle = max(old.written, migration.created), self._bundles[migration.body["spec"].get("bundle")]
        else:
            return
        for rule_name, rule in self._objects["PlacementRule"].items():
            spec = rule.body["spec"]
            if rule.since > inputs or spec.get("enforcement", "Required") != "Required":
                continue
            others = {
                other: known
                for other, known in self._objects["ComputeWorkload"].items()
                if _selects(spec["workloads"], other, known.body["metadata"].get("labels", {}))
            }
            if others.pop(name, None):
                self.judged[spec["type"]] += 1
                if self._breaks(spec, was_on, target, others, bundle, inputs):
                    yield f"{name} is given {target} against the {spec['type']} rule {rule_name}"

    def _breaks(self, spec, source, target, others, bundle, inputs):
        def domain(node):
            return self._node_labels[node].get(spec["topologyKey"]) if spec.get("topologyKey") else node

        if spec["type"] in ("OnNodes", "OffNodes"):
            return _selects(spec["nodes"], target, self._node_labels[target]) != (spec["type"] == "OnNodes")
        if domain(target) is None:
            return True
        if source and domain(source) == domain(target):
            return False
        if spec["type"] == "Apart":
            there = (o for o in others.values() if domain(target) in map(domain, filter(None, _places(o.body))))
            return sum(1 for _ in there) >= spec.get("maxPerDomain", 1)
        # Together binds a group that was whole, and at rest on nodes that exist, when the decision was made.
        placed = {name: _places(other.body) for name, other in others.items() if any(_places(other.body))}
        nodes = self._objects["ComputeNode"]
        at_rest = all(
            not going and others[name].since <= inputs and node in nodes and nodes[node].since <= inputs
            for name, (node, going) in placed.items()
        )
        domains = {domain(node) for node, _ in [*placed.values(), (source, None)] if node}
        return at_rest and len(domains) == 1 and domain(target) not in domains and bool(placed.keys() - set(bundle))
