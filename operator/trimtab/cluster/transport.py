"""One request to the API server and its answer, straight on the official client's connection pool."""

import copy
import json
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import urllib3
from kubernetes import client
from kubernetes.client import rest

from trimtab.api.base import Json
from trimtab.cluster.configuration import credentials_of
from trimtab.cluster.credentials import Identity
from trimtab.cluster.errors import ApiError

CONNECT_SECONDS, READ_SECONDS = 5, 30
# A write was decided under a Lease, which must not run out while it waits for credentials.
_WRITE_WAIT_SECONDS = 2
_LONGEST_RETRY_AFTER = 300  # A proxy that asks for more must not stop the work for a day.


class BrokenConnectionError(ApiError):
    """It was made, and then lost, as a kept one is when its server goes away."""


def retry_after(header: str | None) -> float:
    """In seconds. The API server sends a number, and a proxy may send a date."""
    try:
        seconds = (
            int(header)
            if header and header.isdecimal()
            else parsedate_to_datetime(header or "").timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


class Transport:
    def __init__(self, configuration: client.Configuration) -> None:
        self._configuration = configuration
        self.credentials = credentials_of(configuration)
        # Told the method, the status (0 without an answer) and the seconds of every request, from any thread.
        self.observer: Callable[[str, int, float], None] = lambda *_: None
        self._timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=READ_SECONDS)
        self._pool: tuple[tuple[str, str] | None, urllib3.PoolManager] | None = None

    def send(
        self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float | None
    ) -> Json:
        started, status = time.monotonic(), 0
        wait = timeout or (READ_SECONDS if method == "GET" else _WRITE_WAIT_SECONDS)
        try:
            identity = self.credentials.current(wait)
            limit = urllib3.Timeout(total=max(started + timeout - time.monotonic(), 0.001)) if timeout else None
            response = self._open(identity, method, target, body, headers, limit)
            if response.status == 401:
                self.credentials.refuse(identity)
                # Nothing was carried out, so even a write can go again.
                left = started + wait - time.monotonic()
                if not timeout and left > 0 and (renewed := self.credentials.current(left)) != identity:
                    response = self._open(renewed, method, target, body, headers, None)
            status = response.status
        finally:
            self.observer(method, status, time.monotonic() - started)
        return _decode(response)

    def wait_for_body(self, target: str, headers: dict[str, str], seconds: float) -> None:
        """Return once the answer's body begins or ends, the request fails, or the server is silent for that long."""
        limit = urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds)
        with suppress(ApiError, urllib3.exceptions.HTTPError):
            identity = self.credentials.current(READ_SECONDS)
            with self._open(identity, "GET", target, None, headers, limit, stream=True) as response:
                response.read(1)

    def _open(
        self,
        identity: Identity,
        method: str,
        target: str,
        body: bytes | None,
        headers: dict[str, str],
        limit: urllib3.Timeout | None,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        if identity.authorization:
            headers = headers | {"Authorization": identity.authorization}
        try:
            return self._pool_for(identity).urlopen(
                method,
                self._configuration.host + target,
                redirect=False,
                body=body,
                headers=headers,
                retries=False,
                preload_content=not stream,
                timeout=limit or self._timeout,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            kind = BrokenConnectionError if isinstance(error, urllib3.exceptions.ProtocolError) else ApiError
            cause = getattr(error, "reason", None) or error.__cause__ or error
            raise kind(0, " ".join(str(cause).split())) from error

    def _pool_for(self, identity: Identity) -> urllib3.PoolManager:
        """A connection keeps the certificate that it was made with, so another one needs new connections."""
        pool = self._pool
        if pool is None or pool[0] != identity.certificate:
            configuration = copy.copy(self._configuration)
            if identity.certificate:
                configuration.cert_file, configuration.key_file = identity.certificate
            pool = self._pool = identity.certificate, rest.RESTClientObject(configuration).pool_manager
        return pool[1]


def _decode(response: urllib3.BaseHTTPResponse) -> Json:
    try:
        reply = json.loads(response.data)
    except ValueError:
        reply = None
    if response.status < 300 and isinstance(reply, dict):
        return reply
    message = reply.get("message", "") if isinstance(reply, dict) else response.data[:200].decode(errors="replace")
    status = response.status if response.status >= 300 else 0
    text = " ".join(f"{response.status} {message}".split())
    error = ApiError(status, text, retry_after(response.headers.get("Retry-After")))
    if status == 410 and isinstance(reply, dict):
        error.resume = (reply.get("metadata") or {}).get("continue")
    raise error
