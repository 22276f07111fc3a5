"""A backup made with `kubectl get -o yaml`, and what its objects become under new uids. This does no I/O."""

import copy
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from trimtab.api.base import (
    API_VERSION,
    CREATED_ANNOTATION,
    GROUP,
    RESTORED_ANNOTATION,
    Json,
    is_name,
    is_namespace,
    value_at,
)
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import RECORDED, Migration
from trimtab.api.parsing import parse
from trimtab.api.workload import KEY_LABEL, ComputeWorkload
from trimtab.manifests.documents import InputError
from trimtab.model.pool import Key

SECRET = "Secret"
MANAGER = "trimtab-restore"
# Backups of one pool have the same uids, so only this tells them apart.
DIGEST_ANNOTATION = f"{GROUP}/backup-digest"
# A workload's status has the reservation for its move, so it is restored before the Migration's status.
ORDER = (*(kind for kind in ALL_KINDS if kind != Migration.kind), SECRET, Migration.kind)

Uids = Mapping[str, str]  # from the backup's to the cluster's

_MAX_ERRORS = 50
_METADATA_TYPES = {
    "labels": dict,
    "annotations": dict,
    "ownerReferences": list,
    "managedFields": list,
    "finalizers": list,
}


@dataclass
class PoolBackup:
    objects: dict[Key, Json] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def digest(self) -> str:
        """Without the keys, which are kept in a file of their own."""
        bodies = [self.objects[key] for key in sorted(self.objects) if key[0] != SECRET]
        return hashlib.sha256(json.dumps(bodies, sort_keys=True, default=str).encode()).hexdigest()[:16]

    def waves(self) -> list[list[Json]]:
        """The objects in an order of creation. Each refers only to uids of earlier waves."""
        waves, left = [], {uid_of(body): body for body in self.objects.values()}
        while left:
            wave = [body for body in left.values() if left.keys().isdisjoint(_references(body))]
            if not wave:
                raise InputError(f"{label_of(next(iter(left.values())))}: metadata.ownerReferences: form a cycle")
            waves.append(wave)
            for body in wave:
                del left[uid_of(body)]
        return waves

    def absent_keys(self) -> dict[str, str]:
        """The Secrets that workloads name and the backup lacks, each with its workload."""
        workloads = (parse(ComputeWorkload, b) for (kind, _), b in self.objects.items() if kind == ComputeWorkload.kind)
        names = {key.secret_name: workload.name for workload in workloads for key in workload.status.volume_keys}
        return {name: workload for name, workload in names.items() if (SECRET, name) not in self.objects}


def key_of(body: Json) -> Key:
    return body["kind"], body["metadata"]["name"]


def uid_of(body: Json) -> str:
    return str(body["metadata"]["uid"])


def label_of(body: Json) -> str:
    return " ".join(key_of(body))


def read_backup(documents: Iterable[tuple[str, Any]]) -> tuple[dict[str, PoolBackup], int]:
    """The pools by namespace, and how many objects are not Trimtab's."""
    pools, errors, foreign, uids = defaultdict[str, PoolBackup](PoolBackup), list[str](), 0, set[str]()
    for origin, body in documents:
        if not isinstance(body, dict) or not isinstance(metadata := body.get("metadata"), dict):
            errors.append(f"{origin}: is not a Kubernetes object")
        elif not _is_ours(body):
            foreign += 1
        elif problem := next(_problems(body), None):
            errors.append(f"{origin}: {body.get('kind')} {metadata.get('name', '(unnamed)')}: {problem}")
        elif key_of(body) in (pool := pools[metadata["namespace"]]).objects or uid_of(body) in uids:
            errors.append(f"{origin}: {label_of(body)}: its name or its uid is given twice")
        elif "deletionTimestamp" in metadata:
            pool.warnings.append(f"{label_of(body)} was being deleted, and is left out.")
        else:
            pool.objects[key_of(body)] = copy.deepcopy(body)
            uids.add(uid_of(body))
    if errors:
        raise InputError(*errors[:_MAX_ERRORS])
    for pool in pools.values():
        _drop_absent_owners(pool)
        _clear_recorded_conditions(pool)
        pool.warnings += _open_maintenances(pool)
        pool.waves()
    return dict(sorted(pools.items())), foreign


def manifest(body: Json, uids: Uids) -> Json:
    """What to create. A reference to an object that was deleted before the backup keeps its old uid."""
    old = body["metadata"]
    created = {CREATED_ANNOTATION: old["creationTimestamp"]} if "creationTimestamp" in old else {}
    metadata = {name: old[name] for name in ("name", "namespace", "labels", "finalizers") if name in old} | {
        "annotations": created | old.get("annotations", {}) | {RESTORED_ANNOTATION: old["uid"]},
        "ownerReferences": [owner | {"uid": uids[owner["uid"]]} for owner in old.get("ownerReferences", ())],
    }
    result = {name: copy.deepcopy(part) for name, part in body.items() if name != "status"} | {"metadata": metadata}
    _remap(result, ("spec", "workloadUID"), uids)
    return result


def managed_fields(body: Json) -> list[Json]:
    """Who owns which field. If the restore kept what it created, the next change from Git would be a conflict."""
    annotations = (CREATED_ANNOTATION, RESTORED_ANNOTATION, DIGEST_ANNOTATION)
    ours: Json = {"f:metadata": {"f:annotations": {f"f:{name}": {} for name in annotations}}}
    entry = {"manager": MANAGER, "operation": "Update", "apiVersion": body["apiVersion"], "fieldsType": "FieldsV1"}
    earlier = [e for e in body["metadata"].get("managedFields", ()) if e.get("manager") != MANAGER]
    return [*(e for e in earlier if e.get("subresource") != "status"), entry | {"fieldsV1": ours}]


def status(body: Json, uids: Uids) -> Json | None:
    """For the new object, whose generation is 1. A status that lagged behind its spec still does."""
    if not has_status(body):
        return None
    result: Json = copy.deepcopy(body["status"])
    for part in (result, *result.get("conditions", ())):
        if part.get("observedGeneration", -1) != -1:
            part["observedGeneration"] = int(part["observedGeneration"] == body["metadata"].get("generation", 1))
    _remap(result, ("lastMove", "hold", "migrationUID"), uids)
    _remap(result, ("migrations", "lastUID"), uids)
    _remap(result, ("workloadUID",), uids)
    return result


def has_status(body: Json) -> bool:
    return body.get("status") not in (None, {}, {"observedGeneration": -1})


def is_copy(stored: Json, body: Json) -> bool:
    """Whether a restore made this stored object from that one of the backup."""
    return (stored["metadata"].get("annotations") or {}).get(RESTORED_ANNOTATION) == uid_of(body)


def _is_ours(body: Json) -> bool:
    labels = body["metadata"].get("labels")
    if (body.get("apiVersion"), body.get("kind")) == ("v1", SECRET):
        return isinstance(labels, dict) and KEY_LABEL in labels
    return str(body.get("apiVersion")).startswith(f"{GROUP}/")


def _problems(body: Json) -> Iterator[str]:
    """Only what the restore itself reads. The API server validates the rest."""
    metadata = body["metadata"]
    if body.get("kind") not in ORDER or body["apiVersion"] != ("v1" if body["kind"] == SECRET else API_VERSION):
        yield f"kind: this version of Trimtab has no such kind in {body['apiVersion']}"
    if not is_name(metadata.get("name")):
        yield "metadata.name: is not the name of an object"
    if not isinstance(metadata.get("uid"), str) or not metadata["uid"]:
        yield "metadata.uid: is required; a backup comes from `kubectl get -o yaml`"
    if not is_namespace(metadata.get("namespace")):
        yield "metadata.namespace: is not the name of a namespace"
    for name, shape in _METADATA_TYPES.items():
        if not isinstance(metadata.get(name, shape()), shape):
            yield f"metadata.{name}: must be a {'list' if shape is list else 'mapping'}"
    if not all(isinstance(value_at(owner, ("uid",)), str) for owner in metadata.get("ownerReferences", ())):
        yield "metadata.ownerReferences: each needs a uid"
    for name in ("spec", "status", "data"):
        if not isinstance(body.get(name, {}), dict):
            yield f"{name}: must be a mapping"
    for path in (("status", "conditions"), ("metadata", "managedFields")):
        items = value_at(body, path)
        if items is not None and not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            yield f"{'.'.join(path)}: must be a list of mappings"


def _references(body: Json) -> list[str]:
    owners = [owner["uid"] for owner in body["metadata"].get("ownerReferences", ())]
    return [*owners, str(value_at(body, ("spec", "workloadUID")))]


def _drop_absent_owners(pool: PoolBackup) -> None:
    """The garbage collector deletes an object whose owner is missing. Losing a key's Secret loses its disk."""
    uids = set(map(uid_of, pool.objects.values()))
    for body in pool.objects.values():
        owners = body["metadata"].get("ownerReferences", [])
        body["metadata"]["ownerReferences"] = [owner for owner in owners if owner["uid"] in uids]
        pool.warnings += [
            f"{label_of(body)} loses its owner, {owner.get('kind')} {owner.get('name')}, which is not in the backup."
            for owner in owners
            if owner["uid"] not in uids
        ]


def _open_maintenances(pool: PoolBackup) -> list[str]:
    return [
        f"{label_of(body)} had not ended, and goes on where it was. If it is over, remove it from the backup."
        for (kind, _), body in pool.objects.items()
        if kind == RollingMaintenance.kind and not parse(RollingMaintenance, body).ended
    ]


def _clear_recorded_conditions(pool: PoolBackup) -> None:
    """kubectl lists workloads before Migrations. If a move ended in between, the operator must record it again."""
    reserving = {str(value_at(body, ("status", "lastMove", "hold", "migrationUID"))) for body in pool.objects.values()}
    for body in pool.objects.values():
        if uid_of(body) in reserving and (conditions := value_at(body, ("status", "conditions"))):
            body["status"]["conditions"] = [condition for condition in conditions if condition.get("type") != RECORDED]


def _remap(tree: Json, path: tuple[str, ...], uids: Uids) -> None:
    if isinstance(uid := value_at(tree, path), str) and uid in uids:
        value_at(tree, path[:-1])[path[-1]] = uids[uid]
