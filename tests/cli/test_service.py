"""How the operator's and the drivers' processes end."""

import os
import subprocess
import sys

import pytest

SERVICE = """
import os, threading
from trimtab.cluster import key_files
from trimtab.cli.common.service import service

class Torn:
    def __del__(self, write=os.write):
        write(1, b"torn down\\n")

library, done = Torn(), threading.Event()
key_files.FOLDER.mkdir()
(key_files.FOLDER / "key").touch()
with service("operator", None, "text"):
    threading.Thread(target=lambda: done.wait() and print("finished")).start()
    {stuck}
    done.set()
"""


def ending(folder, stuck=""):
    argv = [sys.executable, "-c", SERVICE.format(stuck=stuck)]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60, env=os.environ | {"TMPDIR": str(folder)})
    return result.returncode, result.stdout.splitlines(), list(folder.iterdir())


def test_it_removes_its_keys_and_tears_nothing_down(tmp_path):
    assert ending(tmp_path) == (0, ["finished"], [])


def test_a_thread_that_never_ends_does_not_keep_it(tmp_path):
    assert ending(tmp_path, "threading.Thread(target=threading.Event().wait).start()") == (0, ["finished"], [])


SIGNAL_WHILE_IMPORTING = """
import os, signal, sys
from trimtab.cli.main import main

def signal_at_first_library(event, args):
    if event == "import" and args[0] in ("kopf", "kubernetes", "numpy", "pydantic"):
        os.kill(os.getpid(), signal.SIGTERM)

sys.addaudithook(signal_at_first_library)
main()
"""


@pytest.mark.parametrize(("command", "status"), [("operator", 0), ("driver simulator", 0), ("status", -15)])
def test_sigterm_while_it_is_being_imported(command, status):
    argv = [sys.executable, "-c", SIGNAL_WHILE_IMPORTING, *command.split(), "--kubeconfig", "absent"]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (status, "")
