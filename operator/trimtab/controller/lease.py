"""Each pool's Lease, which lets one operator at a time act on it.

No two clocks are compared. A holder stops two thirds of the duration after it sent its last renewal, and another takes
over a whole duration after it saw that renewal. So an operator that replaces a crashed one waits that long too.

The libraries' elections do not fit. kopf's peering covers a whole operator and compares clocks, and the kubernetes
client's cannot tell a writer whether its term still lasts.
"""

import asyncio
import functools
import logging
import math
import os
import secrets
import socket
import time

from trimtab.api.base import GROUP, Json
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.cluster.leases import ENDLESS_SECONDS, LEASE_NAME, holder_of, lease_time, leases_path
from trimtab.controller.threads import RequestThreads

logger = logging.getLogger(__name__)

_RENEW_SHARE, _VALID_SHARE = 1 / 5, 2 / 3
_LOOK_SECONDS, _RETRY_SECONDS, _REFUSED_SECONDS = 1, 0.25, 10
_REQUEST_SECONDS, _RELEASE_SECONDS = 3, 1
_MARKS = f"{GROUP}/notifications"


def _clock() -> float:
    """It goes on while the machine is suspended, where the system has such a clock."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Leases:
    """What the Leases of one operator share."""

    def __init__(self, cluster: Cluster, everywhere: bool, seconds: int) -> None:
        self.identity, self.seconds = f"{socket.gethostname()}_{os.getpid()}_{secrets.token_hex(4)}", seconds
        self._cluster, self._everywhere = cluster, everywhere
        self._threads = RequestThreads("lease", 8, _RETRY_SECONDS)  # A renewal must not queue behind a pool's writes.
        self._looks: dict[str | None, tuple[float, asyncio.Future[dict[str, Json]]]] = {}

    async def look(self, namespace: str | None) -> dict[str, Json]:
        """Leases by namespace. One listing serves all the pools that ask within a moment."""
        scope = None if self._everywhere else namespace
        if scope not in self._looks or _clock() > self._looks[scope][0] + _LOOK_SECONDS / 2:
            self._looks[scope] = _clock(), asyncio.ensure_future(self._list(scope))
            self._looks[scope][1].add_done_callback(lambda look: look.cancelled() or look.exception())
        return await asyncio.shield(self._looks[scope][1])

    async def request(
        self, method: str, path: str, body: Json | None = None, seconds: float = _REQUEST_SECONDS
    ) -> Json:
        request = functools.partial(self._cluster.request, method, path, body, timeout=seconds)
        return await self._threads.call(request)

    async def _list(self, scope: str | None) -> dict[str, Json]:
        listing = await self.request("GET", f"{leases_path(scope)}?fieldSelector=metadata.name%3D{LEASE_NAME}")
        return {lease["metadata"]["namespace"]: lease for lease in listing["items"]}


class Lease:
    def __init__(self, leases: Leases, namespace: str) -> None:
        self._leases, self._namespace = leases, namespace
        self._stored: Json | None = None
        self._taken_until = self._valid_until = -math.inf
        self.term = ""  # differs each time that the Lease is acquired, even if it was deleted in between
        self.ever_held = False  # by anyone, since the first look at it
        self.marks: set[str] = set()  # Words for the next holder. They are stored with each renewal.
        self._looked = False

    @property
    def held(self) -> bool:
        """Safe to ask from any thread."""
        return _clock() < self._valid_until

    def end_term(self) -> None:
        self._valid_until = -math.inf

    async def acquire(self) -> bool:
        """Wait until it is ours. Return whether there had been one before."""
        logged = ""
        while True:
            pause: float = _LOOK_SECONDS
            try:
                self.see((await self._leases.look(self._namespace)).get(self._namespace))
                if _clock() >= self._taken_until:
                    existed = self._stored is not None
                    if self._stored and holder_of(self._stored) != self._leases.identity:
                        self.marks = set(self._stored["metadata"].get("annotations", {}).get(_MARKS, "").split())
                    self.term = (await self._write(anew=True))["metadata"]["resourceVersion"]
                    logger.info("%s: this operator leads.", self._namespace)
                    return existed
                pause = min(pause, self._taken_until - _clock())
                state = f"standing by for {holder_of(self._stored)!r}"
            except ApiError as error:
                refused = not error.in_doubt and error.status != 409
                pause = _REFUSED_SECONDS if refused else max(pause, error.retry_after)
                state = f"cannot take the Lease: {error}" if refused else logged
            if state != logged:
                logger.info("%s: %s.", self._namespace, logged := state)
            await asyncio.sleep(pause)

    async def keep(self) -> None:
        """Renew it, and return once it is lost."""
        pause = self._leases.seconds * _RENEW_SHARE
        while self.held:
            await asyncio.sleep(min(pause, self._valid_until - _clock()))
            try:
                await self._renew()
                pause = self._leases.seconds * _RENEW_SHARE
            except ApiError as error:
                pause = max(_RETRY_SECONDS, error.retry_after)
                if error.status == 404:
                    self.end_term()
        logger.warning("%s: the Lease is lost, and nothing more is written until it is ours again.", self._namespace)

    async def release(self) -> None:
        """Let a standby take over at once."""
        self.end_term()
        acquired = self._stored["spec"].get("acquireTime") if self._stored else None
        for _ in range(2):  # A renewal may have been on its way.
            if self._stored is None or holder_of(self._stored) != self._leases.identity:
                return
            if self._stored["spec"].get("acquireTime") != acquired:
                return  # The pool was empty and has filled again, and its new loop counts on the Lease.
            try:
                body = self._updated(self._stored, {"holderIdentity": ""})
                self._stored = await self._leases.request("PUT", self._own_path, body, _RELEASE_SECONDS)
            except ApiError as error:
                if error.status != 409:
                    return
                try:
                    self._stored = await self._leases.request("GET", self._own_path, None, _RELEASE_SECONDS)
                except ApiError:
                    return

    @property
    def _own_path(self) -> str:
        return f"{leases_path(self._namespace)}/{LEASE_NAME}"

    def see(self, lease: Json | None) -> None:
        """A Lease that is deleted under its holder stays taken for as long as it would have."""
        known = self._stored["metadata"]["resourceVersion"] if self._stored else None
        if lease is not None and lease["metadata"]["resourceVersion"] != known:
            foreign = holder_of(lease) not in ("", self._leases.identity)
            seconds = lease["spec"].get("leaseDurationSeconds") or self._leases.seconds
            self._taken_until = _clock() + seconds if foreign else -math.inf
            self.ever_held |= bool(holder_of(lease)) or self._looked  # It may have been taken and released since.
        elif lease is None and self._stored and self._stored["spec"].get("leaseDurationSeconds") == ENDLESS_SECONDS:
            self._taken_until = _clock() + self._leases.seconds  # Or a restore that was given up would never end.
        self._stored, self._looked = lease, True

    async def _renew(self) -> None:
        try:
            if self.held:
                await self._write(anew=False)
        except ApiError as error:
            if error.status == 409:  # Perhaps only the reply to the last renewal was lost.
                self.see(await self._leases.request("GET", self._own_path))
                if holder_of(self._stored) != self._leases.identity:
                    self.end_term()
            raise

    def _updated(self, lease: Json, spec: Json) -> Json:
        annotations = {key: value for key, value in lease["metadata"].get("annotations", {}).items() if key != _MARKS}
        annotations |= {_MARKS: " ".join(sorted(self.marks))} if self.marks else {}
        return lease | {"metadata": lease["metadata"] | {"annotations": annotations}, "spec": lease["spec"] | spec}

    async def _write(self, anew: bool) -> Json:
        sent, now = _clock(), lease_time()
        lease = self._stored or {"metadata": {"name": LEASE_NAME}, "spec": {"leaseTransitions": -1}}
        spec = {"holderIdentity": self._leases.identity, "leaseDurationSeconds": self._leases.seconds, "renewTime": now}
        spec |= {"acquireTime": now, "leaseTransitions": lease["spec"].get("leaseTransitions", 0) + 1} if anew else {}
        method, path = ("PUT", self._own_path) if self._stored else ("POST", leases_path(self._namespace))
        self._stored = await self._leases.request(method, path, self._updated(lease, spec))
        if anew or self._valid_until > -math.inf:  # A renewal that was on its way must not revive an ended term.
            self._valid_until = sent + self._leases.seconds * _VALID_SHARE
        return self._stored
