"""The operator process: kopf delivers events, and each pool's loop does the rest."""

import asyncio
import functools
import itertools
import logging
import signal
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from trimtab.api.base import Json, Resource
from trimtab.api.kinds import KINDS
from trimtab.cluster import preflight
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError, ClusterError
from trimtab.controller import feed
from trimtab.controller.events import EventPoster
from trimtab.controller.lease import Lease, Leases
from trimtab.controller.metrics import PoolMetrics
from trimtab.controller.notifications.notifier import Notifier
from trimtab.controller.permissions import PERMISSIONS
from trimtab.controller.pool_loop import PoolLoop
from trimtab.controller.store import version_of
from trimtab.controller.supervision import supervise
from trimtab.controller.threads import RequestThreads
from trimtab.monitoring.monitor import Monitor, Pulse
from trimtab.planning.results import Plan
from trimtab.reconcile.reconciler import PlanRequest

logger = logging.getLogger(__name__)

_RESYNC_SECONDS = 5
_REMEMBER_DELETIONS_SECONDS = 300  # so that a late reply cannot bring a deleted object back
_HANG_SECONDS = 60  # An event loop that is blocked for this long fails the liveness probe.
_SLOW_REQUEST_SECONDS = 0.5  # Pools share threads, so a slower request stops counting against their limit.
_LARGE_POOL = 1000  # nodes and workloads


def serve(
    cluster: Cluster,
    namespaces: Sequence[str],
    lease_seconds: int,
    monitor: Monitor,
    notifier: Notifier | None,
    node_metrics: bool,
) -> None:
    """Run until SIGINT or SIGTERM. Without namespaces, serve all."""
    scopes: list[str | None] = [*sorted(set(namespaces))] or [None]
    preflight.check(cluster, KINDS.values(), PERMISSIONS, scopes, writes=KINDS.values())
    asyncio.run(Operator(cluster, scopes, lease_seconds, monitor, notifier, node_metrics).run())


class Operator:
    def __init__(
        self,
        cluster: Cluster,
        scopes: Sequence[str | None],
        lease_seconds: int,
        monitor: Monitor,
        notifier: Notifier | None = None,
        node_metrics: bool = False,
    ) -> None:
        self._cluster, self._scopes, self._notifier = cluster, scopes, notifier
        self._monitor, self._metrics = monitor, PoolMetrics(node_metrics)
        monitor.registry.register(self._metrics)
        self._call = RequestThreads("api", 32, _SLOW_REQUEST_SECONDS).call
        self._small_searches, self._large_searches = ThreadPoolExecutor(4, "search"), ThreadPoolExecutor(2, "search")
        self._leases = Leases(cluster, None in scopes, lease_seconds)
        self._events = EventPoster(cluster, self._call)
        self._loops: dict[str, PoolLoop] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._serving = False

    async def run(self) -> None:
        # kopf never says when its first listing is complete, so the pools are filled from a listing of our own.
        try:
            leases = {name: lease for scope in self._scopes for name, lease in (await self._leases.look(scope)).items()}
            await self._list_everything()
        except ApiError as error:
            raise ClusterError(f"cannot list Trimtab's resources ({error}): check the API server, and retry") from error
        self._serving = self._monitor.ready = True
        for namespace, loop in self._loops.items():
            loop.lease.see(leases.get(namespace))
            loop.listed = True
            self._start(namespace)
        logger.info("Serving %s.", ", ".join(filter(None, self._scopes)) or "all namespaces")
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        watches = functools.partial(
            feed.watch, self._cluster, [*filter(None, self._scopes)], self._observe, self._is_new
        )
        tasks: list[asyncio.Task[object]] = [
            asyncio.create_task(supervise("Watching", watches)),
            asyncio.create_task(supervise("Resyncing", self._resync_forever)),
            asyncio.create_task(supervise("Posting Events", self._events.run)),
            asyncio.create_task(self._beat()),
            asyncio.create_task(stop.wait()),
        ]
        if self._notifier:
            tasks.append(asyncio.create_task(self._notifier.run()))
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self._serving = False
        for task in (*tasks, *self._running.values()):
            task.cancel()
        flushing = [self._notifier.flush()] if self._notifier else []
        await asyncio.gather(*self._running.values(), *flushing, return_exceptions=True)  # Pools release their Leases.
        ended.pop().result()

    async def _beat(self) -> None:
        pulse = self._monitor.pulses["the event loop"] = Pulse(_HANG_SECONDS)
        while True:
            pulse.beat()
            await asyncio.sleep(1)

    async def _search(self, request: PlanRequest) -> Plan:
        """Large pools queue among themselves. More threads would only take the interpreter from the event loop."""
        large = len(request.snapshot.nodes) + len(request.snapshot.workloads) > _LARGE_POOL
        return await asyncio.wrap_future((self._large_searches if large else self._small_searches).submit(request.run))

    def _loop_of(self, body: Json) -> PoolLoop:
        namespace = body["metadata"]["namespace"]
        if namespace not in self._loops:
            lease = Lease(self._leases, namespace)
            self._loops[namespace] = PoolLoop(
                namespace, self._cluster, self._call, self._search, lease, self._events, self._notifier
            )
            meter = self._metrics.meters[namespace] = self._loops[namespace].meter
            self._monitor.pulses[f"the search of {namespace}"] = meter.pulse
            if self._serving:
                self._start(namespace)
        return self._loops[namespace]

    def _start(self, namespace: str) -> None:
        self._running[namespace] = asyncio.create_task(supervise(f"{namespace}: the pool", self._loops[namespace].run))

    def _is_new(self, kind: str, body: Json) -> bool:
        loop = self._loops.get(body["metadata"]["namespace"])
        return loop is None or loop.store.is_new(kind, body)

    def _observe(self, kind: str, body: Json, deleted: bool = False) -> None:
        try:
            store = self._loop_of(body).store
            (store.observe_deletion if deleted else store.observe)(kind, body)
        except Exception:  # Starting again would meet the same object, and stop all others.
            metadata = body.get("metadata", {})
            logger.exception("%s: %s %s was not read", metadata.get("namespace"), kind, metadata.get("name"))

    async def _list_everything(self) -> None:
        for model, scope in itertools.product(KINDS.values(), self._scopes):
            pages = self._cluster.pages(model, scope)
            while page := await self._call(next, pages, None):
                for body in page["items"]:
                    self._observe(model.kind, body)

    async def _resync_forever(self) -> None:
        """kopf never reports an object that was deleted while its watch was broken. Comparing counts finds it."""
        aged = time.monotonic()
        while True:
            await asyncio.sleep(_RESYNC_SECONDS)
            try:
                for model, scope in itertools.product(KINDS.values(), self._scopes):
                    await self._resync(model, scope)
            except ApiError as error:
                logger.warning("The API server does not answer: %s", error)
                await asyncio.sleep(error.retry_after - _RESYNC_SECONDS)
            if time.monotonic() > aged + _REMEMBER_DELETIONS_SECONDS:
                aged = time.monotonic()
                for namespace, loop in list(self._loops.items()):
                    if loop.empty and not loop.store.remembers_deletions:
                        self._running.pop(namespace).cancel()
                        del self._loops[namespace], self._metrics.meters[namespace]
                        del self._monitor.pulses[f"the search of {namespace}"]
                    loop.store.age_deletions()

    async def _resync(self, model: type[Resource], scope: str | None) -> None:
        stores = {name: loop.store for name, loop in self._loops.items() if scope in (None, name)}
        known = sum(store.count(model.kind) for store in stores.values())
        count = await self._call(self._cluster.count, model, scope) if known else 0
        if count is not None and count >= known:
            return
        pages = await self._call(list[Json], self._cluster.pages(model, scope, metadata_only=True))
        listed = defaultdict(set)
        for body in (body for page in pages for body in page["items"] or ()):
            listed[body["metadata"]["namespace"]].add(body["metadata"]["name"])
        for namespace, store in stores.items():
            store.prune(model.kind, listed[namespace], version_of(pages[0]))
