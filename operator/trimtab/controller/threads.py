"""Sending requests off the event loop, so that those which hang hold up no others."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
Call = Callable[..., Awaitable[Any]]  # `RequestThreads.call`
_MOST_THREADS = 10_000  # They are made only as needed.


class RequestThreads:
    def __init__(self, name: str, concurrency: int, slow_seconds: float) -> None:
        """A call that takes longer than `slow_seconds` no longer counts against `concurrency`."""
        self._executor = ThreadPoolExecutor(_MOST_THREADS, name)
        self._slots, self._slow_seconds = asyncio.Semaphore(concurrency), slow_seconds

    async def call(self, function: Callable[..., T], *args: object) -> T:
        async with self._slots:
            result = asyncio.wrap_future(self._executor.submit(function, *args))
            try:
                await asyncio.wait([result], timeout=self._slow_seconds)
            except asyncio.CancelledError:
                result.cancel()
                raise
        return await result
