"""What the operator's election and the pause lock both know of a pool's Lease."""

from datetime import UTC, datetime

from trimtab.api.base import Json

LEASE_NAME = "trimtab"
ENDLESS_SECONDS = 2**31 - 1  # the duration of a pause lock


def leases_path(namespace: str | None) -> str:
    return f"/apis/coordination.k8s.io/v1{f'/namespaces/{namespace}' if namespace else ''}/leases"


def holder_of(lease: Json | None) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "") if lease else ""


def lease_time() -> str:
    """Now, with the six decimals that the API server requires in a Lease."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
