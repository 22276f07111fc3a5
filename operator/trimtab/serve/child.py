"""One process of `trimtab serve`: its start, its output, its restarts and its end."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from trimtab.serve import launcher

_LONGEST_LINE = 1 << 16
_TAIL_LINES = 8
_LONGEST_PAUSE_SECONDS, _HEALTHY_SECONDS = 30, 60
# As a user, systemd or the kernel's OOM killer ends a process. The program and its data are not at fault.
_KILLED = (0, -signal.SIGKILL, -signal.SIGTERM)


class Backoff:
    """The pause before another try. It doubles for as long as tries fail soon."""

    def __init__(self) -> None:
        self._seconds = 0

    def after(self, lasted: float) -> int:
        self._seconds = 1 if lasted > _HEALTHY_SECONDS else min(max(2 * self._seconds, 1), _LONGEST_PAUSE_SECONDS)
        return self._seconds


@dataclass(eq=False)
class Child:
    name: str
    argv: list[str]
    environment: Mapping[str, str]
    directory: Path
    lock: int | None = None  # a descriptor that it holds for as long as it lives
    hidden: re.Pattern[str] | None = None  # lines of its output that are not worth logging
    orphan_signal: int = signal.SIGKILL
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=_TAIL_LINES))
    restart_time: float | None = None
    _process: subprocess.Popen[bytes] | None = None
    _reader: threading.Thread | None = None
    _backoff: Backoff = field(default_factory=Backoff)
    _started: float = 0

    def start(self) -> None:
        """Call it on the main thread: the kernel takes the end of the calling thread for the parent's death."""
        self.tail.clear()
        self._started, self.restart_time = time.monotonic(), None
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", launcher.__file__, str(os.getpid()), f"{self.orphan_signal:d}", *self.argv],
            env=self.environment,
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[] if self.lock is None else [self.lock],
            start_new_session=True,  # Ctrl-C reaches `serve` alone, which then stops them in order.
        )
        self._reader = threading.Thread(target=self._relay, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def status(self) -> int | None:
        """How it ended, or None if it has not."""
        status = self._process.poll() if self._process else None
        if status is not None and self._reader:
            self._reader.join(1)  # for its last output, unless a child of its own keeps the pipe open
            self._reader = None
        return status

    @property
    def was_killed(self) -> bool:
        return self.status() in _KILLED

    def schedule_restart(self) -> int:
        """Return the pause."""
        pause = 0 if self.was_killed else self._backoff.after(time.monotonic() - self._started)
        self.restart_time = max(time.monotonic() + pause, self._started + 1)
        return pause

    def _relay(self, output: IO[bytes]) -> None:
        with output:
            while data := output.readline(_LONGEST_LINE):
                line = data.decode(errors="replace").rstrip()
                if line and not (self.hidden and self.hidden.search(line)):
                    self.tail.append(line)
                    with suppress(OSError):  # A log on a full disk must not block the process.
                        sys.stderr.write(f"{self.name}: {line}\n")


def stop(children: Iterable[Child], grace_seconds: float) -> None:
    """All at once, and with SIGKILL when the time is up."""
    processes = [child._process for child in children if child._process]
    deadline = time.monotonic() + grace_seconds
    for process in processes:
        process.send_signal(signal.SIGTERM if grace_seconds else signal.SIGKILL)
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
