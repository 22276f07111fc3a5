"""Requests for Trimtab's resources, through the kubernetes client. Safe to use from any thread."""

import json
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client import ApiException, rest

from trimtab.api.base import API_VERSION, Json, Resource
from trimtab.api.kinds import OPTIONAL_KINDS
from trimtab.cluster.errors import ApiError, BrokenConnectionError
from trimtab.cluster.login import Login
from trimtab.cluster.tls import accept_older_authorities

CONNECT_SECONDS, READ_SECONDS = 5, 30  # The second limits silence, and not a whole reply.
_PAGE = 500
_FIELD_MANAGER = [("fieldManager", "trimtab")]
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"  # posted to, and yet a read
_SELF_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# The API server passes on etcd's refusal of an object's size as a 500, which would count as a write in doubt.
_TOO_LARGE = re.compile("etcdserver: request is too large|message larger than max")
# A read is tried again after 408, 429, 5xx or a broken connection.
_READ_PAUSES = (0.1, 0.2, 0.4, 0.8)  # in seconds, or as long as the server asks
_MOST_PAUSE_SECONDS = 30  # for one read in all
_LONGEST_RETRY_AFTER = 300  # A proxy that asks for more must not stop the work for a day.
# A write is decided under a Lease, which must not run out while the write waits for new credentials.
_WRITE_WAIT_SECONDS = 2


class Cluster:
    def __init__(self, configuration: Login) -> None:
        self.configuration, self._rest = configuration, _connections(configuration)
        # Told the method, the status (0 without an answer) and the seconds of every request, from any thread.
        self.observer: Callable[[str, int, float], None] = lambda *_: None

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: list[tuple[str, Any]] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        timeout: float | None = None,
    ) -> Json:
        """A read is tried again while the server is busy. For a write, whoever calls decides that.

        With a `timeout`, in seconds, the request is sent once and the server given no longer than that.
        """
        headers = {"Content-Type": content_type, "Accept": accept}
        target = f"{path}?{urlencode(query)}" if query else path
        data = _as_yaml(body) if content_type.endswith("yaml") else body
        if timeout is None and (method == "GET" or path in (_REVIEWS, _SELF_REVIEWS)):
            return _retrying(lambda: self._send(method, target, data, headers, None))
        return self._send(method, target, data, headers, timeout)

    def find(self, path: str) -> Json | None:
        """None if there is nothing at that path."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def pages(self, model: type[Resource], namespace: str | None, metadata_only: bool = False) -> Iterator[Json]:
        return self.pages_at(path_of(model, namespace), metadata_only)

    def pages_at(self, path: str, metadata_only: bool, query: Sequence[tuple[str, Any]] = ()) -> Iterator[Json]:
        """One listing, a page at a time. If its version expires meanwhile, the rest is of a newer one."""
        accept, more = _METADATA_ONLY if metadata_only else "application/json", list[tuple[str, Any]]()
        while True:
            try:
                page = self.request("GET", path, query=[("limit", _PAGE), *query, *more], accept=accept)
            except ApiError as error:
                # Starting again would repeat objects, and might never get further.
                if not error.resume or more == [("continue", error.resume)]:
                    raise
                more = [("continue", error.resume)]
                continue
            yield page
            if not page["metadata"].get("continue"):
                return
            more = [("continue", page["metadata"]["continue"])]

    def wait_for_change(self, path: str, query: Sequence[tuple[str, Any]], version: str, seconds: int) -> None:
        """Return once a listing of that version may be outdated: at a watch's first event, its end or its failure."""
        watch = [*query, ("watch", "true"), ("resourceVersion", version), ("timeoutSeconds", seconds)]
        url, headers = f"{self.configuration.host}{path}?{urlencode(watch)}", self._headers({})
        with suppress(ApiException, urllib3.exceptions.HTTPError, OSError):
            reply = self._rest.request("GET", url, headers, _request_timeout=(CONNECT_SECONDS, seconds))
            with reply.response as stream:
                stream.read(1)

    def items(self, model: type[Resource], namespace: str | None) -> list[Json]:
        return [item for page in self.pages(model, namespace) for item in page["items"]]

    def visible_items(self, model: type[Resource], namespace: str | None, metadata_only: bool = False) -> list[Json]:
        """An optional kind has none if its CRD, or the RBAC permission to list it, is missing."""
        try:
            return [item for page in self.pages(model, namespace, metadata_only) for item in page["items"] or ()]
        except ApiError as error:
            if model in OPTIONAL_KINDS and error.status in (403, 404):
                return []
            raise

    def count(self, model: type[Resource], namespace: str | None) -> int | None:
        """How many objects there are, at the price of fetching one. None if the server does not say."""
        page = self.request("GET", path_of(model, namespace), query=[("limit", 1)], accept=_METADATA_ONLY)
        remaining: int | None = page["metadata"].get("remainingItemCount") if page["metadata"].get("continue") else 0
        return None if remaining is None else len(page["items"] or ()) + remaining

    def may(self, verb: str, group: str, resource: str, namespace: str | None) -> bool:
        resource, _, only = resource.partition(":")
        name, _, subresource = resource.partition("/")
        attributes = {
            "verb": verb,
            "group": group,
            "resource": name,
            "subresource": subresource,
            "name": only,
            "namespace": namespace or "",
        }
        review = {"spec": {"resourceAttributes": attributes}}
        return bool(self.request("POST", _REVIEWS, review)["status"]["allowed"])

    def user(self) -> str:
        """The name by which the API server knows whoever sends these requests."""
        return str(self.request("POST", _SELF_REVIEWS, {})["status"]["userInfo"]["username"])

    def get(self, resource: Resource) -> Json:
        return self.request("GET", _object_path(resource))

    def create(self, resource: Resource) -> Json:
        fields = resource.to_json()
        body = {
            "apiVersion": API_VERSION,
            "kind": resource.kind,
            "metadata": fields["metadata"],
            "spec": fields["spec"],
        }
        return self.request("POST", path_of(type(resource), resource.metadata.namespace), body, _FIELD_MANAGER)

    def replace_status(self, resource: Resource) -> Json:
        """Store a status, unless the object has changed or been replaced since it was read."""
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": resource.metadata.resource_version},
            {"op": "replace", "path": "/metadata/uid", "value": resource.metadata.uid},
            {"op": "add", "path": "/status", "value": resource.status.to_json()},
        ]
        path = f"{_object_path(resource)}/status"
        return self.request("PATCH", path, patch, _FIELD_MANAGER, "application/json-patch+json")

    def apply(self, path: str, manifest: Json, manager: str, force: bool = False) -> Json:
        query = [("fieldManager", manager), ("force", str(force).lower())]
        return self.request("PATCH", path, manifest, query, "application/apply-patch+yaml")

    def merge(self, path: str, patch: Json, manager: str = "trimtab") -> Json:
        return self.request("PATCH", path, patch, [("fieldManager", manager)], "application/merge-patch+json")

    def delete(self, resource: Resource) -> None:
        preconditions = {"uid": resource.metadata.uid, "resourceVersion": resource.metadata.resource_version}
        self.request("DELETE", _object_path(resource), {"preconditions": preconditions})

    def _send(self, method: str, target: str, body: object, headers: Json, timeout: float | None) -> Json:
        login, started = self.configuration, time.monotonic()
        wait = timeout or (READ_SECONDS if method == "GET" else _WRITE_WAIT_SECONDS)
        if login.outdated:
            login.reload(started, 0)
        reply = self._exchange(method, target, body, headers, timeout)
        if reply.status == 401:
            login.reload(started, wait)
            self._rest = _connections(login)  # A connection keeps the certificate that it was made with.
            if not timeout and time.monotonic() < started + wait:  # Nothing was done, so even a write can go again.
                reply = self._exchange(method, target, body, headers, None)
        return _decode(reply.response)

    def _exchange(
        self, method: str, target: str, body: object, headers: Json, timeout: float | None
    ) -> rest.RESTResponse:
        url, started, status = self.configuration.host + target, time.monotonic(), 0
        try:
            limit = timeout or (CONNECT_SECONDS, READ_SECONDS)
            reply: rest.RESTResponse = self._rest.request(method, url, self._headers(headers), body, None, limit)
            reply.read()
            status = reply.status
            return reply
        except (ApiException, urllib3.exceptions.HTTPError, OSError) as error:
            kind = BrokenConnectionError if isinstance(error, urllib3.exceptions.ProtocolError) else ApiError
            cause = getattr(error, "reason", None) or error.__cause__ or error
            raise kind(0, " ".join(str(cause).split())) from error
        finally:
            self.observer(method, status, time.monotonic() - started)

    def _headers(self, own: Json) -> urllib3.HTTPHeaderDict:
        return urllib3.HTTPHeaderDict(self.configuration.headers, **own)


def _connections(login: Login) -> rest.RESTClientObject:
    connections = rest.RESTClientObject(login)
    accept_older_authorities(connections.pool_manager)
    return connections


def _decode(response: urllib3.BaseHTTPResponse) -> Json:
    try:
        reply = json.loads(response.data)
    except ValueError:
        reply = None
    if response.status < 300 and isinstance(reply, dict):
        return reply
    message = reply.get("message", "") if isinstance(reply, dict) else response.data[:200].decode(errors="replace")
    error = ApiError(response.status if response.status >= 300 else 0, " ".join(f"{response.status} {message}".split()))
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        error.retry_after = min(urllib3.Retry().get_retry_after(response) or 0, _LONGEST_RETRY_AFTER)
    if error.status == 500 and _TOO_LARGE.search(message):
        error.status = 413
    if error.status == 410 and isinstance(reply, dict):
        error.resume = (reply.get("metadata") or {}).get("continue")
    raise error


def _as_yaml(body: object) -> bytes:
    # The server's YAML parser refuses an emoji that is escaped as a pair, and some other characters unless escaped.
    text = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _retrying(read: Callable[[], Json]) -> Json:
    left: float = _MOST_PAUSE_SECONDS
    for least in _READ_PAUSES:
        try:
            return read()
        except ApiError as error:
            # A server that is absent or silent is not asked again: the caller should hear of that soon.
            transient = isinstance(error, BrokenConnectionError) or (error.status and error.in_doubt)
            pause = max(least, error.retry_after) + random.uniform(0, least)
            if not transient or pause > left:
                raise
        left -= pause
        time.sleep(pause)
    return read()


def path_of(model: type[Resource], namespace: str | None, name: str = "") -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"/apis/{API_VERSION}{scope}/{model.plural}" + (f"/{quote(name, safe='')}" if name else "")


def _object_path(resource: Resource) -> str:
    return path_of(type(resource), resource.metadata.namespace, resource.name)
