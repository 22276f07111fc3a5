"""Keeping operators out of a pool, by holding its Lease without an end. The lock outlives the process that took it."""

import time
from collections.abc import Callable

from trimtab.api.base import GROUP, Json
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.cluster.leases import ENDLESS_SECONDS, LEASE_NAME, holder_of, lease_time, leases_path

# On the Lease until the operator that it was taken from has surely stopped: that operator's lease duration.
_WAIT_ANNOTATION = f"{GROUP}/wait-seconds"


class PauseLock:
    def __init__(self, cluster: Cluster, namespace: str, holder: str) -> None:
        self._cluster, self._holder = cluster, holder
        self._leases = leases_path(namespace)
        self._path = f"{self._leases}/{LEASE_NAME}"

    def is_held(self) -> bool:
        return self._is_ours(self._read())

    def acquire(self, on_wait: Callable[[int], None], sleep: Callable[[float], None] = time.sleep) -> None:
        """Return once no operator can write any more."""
        while not self._is_ours(lease := self._read()):
            try:
                self._take(lease)
            except ApiError as error:
                if error.status != 409:  # Otherwise an operator has just renewed it.
                    raise
        if (seconds := lease["metadata"].get("annotations", {}).get(_WAIT_ANNOTATION, "")).isdecimal():
            on_wait(int(seconds))
            sleep(int(seconds))
            self._cluster.merge(self._path, {"metadata": {"annotations": {_WAIT_ANNOTATION: None}}}, self._holder)

    def release(self) -> None:
        if self._is_ours(lease := self._read()):
            spec = {"holderIdentity": "", "leaseDurationSeconds": None}
            version = {"resourceVersion": lease["metadata"]["resourceVersion"]}
            self._cluster.merge(self._path, {"metadata": version, "spec": spec}, self._holder)

    def _take(self, lease: Json) -> None:
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": ENDLESS_SECONDS, "acquireTime": lease_time()}
        if not lease:
            self._cluster.request("POST", self._leases, {"metadata": {"name": LEASE_NAME}, "spec": spec})
            return
        wait = str(lease["spec"].get("leaseDurationSeconds", "")) if holder_of(lease) else None
        metadata = {"resourceVersion": lease["metadata"]["resourceVersion"], "annotations": {_WAIT_ANNOTATION: wait}}
        self._cluster.merge(self._path, {"metadata": metadata, "spec": spec}, self._holder)

    def _is_ours(self, lease: Json) -> bool:
        return holder_of(lease) == self._holder

    def _read(self) -> Json:
        """Empty if there is no Lease."""
        return self._cluster.find(self._path) or {}
