"""What `serve` itself stores in the API server, for the operator and the drivers."""

import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from trimtab.api.base import API_VERSION, Json
from trimtab.api.crds import definition
from trimtab.api.driver import DriverMessage
from trimtab.api.kinds import ALL_KINDS
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.cluster.leases import LEASE_NAME, leases_path
from trimtab.drivers.health import Health
from trimtab.serve.config import DriverEntry

MANAGER = "trimtab-serve"


def cluster_uid(cluster: Cluster) -> str | None:
    namespace = cluster.find("/api/v1/namespaces/kube-system")
    return namespace["metadata"]["uid"] if namespace else None


def apply_crds(cluster: Cluster) -> None:
    for crd in map(definition, ALL_KINDS.values()):
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}"
        cluster.apply(path, crd, MANAGER, force=True)


def crds_are_served(cluster: Cluster) -> bool:
    group = cluster.find(f"/apis/{API_VERSION}") or {"resources": []}
    return {model.plural for model in ALL_KINDS.values()} <= {resource["name"] for resource in group["resources"]}


def ensure_namespace(cluster: Cluster, name: str) -> None:
    try:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    except ApiError as error:
        if error.status != 409:
            raise


def report_exit(cluster: Cluster, driver: DriverEntry, ending: str, output: Iterable[str]) -> None:
    """In its Driver object, since a driver that cannot start never writes that itself."""
    errors = [line.removeprefix("Error: ") for line in list(output) if line.startswith("Error: ")]
    notice = DriverMessage(reason="Exited", message=f"The driver {ending}: {'; '.join(errors) or 'see the log'}")
    Health(cluster, driver.namespace, driver.driver_name, driver.platform).show(notice, [], time.time())


def pool_leases(cluster: Cluster) -> list[Json]:
    return cluster.request("GET", leases_path(None), query=[("fieldSelector", f"metadata.name={LEASE_NAME}")])["items"]


def release_dead_leases(cluster: Cluster) -> None:
    """Release the Leases of operators that died on this machine, so that the next need not wait for them to expire."""
    with suppress(ApiError):
        for lease in pool_leases(cluster):
            if _is_dead(lease["spec"].get("holderIdentity", "")):
                namespace, version = lease["metadata"]["namespace"], lease["metadata"]["resourceVersion"]
                patch = {"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": ""}}
                cluster.merge(f"{leases_path(namespace)}/{LEASE_NAME}", patch, MANAGER)


def _is_dead(holder: str) -> bool:
    """An operator calls itself HOST_PID_RANDOM. Any other holder, such as a restore, keeps its Lease."""
    host, _, pid = holder.rpartition("_")[0].rpartition("_")
    if host != socket.gethostname() or not pid.isdecimal():
        return False
    try:
        return b"operator" not in Path("/proc", pid, "cmdline").read_bytes()
    except OSError as error:
        return isinstance(error, FileNotFoundError | ProcessLookupError)
