"""The lab's demonstration: an uneven pool is found, evened out, and loses a host to a drain."""

import shlex
from collections import Counter

from tests.support.harness import wait_for

BUSY, IDLE = [f"Web {number}" for number in range(1, 7)], ["DNS", "mail", "Backup Server"]


def start_guests(lab):
    for name in BUSY + IDLE:
        lab["a"].start(name, busy=20 * (name in BUSY))
    lab["a"].define("template")


def busy_guests(lab):
    """How many run on each host, according to libvirt."""
    hosts = Counter(host for name in BUSY for host, state in lab.domains()[name].items() if state == "running")
    return [hosts[name] for name in lab.hosts]


def tour(lab, serve, say):
    def run(*words):
        say(f"\n$ trimtab {shlex.join(words)}")
        result = serve.trimtab(*words)
        say((result.stdout + result.stderr).rstrip())
        assert result.returncode == 0, result.stderr

    def at_rest():
        phases = {move.get("status", {}).get("phase") for move in serve.items("Migration").values()}
        return phases <= {"Succeeded", "Expired"}

    def is_balanced():
        conditions = serve.items("SchedulingPolicy")["default"]["status"].get("conditions", ())
        return any((each["type"], each["status"]) == ("Balanced", "True") for each in conditions)

    wait_for(lambda: len(serve.items("UsageReport")) == len(lab.hosts) and serve.items("SchedulingPolicy"))
    run("status")
    say("\nThe policy's mode is Auto, so the guests now move by themselves...")
    wait_for(lambda: busy_guests(lab) == [2, 2, 2] and at_rest() and is_balanced(), 180)
    run("status")
    run("drain", "a", "--yes", "--timeout=100s")
    assert lab["a"].libvirt.listAllDomains() == []
    say("\nlibvirt has:")
    for name, copies in sorted(lab.domains().items()):
        say(f"  {name}: " + ", ".join(f"{state} on {host}" for host, state in copies.items()))
