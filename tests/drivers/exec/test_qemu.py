"""The operator and the exec driver live-migrate a real QEMU process. Set TRIMTAB_TEST_QEMU=1 to run it."""

import contextlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.drivers.exec import qemu_hosts
from tests.drivers.exec.qemu_hosts import boot, qmp
from tests.support.builders import migration, node, workload
from tests.support.harness import wait_for
from trimtab.api.driver import PLATFORM_NAME_ANNOTATION

pytestmark = pytest.mark.skipif(not os.environ.get("TRIMTAB_TEST_QEMU"), reason="set TRIMTAB_TEST_QEMU=1 to run QEMU")

GUEST = """-my "vm" {1}'s"""
# At the reset vector: `inc dword [0x1000]`, and a jump back to it.
FIRMWARE = bytes(0xFFF0) + bytes.fromhex("66ff060010ebf9").ljust(16, b"\0")


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as directory:  # A socket's path must be short.
        yield Path(directory)
        for file in Path(directory).glob("*/*/pid"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGKILL)


def word(root, host, address):
    dump = qmp(root, host, GUEST, "human-monitor-command", **{"command-line": f"xp /1wx {address}"})
    return int(dump.split()[-1], 16)


def test_a_running_guest_moves_after_a_cancelled_try(pool, root):
    (root / "bios.bin").write_bytes(FIRMWARE)
    boot(root, "a", GUEST, "-device", "loader,addr=0x2000,data=0xc0ffee,data-len=4")  # Only the source is given this.

    def command(verb, *more):
        return {"command": [sys.executable, "-I", qemu_hosts.__file__, str(root), verb, "--", "{workload}", *more]}

    config = {
        "move": command("move", "{source}", "{target}"),
        "locate": command("locate"),
        "cancel": command("cancel", "{source}"),
    }
    (root / "config.yaml").write_text(json.dumps(config))
    vm = workload("vm", "a")
    vm["metadata"]["annotations"] = {PLATFORM_NAME_ANNOTATION: GUEST}
    pool.apply(node("a"), node("b"), vm)
    pool.start_operator()
    pool.start_driver("exec", f"--config={root / 'config.yaml'}", f"--state-directory={root / 'state'}", "--poll=0.2")

    qmp(root, "a", GUEST, "migrate-set-parameters", **{"max-bandwidth": 1000})
    pool.apply(migration("slow", "vm", target="b"))
    wait_for(lambda: qmp(root, "a", GUEST, "query-migrate").get("status") == "active")
    pool.patch("Migration", "slow", spec={"cancel": True})
    wait_for(lambda: pool.migrations("Cancelled") and not (root / "b" / GUEST / "pid").exists())
    assert qmp(root, "a", GUEST, "query-status")["running"]

    qmp(root, "a", GUEST, "migrate-set-parameters", **{"max-bandwidth": 1 << 30})
    pool.apply(migration("fast", "vm", target="b"))
    wait_for(lambda: pool.migrations("Succeeded") and pool.workload("vm").status.node_name == "b")
    assert word(root, "b", 0x2000) == 0xC0FFEE
    count = word(root, "b", 0x1000)
    wait_for(lambda: word(root, "b", 0x1000) != count and not (root / "a" / GUEST / "pid").exists())
