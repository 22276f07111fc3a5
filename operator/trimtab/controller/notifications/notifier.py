"""Sending the pools' notices. Each receiver has its own batch and its own task, so none waits for another."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter

from trimtab.controller.notifications.batch import Batch
from trimtab.controller.notifications.notices import APPROVAL_SECONDS, Notice
from trimtab.controller.supervision import supervise

if TYPE_CHECKING:  # Apprise is an extra.
    from trimtab.controller.notifications.receivers import Receiver

logger = logging.getLogger(__name__)

SEND_SECONDS = 60
NO_ANSWER = f"it has not answered in {SEND_SECONDS} s"
_FLUSH_SECONDS = 1


class Notifier:
    def __init__(
        self, receivers: Sequence["Receiver"], registry: CollectorRegistry, approval_seconds: float = APPROVAL_SECONDS
    ) -> None:
        self.approval_seconds = approval_seconds
        text = "Tries to send a message, by the receiver's line in --notify-file. The result is sent or failed."
        tries = Counter("trimtab_notifications", text, ["receiver", "result"], registry=registry)
        self._senders = [_Sender(receiver, tries) for receiver in receivers]

    def post(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            for sender in self._senders:
                sender.add(notice)

    async def run(self) -> None:
        await asyncio.gather(*(supervise(f"Notifying {each.receiver}", each.run) for each in self._senders))

    async def flush(self) -> None:
        """At the end, what still waits gets a moment to reach the receivers that work."""
        await asyncio.gather(*(sender.flush() for sender in self._senders))


class _Sender:
    def __init__(self, receiver: "Receiver", tries: Counter) -> None:
        self.receiver, self._batch, self._added = receiver, Batch(receiver.longest_body), asyncio.Event()
        self._sent, self._failed = (tries.labels(receiver.line, result) for result in ("sent", "failed"))
        self._sending: Future[str | None] | None = None

    @property
    def _hangs(self) -> bool:
        return self._sending is not None and not self._sending.done()

    def add(self, notice: Notice) -> None:
        self._batch.add(notice, time.monotonic())
        self._added.set()

    async def run(self) -> None:
        while True:
            while (left := self._batch.due_time - time.monotonic()) > 0:
                self._added.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if left == math.inf else left):
                        await self._added.wait()
            failure = await self._send(SEND_SECONDS)
            again = self._batch.note_result(failure is None)
            (self._failed if failure else self._sent).inc()
            if failure:
                then = "It is tried again" if again else "It is dropped"
                logger.warning("The notification to %s failed: %s. %s.", self.receiver, failure, then)

    async def flush(self) -> None:
        if self._batch.due_time < math.inf and (self._batch.failures or await self._send(_FLUSH_SECONDS)):
            logger.warning("The last notification to %s may be lost, since the operator is ending.", self.receiver)

    async def _send(self, seconds: float) -> str | None:
        """Why it failed, if it did. A receiver that hangs keeps one thread, and gets no other."""
        message = self._batch.take(time.monotonic())
        if self._hangs:
            return NO_ANSWER
        self._sending = self.receiver.send(message)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._sending), seconds)
        except TimeoutError:
            return NO_ANSWER
