"""Running one command with a time limit and bounded output.

As a script, it watches over one move's command and records its end, whether or not the driver is still there. It needs
only the standard library, and so starts at once.
"""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

ORDER, OUTCOME, STOP = "order.json", "outcome.json", "stop"
GRACE_SECONDS = 10  # between SIGTERM and SIGKILL, for a move
_KEPT_BYTES = 4096


@dataclass(frozen=True)
class Outcome:
    code: int | None  # negative for a signal; None if it could not be started
    stdout: str = ""
    stderr: str = ""
    stopped: str = ""  # why it was ended from outside


def run(argv: Sequence[str], stop_reason: Callable[[], str], grace: float = 0, keep: Sequence[int] = ()) -> Outcome:
    """End the command and its children once `stop_reason` gives a reason. They inherit the descriptors in `keep`."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True, pass_fds=keep
        )
    except OSError as error:
        return Outcome(None, stderr=f"{argv[0]}: {error.strerror}")
    with process, selectors.DefaultSelector() as selector:
        assert process.stdout
        assert process.stderr
        tails = {stream.fileno(): b"" for stream in (process.stdout, process.stderr)}
        for descriptor in tails:
            selector.register(descriptor, selectors.EVENT_READ)

        def read(seconds: float) -> None:
            for key, _ in selector.select(seconds):
                if data := os.read(key.fd, 1 << 20):
                    tails[key.fd] = (tails[key.fd] + data)[-_KEPT_BYTES:]
                else:
                    selector.unregister(key.fd)

        stopped, kill_at = "", 0.0
        # The end of the output is no guide: a daemon that the command leaves behind keeps the pipes open.
        while process.poll() is None:
            if not stopped and (stopped := stop_reason()):
                _signal(process.pid, signal.SIGTERM)
                kill_at = time.monotonic() + grace
            if stopped and time.monotonic() >= kill_at:
                _signal(process.pid, signal.SIGKILL)
            read(0.1 if selector.get_map() else 0.01)
        if stopped:
            _signal(process.pid, signal.SIGKILL)
        read(0)
    stdout, stderr = (tail.decode(errors="replace") for tail in tails.values())
    return Outcome(process.returncode, stdout, stderr, stopped)


def run_for(argv: Sequence[str], seconds: float) -> Outcome:
    deadline = time.monotonic() + seconds
    return run(argv, lambda: f"took over {seconds:g} s" if time.monotonic() > deadline else "")


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def supervise(directory: Path, lock: int) -> None:
    order, signals = json.loads((directory / ORDER).read_text()), list[int]()
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))

    def stop_reason() -> str:
        if (directory / STOP).exists():
            return "was cancelled"
        if not signals and time.time() <= order["deadline"]:
            return ""
        if order["cancel"]:  # Ending a client such as virsh need not end the move.
            run_for(order["cancel"], order["cancel_seconds"])
        return "was shut down" if signals else "ran past move.timeoutSeconds"

    outcome = run(order["move"], stop_reason, GRACE_SECONDS, [lock])
    draft = directory / f"{OUTCOME}.new"
    with draft.open("w") as stream:
        json.dump(asdict(outcome), stream)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(directory / OUTCOME)


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), int(sys.argv[2]))
