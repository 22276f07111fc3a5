"""From a view of the cluster to the pool's objects."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from trimtab.api.base import GROUP, Json, Resource
from trimtab.api.node import ComputeNode
from trimtab.api.quantities import format_bytes, format_units
from trimtab.api.rule import PlacementRule
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import MAX_MOBILITY_NOTE, ComputeWorkload
from trimtab.drivers.kubevirt.api import TOO_OLD, Api
from trimtab.drivers.kubevirt.neighbours import Neighbours, apart_rules
from trimtab.drivers.kubevirt.objects import SCHEDULABLE, VMI_ANNOTATION, Node, Vmi
from trimtab.drivers.kubevirt.parking import parked
from trimtab.drivers.kubevirt.pods import Pod, amounts
from trimtab.drivers.kubevirt.targets import Demands, blocker
from trimtab.drivers.kubevirt.usage import add_usage
from trimtab.drivers.kubevirt.view import View, read_view, requested
from trimtab.drivers.platform import Found, Inventory, Stored
from trimtab.wording import listed

NAMESPACE_LABEL = f"{GROUP}/namespace"

# KubeVirt's own labels are many and change with each move. Those of GitOps tools would get our objects pruned.
_NOT_COPIED = re.compile(
    r"([^/]*\.)?(kubevirt\.io|trimtab\.dev|argoproj\.io|fluxcd\.io)/.*|app\.kubernetes\.io/instance"
)


class KubeVirtReader:
    consults: Sequence[type[Resource]] = ()
    keeps: Sequence[type[Resource]] = (ComputeNode, ComputeWorkload, PlacementRule, UsageReport)

    def __init__(self, api: Api, with_usage: bool = True) -> None:
        self._api, self._with_usage = api, with_usage

    def read(self, stored: Stored, now: float) -> Inventory:
        view = read_view(self._api)
        inventory = describe(view)
        inventory.found += parked(self._api, view, stored)
        if self._with_usage:
            add_usage(inventory, self._api, view, [f.name for f in inventory.found if f.model is ComputeNode])
        return inventory


def describe(view: View) -> Inventory:
    inventory, placed = Inventory(), {name: vmi for name, vmi in sorted(view.vmis.items()) if vmi.node}
    launchers = {name: pod for name, vmi in placed.items() if (pod := view.launcher(vmi))}
    hosting = {vmi.node for vmi in placed.values()}
    nodes = [node for name, node in sorted(view.nodes.items()) if SCHEDULABLE in node.labels or name in hosting]
    rules = apart_rules(launchers)
    neighbours, unreadable = Neighbours(view.nodes, view.pods, set(launchers.values())), []
    for name, vmi in placed.items():
        try:
            inventory.found.append(_workload(view, vmi, nodes, neighbours))
        except ValueError as error:
            unreadable.append(f"{vmi.namespace}/{vmi.name} ({error})")
            inventory.kept.add((ComputeWorkload.kind, name))
            launchers.pop(name, None)  # Its pod then counts like any other pod.
    # The operator counts each workload's pod, and both pods of a move that it has admitted.
    counted = set(launchers.values())
    moving = {(vmi.namespace, vmi.uid) for name, vmi in placed.items() if name in launchers and view.moved_by_pool(vmi)}
    taken = requested(pod for pod in view.pods if pod not in counted and (pod.namespace, pod.vmi_uid) not in moving)
    names = {"cpu", "memory", "pods"}.union(*(pod.requests for pod in counted))
    # Where no pod at all is listed under a running VMI, the listing cannot be trusted to show what is free.
    incomplete = hosting - {pod.node for pod in view.pods}
    inventory.found += [_node(node, taken[node.name], names, node.name in incomplete) for node in nodes] + rules
    if unreadable:
        inventory.warn("UnreadableVMI", f"These VMIs are not kept up to date: {listed(unreadable, 3)}.")
    if not view.keeps_target:
        inventory.warn("VersionTooOld", f"Nothing is moved. {TOO_OLD}")
    if not nodes:
        inventory.complete = False
        inventory.warn("NoNodes", f"No node has the label {SCHEDULABLE}. Check that virt-handler runs.")
    return inventory


def _workload(view: View, vmi: Vmi, nodes: Sequence[Node], neighbours: Neighbours) -> Found:
    pod, unsure = view.launcher(vmi), frozenset[str]()
    spec: Json = {"nodeName": vmi.node, "state": "Running", "mobility": "Never"}
    spec["resources"] = {"cpu": str(vmi.vcpus()), "memory": format_bytes(vmi.memory())}
    lock = None if view.moved_by_pool(vmi) else vmi.lock(view.unfinished(vmi))
    if pod is None:
        lock, unsure = lock or "a missing launcher pod", frozenset({"resources", "mobility", "mobilityNote", "nodes"})
    else:
        spec["resources"] |= _counted(pod.requests)
        if block := blocker(view, vmi, pod):
            spec["mobilityNote"] = block[:MAX_MOBILITY_NOTE]
        else:
            spec |= _limits(Demands(view, vmi, pod), neighbours, pod, nodes)
    labels = _copied(vmi.body["metadata"].get("labels") or {}) | {NAMESPACE_LABEL: vmi.namespace}
    annotations = {VMI_ANNOTATION: f"{vmi.namespace}/{vmi.name}"}
    return Found(
        ComputeWorkload, vmi.workload, spec | ({"lockedBy": lock} if lock else {}), labels, annotations, unsure
    )


def _limits(demands: Demands, neighbours: Neighbours, pod: Pod, nodes: Sequence[Node]) -> Json:
    """As `except`, which leaves `only` to people. A new node is written after the workloads that it does not suit."""
    barred, among_pods = defaultdict[str, list[str]](list), neighbours.rejections(pod)
    for node in nodes:
        if phrase := demands.rejection(node) or (node.name != pod.node and among_pods(node)):
            barred[phrase].append(node.name)
    if not barred:
        return {"mobility": "Live"}
    note = "; ".join(f"{listed(names, 3)} {'are' if names[1:] else 'is'} {phrase}" for phrase, names in barred.items())
    excepted = sorted(name for names in barred.values() for name in names)
    return {
        "mobility": "Live",
        "nodes": {"except": excepted},
        "mobilityNote": f"In Kubernetes, {note}."[:MAX_MOBILITY_NOTE],
    }


def _node(node: Node, taken: Counter[str], names: Collection[str], incomplete: bool) -> Found:
    whole, allocatable = amounts(node.body["status"].get("capacity")), node.allocatable
    # Kubernetes takes huge pages out of allocatable memory, but guests live in them.
    for_guests = allocatable["memory"] + sum(n for name, n in allocatable.items() if name.startswith("hugepages-"))
    left = {name: 0 if incomplete else max(allocatable[name] - taken[name], 0) for name in names}
    spec = {
        "capacity": _size(whole["cpu"], whole["memory"]) | _counted(left),
        "reserved": _size(max(whole["cpu"] - allocatable["cpu"], 0), max(whole["memory"] - for_guests, 0)),
        "availability": node.availability,
    }
    return Found(ComputeNode, node.name, spec, _copied(node.labels), unsure=frozenset(["capacity"] * incomplete))


def _size(cpu: int, memory: int) -> Json:
    return {"cpu": f"{cpu}m" if cpu % 1000 else str(cpu // 1000), "memory": format_bytes(memory // 1000)}


def _counted(requests: Mapping[str, int]) -> Json:
    return {name if "/" in name else f"requests.{GROUP}/{name}": format_units(n) for name, n in requests.items()}


def _copied(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if not _NOT_COPIED.fullmatch(key)}
