"""Calling libvirt on several hosts at once, with a timeout.

libvirt's calls have none. So each runs on a thread that can be left behind, together with its connection.
"""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

import libvirt

from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.platform import PlatformError
from trimtab.wording import one_line

T = TypeVar("T")
Connection: TypeAlias = libvirt.virConnect

# How long a host that failed last time is waited for. If it answers later, it gets the whole timeout again.
_RETRY_SECONDS = 1
# Each guest whose QEMU hangs blocks one call for good. Later calls pass over that guest.
_MAX_HANGING_CALLS = 8
_KEEPALIVE_SECONDS, _KEEPALIVE_MISSES = 5, 5


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a daemon thread. Those of a ThreadPoolExecutor would keep the process from ending."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def or_none(call: Callable[[], T]) -> T | None:
    """For what a host may not support or permit. `_Host` notices if the cause is a lost connection."""
    try:
        return call()
    except libvirt.libvirtError:
        return None


def message_of(error: BaseException) -> str:
    return one_line(error).rstrip(".")


@cache
def start_event_loop() -> None:
    """Keepalive needs it. Without the handler, libvirt would print each error as well as raise it."""
    libvirt.registerErrorHandler(lambda *_: None, None)
    libvirt.virEventRegisterDefaultImpl()

    def run() -> None:
        while True:
            libvirt.virEventRunDefaultImpl()

    in_background(run)


class _Host:
    def __init__(self, uri: str) -> None:
        self.connection: Connection | None = None  # while no call is using it
        self.error: str | None = None  # of the last call
        self._uri, self._calls = uri, list[Future[Any]]()

    def submit(self, work: Callable[[Connection], T]) -> Future[T] | None:
        self._calls = [call for call in self._calls if not call.done()]
        if len(self._calls) >= _MAX_HANGING_CALLS:
            return None
        connection, self.connection = self.connection, None
        future = in_background(partial(self._run, work, connection))
        self._calls.append(future)
        return future

    def _run(self, work: Callable[[Connection], T], connection: Connection | None) -> T:
        if connection is None or not connection.isAlive():
            connection = libvirt.open(self._uri)
            or_none(partial(connection.setKeepAlive, _KEEPALIVE_SECONDS, _KEEPALIVE_MISSES))
        result = work(connection)
        if not connection.isAlive():
            raise libvirt.libvirtError("the connection was lost")
        self.connection, self.error = connection, None
        return result


class Connections:
    def __init__(self, config: LibvirtConfig) -> None:
        start_event_loop()
        self._hosts = {name: _Host(host.uri) for name, host in config.hosts.items()}
        self._timeout = config.timeout_seconds

    def ask(self, names: Iterable[str], work: Callable[[str, Connection], T]) -> tuple[dict[str, T], dict[str, str]]:
        """The answers of the hosts that gave one, and the errors of the others."""
        start = time.monotonic()
        timeouts = {name: _RETRY_SECONDS if self._hosts[name].error else self._timeout for name in names}
        calls = {name: self._hosts[name].submit(partial(work, name)) for name in timeouts}
        answers, errors = dict[str, T](), dict[str, str]()
        for name, call in calls.items():
            host = self._hosts[name]
            if call is None or not wait([call], max(start + timeouts[name] - time.monotonic(), 0)).done:
                errors[name] = host.error = host.error or f"no answer within {self._timeout} seconds"
            elif isinstance(error := call.exception(), libvirt.libvirtError):
                errors[name] = host.error = message_of(error)
            else:
                answers[name] = call.result()
        return answers, errors

    def call(self, name: str, work: Callable[[Connection], T]) -> T:
        answers, errors = self.ask([name], lambda _, connection: work(connection))
        if errors:
            raise PlatformError("Unreachable", f"{name}: {errors[name]}")
        return answers[name]

    def detach(self, name: str) -> Connection:
        """A connection for a migration alone, which would block other calls on it."""
        connection = self.call(name, lambda connection: connection)
        self._hosts[name].connection = None
        return connection
