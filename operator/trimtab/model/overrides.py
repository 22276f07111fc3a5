"""Applying the policy's overrides to nodes and workloads. The pool stores the result, so nothing else has to know."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from trimtab.api.base import Override, Resource
from trimtab.api.node import ComputeNode
from trimtab.api.overrides import NodeOverride, WorkloadOverride
from trimtab.api.policy import SchedulingPolicy
from trimtab.api.selectors import LabelSelector, Selection
from trimtab.api.workload import ComputeWorkload
from trimtab.model.names import called, folded_names

# A workload that an earlier entry names for another purpose would lose these unnoticed.
_SAFEGUARDS = ("priority", "approval")


class _Entry(NamedTuple):
    field: str
    names: frozenset[str]
    selector: LabelSelector | None
    values: Mapping[str, object]
    summary: str

    def matches(self, resource: Resource, names: set[str]) -> bool:
        """`names` are those that mean the resource."""
        return bool(names & self.names or (self.selector and self.selector.matches(resource.metadata.labels)))


class Overrides:
    def __init__(self, policy: SchedulingPolicy | None = None) -> None:
        self.entries: dict[str, list[_Entry]] = {ComputeNode.kind: [], ComputeWorkload.kind: []}
        self._spellings: dict[tuple[str, str], set[str]] = {}  # the entries' names, by kind and folded name
        if policy is not None:
            for kind, part in ((ComputeNode.kind, "nodes"), (ComputeWorkload.kind, "workloads")):
                for number, entry in enumerate(getattr(policy.spec.overrides, part)):
                    self.entries[kind].append(_compile(policy, f"spec.overrides.{part}[{number}]", entry))
                    for name in entry.names:
                        self._spellings.setdefault((kind, name.casefold()), set()).add(name)

    def names_like(self, resource: Resource) -> set[str]:
        """The entries' names that mean the resource, unless another has a better claim to them."""
        if not self._spellings:
            return set()
        return {name for each in folded_names(resource) for name in self._spellings.get((resource.kind, each), ())}

    def applied_to(self, resource: Resource, namesakes: Sequence[Resource] = ()) -> Resource:
        """Any override that the resource carries already is taken off first.

        A display name that it shares with its `namesakes` means all of them, or a clone would cost it its safeguards.
        """
        own = resource.without_override()
        names = {n for n in self.names_like(own) if any(each is own for each in called(n, [own, *namesakes]))}
        entry = next((entry for entry in self.entries.get(own.kind, ()) if entry.matches(own, names)), None)
        if entry is None or not entry.values or not isinstance(own, ComputeNode | ComputeWorkload):
            return own
        spec = own.spec.replace(**{k: v for k, v in entry.values.items() if k in type(own.spec).model_fields})
        shadowed = tuple(
            f"{later.field}.{name}"
            for name in _SAFEGUARDS
            if name not in entry.values
            for later in islice((e for e in self.entries[own.kind] if name in e.values and e.matches(own, names)), 1)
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
