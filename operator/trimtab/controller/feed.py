"""kopf's watches. They have their own thread and event loop, since a failing kopf cancels all tasks on its loop."""

import asyncio
import functools
import itertools
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any

import kopf

from trimtab.api.base import GROUP, VERSION, Json
from trimtab.api.kinds import KINDS
from trimtab.cluster.client import CONNECT_SECONDS, Cluster, path_of
from trimtab.cluster.errors import ApiError, ClusterError
from trimtab.cluster.preflight import INSTALL_CRDS
from trimtab.controller.kopf_session import KopfSession

logger = logging.getLogger(__name__)

RETRY_SECONDS = 2
_SILENCE_SECONDS = 70  # A healthy watch gets a bookmark every minute.
_DISCOVERY_SECONDS = 10  # for kopf to have asked for every kind
_CHECK_SECONDS = 0.25
_CRDS_REMOVED = f"Trimtab's CRDs were removed: {INSTALL_CRDS}"

OnEvent = Callable[[str, Json, bool], object]  # given a kind, an object, and whether it was deleted
IsNew = Callable[[str, Json], bool]


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf would copy every object that it delivers, for differences that no event handler is given."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # Scanning needs permissions on CRDs and namespaces.
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = 300
    settings.watching.inactivity_timeout = _SILENCE_SECONDS
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.queueing.idle_timeout = 0.01
    settings.networking.connect_timeout = CONNECT_SECONDS
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = itertools.repeat(RETRY_SECONDS)  # Outlast any outage.
    settings.process.ultimate_exiting_timeout = None  # A kopf that fails would kill the process.
    return settings


async def watch(cluster: Cluster, namespaces: Sequence[str], on_event: OnEvent, is_new: IsNew) -> None:
    """List and watch every kind until kopf fails. `on_event` is called on the caller's event loop.

    `is_new` is asked on kopf's thread. Leaving out versions that are known already saves a fifth of kopf's work.
    """
    loop, session = asyncio.get_running_loop(), KopfSession(cluster, RETRY_SECONDS)
    run = _KopfRun(session, namespaces, lambda *event: loop.call_soon_threadsafe(on_event, *event), is_new)
    try:
        await loop.run_in_executor(ThreadPoolExecutor(1, "kopf"), asyncio.run, run.until_it_ends())
    except Exception as error:  # kopf's error classes are private.
        logger.debug("kopf has failed.", exc_info=True)
        if getattr(error, "status", None) == 404:
            raise ClusterError(_CRDS_REMOVED) from error
        raise ApiError(0, f"{type(error).__name__}: {error.__cause__ or error}") from error
    finally:
        run.cancelled = True
    # An API server that is starting leaves kinds out of its list too, but answers for them with 503 and not 404.
    for model in (model for model in KINDS.values() if model.plural in session.unwatched):
        path = f"{path_of(model, next(iter(namespaces), None))}?limit=1"
        if await asyncio.to_thread(cluster.find, path) is None:
            raise ClusterError(_CRDS_REMOVED)
    raise ApiError(0, f"the API server did not list these kinds: {', '.join(sorted(session.unwatched))}")


class _KopfRun:
    def __init__(self, session: KopfSession, namespaces: Sequence[str], deliver: OnEvent, is_new: IsNew) -> None:
        self._session, self._namespaces, self._deliver, self._is_new = session, namespaces, deliver, is_new
        self._stop = asyncio.Event()
        self.cancelled = False

    async def until_it_ends(self) -> None:
        operator = kopf.operator(
            registry=self._registry(),
            settings=kopf_settings(),
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
            stop_flag=self._stop,
        )
        asyncio.get_running_loop().set_exception_handler(self._on_stray_error)
        task, deadline = asyncio.create_task(operator), time.monotonic() + _DISCOVERY_SECONDS
        async with aclosing(self._session):
            while (await asyncio.wait([task], timeout=_CHECK_SECONDS))[1]:
                if self._stop.is_set():
                    # kopf would wait five seconds for its other watches, and for ever if one swallows its cancellation.
                    for other in asyncio.all_tasks() - {task, asyncio.current_task()}:
                        other.cancel()
                # kopf looks the kinds up once, and would never watch those that a starting API server leaves out.
                if self.cancelled or (self._session.unwatched and time.monotonic() > deadline):
                    self._stop.set()
        task.result()

    def _on_stray_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """kopf's callbacks fail an assertion when a watch is cancelled while it connects."""
        level = logging.DEBUG if self._stop.is_set() else logging.ERROR
        logger.log(level, "kopf: %s", context["message"], exc_info=context.get("exception"))

    def _registry(self) -> kopf.OperatorRegistry:
        """Event handlers only: every other kind makes kopf write annotations or finalizers on users' objects."""
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry, errors=kopf.ErrorsMode.PERMANENT)(self._session.log_in)
        kopf.on.cleanup(registry=registry)(self._on_cleanup)
        for model in KINDS.values():
            handler, when = functools.partial(self._on_event, model.kind), functools.partial(self._matters, model.kind)
            kopf.on.event(GROUP, VERSION, model.plural, id=model.plural, when=when, registry=registry)(handler)
        return registry

    def _matters(self, kind: str, /, event: kopf.RawEvent, **_: Any) -> bool:
        return event["type"] == "DELETED" or self._is_new(kind, dict(event["object"]))

    async def _on_event(self, kind: str, /, event: kopf.RawEvent, **_: Any) -> None:
        self._deliver(kind, dict(event["object"]), event["type"] == "DELETED")

    async def _on_cleanup(self, **_: Any) -> None:
        self._stop.set()
