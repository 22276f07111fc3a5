"""Whether a pool's namespace or CRDs are being deleted. What is left of the pool is then no reason for a move."""

from trimtab.api.base import API_VERSION, Json, Resource
from trimtab.api.kinds import KINDS, OPTIONAL_KINDS
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.errors import ApiError


def teardown(cluster: Cluster, namespace: str, creatable: type[Resource], spec: Json) -> str | None:
    """What is being deleted, if anything. It needs only the RBAC permission to create an object of that kind."""
    # Discovery drops the verb `create` from a kind as soon as its CRD is being deleted.
    served = cluster.request("GET", f"/apis/{API_VERSION}")["resources"]
    alive = {resource["name"] for resource in served if "create" in resource["verbs"]}
    alive |= {model.plural for model in OPTIONAL_KINDS} - {resource["name"] for resource in served}
    if deleted := next((model.plural for model in KINDS.values() if model.plural not in alive), None):
        return f"the CRD of {deleted} is being deleted"
    probe = {"apiVersion": API_VERSION, "kind": creatable.kind, "metadata": {"name": "dry-run"}, "spec": spec}
    try:
        cluster.request("POST", path_of(creatable, namespace), probe, [("dryRun", "All")])
    except ApiError as error:
        if error.in_doubt:
            raise
        # Any other refusal, such as a quota's, is about the probe alone.
        if error.status == 403 and "because it is being terminated" in str(error):
            return f"the namespace {namespace} is being deleted"
    return None
