"""A process on a pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager

_SETTINGS = ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS", "LINES")


@contextmanager
def on_terminal(*argv, **environment):
    """Yield the process, and a function that returns its further output once that contains some text."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    inherited = {name: value for name, value in os.environ.items() if name not in _SETTINGS}
    environment = inherited | {"TERM": "xterm", "PYTHONUTF8": "1"} | environment
    process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def read_until(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], 45)[0], seen.decode()
            assert len(seen) < 500_000, seen[-4000:]
            seen += os.read(ours, 65536)
        return seen.decode(errors="replace")

    try:
        yield process, read_until
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
