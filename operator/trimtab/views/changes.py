"""What files change in a pool: its settings, its objects, and the moves that follow."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from trimtab.api.base import Json, Resource
from trimtab.api.node import ComputeNode
from trimtab.api.policy import PolicySpec
from trimtab.api.workload import ComputeWorkload
from trimtab.model.names import display_name
from trimtab.model.pool import Pool
from trimtab.planning.results import Move
from trimtab.views.lookup import of_kind
from trimtab.views.node_loads import Baseline
from trimtab.views.what_if import WhatIf, what_if

_KINDS = (
    "PlacementRule",
    "ComputeNode",
    "ComputeWorkloadSet",
    "RollingMaintenance",
    "Migration",
    "ComputeWorkload",
    "UsageReport",
)
_MODES = {
    "Paused": "the operator plans and starts no moves of its own, not even for a drain or a required rule",
    "Recommend": "moves are proposed, and each waits for approval",
    "Auto": "moves start by themselves, without approval unless a workload asks for it",
}


@dataclass(frozen=True)
class FieldChange:
    field: str
    old: Any  # None where it is not set
    new: Any


@dataclass(frozen=True)
class ObjectChange:
    kind: str
    name: str
    change: str  # added, changed or removed
    fields: tuple[FieldChange, ...]  # of one that is added or removed: those that are not at their default


@dataclass(frozen=True)
class Changes:
    settings: tuple[FieldChange, ...]
    consequences: tuple[str, ...]
    objects: tuple[ObjectChange, ...]
    new_moves: tuple[Move, ...]
    gone_moves: tuple[Move, ...]
    same_moves: int


def compare(
    stored: Pool, pool: Pool, now: float, drain: Collection[str], without: Collection[str], most_scores: int | None
) -> tuple[WhatIf, Changes]:
    """The plan for `pool`, and how it differs from the one that is stored. Both are changed."""
    settings = tuple(_differences(_settings(stored.policy), _settings(pool.policy)))
    objects = tuple(change for kind in _KINDS for change in _objects(stored, pool, kind))
    modes, before = (stored.policy.rebalancing.mode, pool.policy.rebalancing.mode), Baseline.of(stored, now)
    result = what_if(pool, now, drain, without, before, most_scores)
    without_files = what_if(stored, now, drain, without, most_scores=most_scores)
    old, new = ({(m.workload, m.source, m.target): m for m in each.plan.moves} for each in (without_files, result))
    consequences = [f"The mode changes from {modes[0]} to {modes[1]}: {_MODES[modes[1]]}."] * (modes[0] != modes[1])
    if modes[1] == "Paused" and new:
        consequences.append("None of the moves below runs while the pool is Paused.")
    new_moves, gone_moves = (tuple(a[key] for key in a if key not in b) for a, b in ((new, old), (old, new)))
    return result, Changes(settings, tuple(consequences), objects, new_moves, gone_moves, len(old.keys() & new.keys()))


def _settings(policy: PolicySpec) -> Json:
    """With the value in force for each that may be omitted."""
    rebalancing = policy.rebalancing.replace(
        threshold_percent=round(policy.rebalancing.threshold * 100),
        overload_ignores_windows=bool(policy.rebalancing.overload_ignores_windows),
    )
    migrations = policy.migrations.replace(
        drain_in_maintenance=bool(policy.migrations.drain_in_maintenance), keep_count=policy.migrations.most_moves_kept
    )
    return policy.replace(
        rebalancing=rebalancing,
        overcommit=policy.overcommit.replace(cpu_percent=policy.cpu_percent),
        migrations=migrations,
    ).model_dump(mode="json", exclude_none=True)


def _objects(stored: Pool, pool: Pool, kind: str) -> Iterator[ObjectChange]:
    """What goes along with its owner, as a set's replicas do, is not named."""
    before, after = ({each.name: each for each in of_kind(side, kind)} for side in (stored, pool))
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old and new:
            if fields := tuple(_differences(_fields(old), _fields(new))):
                yield ObjectChange(kind, name, "changed", fields)
        elif new:
            yield ObjectChange(kind, name, "added", tuple(_differences({}, _stated(new))))
        elif old and not old.metadata.owner_references:
            yield ObjectChange(kind, name, "removed", tuple(_differences(_stated(old), {})))


def _stated(resource: Resource) -> Any:
    return resource.model_dump(mode="json", include={"spec"}, exclude_defaults=True).get("spec", {})


def _fields(resource: Resource) -> Json:
    """With the policy's overrides applied, and the value in force for each field that may be omitted."""
    spec = resource.model_dump(mode="json", include={"spec"}, exclude_none=True)["spec"]
    if isinstance(resource, ComputeWorkload):
        spec = {"mobility": resource.mobility, "priority": 0, "approval": "NotRequired"} | spec
    elif isinstance(resource, ComputeNode):
        spec = {"drainRequested": False, "returnWorkloads": False} | spec
    return {**spec, "labels": resource.metadata.labels, "displayName": display_name(resource)}


def _differences(old: Any, new: Any, path: str = "") -> Iterator[FieldChange]:
    if old == new:
        return
    if all(isinstance(side, dict | None) for side in (old, new)) and (old or new):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and isinstance(old[0], dict):
        for number, (was, becomes) in enumerate(zip(old, new, strict=True)):
            yield from _differences(was, becomes, f"{path}[{number}]")
    else:
        yield FieldChange(path, old, new)
