"""What a process needs of a cluster, checked before it starts so that whatever is missing gets one clear line."""

from collections.abc import Collection, Iterable, Sequence

from trimtab.api.base import API_VERSION, Resource
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError, ClusterError

INSTALL_CRDS = "install them with `trimtab crds | kubectl apply --server-side -f -`"

Permission = tuple[str, str, Sequence[str]]  # group; resource, perhaps as `resource:name`; and verbs


def check(
    cluster: Cluster,
    models: Iterable[type[Resource]],
    permissions: Sequence[Permission] = (),
    scopes: Sequence[str | None] = (),
    writes: Collection[type[Resource]] = (),
) -> None:
    """`writes` are the kinds whose whole status the process relies on."""
    try:
        _check_crds(cluster, models)
        _check_status_fields(cluster, writes)
        for namespace in scopes:
            _check_permissions(cluster, permissions, namespace)
    except ApiError as error:
        server = cluster.configuration.host
        if error.status in (401, 403):
            raise ClusterError(
                f"{server} refuses these credentials ({error}): log in again, or pass --context"
            ) from error
        raise ClusterError(
            f"cannot reach the API server at {server} ({error}): check that it runs, and --kubeconfig and --context"
        ) from error


def _check_crds(cluster: Cluster, models: Iterable[type[Resource]]) -> None:
    group = cluster.find(f"/apis/{API_VERSION}")
    served = set() if group is None else {resource["name"] for resource in group["resources"]}
    if missing := [model.plural for model in models if model.plural not in served]:
        raise ClusterError(f"the cluster lacks Trimtab's CRDs ({', '.join(missing)}): {INSTALL_CRDS}")


def _check_status_fields(cluster: Cluster, models: Collection[type[Resource]]) -> None:
    """The CRDs of an earlier release would silently drop the newer fields, and moves would wait for them."""
    document = cluster.find(f"/openapi/v3/apis/{API_VERSION}") if models else None
    schemas = document["components"]["schemas"] if document else {}
    served = {name.rpartition(".")[2]: schema for name, schema in schemas.items() if name.startswith("dev.trimtab.")}
    missing = [
        f"{model.kind} status.{field.alias}"
        for model in models
        if model.kind in served  # The document follows a new CRD only after a moment.
        for field in type(model.model_fields["status"].default).model_fields.values()
        if field.alias not in served[model.kind]["properties"]["status"]["properties"]
    ]
    if missing:
        raise ClusterError(f"Trimtab's CRDs are older than this release (they lack {missing[0]}): {INSTALL_CRDS}")


def _check_permissions(cluster: Cluster, permissions: Sequence[Permission], namespace: str | None) -> None:
    missing = [
        f"{v} {resource}"
        for group, resource, verbs in permissions
        for v in verbs
        if not cluster.may(v, group, resource, namespace)
    ]
    if missing:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        scope = f"in the namespace {namespace}" if namespace else "in all namespaces"
        raise ClusterError(
            f"missing RBAC permissions {scope}: {', '.join(missing[:3])}{more}: "
            "bind the ClusterRole of manifests/rbac.yaml to this account"
            + ("" if namespace else ", or name its namespaces with --namespace")
        )
