"""Apply the folder of manifests when it changes, and prune what has left it."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from trimtab.api.base import API_VERSION, Json
from trimtab.api.kinds import ALL_KINDS
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.errors import ApiError
from trimtab.drivers.ownership import set_by_driver
from trimtab.manifests.gitops import FOLDER_MANAGER
from trimtab.serve import bootstrap
from trimtab.serve.errors import ProblemLog
from trimtab.serve.manifest_folder import NAMESPACE, Contents, Listing, ObjectKey, list_folder, read_folder

logger = logging.getLogger(__name__)

# For how long the folder must have been unchanged. A checkout removes files before it writes their successors.
APPLY_AFTER_SECONDS, PRUNE_AFTER_SECONDS = 0.5, 5
RETRY_SECONDS, RECHECK_SECONDS = 10, 60


class Applier:
    def __init__(self, root: Path) -> None:
        self._root, self._log = root, ProblemLog(logger)
        self._listing: Listing | None = None
        self._contents: Contents | None = None
        self._applied: dict[ObjectKey, Json] = {}
        self._driver_uids: dict[ObjectKey, str] = {}  # of the applied objects that a driver manages
        self._changed, self._due = -math.inf, math.inf

    @property
    def has_read(self) -> bool:
        return self._contents is not None

    def step(self, cluster: Cluster, now: float) -> None:
        """Raises ApiError if the API server is unreachable, and goes on at the next call."""
        if (listing := list_folder(self._root)) != self._listing:
            self._listing, self._contents, self._changed, self._due = listing, None, now, now + APPLY_AFTER_SECONDS
        if now < self._due:
            return
        contents = self._contents or read_folder(listing)
        if list_folder(self._root) != listing:
            return
        self._forget_recreated(cluster)
        refused = self._apply_changes(cluster, contents)
        problems, self._contents = contents.problems + refused, contents
        if problems:
            problems.append(f"Nothing is pruned until all of {self._root} can be applied.")
        elif now < self._changed + PRUNE_AFTER_SECONDS:
            self._due = self._changed + PRUNE_AFTER_SECONDS
            self._log.show([])
            return
        else:
            problems = refused = self._prune(cluster, contents, bool(listing.files))
        self._log.show(problems)
        # A manifest may add to an object that a driver has yet to make.
        self._due = now + RETRY_SECONDS if refused else now + RECHECK_SECONDS if self._driver_uids else math.inf

    def _forget_recreated(self, cluster: Cluster) -> None:
        """A driver deletes the object of a missing guest, and creates it again without the manifest's fields."""
        self._driver_uids = {key: uid for key, uid in self._driver_uids.items() if key in self._applied}
        for key, metadata in _stored(cluster, {key.kind for key in self._driver_uids}):
            if self._driver_uids.get(key) not in (None, metadata["uid"]):
                del self._applied[key]

    def _apply_changes(self, cluster: Cluster, contents: Contents) -> list[str]:
        """Unchanged objects are left alone, so that an edit to one does not undo `trimtab drain` on another."""
        problems, namespaces = [], {""}
        self._applied = {key: body for key, body in self._applied.items() if key in contents.objects}
        for key, (origin, body) in sorted(contents.objects.items(), key=lambda item: _rank(item[0])):
            if self._applied.get(key) == body:
                continue
            try:
                if key.namespace not in namespaces:
                    bootstrap.ensure_namespace(cluster, key.namespace)
                    namespaces.add(key.namespace)
                stored = cluster.apply(_path(key), body, FOLDER_MANAGER, force=True)
            except ApiError as error:
                if error.in_doubt and error.status != 500:  # which is the answer to a field that the schema lacks
                    raise
                problems.append(f"{origin}: {key}: {_reason(error)}")
            else:
                self._applied[key] = body
                self._driver_uids.pop(key, None)
                if set_by_driver(stored):
                    self._driver_uids[key] = stored["metadata"]["uid"]
                logger.info("Applied %s from %s.", key, origin)
        return problems

    def _prune(self, cluster: Cluster, contents: Contents, has_files: bool) -> list[str]:
        gone = {key: metadata for key, metadata in _inventory(cluster).items() if key not in contents.objects}
        if gone and not has_files:  # as a mount point is before the mount
            return [
                f"{self._root} contains no manifest, so nothing is pruned. To prune all, add one with only a comment."
            ]
        problems = []
        for key, metadata in gone.items():
            try:
                if drivers_fields := set_by_driver({"metadata": metadata}):
                    _release(cluster, key, drivers_fields, metadata["resourceVersion"])
                    logger.info("Removed the folder's fields from %s, which a driver manages.", key)
                else:
                    cluster.request("DELETE", _path(key), {"preconditions": {"uid": metadata["uid"]}})
                    logger.info("Pruned %s, which is no longer in %s.", key, self._root)
            except ApiError as error:
                if error.in_doubt:
                    raise
                if error.status != 404:
                    problems.append(f"{key} is no longer in {self._root}, but cannot be pruned: {_reason(error)}")
        return problems


def _inventory(cluster: Cluster) -> dict[ObjectKey, Json]:
    """What the folder has applied. That is stored with the objects, so a crash cannot separate the two.

    Namespaces are not in it: deleting one would take along all that others have put there.
    """
    return {
        key: metadata
        for key, metadata in _stored(cluster, ALL_KINDS)
        if any(entry["manager"] == FOLDER_MANAGER for entry in metadata.get("managedFields", ()))
    }


def _stored(cluster: Cluster, kinds: Iterable[str]) -> Iterator[tuple[ObjectKey, Json]]:
    for kind in kinds:
        for page in cluster.pages(ALL_KINDS[kind], None, metadata_only=True):
            for metadata in (item["metadata"] for item in page["items"] or ()):
                yield ObjectKey(kind, metadata["namespace"], metadata["name"]), metadata


def _release(cluster: Cluster, key: ObjectKey, keep: Json, version: str) -> None:
    """Remove the folder's fields, except `keep`. Those get a second manager first: a driver that took over an imported
    object has never had to write them, so they may be the folder's alone."""
    nothing: Json = {"apiVersion": API_VERSION, "kind": key.kind, "metadata": {"name": key.name}}
    metadata = keep.get("metadata", {}) | {"name": key.name, "resourceVersion": version}
    cluster.apply(_path(key), nothing | keep | {"metadata": metadata}, bootstrap.MANAGER)
    cluster.apply(_path(key), nothing, FOLDER_MANAGER)


def _rank(key: ObjectKey) -> int:
    """Rules come before the workloads that they bind, and those before what may start moves."""
    ranks = {NAMESPACE: 0, "PlacementRule": 1, "ComputeNode": 2, "SchedulingPolicy": 4, "RollingMaintenance": 5}
    return ranks.get(key.kind, 3)


def _path(key: ObjectKey) -> str:
    if key.kind == NAMESPACE:
        return f"/api/v1/namespaces/{key.name}"
    return path_of(ALL_KINDS[key.kind], key.namespace, key.name)


def _reason(error: ApiError) -> str:
    text = str(error).removeprefix(f"{error.status} ")
    return text.partition("): ")[2] if text.startswith("failed to create typed patch") else text
