"""One pool in the operator: always kept up to date, and led while its Lease is held."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from trimtab.api.base import Resource
from trimtab.api.kinds import KINDS
from trimtab.cluster.client import Cluster
from trimtab.cluster.clock import current_time
from trimtab.cluster.errors import ApiError
from trimtab.controller.events import EventPoster
from trimtab.controller.leader import Leader, Search
from trimtab.controller.lease import Lease
from trimtab.controller.notifications.notifier import Notifier
from trimtab.controller.pool_meter import PoolMeter
from trimtab.controller.store import Store, version_of
from trimtab.controller.threads import Call
from trimtab.model.pool import Key, Pool
from trimtab.reconcile.takeover import was_reconciled

T = TypeVar("T")

# A standby takes in samples this often, so that it has the leader's smoothing when it takes over.
_STANDBY_SECONDS = 5
_RELIST_SECONDS = 1
_OBJECTS_AT_ONCE = 500


class PoolLoop:
    def __init__(
        self,
        namespace: str,
        cluster: Cluster,
        call: Call,
        search: Search,
        lease: Lease,
        events: EventPoster,
        notifier: Notifier | None,
    ) -> None:
        self._cluster, self._call, self._search, self._events = cluster, call, search, events
        self._pool, self.lease, self._notifier = Pool(namespace), lease, notifier
        self.meter = PoolMeter(namespace, lambda: lease.held)
        self.store = Store(self._pool, self._on_change)
        self.listed = False  # whether the store was filled by a listing that began after the first look at the Lease
        self._leader: Leader | None = None

    @property
    def empty(self) -> bool:
        return not len(self._pool) and (self._leader is None or self._leader.idle)

    async def run(self) -> None:
        listed, self.listed = self.listed, False
        try:
            await update_standby(self._pool)
            while True:
                had_leader = await _alongside(self.lease.acquire(), self._stand_by())
                await _alongside(self.lease.keep(), self._lead(listed and not self.lease.ever_held, had_leader))
                listed = False
        finally:
            await self.lease.release()

    def _on_change(self, key: Key, before: Resource | None, after: Resource | None) -> None:
        self.meter.note(key, self.store.get(key))
        if self._leader is not None:
            self._leader.on_change(key, before, after)

    async def _stand_by(self) -> None:
        while True:
            await asyncio.sleep(_STANDBY_SECONDS)
            await update_standby(self._pool)

    async def _lead(self, listed: bool, had_leader: bool) -> None:
        term = self.lease.term

        def may_write() -> bool:
            return self.lease.held and self.lease.term == term

        try:
            while not listed:
                listed = await self._list_afresh()
            await _update_model(self._pool)
            self._leader = Leader(
                self._pool,
                self.store,
                self._cluster,
                self._call,
                self._search,
                may_write,
                self._events,
                self.meter,
                self._notifier,
                self.lease.marks,
            )
            await self._leader.run(term if had_leader or was_reconciled(self._pool) else None)
        finally:
            self._leader = None
            self.meter.step_down()

    async def _list_afresh(self) -> bool:
        """The watch may lag behind the last leader's writes."""
        try:
            for model in KINDS.values():
                pages, names, version = self._cluster.pages(model, self._pool.namespace), set[str](), 0
                while page := await self._call(next, pages, None):
                    version = version or version_of(page)
                    for body in page["items"]:
                        names.add(body["metadata"]["name"])
                        self.store.observe(model.kind, body)
                self.store.prune(model.kind, names, version)
        except ApiError as error:
            await asyncio.sleep(max(_RELIST_SECONDS, error.retry_after))
            return False
        self._pool.forget_deletions()
        return True


async def update_standby(pool: Pool) -> None:
    """Keep a standby's model up to date, and drop the work that only a leader would do."""
    pool.forget_deletions()
    await _update_model(pool)
    pool.snapshot(current_time())
    pool.touched.clear()  # A new leader looks at every workload.


async def _update_model(pool: Pool) -> None:
    """In portions, so that a large pool does not hold up the others."""
    while not pool.update_ledger(current_time(), _OBJECTS_AT_ONCE):
        await asyncio.sleep(0)


async def _alongside(main: Coroutine[Any, Any, T], other: Coroutine[Any, Any, None]) -> T:
    """Run `other` for as long as `main` takes. A failure of either ends both."""
    async with asyncio.TaskGroup() as group:
        task = group.create_task(other)
        result = await main
        task.cancel()
    return result
