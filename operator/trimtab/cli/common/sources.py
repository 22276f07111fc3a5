"""Where a command gets its pools: from files, or from the cluster."""

from collections.abc import Sequence
from pathlib import Path

from trimtab.api.driver import Driver
from trimtab.api.instants import parse_instant
from trimtab.api.parsing import parse
from trimtab.cli.common.connection import Connection, UnansweredError, pool_of
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cluster.clock import current_time
from trimtab.manifests.documents import InputError
from trimtab.manifests.loading import Manifests, Transform, load
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.views.lookup import NotFoundError, find


def moment_of(now: str | None) -> float:
    """The time that --now names."""
    try:
        return current_time() if now is None else parse_instant(now)
    except ValueError as error:
        raise Failure(f"--now: {error}") from error


def own_name(pool: Pool, given: str, kind: str) -> str:
    """The name of the object that an argument means."""
    try:
        return find([pool], given, [kind]).name
    except NotFoundError as error:
        raise Failure(error) from error


def from_files(paths: Sequence[str], namespace: str, transform: Transform = lambda body: body) -> Manifests:
    try:
        return load(paths, namespace, transform)
    except InputError as error:
        raise Failure(*error.lines) from error


def from_cluster(kubeconfig: Path | None, context: str | None, namespace: str | None, everywhere: bool) -> list[Pool]:
    connection = Connection(kubeconfig, context, namespace)
    stored = connection.read(None if everywhere else connection.namespace)
    return [pool_of(name, bodies) for name, bodies in sorted(stored.items())]


def read_pools(
    paths: Sequence[str], kubeconfig: Path | None, context: str | None, namespace: str | None, everywhere: bool
) -> list[Pool]:
    if paths:
        return [pool for _, pool in sorted(from_files(paths, namespace or "default").pools.items())]
    return from_cluster(kubeconfig, context, namespace, everywhere)


def one_pool(
    paths: Sequence[str], kubeconfig: Path | None, context: str | None, namespace: str | None, now: float
) -> Pool:
    """Wrong objects in files are an error, while a live pool is taken as the operator takes it."""
    if not paths:
        [pool] = from_cluster(kubeconfig, context, namespace, everywhere=False)
        for resource in (*pool.nodes.values(), *pool.workloads.values(), *pool.rules.values()):
            for problem in problems_of(pool, resource, now):
                warn(f"{resource.kind} {resource.name}: {problem}")
        return pool
    warn_of_unused(kubeconfig, context)
    manifests = from_files(paths, namespace or "default")
    if problems := manifests.problems(now):
        raise Failure(*problems)
    for warning in manifests.warnings():
        warn(warning)
    return chosen_pool(manifests, namespace)


def chosen_pool(manifests: Manifests, namespace: str | None) -> Pool:
    """The pool that -n names, or else the files' only one."""
    pools = [manifests.pools[namespace]] if namespace in manifests.pools else list(manifests.pools.values())
    if len(pools) > 1:
        raise Failure(f"the files contain several pools; choose one with -n: {', '.join(p.namespace for p in pools)}")
    if namespace and pools and pools[0].namespace != namespace:
        warn(f"the files have no pool {namespace}, so their only pool, {pools[0].namespace}, is used")
    return pools[0] if pools else Pool(namespace or "default", ())


def drivers(kubeconfig: Path | None, context: str | None, namespace: str | None, everywhere: bool) -> list[Driver]:
    """None where their CRD or the RBAC permission to list them is missing: a pool works without."""
    connection = Connection(kubeconfig, context, namespace)
    try:
        stored = connection.read(None if everywhere else connection.namespace, [Driver])
    except UnansweredError:
        raise
    except Failure:
        return []
    return [parse(Driver, body) for bodies in stored.values() for body in bodies.values()]


def warn_of_unused(kubeconfig: Path | None, context: str | None) -> None:
    """For a command that was given files. `plan` would apply them to that cluster, so one may well expect it."""
    if kubeconfig or context:
        warn(f"with -f only the files are read, and {'--context' if context else '--kubeconfig'} is not used")
