"""The RBAC permissions that the operator needs."""

from trimtab.api.base import GROUP
from trimtab.api.kinds import KINDS
from trimtab.api.migration import Migration
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.leases import LEASE_NAME
from trimtab.cluster.preflight import Permission

# manifests/rbac.yaml grants exactly these.
PERMISSIONS: list[Permission] = [
    *((GROUP, model.plural, ("get", "list", "watch")) for model in KINDS.values()),
    *((GROUP, f"{model.plural}/status", ("patch",)) for model in KINDS.values()),
    *((GROUP, model.plural, ("create", "delete")) for model in (ComputeWorkload, Migration)),
    ("coordination.k8s.io", "leases", ("create",)),
    ("coordination.k8s.io", f"leases:{LEASE_NAME}", ("get", "list", "update")),
    ("", "events", ("create",)),
]
