"""The operator process: kopf delivers events, and each pool's loop does the rest."""

import asyncio
import functools
import itertools
import logging
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import kopf

from trimtab.api.base import GROUP, VERSION, Json, Resource
from trimtab.api.kinds import KINDS
from trimtab.cluster import preflight
from trimtab.cluster.client import ApiError, Cluster, ClusterError
from trimtab.controller.events import EventPoster
from trimtab.controller.feed import Login, kopf_settings
from trimtab.controller.lease import Lease, Leases
from trimtab.controller.metrics import PoolMetrics
from trimtab.controller.pool_loop import PoolLoop
from trimtab.controller.rights import RIGHTS
from trimtab.controller.store import version_of
from trimtab.controller.threads import Threads
from trimtab.monitoring.monitor import Monitor, Pulse
from trimtab.planning.results import Plan
from trimtab.reconcile.reconciler import PlanRequest

logger = logging.getLogger(__name__)

_CENSUS_SECONDS = 5
_REMEMBER_DELETIONS_SECONDS = 300
_HANG_SECONDS = 60
# While a search runs, the event loop waits this long for the interpreter after every call that gives it up.
_SWITCH_SECONDS = 0.0005
_SLOW_REQUEST_SECONDS = 0.5
_LARGE_POOL = 1000  # nodes and workloads


def serve(cluster: Cluster, namespaces: Sequence[str], lease_seconds: int, monitor: Monitor) -> None:
    """Run until SIGINT or SIGTERM. Without namespaces, serve all."""
    scopes: list[str | None] = [*sorted(set(namespaces))] or [None]
    preflight.check(cluster, KINDS.values(), RIGHTS, scopes)
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        asyncio.run(Operator(cluster, scopes, lease_seconds, monitor).run())
    except Exception as error:
        if getattr(error, "status", None) == 404:  # kopf's error classes are private.
            raise ClusterError(f"Trimtab's CRDs were removed: {preflight.INSTALL_CRDS}") from error
        preflight.check(cluster, KINDS.values(), RIGHTS, scopes)  # If the rights were taken away, say that instead.
        raise


class Operator:
    def __init__(self, cluster: Cluster, scopes: Sequence[str | None], lease_seconds: int, monitor: Monitor) -> None:
        self._cluster, self._scopes = cluster, scopes
        self._monitor, self._metrics = monitor, PoolMetrics()
        monitor.registry.register(self._metrics)
        self._call = Threads("api", 32, _SLOW_REQUEST_SECONDS).call
        self._small_searches, self._large_searches = Threads("search", 4), Threads("search", 2)
        self._leases = Leases(cluster, None in scopes, lease_seconds)
        self._events = EventPoster(cluster, self._call)
        self._loops: dict[str, PoolLoop] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._stopping = asyncio.Event()
        self._listed = False

    async def run(self) -> None:
        # kopf never says when its first listing is complete, so the pools are filled from a listing of our own.
        try:
            leases = {name: lease for scope in self._scopes for name, lease in (await self._leases.look(scope)).items()}
            await self._list_everything()
        except ApiError as error:
            raise ClusterError(f"cannot list Trimtab's resources ({error}): check the API server, and retry") from error
        self._listed = self._monitor.ready = True
        for namespace, loop in self._loops.items():
            loop.lease.see(leases.get(namespace))
            self._start(namespace, listed=True)
        logger.info("Serving %s.", ", ".join(filter(None, self._scopes)) or "all namespaces")
        chores = [asyncio.create_task(c) for c in (self._events.run(), self._take_census_forever(), self._beat())]
        namespaces = [scope for scope in self._scopes if scope]
        feed = asyncio.create_task(
            kopf.operator(
                registry=self._registry(),
                settings=kopf_settings(),
                standalone=True,
                clusterwide=not namespaces,
                namespaces=namespaces,
                stop_flag=self._stopping,
            )
        )
        await asyncio.wait([feed, asyncio.create_task(self._stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
        for task in (*chores, *self._running.values()):
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)  # They release their Leases.
        # A watch of kopf's can swallow its cancellation, and then waits for credentials that never come.
        while (await asyncio.wait([feed], timeout=1))[1]:
            for other in asyncio.all_tasks() - {feed, asyncio.current_task()}:
                other.cancel()
        feed.result()

    async def _on_startup(self, **_: Any) -> None:
        """kopf would stop its watches before it tells us, and the standbys would wait that much longer."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)

    async def _on_cleanup(self, **_: Any) -> None:
        self._stopping.set()

    async def _beat(self) -> None:
        pulse = self._monitor.pulses["the event loop"] = Pulse(_HANG_SECONDS)
        while True:
            pulse.beat()
            await asyncio.sleep(1)

    async def _search(self, request: PlanRequest) -> Plan:
        """Large pools queue among themselves. More threads would only take the interpreter from the event loop."""
        large = len(request.snapshot.nodes) + len(request.snapshot.workloads) > _LARGE_POOL
        return await (self._large_searches if large else self._small_searches).call(request.run)

    def _loop_of(self, body: Json) -> PoolLoop:
        namespace = body["metadata"]["namespace"]
        if namespace not in self._loops:
            lease = Lease(self._leases, namespace)
            self._loops[namespace] = PoolLoop(
                namespace, self._cluster, self._call, self._search, lease, self._events.note
            )
            meter = self._metrics.meters[namespace] = self._loops[namespace].meter
            self._monitor.pulses[f"the search of {namespace}"] = meter.pulse
            if self._listed and not self._stopping.is_set():
                self._start(namespace, listed=False)
        return self._loops[namespace]

    def _start(self, namespace: str, listed: bool) -> None:
        self._running[namespace] = asyncio.create_task(self._loops[namespace].run(listed), name=f"pool {namespace}")

    def _registry(self) -> kopf.OperatorRegistry:
        """Event handlers only: every other kind makes kopf write annotations or finalizers on users' objects."""
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(Login(self._cluster).session)
        kopf.on.startup(registry=registry)(self._on_startup)
        kopf.on.cleanup(registry=registry)(self._on_cleanup)
        for model in KINDS.values():
            handler = functools.partial(self._on_event, model.kind)
            kopf.on.event(GROUP, VERSION, model.plural, id=model.plural, registry=registry)(handler)
        return registry

    async def _on_event(self, kind: str, /, event: kopf.RawEvent, **_: Any) -> None:
        body: Json = dict(event["object"])
        store = self._loop_of(body).store
        (store.observe_deletion if event["type"] == "DELETED" else store.observe)(kind, body)

    async def _list_everything(self) -> None:
        for model, scope in itertools.product(KINDS.values(), self._scopes):
            pages = self._cluster.pages(model, scope)
            while page := await self._call(next, pages, None):
                for body in page["items"]:
                    self._loop_of(body).store.observe(model.kind, body)

    async def _take_census_forever(self) -> None:
        """kopf never reports an object that was deleted while its watch was broken. A count gives that away."""
        aged = time.monotonic()
        while True:
            await asyncio.sleep(_CENSUS_SECONDS)
            try:
                for model, scope in itertools.product(KINDS.values(), self._scopes):
                    await self._take_census(model, scope)
            except ApiError as error:
                logger.warning("The API server does not answer: %s", error)
                await asyncio.sleep(error.retry_after - _CENSUS_SECONDS)
            if time.monotonic() > aged + _REMEMBER_DELETIONS_SECONDS:
                aged = time.monotonic()
                for namespace, loop in list(self._loops.items()):
                    if loop.empty and not loop.store.remembers_deletions:
                        self._running.pop(namespace).cancel()
                        del self._loops[namespace], self._metrics.meters[namespace]
                        del self._monitor.pulses[f"the search of {namespace}"]
                    loop.store.age_deletions()

    async def _take_census(self, model: type[Resource], scope: str | None) -> None:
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
