"""The one place that decides and writes for a pool."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from trimtab.api.base import Resource
from trimtab.cluster.client import Cluster
from trimtab.controller.keys import KeyWarden
from trimtab.controller.outbox import Call, Outbox
from trimtab.controller.store import Store
from trimtab.model.pool import Key, Pool
from trimtab.reconcile.reconciler import Reconciler

logger = logging.getLogger(__name__)

# Timers (hold, staleness, timeouts) are noticed by looking again: each second, or less often where a look is costly.
_TICK_SECONDS, _LONGEST_TICK_SECONDS, _IDLE_SHARE = 1, 15, 0.01
# After news, a search waits for the rest of a `kubectl apply`, and leaves most of the time to the quick pass.
_GATHER_SECONDS, _SEARCH_SHARE = 0.25, 0.2
# With this many writes unanswered, more decisions would only queue behind them.
_MOST_QUEUED = 100
_ERROR_PAUSE_SECONDS = 5


class PoolLoop:
    def __init__(
        self, namespace: str, cluster: Cluster, call: Call, on_written: Callable[[Resource | None, Resource], None]
    ) -> None:
        self._pool = Pool(namespace)
        self._reconciler = Reconciler(self._pool)
        self._decision_due, self._search_due = asyncio.Event(), asyncio.Event()
        self._warden = KeyWarden(cluster, call, self._pool, self._decision_due.set)
        self.store = Store(self._pool, self._on_news)
        self._outbox = Outbox(cluster, call, self._pool, self.store, on_written, self._decision_due.set)

    @property
    def empty(self) -> bool:
        return not len(self._pool) and self._outbox.idle

    async def run(self) -> None:
        """Both halves run on the event loop and never await while they decide, so they cannot spend the same room."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._decide_forever())
                group.create_task(self._search_forever())
                group.create_task(self._warden.run())
        finally:
            self._outbox.close()

    def _on_news(self, key: Key) -> None:
        self._outbox.settle(key)
        if self._pool.with_keys:
            self._warden.needed.set()
        self._decision_due.set()
        self._search_due.set()

    async def _decide_forever(self) -> None:
        while True:
            await self._decision_due.wait()
            self._decision_due.clear()
            if self._outbox.queued > _MOST_QUEUED:
                continue
            started = time.monotonic()
            try:
                self._outbox.send(self._reconciler.decide(_now()))
            except Exception:
                await self._recover()
            if self._reconciler.has_backlog:
                self._decision_due.set()
            # Leave at least half of the time to the feed and to other pools.
            await asyncio.sleep(time.monotonic() - started)

    async def _search_forever(self) -> None:
        while True:
            self._search_due.clear()
            started = time.monotonic()
            try:
                question = self._reconciler.question(_now())
                answer = await asyncio.to_thread(question.answer)
                self._outbox.send(self._reconciler.adopt(question, answer, _now()))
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
            if self._reconciler.refresh.busy:
                self._decision_due.set()

    async def _recover(self) -> None:
        """A fault of ours stays within its pool, and whatever the pass had assumed but not sent is taken back."""
        logger.exception("%s: a pass failed, and is tried again", self._pool.namespace)
        self._outbox.discard_unsent()
        await asyncio.sleep(_ERROR_PAUSE_SECONDS)


def _now() -> float:
    """To the millisecond, like every time that is stored."""
    return round(time.time(), 3)
