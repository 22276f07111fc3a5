"""The state directory: what this machine knows of the move commands that were started on it.

A run holds a lock for as long as its supervisor or its command lives, which no reuse of a process id can mimic.
"""

import contextlib
import fcntl
import json
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Literal

from trimtab.api.base import Json
from trimtab.drivers.exec import supervisor
from trimtab.drivers.exec.supervisor import ORDER, OUTCOME, STOP, Outcome

KEEP_SECONDS = 7 * 86400


class Runs:
    """Any method may raise OSError."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def place(self) -> str:
        """Names this machine and directory. An emptied directory has forgotten its runs, and gets a new name."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._directory / "identity").open("a+") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            stream.seek(0)
            if not (identity := stream.read()):
                stream.write(identity := secrets.token_hex(8))
        return f"{socket.gethostname()}/{identity}"

    def launch(self, run: str, order: Json) -> None:
        """If it raises, the command has not begun."""
        directory = self._path(run)
        directory.mkdir(mode=0o700)
        with (directory / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (directory / ORDER).write_text(json.dumps(order))
            argv = [sys.executable, "-I", "-S", supervisor.__file__, str(directory), str(lock.fileno())]
            nothing = subprocess.DEVNULL
            process = subprocess.Popen(
                argv, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True, pass_fds=[lock.fileno()]
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def state(self, run: str) -> Outcome | Literal["unknown", "running"]:
        # In the order in which they come about, so that a run that begins or ends meanwhile is not taken for dead.
        directory = self._path(run)
        if not (directory / ORDER).exists():
            return "unknown"
        alive = self._alive(directory)
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            return Outcome(**json.loads((directory / OUTCOME).read_text()))
        return "running" if alive else Outcome(-9, stopped="was interrupted")

    def running(self) -> list[Json]:
        """The orders of the commands that have not ended."""
        runs = (directory.name.removeprefix("run-") for directory in self._directory.glob("run-*"))
        orders = [(self._path(run) / ORDER).read_text() for run in runs if self.state(run) == "running"]
        return [json.loads(order) for order in orders if order]  # Another process may just be writing one.

    def stop(self, run: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self._path(run) / STOP).touch()

    def delete_old(self) -> None:
        for directory in self._directory.glob("run-*"):
            with contextlib.suppress(OSError):
                if directory.stat().st_mtime < time.time() - KEEP_SECONDS and not self._alive(directory):
                    shutil.rmtree(directory)

    def _path(self, run: str) -> Path:
        return self._directory / f"run-{run}"

    def _alive(self, directory: Path) -> bool:
        with (directory / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False
