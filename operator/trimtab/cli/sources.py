"""Where a command gets its pools: from files, or from the cluster."""

from collections.abc import Sequence
from pathlib import Path

from trimtab.api.kinds import KINDS
from trimtab.api.parsing import parse
from trimtab.cli.terminal import Failure
from trimtab.manifests.documents import InputError
from trimtab.manifests.loading import Manifests, load
from trimtab.model.pool import Pool


def from_files(paths: Sequence[str], namespace: str) -> Manifests:
    try:
        return load(paths, namespace)
    except InputError as error:
        raise Failure(*error.lines) from error


def from_cluster(kubeconfig: Path | None, context: str | None, namespace: str | None, everywhere: bool) -> list[Pool]:
    from trimtab.cluster.client import ApiError, Cluster, ClusterError, context_namespace, load_configuration

    try:
        cluster = Cluster(load_configuration(kubeconfig, context))
        scope = None if everywhere else namespace or context_namespace(kubeconfig, context)
        resources = [parse(model, body) for model in KINDS.values() for body in cluster.items(model, scope)]
    except ClusterError as error:
        raise Failure(error) from error
    except ApiError as error:
        advice = "install the CRDs with `trimtab crds | kubectl apply --server-side -f -`"
        advice = advice if error.status == 404 else "check --kubeconfig, --context and your rights"
        raise Failure(f"cannot read from {cluster.configuration.host} ({error}): {advice}") from error
    pools = {
        name: Pool(name) for name in sorted({r.metadata.namespace for r in resources} | ({scope} if scope else set()))
    }
    for resource in resources:
        pools[resource.metadata.namespace].put(resource)
    return list(pools.values())
