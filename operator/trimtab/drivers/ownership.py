"""Which fields of an object are the driver's, and the patch that brings those up to date.

The driver notes what it set in an annotation. A field with any other value was set by a person, and stays. Unlike
managedFields, the note survives a backup and restore.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from trimtab.api.base import GROUP, Json, Resource, value_at
from trimtab.api.crds import schema
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION, DRIVER_LABEL
from trimtab.drivers.platform import Found

SET_ANNOTATION = f"{GROUP}/set-by-driver"
# The fields of an imported spec that would otherwise pass for a person's. A driver takes them over, and removes it.
IMPORTED_ANNOTATION = f"{GROUP}/imported"

Path = tuple[str, ...]

# The platform's values of these replace whatever a person wrote.
_PLATFORM_FIELDS = {
    "ComputeNode": {"capacity", "availability", "drainRequested"},
    "ComputeWorkload": {"resources", "nodeName", "state", "mobilityNote", "pinnedCpus"},
    "PlacementRule": {"type", "workloads", "awayFrom", "nodes", "enforcement"},
}
# If a person sets the same lock as the platform, it is removed when the platform's is.
_TEMPORARY_FIELDS = {"lockedBy"}


def first_manifest(found: Found, driver: str) -> Json:
    fields = _wanted(found, driver)
    return found.manifest() | _tree(
        {("metadata", "name"): found.name} | fields | {("metadata", "annotations", SET_ANNOTATION): _note(fields)}
    )


def imported_manifest(found: Found) -> Json:
    """For people to read and apply, so it notes no more than a later driver needs."""
    platform_fields = _PLATFORM_FIELDS.get(found.model.kind)
    fields = {path: value for path, value in _leaves(found.spec) if platform_fields and path[0] not in platform_fields}
    note = {IMPORTED_ANNOTATION: _note(fields)} if fields else {}
    return replace(found, annotations={**found.annotations, **note}).manifest()


def patch_for(found: Found, stored: Json, driver: str) -> Json:
    """A merge patch, which is empty if there is nothing to change."""
    wanted, noted = _wanted(found, driver), _noted(stored)
    before = noted | _imported(stored)
    platform_fields = _PLATFORM_FIELDS.get(found.model.kind, set())
    changes, owned = dict[Path, Any](), dict[Path, Any]()
    for path in wanted.keys() | before.keys():
        field, present = path[1], value_at(stored, path)
        not_a_persons = (None, before.get(path), wanted.get(path), _default(found.model, path))
        if field in found.unsure:
            owned |= {path: before[path]} if path in before else {}
        elif field in platform_fields or present in not_a_persons:
            # A value that a person set stays theirs, even while the driver agrees with it.
            agreed = present == wanted.get(path) and present != before.get(path)
            if path in wanted and (field in platform_fields | _TEMPORARY_FIELDS or not agreed):
                owned[path] = wanted[path]
            if present != wanted.get(path):
                changes[path] = wanted.get(path)
    if value_at(stored, ("metadata", "annotations", IMPORTED_ANNOTATION)) is not None:
        changes["metadata", "annotations", IMPORTED_ANNOTATION] = None
    if owned != noted:
        changes["metadata", "annotations", SET_ANNOTATION] = _note(owned)
    patch = _tree(changes)
    for field, change in patch.get("spec", {}).items():
        # An emptied mapping goes too: to a rule, `nodes: {}` is not the same as no nodes.
        old = value_at(stored, ("spec", field))
        if isinstance(old, dict) and change == dict.fromkeys(old):
            patch["spec"][field] = None
    return patch


def driver_of(stored: Json) -> str | None:
    return (stored["metadata"].get("labels") or {}).get(DRIVER_LABEL)


def set_by_driver(stored: Json) -> Json:
    """What the driver set on an object, in the object's shape."""
    return _tree(_noted(stored))


def _default(model: type[Resource], path: Path) -> object:
    """What the API server fills in. Such a value is not a person's."""
    return value_at(_schema(model), (*(step for key in path for step in ("properties", key)), "default"))


@cache
def _schema(model: type[Resource]) -> Json:
    return schema(model)


def _wanted(found: Found, driver: str) -> dict[Path, Any]:
    metadata = {"labels": {**found.labels, DRIVER_LABEL: driver}, "annotations": found.annotations}
    # As it comes back from the API server, where a tuple is a list.
    return {path: json.loads(json.dumps(value)) for path, value in _leaves({"metadata": metadata, "spec": found.spec})}


def _note(fields: Mapping[Path, Any]) -> str:
    return json.dumps(_tree(fields), sort_keys=True, separators=(",", ":"))


def _noted(stored: Json) -> dict[Path, Any]:
    leaves = _leaves(_read_note(stored, SET_ANNOTATION))
    mine = (("metadata", "labels"), ("metadata", "annotations"))
    return {path: value for path, value in leaves if len(path) > 1 and (path[0] == "spec" or path[:2] in mine)}


def _imported(stored: Json) -> dict[Path, Any]:
    """What an import wrote. A platform's labels need no note, since their prefix tells."""
    spec = _read_note(stored, IMPORTED_ANNOTATION)
    if not spec and driver_of(stored):
        return {}
    labels = stored["metadata"].get("labels") or {}
    metadata = {
        "labels": {key: value for key, value in labels.items() if f".{GROUP}/" in key},
        "annotations": {
            DISPLAY_NAME_ANNOTATION: value_at(stored, ("metadata", "annotations", DISPLAY_NAME_ANNOTATION))
        },
    }
    explanation = {"mobilityNote": value_at(stored, ("spec", "mobilityNote"))} if spec else {}
    return dict(_leaves({"metadata": metadata, "spec": spec | explanation}))


def _read_note(stored: Json, annotation: str) -> Json:
    try:
        note = json.loads(value_at(stored, ("metadata", "annotations", annotation)) or "{}")
    except (ValueError, RecursionError):
        return {}
    return note if isinstance(note, dict) else {}


def _leaves(tree: Mapping[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, (*above, key))
        elif value is not None:
            yield (*above, key), value


def _tree(fields: Mapping[Path, Any]) -> Json:
    root: Json = {}
    for path, value in sorted(fields.items()):
        branch = root
        for key in path[:-1]:
            if not isinstance(branch.get(key), dict):
                branch[key] = {}
            branch = branch[key]
        branch[path[-1]] = value
    return root
