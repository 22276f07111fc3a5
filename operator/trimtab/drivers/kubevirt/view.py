"""One reading of all that affects where a VMI can go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from trimtab.api.base import Json
from trimtab.drivers.kubevirt.api import CORE, KUBEVIRT, VMIMS, VMIS, Api, path
from trimtab.drivers.kubevirt.objects import POOL_LABEL, Node, Vmi, finished
from trimtab.drivers.kubevirt.pods import HOSTNAME, Pod, read_pod
from trimtab.drivers.platform import PlatformError


@dataclass(frozen=True)
class View:
    pool: str
    keeps_target: bool
    nodes: Mapping[str, Node]
    vmis: Mapping[str, Vmi]  # by workload
    vmims: Sequence[Json]
    pods: Sequence[Pod]  # of all namespaces, that use capacity on a node
    volume_terms: Mapping[tuple[str, str], list[Json]]  # node selector terms, by a claim's namespace and name
    shared_claims: frozenset[tuple[str, str]] = frozenset()  # those of them that are ReadWriteMany

    def launcher(self, vmi: Vmi) -> Pod | None:
        """A migrating VMI has two. This is the one that it runs in."""
        return self._launchers.get((vmi.namespace, vmi.uid, vmi.node))

    def unfinished(self, vmi: Vmi) -> list[Json]:
        return self._unfinished.get((vmi.namespace, vmi.name), [])

    def moved_by_pool(self, vmi: Vmi) -> bool:
        return any((m["metadata"].get("labels") or {}).get(POOL_LABEL) == self.pool for m in self.unfinished(vmi))

    @cached_property
    def hostnames(self) -> Counter[str | None]:
        return Counter(node.labels.get(HOSTNAME) for node in self.nodes.values())

    @cached_property
    def _launchers(self) -> dict[tuple[str, str | None, str | None], Pod]:
        last_wins = sorted((pod for pod in self.pods if pod.vmi_uid), key=lambda pod: not pod.ending)
        return {(pod.namespace, pod.vmi_uid, pod.node): pod for pod in last_wins}

    @cached_property
    def _unfinished(self) -> dict[tuple[str, str], list[Json]]:
        found = defaultdict(list)
        for vmim in self.vmims:
            if not finished(vmim):
                found[vmim["metadata"]["namespace"], vmim["spec"].get("vmiName", "")].append(vmim)
        return found


def requested(pods: Iterable[Pod]) -> defaultdict[str, Counter[str]]:
    """By node."""
    totals = defaultdict[str, Counter[str]](Counter)
    for pod in pods:
        totals[pod.node].update(pod.requests)
    return totals


def read_view(api: Api) -> View:
    keeps_target = api.keeps_target()
    nodes = {node.name: node for node in map(Node, api.items(path(CORE, "nodes")))}
    if not nodes:
        raise PlatformError("EmptyReply", "The cluster lists no node.")
    vmims = list(api.chosen(KUBEVIRT, VMIMS))
    vmis = {vmi.workload: vmi for vmi in map(Vmi, api.chosen(KUBEVIRT, VMIS))}
    listed = (body["metadata"] for body in api.items(path(CORE, "namespaces"), metadata_only=True))
    namespaces = {metadata["name"]: metadata.get("labels") or {} for metadata in listed}
    active = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
    pods = [read_pod(body, namespaces) for body in api.items(path(CORE, "pods"), fieldSelector=active)]
    bound = {
        (claim["namespace"], claim["name"]): volume["spec"]
        for volume in api.items(path(CORE, "persistentvolumes"))
        if (claim := volume["spec"].get("claimRef"))
        and (volume["spec"].get("nodeAffinity") or {}).get("required")
        and {"namespace", "name"} <= claim.keys()
        and volume.get("status", {}).get("phase") not in ("Released", "Failed")
    }
    volume_terms = {claim: spec["nodeAffinity"]["required"]["nodeSelectorTerms"] for claim, spec in bound.items()}
    # KubeVirt looks only at the first mode.
    shared = frozenset(claim for claim, spec in bound.items() if spec["accessModes"][0] == "ReadWriteMany")
    return View(api.pool, keeps_target, nodes, vmis, vmims, pods, volume_terms, shared)
