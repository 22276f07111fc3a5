"""Clean up after a sandbox, however its owner ends.

processes.py runs this file as a script, in a session of its own: `watchdog.py OWNER_PID PROCESS_GROUP TEMP_ROOT`.
It makes the sandbox's directory, prints the path, and waits for standard input to deliver a byte or to close.
It uses the standard library only, since it runs without site-packages.
"""

import os
import select
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def kill_group(process_group: int) -> None:
    # Nothing here is worth a graceful shutdown, and on SIGTERM the API server lingers while watches are open.
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process_group, signal.SIGKILL)


def remove_directory(directory: Path) -> None:
    # A process that was killed a moment ago may still finish creating a file.
    deadline = time.monotonic() + 5
    shutil.rmtree(directory, ignore_errors=True)
    while directory.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
        shutil.rmtree(directory, ignore_errors=True)


def _wait_for_owner(owner: int) -> None:
    # A fork of the owner keeps the pipe open after the owner's death, so look at the parent as well.
    while os.getppid() == owner:
        if select.select([sys.stdin], [], [], 1)[0]:
            return


def main(owner: int, process_group: int, temp_root: str) -> None:
    # A service manager or CI runner signals every process of a job. This one has to be the last to go.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)
    # Made here, so that at no moment does the directory exist unguarded.
    directory = Path(tempfile.mkdtemp(prefix="trimtab-sandbox-", dir=temp_root))
    try:
        os.write(sys.stdout.fileno(), os.fsencode(directory) + b"\n")
        _wait_for_owner(owner)
    finally:
        kill_group(process_group)
        remove_directory(directory)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
