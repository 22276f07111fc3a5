"""What an administrator would write for bare QEMU. A host is a directory with one for each of its guests.

Usage: qemu_hosts.py ROOT move|locate|cancel -- GUEST [SOURCE TARGET]
"""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path


def boot(root, host, guest, *options):
    (home := root / host / guest).mkdir(parents=True, exist_ok=True)
    machine = ["-accel", "tcg", "-m", "32", "-nodefaults", "-display", "none", "-bios", str(root / "bios.bin")]
    control = ["-qmp", f"unix:{home}/qmp,server=on,wait=off", "-pidfile", str(home / "pid"), "-daemonize"]
    subprocess.run(["qemu-system-x86_64", *machine, *control, *options], check=True)


def qmp(root, host, guest, command, **arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(root / host / guest / "qmp"))
        lines = connection.makefile()
        for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
            connection.sendall(json.dumps(request).encode())
            reply = next((r for r in map(json.loads, lines) if "return" in r or "error" in r), {"return": None})
        return reply["return"]


def move(root, guest, source, target):
    channel = f"unix:{root / target / guest}/incoming"
    boot(root, target, guest, "-incoming", channel)
    qmp(root, source, guest, "migrate", uri=channel)
    while (status := qmp(root, source, guest, "query-migrate")["status"]) not in ("completed", "failed", "cancelled"):
        time.sleep(0.05)
    if status != "completed":
        sys.exit(f"the migration is {status}")  # The QEMU that waited for it ends by itself.
    qmp(root, source, guest, "quit")


def locate(root, guest):
    for host in (path.name for path in root.iterdir() if (path / guest / "qmp").exists()):
        try:
            if (qmp(root, host, guest, "query-status") or {}).get("running"):
                print(host)
        except OSError:
            continue


def cancel(root, guest, source):
    qmp(root, source, guest, "migrate_cancel")


if __name__ == "__main__":
    {"move": move, "locate": locate, "cancel": cancel}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[4:])
