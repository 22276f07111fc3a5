"""A command's connection to the cluster. Every error becomes a line that says what to do."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from trimtab.api.base import Json, Resource
from trimtab.api.kinds import KINDS
from trimtab.api.migration import Migration
from trimtab.api.parsing import parse
from trimtab.cli.common.options import pool_flags
from trimtab.cli.common.terminal import Failure
from trimtab.cluster.errors import ApiError, ClusterError
from trimtab.model.pool import Key, Pool

Bodies = dict[Key, Json]

_MOST_OF_HISTORY = ("Succeeded", "Expired")
_THE_REST = [("fieldSelector", ",".join(f"status.phase!={phase}" for phase in _MOST_OF_HISTORY))]


class UnansweredError(Failure):
    """The server gave no answer, or an error that may be temporary."""


class Connection:
    def __init__(self, kubeconfig: Path | None, context: str | None, namespace: str | None) -> None:
        # Commands that are given files never get here, and should not wait for the Kubernetes client to load.
        from trimtab.cluster import client, configuration  # noqa: PLC0415

        try:
            self._cluster = client.Cluster(configuration.load_configuration(kubeconfig, context))
        except ClusterError as error:
            raise Failure(error) from error
        self.namespace = namespace or configuration.context_namespace(kubeconfig, context)
        self._path_of = client.path_of
        self.flags = pool_flags(kubeconfig, context, namespace)
        self._polled: object = None
        self._history: list[Migration] = []

    @cached_property
    def user(self) -> str | None:
        """None where the API server does not say, which must not stop an approval."""
        try:
            return self._cluster.user()
        except ApiError:
            return None

    @property
    def approval(self) -> Json:
        """The change of a Migration's spec that approves it."""
        return {"approved": True, "approvedBy": self.user}

    def command(self, *words: str) -> str:
        """A command to suggest, which reaches the same pool."""
        return shlex.join(["trimtab", *words, *self.flags])

    def read(self, namespace: str | None, models: Iterable[type[Resource]] = KINDS.values()) -> dict[str, Bodies]:
        """By namespace. None reads them all."""
        stored: dict[str, Bodies] = {namespace: {}} if namespace else {}
        with self._trying("read from"):
            for model in models:
                for body in self._cluster.visible_items(model, namespace):
                    stored.setdefault(body["metadata"]["namespace"], {})[model.kind, body["metadata"]["name"]] = body
        return stored

    def pool(self, models: Iterable[type[Resource]] = KINDS.values()) -> Pool:
        return pool_of(self.namespace, self.read(self.namespace, models)[self.namespace])

    def poll(self, models: Iterable[type[Resource]] = ()) -> Pool:
        """These kinds and the Migrations. The history is read again only if a phase, drain or maintenance changes."""
        pool = self.pool(models)
        with self._trying("read from"):
            pages = self._cluster.pages_at(self._path_of(Migration, self.namespace), False, _THE_REST)
            moves = [parse(Migration, body) for page in pages for body in page["items"]]
            drains = [node.status.last_drain for node in pool.nodes.values()]  # A move may fit between two polls.
            state = {(m.metadata.uid, m.phase) for m in moves}, drains, list(pool.maintenances.all.values())
            if state != self._polled:
                stored = (parse(Migration, body) for body in self._cluster.items(Migration, self.namespace))
                self._history, self._polled = [m for m in stored if m.phase in _MOST_OF_HISTORY], state
        for migration in (*moves, *self._history):
            pool.put(migration)
        return pool

    def change(self, resource: Resource, spec: Json, annotations: Json | None = None, as_read: bool = False) -> bool:
        """False if the object is gone, or another has taken its name. With `as_read`, also if it has changed."""
        metadata = {"uid": resource.metadata.uid} | ({"annotations": annotations} if annotations else {})
        metadata |= {"resourceVersion": resource.metadata.resource_version} if as_read else {}
        path = self._path_of(type(resource), self.namespace, resource.name)
        with self._trying(f"change {resource.kind} {resource.name} on"):
            try:
                self._cluster.merge(path, {"metadata": metadata, "spec": spec})
            except ApiError as error:
                replaced = error.status in (409, 422) and "uid" in str(error).lower()
                if error.status == 404 or replaced or (as_read and error.status == 409):
                    return False
                raise
        return True

    def create(self, resource: Resource) -> None:
        with self._trying(f"create {resource.kind} {resource.name} on"):
            self._cluster.create(resource)

    @contextmanager
    def _trying(self, action: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            advice = "install the CRDs with `trimtab crds | kubectl apply --server-side -f -`"
            advice = advice if error.status == 404 else "check --kubeconfig, --context and your RBAC permissions"
            failure = UnansweredError if error.in_doubt else Failure
            raise failure(f"cannot {action} {self._cluster.configuration.host} ({error}): {advice}") from error


def pool_of(namespace: str, bodies: Mapping[Key, Json]) -> Pool:
    return Pool(namespace, (parse(KINDS[kind], body) for (kind, _), body in bodies.items()))
