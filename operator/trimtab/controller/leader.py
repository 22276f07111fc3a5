"""The one place that decides and writes for a pool."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from trimtab.api.base import Resource
from trimtab.cluster.client import Cluster
from trimtab.cluster.clock import current_time
from trimtab.controller.keys import SecretController
from trimtab.controller.outbox import Call, Outbox
from trimtab.controller.pool_meter import PoolMeter
from trimtab.controller.store import Store
from trimtab.model.pool import Key, Pool
from trimtab.planning.results import Plan
from trimtab.reconcile.event_filter import needs_decision
from trimtab.reconcile.reconciler import PlanRequest, Reconciler
from trimtab.reconcile.takeover import stamp

logger = logging.getLogger(__name__)

# Timers (hold, staleness, timeouts) are noticed by looking again: each second, or less often where a look is costly.
_TICK_SECONDS, _LONGEST_TICK_SECONDS, _IDLE_SHARE = 1, 15, 0.01
# After news, a search waits for the rest of a `kubectl apply`, and leaves most of the time to the quick pass.
_GATHER_SECONDS, _SEARCH_SHARE = 0.25, 0.2
_ERROR_PAUSE_SECONDS = 5
# An object whose stamp is never answered must not stop its pool for good.
_STAMP_PATIENCE_SECONDS = 30
_DIGESTED_AT_ONCE = 500

Search = Callable[[PlanRequest], Awaitable[Plan]]  # answers off the event loop


class Leader:
    """It lasts for one term of the pool's Lease."""

    def __init__(
        self,
        pool: Pool,
        store: Store,
        cluster: Cluster,
        call: Call,
        search: Search,
        may_write: Callable[[], bool],
        on_written: Callable[[Resource | None, Resource], None],
        meter: PoolMeter,
    ) -> None:
        self._search, self._meter, self._faults = search, meter, dict[str, str]()
        self._pool, self._reconciler = pool, Reconciler(pool)
        self._decision_due, self._search_due = asyncio.Event(), asyncio.Event()
        self._secrets = SecretController(cluster, call, pool, self._decision_due.set)
        self._outbox = Outbox(cluster, call, pool, store, may_write, on_written, self._decision_due.set)

    @property
    def idle(self) -> bool:
        return self._outbox.idle

    @property
    def _in_a_burst(self) -> bool:
        return self._outbox.full or (self._reconciler.has_backlog and not self._outbox.idle)

    async def run(self, term: str | None) -> None:
        """`term` is None where there can have been no other leader.

        Both halves run on the event loop and never await while they decide, so they cannot spend the same room.
        """
        try:
            if term is not None:
                self._outbox.send(stamp(self._pool, term, current_time()))
                await self._outbox.drained(_STAMP_PATIENCE_SECONDS)
            self._pool.touched.update(self._pool.workloads)
            self._secrets.needed.set()
            self._decision_due.set()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._decide_forever())
                group.create_task(self._search_forever())
                group.create_task(self._secrets.run())
        finally:
            self._outbox.close()

    def on_news(self, key: Key, before: Resource | None, after: Resource | None) -> None:
        self._outbox.settle(key)
        if self._pool.with_keys:
            self._secrets.needed.set()
        # Samples and the echoes of routine statuses never stop in a large pool. They wait for the next tick.
        if needs_decision(self._pool, before, after):
            self._decision_due.set()
            self._search_due.set()
        elif self._reconciler.waits_for(key):
            self._decision_due.set()

    async def _decide_forever(self) -> None:
        while True:
            await self._decision_due.wait()
            self._decision_due.clear()
            if self._outbox.full:
                continue
            started = time.monotonic()
            try:
                self._outbox.send(self._reconciler.decide(current_time()))
                self._meter.passes.observe(time.monotonic() - started)
            except Exception:
                await self._recover()
            if self._reconciler.has_backlog:
                self._decision_due.set()
            # Leave at least half of the time to the feed and to other pools.
            await asyncio.sleep(time.monotonic() - started)

    async def _search_forever(self) -> None:
        while True:
            # During a burst of placements, each search would rewrite the status of every node.
            patience = time.monotonic() + _LONGEST_TICK_SECONDS
            while self._in_a_burst and time.monotonic() < patience:
                await asyncio.sleep(_GATHER_SECONDS)
            self._search_due.clear()
            started = time.monotonic()
            try:
                self._meter.pulse.beat()
                request = self._reconciler.plan_request(current_time())
                planned = await self._search(request)
                self._outbox.send(self._reconciler.adopt(request, planned, current_time()))
                self._note_faults(planned)
                self._meter.note_search(self._pool, request, planned, time.monotonic() - started)
            except Exception:
                await self._recover()
            cost = time.monotonic() - started
            self._decision_due.set()
            tick = min(max(_TICK_SECONDS, cost / _IDLE_SHARE), _LONGEST_TICK_SECONDS)
            await self._wait_for_news(tick)
            await asyncio.sleep(max(_GATHER_SECONDS, started + min(cost / _SEARCH_SHARE, tick) - time.monotonic()))

    async def _wait_for_news(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._search_due.is_set() and time.monotonic() < deadline:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(_TICK_SECONDS, deadline - time.monotonic())):
                    await self._search_due.wait()
            if self._reconciler.refresh.busy or self._pool.touched:
                self._decision_due.set()

    def _note_faults(self, plan: Plan) -> None:
        """A fault that lasts is counted with each search, and logged once."""
        for goal, error in plan.faults.items():
            if self._faults.get(goal) != repr(error):
                logger.error("%s: the search for %s moves failed", self._pool.namespace, goal, exc_info=error)
        self._faults = {goal: repr(error) for goal, error in plan.faults.items()}
        self._meter.failures += bool(plan.faults)

    async def _recover(self) -> None:
        """A fault of ours stays within its pool, and whatever the pass had assumed but not sent is taken back."""
        logger.exception("%s: a pass failed, and is tried again", self._pool.namespace)
        self._meter.failures += 1
        self._outbox.discard_unsent()
        await asyncio.sleep(_ERROR_PAUSE_SECONDS)


async def digest(pool: Pool) -> None:
    """Bring the model up to date in portions, so that a large pool does not hold up the others."""
    while not pool.digest(current_time(), _DIGESTED_AT_ONCE):
        await asyncio.sleep(0)


async def warm(pool: Pool) -> None:
    """Do for a pool that is not led what passes do, or what waits for one would pile up for as long as it stands by."""
    try:
        pool.forget_deletions()  # They are the leader's to act on.
        await digest(pool)
        pool.snapshot(current_time())
        pool.touched.clear()  # A new leader looks at every workload.
    except Exception:
        logger.exception("%s: following the pool failed, and is tried again", pool.namespace)
