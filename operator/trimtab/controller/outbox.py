"""Sending one pool's writes, until each is confirmed or refused.

Every write carries the resourceVersion that it was decided on. So any newer version of its object resolves it: either
that version holds the write, or the write can no longer succeed.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from trimtab.api.base import Json, Resource
from trimtab.api.kinds import KINDS
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.cluster.teardown import teardown
from trimtab.controller.events import EventPoster
from trimtab.controller.keys import keys_made_for
from trimtab.controller.store import Store
from trimtab.controller.threads import Call
from trimtab.model.pool import Key, Pool
from trimtab.reconcile.writes import Write

logger = logging.getLogger(__name__)

_PARALLEL, _PARALLEL_FOR_NODES, _MOST_QUEUED = 6, 2, 100
# A write in doubt may have been stored, so it keeps its capacity and is sent again, with pauses that double.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 10
_REFUSAL_PAUSE_SECONDS = 10
_TOO_LARGE = (
    "Its status cannot be stored, since the object would exceed etcd's size limit (1.5 MiB by default). "
    "It is not placed or moved until it changes: remove some of metadata.labels or metadata.annotations."
)


@dataclass(eq=False)
class _Pending:
    write: Write
    before: Resource | None


def _admits(before: Resource | None, after: Resource) -> bool:
    return isinstance(before, Migration) and isinstance(after, Migration) and after.phase == "Admitted" != before.phase


class Outbox:
    def __init__(
        self,
        cluster: Cluster,
        call: Call,
        pool: Pool,
        store: Store,
        may_write: Callable[[], bool],
        events: EventPoster,
        on_resolved: Callable[[], None],
        group: asyncio.TaskGroup,
    ) -> None:
        """The writes are tasks of `group`, so one that raises ends the leader too."""
        self._group = group
        self._cluster, self._call, self._pool, self._store = cluster, call, pool, store
        self._may_write, self._events, self._on_resolved = may_write, events, on_resolved
        self._open: dict[Key, _Pending] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # A search may rewrite a thousand nodes' statuses. They queue apart, so that no placement waits behind them.
        self._slots, self._node_slots = asyncio.Semaphore(_PARALLEL), asyncio.Semaphore(_PARALLEL_FOR_NODES)
        self._queued = 0  # writes that have not had their first answer, apart from those of nodes

    @property
    def idle(self) -> bool:
        return not self._tasks

    @property
    def full(self) -> bool:
        """Whether more decisions would only queue behind the writes that wait."""
        return self._queued > _MOST_QUEUED

    def send(self, writes: list[Write]) -> None:
        for write in writes:
            pending = self._open[write.resource.key] = _Pending(write, self._store.get(write.resource.key))
            self._queued += not isinstance(write.resource, ComputeNode)
            task = self._group.create_task(self._deliver(pending))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def resolve(self, key: Key) -> None:
        """A newer version of an object has arrived."""
        self._open.pop(key, None)
        self._pool.unconfirmed.discard(key)

    def discard_unsent(self) -> None:
        """Make the pool show only what is stored, or on its way."""
        for key in {*self._store.keys(), *self._pool.unconfirmed} - self._open.keys():
            self._store.restore(key)
            self._pool.unconfirmed.discard(key)

    def close(self) -> None:
        """Give up on every write. Whoever leads next finds out what became of them."""
        for task in self._tasks:
            task.cancel()
        for key in {*self._open, *self._pool.unconfirmed}:
            self._store.restore(key)
            self.resolve(key)

    async def drained(self, timeout: float) -> None:
        """Wait until every write is resolved, or none has been for so many seconds."""
        while self._tasks and (await asyncio.wait(self._tasks, timeout=timeout))[0]:
            await asyncio.sleep(0)

    async def _deliver(self, pending: _Pending) -> None:
        resource, pause, tries = pending.write.resource, _FIRST_RETRY_SECONDS, 0
        label = f"{resource.metadata.namespace}: {pending.write.verb} of {resource.kind} {resource.name}"
        while True:
            error = await self._attempt(pending)
            if tries == 0 and not isinstance(resource, ComputeNode):
                self._queued -= 1
                if self._queued == _MOST_QUEUED:
                    self._on_resolved()
            tries += 1
            if error is None or self._open.get(resource.key) is not pending:
                break
            if error.status == 413 and pending.write.verb == "status":
                # The write stays open, so nothing is decided for this object before its next version.
                self._events.post(resource, True, "TooLarge", _TOO_LARGE)
                self._store.restore(resource.key)
                self._on_resolved()
                return
            # After one try in doubt, a refusal of the next says nothing about the first.
            if error.in_doubt or tries > 1:
                logger.log(logging.WARNING if tries == 1 else logging.DEBUG, "%s is sent again: %s", label, error)
                await asyncio.sleep(max(pause, error.retry_after))
                pause = min(2 * pause, _LAST_RETRY_SECONDS)
            else:
                # Its capacity is free at once, but the same write is not decided again right away.
                logger.warning("%s was refused: %s", label, error)
                self._store.restore(resource.key)
                self._on_resolved()
                await asyncio.sleep(_REFUSAL_PAUSE_SECONDS)
                break
        if self._open.get(resource.key) is pending:
            self._store.restore(resource.key)
            self.resolve(resource.key)
            self._on_resolved()

    async def _attempt(self, pending: _Pending) -> ApiError | None:
        resource = pending.write.resource
        try:
            async with self._node_slots if isinstance(resource, ComputeNode) else self._slots:
                if self._open.get(resource.key) is not pending:
                    return None
                body, written = await self._call(self._transmit, pending.write, pending.before)
        except ApiError as error:
            return error
        if body is None:
            self._store.observe_absence(resource)
            return None
        stored = parse(KINDS[resource.kind], body)
        if written:
            if body["metadata"]["resourceVersion"] == resource.metadata.resource_version:
                return ApiError(422, "the server dropped the change; update the CRDs")
            self._events.note(pending.before, stored, self._pool.maintenances.started)
        self._store.observe(resource.kind, body, stored)
        return None

    def _require_lease(self) -> None:
        if not self._may_write():
            raise ApiError(0, "the Lease has run out")

    def _transmit(self, write: Write, before: Resource | None) -> tuple[Json | None, bool]:
        """The object as the server now holds it, and whether this call wrote it. Runs on a worker thread."""
        cluster, resource = self._cluster, write.resource
        if _admits(before, resource) and (
            going := teardown(cluster, self._pool.namespace, Migration, {"workload": "none"})
        ):
            raise ApiError(403, f"no move is admitted while {going}")
        self._require_lease()
        try:
            if write.verb == "delete":
                cluster.delete(resource)
                return None, True
            with keys_made_for(cluster, before, resource):
                self._require_lease()  # Making keys takes time.
                return (cluster.create if write.verb == "create" else cluster.replace_status)(resource), True
        except ApiError as error:
            if error.status == 404 and write.verb != "create":
                return None, False
            if error.status != 409:
                raise
        # Somebody got there first, perhaps an earlier try of ours. The capacity stays reserved until we know who.
        try:
            return cluster.get(resource), False
        except ApiError as error:
            if error.status == 404:
                return None, False
            raise ApiError(0, str(error)) from error
