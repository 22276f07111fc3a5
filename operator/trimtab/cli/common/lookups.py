"""The names that completion offers, from the cluster or the files that the command line names so far."""

from collections.abc import Iterator, Mapping
from typing import Any

from trimtab.api.driver import DISPLAY_NAME_ANNOTATION
from trimtab.api.kinds import KINDS
from trimtab.cli.common.sources import from_files
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import context_names, context_namespace, load_configuration
from trimtab.model.names import display_name
from trimtab.model.pool import Pool
from trimtab.views.lookup import kind_called, of_kind

Params = Mapping[str, Any]


def objects(params: Params, incomplete: str, kinds: tuple[str, ...], aliases: bool) -> Iterator[str]:
    word, slash, _ = incomplete.rpartition("/")
    chosen = [kind for kind in kinds if not slash or (aliases and kind == kind_called(word))]
    for name, shown in _names(params, chosen):
        yield from (word + slash + each for each in (name, shown if aliases else None) if each)


def contexts(params: Params, _: str) -> list[str]:
    return context_names(params.get("kubeconfig"))


def namespaces(params: Params, _: str) -> list[str]:
    if params.get("paths"):
        return [pool.namespace for pool in _pools_in_files({**params, "namespace": None})]
    pages = _cluster(params).pages_at("/api/v1/namespaces", metadata_only=True)
    return [item["metadata"]["name"] for page in pages for item in page["items"] or ()]


def _names(params: Params, kinds: list[str]) -> list[tuple[str, str | None]]:
    if params.get("paths"):
        pools = _pools_in_files(params)
        found = [r for pool in pools for kind in kinds for r in of_kind(pool, kind)]
        return [(resource.name, display_name(resource)) for resource in found]
    cluster = _cluster(params)
    namespace = params.get("namespace") or context_namespace(params.get("kubeconfig"), params.get("context"))
    entries = [
        item["metadata"] for k in kinds for item in cluster.visible_items(KINDS[k], namespace, metadata_only=True)
    ]
    return [(entry["name"], entry.get("annotations", {}).get(DISPLAY_NAME_ANNOTATION)) for entry in entries]


def _pools_in_files(params: Params) -> "list[Pool]":
    paths = [path for path in params["paths"] if path != "-"]  # Standard input is the keyboard now.
    return list(from_files(paths, params.get("namespace") or "default").pools.values())


def _cluster(params: Params) -> "Cluster":
    return Cluster(load_configuration(params.get("kubeconfig"), params.get("context")))
