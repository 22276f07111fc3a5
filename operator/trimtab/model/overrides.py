"""Applying the policy's overrides to nodes and workloads. The pool stores the result, so nothing else has to know."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from trimtab.api.base import Override, Resource
from trimtab.api.node import ComputeNode
from trimtab.api.overrides import NodeOverride, WorkloadOverride
from trimtab.api.policy import SchedulingPolicy
from trimtab.api.selectors import LabelSelector, Selection
from trimtab.api.workload import ComputeWorkload

# A workload that an earlier entry names for another purpose would lose these unnoticed.
_SAFEGUARDS = ("priority", "approval")


class _Entry(NamedTuple):
    field: str
    names: frozenset[str]
    selector: LabelSelector | None
    values: Mapping[str, object]
    summary: str

    def matches(self, resource: Resource) -> bool:
        return resource.name in self.names or bool(self.selector and self.selector.matches(resource.metadata.labels))


class Overrides:
    def __init__(self, policy: SchedulingPolicy | None = None) -> None:
        self.entries: dict[str, list[_Entry]] = {ComputeNode.kind: [], ComputeWorkload.kind: []}
        if policy is not None:
            for kind, part in ((ComputeNode.kind, "nodes"), (ComputeWorkload.kind, "workloads")):
                for number, entry in enumerate(getattr(policy.spec.overrides, part)):
                    self.entries[kind].append(_compile(policy, f"spec.overrides.{part}[{number}]", entry))

    def applied_to(self, resource: Resource) -> Resource:
        """Any override that the resource carries already is taken off first."""
        own = resource.without_override()
        entry = next((entry for entry in self.entries.get(own.kind, ()) if entry.matches(own)), None)
        if entry is None or not entry.values or not isinstance(own, ComputeNode | ComputeWorkload):
            return own
        spec = own.spec.replace(**{k: v for k, v in entry.values.items() if k in type(own.spec).model_fields})
        shadowed = tuple(
            f"{later.field}.{name}"
            for name in _SAFEGUARDS
            if name not in entry.values
            for later in islice((e for e in self.entries[own.kind] if name in e.values and e.matches(own)), 1)
            if later.values[name] != getattr(spec, name)
        )
        return own.replace(spec=spec, override=Override(entry.field, entry.values, entry.summary, own.spec, shadowed))


def _compile(policy: SchedulingPolicy, field: str, entry: NodeOverride | WorkloadOverride) -> _Entry:
    values = {name: value for name, value in entry if value is not None and name not in Selection.model_fields}
    shown = entry.model_dump(mode="json", include=set(values), exclude_defaults=True)
    # What is left of a selector that is partly unreadable would match too much.
    selector = None if policy.is_unreadable(f"{field}.selector") else entry.selector
    return _Entry(field, frozenset(entry.names), selector, values, _flow_yaml(shown))


def _flow_yaml(values: Mapping[str, object]) -> str:
    def text(value: object) -> str:
        if isinstance(value, Mapping):
            return f"{{{_flow_yaml(value)}}}"
        return str(value).lower() if isinstance(value, bool) else str(value)

    return ", ".join(f"{name}: {text(value)}" for name, value in values.items())
