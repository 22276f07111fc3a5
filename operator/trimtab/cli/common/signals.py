"""How a long-running process ends on SIGTERM and Ctrl-C. It imports little, to be in place before the rest loads."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from trimtab.cluster import key_files

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_leaving = threading.RLock()  # A timer, a signal and the end of the work may all come at once.


@contextmanager
def leaving_on_signal() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    on_signal(leave)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def on_signal(action: Callable[[], object]) -> None:
    for number in _SIGNALS:
        signal.signal(number, lambda *_: action())


def leave_in(seconds: float) -> None:
    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()


def leave() -> NoReturn:
    """Exit with 0, without Python's own shutdown.

    That waits for requests: with one to a silent server, the process took over 30 seconds to end, which is a pod's
    whole grace period. It would also take OpenSSL apart under the daemon threads that are still in a request.
    """
    try:
        _leaving.acquire()
        key_files.remove()
        sys.stdout.flush()
    finally:
        os._exit(0)
