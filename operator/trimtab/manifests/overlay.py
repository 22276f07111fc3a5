"""What applying a manifest would make of a stored object, computed without write permission."""

import json
from typing import Any

from trimtab.api.base import Json
from trimtab.manifests.gitops import FOLDER_MANAGER, LAST_APPLIED, MANAGERS, is_tracking_label

# The field managers that apply whole manifests, and so remove what an earlier version had and this one lacks.
_APPLIERS = {"kubectl", *MANAGERS}


def applied(manifest: Json, stored: Json | None, time: str) -> Json:
    """The status and identity stay the stored ones, and so does every field that somebody else set."""
    metadata = manifest["metadata"]
    wanted = _authored(manifest)
    if stored is None:
        identity = {"name": metadata["name"], "namespace": metadata["namespace"], "creationTimestamp": time}
        return merged({"metadata": identity}, wanted)
    # A tool adds its own labels to every manifest that it applies.
    labels = {key: value for key, value in stored["metadata"].get("labels", {}).items() if is_tracking_label(key)}
    return merged(merged(_without(stored, _applied_before(stored)), {"metadata": {"labels": labels}}), wanted)


def merged(base: Any, patch: Any) -> Any:
    """A JSON merge patch: mappings merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    result = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


def _authored(body: Json) -> Json:
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    kept = {"metadata": {part: metadata[part] for part in ("labels", "annotations") if part in metadata}}
    return kept | ({"spec": body["spec"]} if "spec" in body else {})


def _applied_before(stored: Json) -> Json:
    """A tree of the fields that the last apply set. serve's folder removes only its own, and leaves kubectl's."""
    entries = stored["metadata"].get("managedFields", ())
    if any(entry.get("manager") == FOLDER_MANAGER for entry in entries):
        return _owned_only_by({FOLDER_MANAGER}, entries)
    try:
        last = json.loads(stored["metadata"]["annotations"][LAST_APPLIED])
    except (KeyError, ValueError, RecursionError):
        last = None
    return _authored(last) if isinstance(last, dict) else _owned_only_by(_APPLIERS, entries)


def _owned_only_by(managers: set[str], entries: list[Json]) -> Json:
    ours: Json = {}
    others: Json = {}
    for entry in entries:
        fields = _field_tree(entry.get("fieldsV1", {}))
        if entry.get("manager") in managers and not entry.get("subresource"):
            ours = merged(ours, fields)
        else:
            others = merged(others, fields)
    return _authored(_without(ours, others))


def _field_tree(fields: Json) -> Json:
    """Lists count as a whole. A mapping that is owned without any of its fields has nothing to remove."""
    named = {key[2:]: below for key, below in fields.items() if key.startswith("f:")}
    return {key: _field_tree(below) or ({} if below.keys() == {"."} else True) for key, below in named.items()}


def _without(tree: Json, fields: Json) -> Json:
    result = {}
    for key, value in tree.items():
        if key not in fields:
            result[key] = value
        elif isinstance(value, dict) and isinstance(fields[key], dict) and (rest := _without(value, fields[key])):
            result[key] = rest
    return result
