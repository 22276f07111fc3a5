"""Run processes that cannot outlive their owner.

Every child joins one process group before it executes, and a watchdog outside that group kills it when the owner
stops or dies. So there is no moment at which a child runs unknown to the watchdog, grandchildren are covered, and no
signal handler is needed. The group is never the terminal's foreground group: Ctrl-C reaches the owner alone.

Processes are left behind only if both the owner and the watchdog get SIGKILL, or if they leave the group.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from trimtab.sandbox import watchdog
from trimtab.sandbox.errors import SandboxError


class Supervisor:
    """A private directory and a group of processes, which go away together."""

    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        with ExitStack() as stack:
            # A group can be joined only while it has a member. This one idles until its input closes, and is reaped
            # last, so the group's number cannot pass to another process while we may still signal it.
            anchor = stack.enter_context(subprocess.Popen(["/bin/sh", "-c", "read _"], stdin=PIPE, process_group=0))
            self._group = anchor.pid
            arguments = [str(os.getpid()), str(self._group), tempfile.gettempdir()]
            self._watchdog = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-I", "-S", watchdog.__file__, *arguments],
                    bufsize=0,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=STDOUT,
                    start_new_session=True,
                )
            )
            assert self._watchdog.stdout is not None
            answer = os.fsdecode(self._watchdog.stdout.readline()).removesuffix("\n")
            self.directory = Path(answer)
            if not self.directory.is_absolute():
                rest, _ = self._watchdog.communicate()
                raise SandboxError(f"The sandbox's watchdog did not start:\n{answer}\n{os.fsdecode(rest)}")
            self._helpers = stack.pop_all()

    def log_path(self, name: str) -> Path:
        if not name or os.sep in name:
            raise SandboxError(f"{name!r} cannot name a process, because it cannot name a log file.")
        return self.directory / f"{name}.log"

    def spawn(self, name: str, argv: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Start a process in the background, appending its output to its log."""
        with self.log_path(name).open("ab") as log:
            try:
                child = subprocess.Popen(
                    argv, env=env, stdin=DEVNULL, stdout=log, stderr=STDOUT, process_group=self._group
                )
            except OSError as error:
                raise SandboxError(f"Cannot run {name}: {error}") from error
        self._children.append(child)
        return child

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str) -> subprocess.CompletedProcess[str]:
        """Run a process to its end and capture its output."""
        try:
            return subprocess.run(
                argv, env=env, input=stdin, capture_output=True, encoding="utf-8", process_group=self._group
            )
        except OSError as error:
            raise SandboxError(f"Cannot run {argv[0]}: {error}") from error

    def close(self) -> None:
        with self._helpers:
            # The watchdog is told first, so that it finishes the job if a second Ctrl-C interrupts this method.
            assert self._watchdog.stdin is not None
            with suppress(BrokenPipeError):
                self._watchdog.stdin.write(b"\n")
            # The same work is done here in case somebody has killed the watchdog.
            watchdog.kill_group(self._group)
            for child in self._children:
                child.kill()  # It may have left the group.
                child.wait()
            watchdog.remove_directory(self.directory)
