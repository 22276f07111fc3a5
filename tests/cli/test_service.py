"""How the operator's and the drivers' processes end."""

import subprocess
import sys

import pytest

SERVICE = """
import atexit, os, threading
from trimtab.cli.common.service import service

class Torn:
    def __del__(self, write=os.write):
        write(1, b"torn down\\n")

library, done = Torn(), threading.Event()
atexit.register(print, "cleaned up")
with service("operator", None, "text"):
    threading.Thread(target=lambda: done.wait() and print("finished")).start()
    {stuck}
    done.set()
"""


def ending(stuck=""):
    argv = [sys.executable, "-c", SERVICE.format(stuck=stuck)]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    return result.returncode, result.stdout.splitlines()


def test_it_cleans_up_and_tears_nothing_down():
    assert ending() == (0, ["finished", "cleaned up"])


def test_a_thread_that_never_ends_does_not_keep_it():
    assert ending("threading.Thread(target=threading.Event().wait).start()") == (0, ["finished", "cleaned up"])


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
