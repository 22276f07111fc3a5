"""The keys of encrypted volumes, in Secrets. A key is made here, sent once, and never read, logged or kept."""

import asyncio
import base64
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from trimtab.api.base import API_VERSION, GROUP, Json, Resource
from trimtab.api.workload import KEY_LABEL, ComputeWorkload
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.controller.threads import Call
from trimtab.model.pool import Pool

logger = logging.getLogger(__name__)

_KEY_BYTES, _IV_BYTES = 32, 12
_CHECK_SECONDS = 5


def _path(namespace: str, name: str = "") -> str:
    return f"/api/v1/namespaces/{namespace}/secrets" + (f"/{name}" if name else "")


def _owners(workload: ComputeWorkload) -> list[Json]:
    """Losing a key loses its disk, so it goes with its workload only on request."""
    owner = {"apiVersion": API_VERSION, "kind": workload.kind, "name": workload.name, "uid": workload.metadata.uid}
    return [owner] if workload.spec.key_retention == "Delete" else []


def _secret(workload: ComputeWorkload, volume: str, name: str) -> Json:
    data = {
        "algorithm": b"aes-256-gcm",
        "key": secrets.token_bytes(_KEY_BYTES),
        "iv": secrets.token_bytes(_IV_BYTES),
        "associatedData": f"{workload.name}/{volume}".encode(),
    }
    metadata = {
        "name": name,
        "labels": {KEY_LABEL: volume},
        "annotations": {f"{GROUP}/workload": workload.name},
        "ownerReferences": _owners(workload),
    }
    return {"metadata": metadata, "immutable": True, "data": {k: base64.b64encode(v).decode() for k, v in data.items()}}


@contextmanager
def keys_made_for(cluster: Cluster, before: Resource | None, after: Resource) -> Iterator[None]:
    """Make the keys that a status is the first to record, around the write of that status.

    The Secret comes first, under a fixed name, so a crash in between finds it again. If the write is refused, the keys
    that this very call made are removed. One that was there already is left, since an earlier try may have landed.
    """
    made = []
    try:
        if isinstance(after, ComputeWorkload):
            recorded = before.status.volume_keys if isinstance(before, ComputeWorkload) else ()
            for key in (key for key in after.status.volume_keys if key not in recorded):
                try:
                    cluster.request(
                        "POST", _path(after.metadata.namespace), _secret(after, key.volume, key.secret_name)
                    )
                    made.append(key.secret_name)
                except ApiError as error:
                    if error.status != 409:  # The server's words may quote what was sent, so they are not passed on.
                        status = 403 if error.status == 404 else error.status
                        raise ApiError(status, f"{error.status} on making the Secret {key.secret_name}") from None
        yield
    except ApiError as error:
        for name in () if error.in_doubt else made:
            with suppress(ApiError):
                cluster.request("DELETE", _path(after.metadata.namespace, name))
        raise


class SecretController:
    """Tells a pool whether keys can be made, and which recorded ones are missing. It reads only Secrets' metadata."""

    def __init__(self, cluster: Cluster, call: Call, pool: Pool, on_change: Callable[[], None]) -> None:
        self._cluster, self._call, self._pool, self._on_change = cluster, call, pool, on_change
        self.needed = asyncio.Event()
        pool.keys.reset()

    async def run(self) -> None:
        pool = self._pool
        while True:
            await self.needed.wait()
            if not pool.keys.users:
                self.needed.clear()
                continue
            # Only keys that are recorded before the listing begins can be missed in it.
            workloads = [w for n in pool.keys.users if (w := pool.workloads.get(n)) and w.key not in pool.unconfirmed]
            try:
                allowed, missing = await self._call(self._inspect, workloads)
                skipped = pool.keys.users - {workload.name for workload in workloads if allowed}
                pool.keys.update(allowed, missing | {n: key for n, key in pool.keys.missing.items() if n in skipped})
                self._on_change()
            except ApiError as error:
                logger.debug("%s: the volume keys were not checked: %s", pool.namespace, error)
                await asyncio.sleep(error.retry_after - _CHECK_SECONDS)
            await asyncio.sleep(_CHECK_SECONDS)

    def _inspect(self, workloads: list[ComputeWorkload]) -> tuple[bool, dict[str, str]]:
        """Whether keys can be made, and for each workload that lacks one, its name. Runs on a worker thread."""
        cluster, namespace, missing = self._cluster, self._pool.namespace, dict[str, str]()
        if not cluster.may("create", "", "secrets", namespace):
            return False, missing
        pages = cluster.pages_at(_path(namespace), metadata_only=True, query=[("labelSelector", KEY_LABEL)])
        try:
            found = {item["metadata"]["name"]: item["metadata"] for page in pages for item in page["items"] or ()}
        except ApiError as error:
            if error.status != 403:
                raise
            return False, missing
        for workload in workloads:
            for key in workload.status.volume_keys:
                if (metadata := found.get(key.secret_name)) is None:
                    record = workload.status.allocation
                    in_use = any(v.name == key.volume for v in (record.volumes if record else workload.spec.volumes))
                    missing.update({workload.name: key.secret_name} if in_use else {})
                elif metadata.get("ownerReferences", []) != (owners := _owners(workload)):
                    patch = {"metadata": {"ownerReferences": owners or None}}
                    with suppress(ApiError):
                        cluster.request(
                            "PATCH", _path(namespace, key.secret_name), patch, None, "application/merge-patch+json"
                        )
        return True, missing
