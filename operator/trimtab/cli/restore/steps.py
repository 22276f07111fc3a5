"""Restoring one pool: pause its operator, create its objects, restore their statuses, and resume."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from trimtab.api.base import Json
from trimtab.api.driver import Driver
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.usage_report import UsageReport
from trimtab.cli.common.terminal import warn
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.errors import ApiError
from trimtab.cluster.pause_lock import PauseLock
from trimtab.manifests import backup
from trimtab.manifests.backup import DIGEST_ANNOTATION, MANAGER, ORDER, SECRET, PoolBackup, key_of, label_of, uid_of
from trimtab.model.pool import Key
from trimtab.wording import listed

_PARALLEL, _MAX_ERRORS = 8, 10
# Strict, or CRDs that are older than the backup would drop fields without a word.
_WRITING = [("fieldManager", MANAGER), ("fieldValidation", "Strict")]
# A running driver writes these, and what it says is newer than the backup.
_RENEWED = (Driver.kind, UsageReport.kind)
_PAUSED = "no operator acts on this pool until the same command has run to its end"


class RestoreError(Exception):
    """Its arguments are lines for people."""


class PoolRestore:
    def __init__(self, cluster: Cluster, namespace: str, pool: PoolBackup) -> None:
        self._cluster, self._namespace, self._pool = cluster, namespace, pool
        self._pause_lock = PauseLock(cluster, namespace, MANAGER)
        self._stored: dict[Key, Json] = {}
        self._uids: dict[str, str] = {}
        self._digest = pool.digest()

    def run(self, dry_run: bool) -> str:
        """Return the result, as a word."""
        paused = False
        try:
            paused = self._pause_lock.is_held()
            self._read_stored()
            # What has been deleted or moved since a finished restore must not come back.
            if not paused and self._was_restored():
                return "AlreadyRestored"
            self._require_empty()
            self._warn()
            if dry_run:
                return "WouldRestore"
            self._make_namespace()
            self._pause_lock.acquire(
                lambda seconds: warn(f"{self._namespace}: its operator has {seconds} s to stop.", "Note")
            )
            paused = True
            self._read_stored()
            self._require_empty()
            for wave in self._pool.waves():
                self._for_each(self._create, wave)
            for kind in ORDER:
                self._for_each(self._complete, (b for key, b in self._pool.objects.items() if key[0] == kind))
            self._pause_lock.release()
        except (ApiError, RestoreError) as error:
            lines = error.args if isinstance(error, RestoreError) else [f"the API server: {error}"]
            raise RestoreError(*lines, *[_PAUSED] * paused) from error
        return "Restored"

    def _read_stored(self) -> None:
        self._stored = {
            (kind, body["metadata"]["name"]): body
            for kind, model in ALL_KINDS.items()
            for body in self._cluster.visible_items(model, self._namespace)
        }
        for key in (key for key in self._pool.objects if key[0] == SECRET):
            if secret := self._cluster.find(self._path(*key)):
                self._stored[key] = secret

    def _lasting_keys(self) -> list[Key]:
        """Of the stored objects, without Secrets and what a driver renews."""
        return sorted(key for key in self._stored if key[0] not in (SECRET, *_RENEWED))

    def _is_from_backup(self, key: Key) -> bool:
        return key in self._pool.objects and backup.is_copy(self._stored[key], self._pool.objects[key])

    def _was_restored(self) -> bool:
        """Raises RestoreError if it was, but from another backup. A copy without a digest may be from any."""
        copies = filter(self._is_from_backup, self._lasting_keys())
        digests = {self._stored[key]["metadata"]["annotations"].get(DIGEST_ANNOTATION, self._digest) for key in copies}
        if digests and self._digest not in digests:
            raise RestoreError(
                "the pool was restored from another backup: stop its drivers and GitOps, and delete its objects first"
            )
        return bool(digests)

    def _require_empty(self) -> None:
        """Whatever else is there may have been given the very cores and addresses that the backup records."""
        if others := [key for key in self._lasting_keys() if not self._is_from_backup(key)]:
            raise RestoreError(
                f"the pool is not empty, and has {listed(map(' '.join, others), 3)}: "
                "stop its drivers and GitOps, and delete what is not from this backup"
            )
        for key, stored in self._stored.items():
            if key[0] == SECRET and stored.get("data") != self._pool.objects[key].get("data"):
                raise RestoreError(f"Secret {key[1]}: data: the cluster has another key under this name")

    def _warn(self) -> None:
        for line in self._pool.warnings:
            warn(f"{self._namespace}: {line}")
        for name, workload in self._pool.absent_keys().items():
            with suppress(ApiError):  # Without RBAC permission to read it, the warning is due all the same.
                if self._cluster.find(self._path(SECRET, name)):
                    continue
            warn(f"{self._namespace}: the key {name} of {workload} is not in the backup, and cannot be regenerated.")

    def _make_namespace(self) -> None:
        try:
            self._cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": self._namespace}})
        except ApiError as error:
            if error.status not in (403, 409):  # A user with RBAC permissions in only one namespace cannot create it.
                raise

    def _create(self, body: Json) -> None:
        key = key_of(body)
        if key not in self._stored:
            try:
                manifest = backup.manifest(body, self._uids)
                self._stored[key] = self._cluster.request("POST", self._path(key[0]), manifest, _WRITING)
            except ApiError as error:
                if error.status != 409 or key[0] not in _RENEWED:
                    raise
                self._stored[key] = self._cluster.request("GET", self._path(*key))
        self._uids[uid_of(body)] = uid_of(self._stored[key])

    def _complete(self, body: Json) -> None:
        """The status comes last, so an object that has one is done."""
        key = key_of(body)
        stored, path = self._stored[key], self._path(*key)
        if not self._is_from_backup(key) or backup.has_status(stored):
            return
        try:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            owners = {"managedFields": backup.managed_fields(body)}
            digest = {"annotations": {DIGEST_ANNOTATION: self._digest}}
            stored = self._cluster.merge(path, {"metadata": version | owners | digest}, MANAGER)
            if status := backup.status(body, self._uids):
                self._cluster.request("PUT", f"{path}/status", stored | {"status": status}, _WRITING)
        except ApiError as error:
            if error.status not in (404, 409) or key[0] not in _RENEWED:
                raise

    def _for_each(self, step: Callable[[Json], None], bodies: Iterable[Json]) -> None:
        errors = list[str]()

        def attempt(body: Json) -> None:
            try:
                if len(errors) < _MAX_ERRORS:
                    step(body)
            except ApiError as error:
                # The server's words may quote what was sent.
                why = f"the API server answered {error.status or 'nothing'}" if body["kind"] == SECRET else error
                errors.append(f"{label_of(body)}: {why}")

        with ThreadPoolExecutor(_PARALLEL) as threads:
            list(threads.map(attempt, bodies))
        if errors:
            raise RestoreError(*sorted(errors))

    def _path(self, kind: str, name: str = "") -> str:
        if kind == SECRET:
            return f"/api/v1/namespaces/{self._namespace}/secrets/{name}".rstrip("/")
        return path_of(ALL_KINDS[kind], self._namespace, name)
