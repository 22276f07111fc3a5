"""The one place that decides and writes for a pool."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from trimtab.api.base import Resource
from trimtab.cluster.client import Cluster
from trimtab.cluster.clock import current_time
from trimtab.controller.events import EventPoster
from trimtab.controller.keys import SecretController
from trimtab.controller.notifications.notices import Notices
from trimtab.controller.notifications.notifier import Notifier
from trimtab.controller.outbox import Outbox
from trimtab.controller.pool_meter import PoolMeter
from trimtab.controller.store import Store
from trimtab.controller.supervision import supervise
from trimtab.controller.threads import Call
from trimtab.model.pool import Key, Pool
from trimtab.planning.results import Plan
from trimtab.reconcile.event_filter import needs_decision
from trimtab.reconcile.reconciler import PlanRequest, Reconciler
from trimtab.reconcile.takeover import write_term

logger = logging.getLogger(__name__)

# Timers are noticed by looking again: each second, or less often where a look is costly.
_TICK_SECONDS, _LONGEST_TICK_SECONDS, _IDLE_SHARE = 1, 15, 0.01
# After a change, a search waits for the rest of a `kubectl apply`, and leaves most of the time to the quick pass.
_GATHER_SECONDS, _SEARCH_SHARE = 0.25, 0.2
# An object whose status.term cannot be written must not stop its pool for good.
_TERM_TIMEOUT_SECONDS = 30

Search = Callable[[PlanRequest], Awaitable[Plan]]  # plans off the event loop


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
        events: EventPoster,
        meter: PoolMeter,
        notifier: Notifier | None,
        marks: set[str],
    ) -> None:
        self._notifier = notifier
        self._notices = notifier and Notices(pool, marks, notifier.approval_seconds)
        self._search, self._meter, self._faults = search, meter, dict[str, str]()
        self._pool, self._reconciler = pool, Reconciler(pool)
        self._decision_due, self._search_due = asyncio.Event(), asyncio.Event()
        self._secrets = SecretController(cluster, call, pool, self._decision_due.set)
        self._group = asyncio.TaskGroup()
        self._outbox = Outbox(cluster, call, pool, store, may_write, events, self._decision_due.set, self._group)

    @property
    def idle(self) -> bool:
        return self._outbox.idle

    @property
    def _in_a_burst(self) -> bool:
        return self._outbox.full or (self._reconciler.has_backlog and not self._outbox.idle)

    async def run(self, term: str | None) -> None:
        """`term` is None where there can have been no other leader.

        Both halves run on the event loop and never await while they decide, so they cannot give out the same capacity.
        """
        try:
            async with self._group as group:
                if term is not None:
                    self._outbox.send(write_term(self._pool, term, current_time()))
                    await self._outbox.drained(_TERM_TIMEOUT_SECONDS)
                self._pool.touched.update(self._pool.workloads)
                self._secrets.needed.set()
                self._decision_due.set()
                loops = {
                    "deciding": self._decide_forever,
                    "planning": self._search_forever,
                    "checking keys": self._secrets.run,
                }
                for name, loop in loops.items():
                    group.create_task(supervise(f"{self._pool.namespace}: {name}", loop, self._on_failure))
        finally:
            self._outbox.close()

    def on_change(self, key: Key, before: Resource | None, after: Resource | None) -> None:
        self._outbox.resolve(key)
        if self._pool.keys.users:
            self._secrets.needed.set()
        # Samples and the echoes of routine statuses never stop in a large pool. They wait for the next tick.
        if needs_decision(self._pool, before, after):
            self._decision_due.set()
            self._search_due.set()
        elif self._reconciler.waits_for(key):
            self._decision_due.set()
        if self._notifier and self._notices:
            self._notifier.post(self._notices.of_change(before, after, current_time()))

    async def _decide_forever(self) -> None:
        while True:
            await self._decision_due.wait()
            self._decision_due.clear()
            if self._outbox.full:
                continue
            started = time.monotonic()
            self._outbox.send(self._reconciler.decide(current_time()))
            self._meter.passes.observe(time.monotonic() - started)
            if self._reconciler.has_backlog:
                self._decision_due.set()
            # Leave at least half of the time to the feed and to other pools.
            await asyncio.sleep(time.monotonic() - started)

    async def _search_forever(self) -> None:
        while True:
            # During a burst of placements, each search would rewrite the status of every node.
            deadline = time.monotonic() + _LONGEST_TICK_SECONDS
            while self._in_a_burst and time.monotonic() < deadline:
                await asyncio.sleep(_GATHER_SECONDS)
            self._search_due.clear()
            started = time.monotonic()
            self._meter.pulse.beat()
            request = self._reconciler.plan_request(current_time())
            plan = await self._search(request)
            self._outbox.send(self._reconciler.adopt(request, plan, current_time()))
            self._note_faults(plan)
            self._meter.note_search(self._pool, request, plan, time.monotonic() - started)
            if self._notifier and self._notices:
                self._notifier.post(self._notices.of_search(plan, current_time()))
            cost = time.monotonic() - started
            self._decision_due.set()
            tick = min(max(_TICK_SECONDS, cost / _IDLE_SHARE), _LONGEST_TICK_SECONDS)
            await self._wait_for_change(tick)
            await asyncio.sleep(max(_GATHER_SECONDS, started + min(cost / _SEARCH_SHARE, tick) - time.monotonic()))

    async def _wait_for_change(self, seconds: float) -> None:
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

    def _on_failure(self) -> None:
        """Take back whatever the pass had assumed but not sent."""
        self._meter.failures += 1
        self._outbox.discard_unsent()
        self._decision_due.set()
