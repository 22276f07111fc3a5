"""The requests that the driver makes of Kubernetes and KubeVirt."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from trimtab.api.base import Json
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.drivers.platform import PlatformError

CORE, KUBEVIRT, METRICS = "/api/v1", "/apis/kubevirt.io/v1", "/apis/metrics.k8s.io/v1beta1"
VMS, VMIS, VMIMS = "virtualmachines", "virtualmachineinstances", "virtualmachineinstancemigrations"

TOO_OLD = "This KubeVirt would drop a migration's target node. Upgrade it to v1.6.0 or later."


def path(group: str, plural: str, namespace: str | None = None, name: str = "") -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{group}{scope}/{plural}" + (f"/{quote(name, safe='')}" if name else "")


def platform_error(error: ApiError, where: str) -> PlatformError:
    if error.status in (401, 403):
        return PlatformError("Forbidden", f"{error}. Bind the roles of manifests/drivers/kubevirt/cluster-rbac.yaml.")
    return PlatformError("ApiServerError", f"{where}: {error}")


class Api:
    """Its methods raise PlatformError."""

    def __init__(self, cluster: Cluster, pool: str, namespaces: Sequence[str] | None) -> None:
        """`namespaces` are those whose VMIs feed the pool. None means all."""
        self.cluster, self.pool = cluster, pool
        self._scopes: Sequence[str | None] = [None] if namespaces is None else sorted(set(namespaces))

    def serves(self, namespace: str) -> bool:
        return None in self._scopes or namespace in self._scopes

    def get(self, where: str) -> Json | None:
        try:
            return self.cluster.find(where)
        except ApiError as error:
            raise platform_error(error, where) from error

    def items(self, where: str, metadata_only: bool = False, **query: str) -> Iterator[Json]:
        try:
            for page in self.cluster.pages_at(where, metadata_only, list(query.items())):
                yield from page["items"] or ()
        except ApiError as error:
            raise platform_error(error, where) from error

    def chosen(self, group: str, plural: str, metadata_only: bool = False, **query: str) -> Iterator[Json]:
        for namespace in self._scopes:
            yield from self.items(path(group, plural, namespace), metadata_only, **query)

    def keeps_target(self) -> bool:
        """Whether a migration can name its target. The schema tells, whatever a distribution calls its version."""
        crd = self.get(path("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions", name=f"{VMIMS}.kubevirt.io"))
        if crd is None:
            raise PlatformError("NotInstalled", "The cluster lacks KubeVirt's CRDs. Check --kubeconfig and --context.")
        schemas = (v["schema"]["openAPIV3Schema"] for v in crd["spec"]["versions"] if v["name"] == "v1")
        return any(
            "addedNodeSelector" in s.get("properties", {}).get("spec", {}).get("properties", {}) for s in schemas
        )
