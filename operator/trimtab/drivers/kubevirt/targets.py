"""Which nodes KubeVirt and the scheduler would take for a VMI's next launcher pod, going by the nodes alone."""

from collections.abc import Iterator, Mapping, Sequence

from trimtab.api.base import Json
from trimtab.drivers.kubevirt.api import TOO_OLD
from trimtab.drivers.kubevirt.objects import SCHEDULABLE, Node, Vmi, condition
from trimtab.drivers.kubevirt.pods import HOSTNAME, REQUIRED, Pod
from trimtab.drivers.kubevirt.view import View

_MODEL, _FEATURE, _VENDOR = (f"cpu-{part}.node.kubevirt.io/" for part in ("model", "feature", "vendor"))
_HOST_MODEL = "host-model-cpu.node.kubevirt.io/"
_HOST_FEATURE = "host-model-required-features.node.kubevirt.io/"
_TAKES_MODEL = "cpu-model-migration.node.kubevirt.io/"
# A node's availability says these. Were they limits too, each cordon would rewrite every workload.
_AVAILABILITY_TAINTS = {f"node.kubernetes.io/{name}" for name in ("unschedulable", "not-ready", "unreachable")}


def blocker(view: View, vmi: Vmi, pod: Pod) -> str | None:
    """Why it can go nowhere, or why nobody can tell where."""
    migratable = condition(vmi.body, "LiveMigratable")
    if not view.keeps_target:
        return TOO_OLD
    if migratable.get("status") != "True":
        why = ": ".join(filter(None, map(migratable.get, ("reason", "message")))) or "it gives no reason"
        return f"KubeVirt does not call it LiveMigratable ({why})."
    if (scheduler := pod.spec.get("schedulerName", "default-scheduler")) != "default-scheduler":
        return f"Trimtab cannot tell what its scheduler {scheduler} would accept (spec.schedulerName)."
    if any(c["whenUnsatisfiable"] == "DoNotSchedule" for c in pod.spec.get("topologySpreadConstraints") or ()):
        return "Trimtab cannot express spec.topologySpreadConstraints with DoNotSchedule. ScheduleAnyway lets it move."
    if pod.spec.get("resourceClaims"):
        return "Trimtab cannot tell which nodes can serve its spec.resourceClaims."
    if any(port.get("hostPort") for container in pod.spec["containers"] for port in container.get("ports") or ()):
        return "Trimtab cannot express its launcher pod's hostPort."
    if _model(vmi) == "host-model" and not _under(_TAKES_MODEL, _selector(view, vmi, pod)):
        return f"Its CPU is host-model, and its node has no label {_HOST_MODEL}MODEL to say which that is."
    return None


class Demands:
    def __init__(self, view: View, vmi: Vmi, pod: Pod) -> None:
        self._view, self._labels = view, _selector(view, vmi, pod)
        self._tolerations = [*(pod.spec.get("tolerations") or ()), *(vmi.spec.get("tolerations") or ())]
        self._terms = [
            ("outside its node affinity", required["nodeSelectorTerms"])
            for spec in (pod.spec, vmi.spec)
            if (required := ((spec.get("affinity") or {}).get("nodeAffinity") or {}).get(REQUIRED))
        ]
        self._terms += [
            (f"out of reach of its volume {claim}", terms)
            for claim in sorted(set(_claims(view, vmi, pod)))
            if (terms := view.volume_terms.get((vmi.namespace, claim)))
        ]

    def rejection(self, node: Node) -> str | None:
        """A phrase that follows "the node is"."""
        if HOSTNAME not in node.labels or self._view.hostnames[node.labels[HOSTNAME]] > 1:
            return f"without a label {HOSTNAME} of its own"
        if not self._labels.items() <= node.labels.items():
            return "without the label {}={}".format(*min(self._labels.items() - node.labels.items()))
        for taint in node.body["spec"].get("taints") or ():
            bars = taint["effect"] != "PreferNoSchedule" and taint["key"] not in _AVAILABILITY_TAINTS
            if bars and not any(_tolerates(toleration, taint) for toleration in self._tolerations):
                return f"tainted with {taint['key']}"
        return next((phrase for phrase, terms in self._terms if not _any_term(terms, node)), None)


def _model(vmi: Vmi) -> str:
    return vmi.cpu.get("model") or "host-model"


def _selector(view: View, vmi: Vmi, pod: Pod) -> dict[str, str]:
    """The running pod's has the labels that KubeVirt derives, but also those that only its last migration added."""
    stale, job = {HOSTNAME}, pod.labels.get("kubevirt.io/migrationJobUID")
    for vmim in (vmim for vmim in view.vmims if vmim["metadata"]["uid"] == job) if job else ():
        stale |= {key for key in vmim["spec"].get("addedNodeSelector") or () if "kubevirt.io/" not in key}
    labels = {key: value for key, value in (pod.spec.get("nodeSelector") or {}).items() if key not in stale}
    labels |= vmi.spec.get("nodeSelector") or {}
    labels.pop(SCHEDULABLE, None)
    source = view.nodes[pod.node].labels if pod.node in view.nodes else {}
    if _model(vmi) == "host-passthrough":  # The scheduler would take any node, but the guest needs the same CPU.
        labels |= _under(_HOST_MODEL, source) | _under(_HOST_FEATURE, source, _FEATURE)
    elif _model(vmi) != "host-model":
        labels[_MODEL + _model(vmi)] = "true"
    elif not _under(_TAKES_MODEL, labels):  # Later moves keep the first move's set.
        labels |= _under(_HOST_MODEL, source, _TAKES_MODEL) | _under(_HOST_FEATURE, source, _FEATURE)
    required = (f for f in vmi.cpu.get("features") or () if (f.get("policy") or "require") == "require")
    return labels | {_FEATURE + feature["name"]: "true" for feature in required} | _under(_VENDOR, source)


def _under(prefix: str, labels: Mapping[str, str], renamed: str | None = None) -> dict[str, str]:
    return {(renamed or prefix) + key[len(prefix) :]: value for key, value in labels.items() if key.startswith(prefix)}


def _claims(view: View, vmi: Vmi, pod: Pod) -> Iterator[str]:
    """Those that the next pod needs too. Hotplugged volumes are only in the VMI."""
    for volume in pod.spec.get("volumes") or ():
        # For the state of firmware and TPM, KubeVirt makes a new claim on the target, unless this one can be shared.
        if (claim := _claim(volume)) and (volume["name"] != "vm-state" or (vmi.namespace, claim) in view.shared_claims):
            yield claim
    yield from filter(None, map(_claim, vmi.spec.get("volumes") or ()))


def _claim(volume: Json) -> str | None:
    name = volume.get("persistentVolumeClaim", {}).get("claimName") or volume.get("dataVolume", {}).get("name")
    return str(name) if name else None


def _tolerates(toleration: Json, taint: Json) -> bool:
    if any(toleration.get(part) not in (None, "", taint[part]) for part in ("key", "effect")):
        return False
    operator = toleration.get("operator") or "Equal"
    return operator == "Exists" or (operator == "Equal" and toleration.get("value", "") == taint.get("value", ""))


def _any_term(terms: Sequence[Json], node: Node) -> bool:
    def matches(term: Json) -> bool:
        checks = [_meets(each, node.labels) for each in term.get("matchExpressions") or ()]
        checks += [_meets(each, {"metadata.name": node.name}) for each in term.get("matchFields") or ()]
        return bool(checks) and all(checks)

    return any(map(matches, terms))


def _meets(requirement: Json, labels: Mapping[str, str]) -> bool:
    value, values, operator = labels.get(requirement["key"]), requirement.get("values") or [], requirement["operator"]
    if operator in ("Gt", "Lt"):
        try:
            difference = int(value or "") - int(values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if operator == "Gt" else difference < 0
    outcomes = {"In": value in values, "NotIn": value not in values}
    return (outcomes | {"Exists": value is not None, "DoesNotExist": value is None}).get(operator, False)
