"""A pod as Kubernetes' scheduler sees it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from kubernetes.utils.quantity import parse_quantity

from trimtab.api.base import Json
from trimtab.api.selectors import LabelSelector, Requirement

HOSTNAME = "kubernetes.io/hostname"
CREATED_BY = "kubevirt.io/created-by"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def amounts(quantities: Mapping[str, object] | None) -> Counter[str]:
    """In thousandths. Kubernetes stores spellings that Trimtab refuses from people, such as memory in `m`."""
    return Counter({name: math.ceil(parse_quantity(value) * 1000) for name, value in (quantities or {}).items()})


@dataclass(frozen=True)
class Term:
    """Of a required affinity or anti-affinity between pods."""

    key: str
    selector: LabelSelector | None
    namespaces: frozenset[str]

    def matches(self, pod: "Pod") -> bool:
        return pod.namespace in self.namespaces and self.selector is not None and self.selector.matches(pod.labels)


@dataclass(frozen=True, eq=False)
class Pod:
    namespace: str
    name: str
    node: str
    labels: Mapping[str, str]
    requests: Counter[str]
    near: tuple[Term, ...]
    apart: tuple[Term, ...]
    ending: bool
    spec: Json  # empty unless it is a launcher

    @cached_property
    def vmi_uid(self) -> str | None:
        return self.labels.get(CREATED_BY) if self.spec else None


def read_pod(body: Json, namespaces: Mapping[str, Mapping[str, str]]) -> Pod:
    metadata, spec = body["metadata"], body["spec"]
    labels = metadata.get("labels") or {}

    def terms(kind: str) -> tuple[Term, ...]:
        given = ((spec.get("affinity") or {}).get(kind) or {}).get(REQUIRED) or ()
        # A launcher that came by migration still has the term that kept it off its source. It concerns no other pod.
        own = {"matchLabels": {CREATED_BY: labels.get(CREATED_BY)}}
        kept = (
            t for t in given if (kind, t.get("labelSelector"), t["topologyKey"]) != ("podAntiAffinity", own, HOSTNAME)
        )
        return tuple(_term(term, metadata["namespace"], namespaces) for term in kept)

    return Pod(
        metadata["namespace"],
        metadata["name"],
        spec.get("nodeName", ""),
        labels,
        requests_of(body),
        terms("podAffinity"),
        terms("podAntiAffinity"),
        "deletionTimestamp" in metadata,
        spec if labels.get("kubevirt.io") == "virt-launcher" else {},
    )


def requests_of(body: Json) -> Counter[str]:
    spec, status = body["spec"], body.get("status") or {}
    statuses = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
    granted = {entry["name"]: entry for entry in statuses}

    def asked(part: Json) -> Counter[str]:
        return amounts((part.get("resources") or {}).get("requests"))

    def effective(container: Json) -> Counter[str]:  # While it is resized in place, the larger size counts.
        return asked(container) | asked(granted.get(container["name"], {}))

    running, peak = Counter[str](), Counter[str]()
    for container in spec.get("initContainers") or ():
        peak |= running + effective(container)
        if container.get("restartPolicy") == "Always":  # A sidecar runs on beside all that start after it.
            running += effective(container)
    total = sum(map(effective, spec["containers"]), running) | peak
    return Counter({**total, **asked(spec), "pods": 1000}) + amounts(spec.get("overhead"))


def _term(term: Json, own: str, namespaces: Mapping[str, Mapping[str, str]]) -> Term:
    chosen, by_label = set(term.get("namespaces") or ()), _selector(term.get("namespaceSelector"))
    if by_label is not None:
        chosen |= {name for name, labels in namespaces.items() if by_label.matches(labels)}
    elif not chosen:
        chosen = {own}
    return Term(term["topologyKey"], _selector(term.get("labelSelector")), frozenset(chosen))


def _selector(given: Json | None) -> LabelSelector | None:
    if given is None:
        return None
    # Kubernetes has checked it, and allows longer ones than Trimtab's own resources do.
    expressions = tuple(
        Requirement.model_construct(key=e["key"], operator=e["operator"], values=tuple(e.get("values") or ()))
        for e in given.get("matchExpressions") or ()
    )
    return LabelSelector.model_construct(match_labels=given.get("matchLabels") or {}, match_expressions=expressions)
