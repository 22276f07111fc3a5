"""Drains without end, while the operator, the driver and `trimtab serve` itself are killed at random."""

import random
import re
import time
from collections import Counter
from contextlib import suppress

from tests.lab.hosts import pinned_to
from tests.lab.judge import Judge
from tests.lab.site import serve_over
from tests.support.debian import unpacked
from tests.support.harness import wait_for
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION
from trimtab.api.node import ComputeNode
from trimtab.cluster.client import path_of
from trimtab.cluster.errors import ApiError

VICTIMS = ("operator", "driver", "serve")
_STALL_SECONDS = 240


class Soak:
    def __init__(self, lab, seed, say, kill_seconds=(3, 15)):
        self._lab, self._random, self._say, self._kill_seconds = lab, random.Random(seed), say, kill_seconds
        a, b, c = lab.hosts.values()
        # At 8 MiB a second, a move takes one to three seconds: long enough to be hit.
        for number in range(6):
            [a, b, c][number % 3].start(f"Guest {number}", ballast=4 * (number % 3 + 1)).setAutostart(1)
        a.start("pinned", more=pinned_to(0))
        b.start("network disk", devices=lab.network_disk("soak"))
        self._content = self._random.randbytes(4 << 20)
        c.start("local disk", devices=c.disk("local.raw", self._content))
        a.define("stopped")
        self._judge, self._kills, self._began = Judge(lab), Counter(), time.monotonic()
        self._kills_during_moves, self._victims, self._draining = 0, [], None
        etcd = unpacked("etcd", lambda _: ["etcd-server"])  # one that keeps every acknowledged write
        self.serve = serve_over(
            lab,
            {"capacity": {"cpu": 2, "memory": "2Gi"}, "load": "Guests"},
            etcd and etcd / "usr/bin/etcd",
            ["--patience=8", "--bandwidth=8"],
            {"deleteSourceDisks": True},
            resources=[],
            # Each poll reads all Migrations while one is under way, so hundreds of ended ones would slow the run.
            migrations={"allowForDrain": ["DiskCopy"], "maxConcurrentPerSource": 3, "keepSeconds": 60},
        )

    def __enter__(self):
        self.serve.start()
        return self

    def __exit__(self, *_):
        self.serve.__exit__()

    def perform(self, migrations):
        next_kill, counted, last_progress = time.monotonic(), 0, time.monotonic()
        while counted < migrations or len(self._kills) < len(VICTIMS):
            assert self._judge.violations() == []
            assert time.monotonic() < last_progress + _STALL_SECONDS, f"nothing moves: {self._lab.domains()}"
            assert self.serve.process.poll() is None, "serve ended by itself"
            if (total := self._judge.live_migrations.total()) > counted:
                if total // 50 > counted // 50:
                    self._say(f"{total} migrations, {self._kills.total()} kills")
                counted, last_progress = total, time.monotonic()
            with suppress(ApiError):  # It is starting again.
                self._keep_draining()
            if time.monotonic() > next_kill and self._kill():
                next_kill = time.monotonic() + self._random.uniform(*self._kill_seconds)
            time.sleep(0.1)
        self._come_to_rest()

    def figures(self):
        return {
            "liveMigrations": self._judge.live_migrations.total(),
            "kills": self._kills,
            "killsDuringAMigration": self._kills_during_moves,
            "failedMigrations": len(set(re.findall(r"(\S+): Failed: ", self.serve.log()))),
            "minutes": round((time.monotonic() - self._began) / 60, 1),
        }

    def _keep_draining(self):
        """Once libvirt has emptied one host, it is the next one's turn."""
        if self._draining is None or not self._lab[self._draining].libvirt.listAllDomains():
            self._draining = self._random.choice([name for name in self._lab.hosts if name != self._draining])
        self._set_states()

    def _set_states(self):
        for name, node in self.serve.items("ComputeNode").items():
            if node["spec"]["state"] != (state := "Draining" if name == self._draining else "Active"):
                self.serve.api.merge(path_of(ComputeNode, "default", name), {"spec": {"state": state}})

    def _kill(self):
        """Each in turn, in a random order. False if the next is not running yet."""
        self._victims = self._victims or self._random.sample(VICTIMS, len(VICTIMS))
        if not self.serve.children().keys() >= {"operator", "driver"}:
            return False
        victim = self._victims.pop()
        self._kills[victim] += 1
        self._kills_during_moves += not self._judge.is_quiet
        self.serve.kill(victim)
        if victim == "serve":
            self.serve.launch()
        return True

    def _come_to_rest(self):
        """Then Trimtab must agree with libvirt, and nothing may have been dropped on the way."""
        self._draining = None

        def agrees():
            assert self._judge.violations() == []
            with suppress(ApiError):
                self._set_states()
                phases = {move.get("status", {}).get("phase") for move in self.serve.items("Migration").values()}
                workloads = self.serve.items("ComputeWorkload").values()
                names = (w["metadata"]["annotations"][DISPLAY_NAME_ANNOTATION] for w in workloads)
                places = sorted((name, [w["status"].get("nodeName")]) for name, w in zip(names, workloads, strict=True))
                real = sorted((name, list(copies)) for name, copies in self._lab.domains().items())
                return phases <= {"Succeeded", "Failed", "Expired"} and places == real

        wait_for(agrees, _STALL_SECONDS)
        hosts = self._lab.hosts.values()
        starting = [domain.name() for host in hosts for domain in host.libvirt.listAllDomains() if domain.autostart()]
        assert sorted(starting) == [f"Guest {number}" for number in range(6)]
        assert [image.read_bytes() == self._content for host in hosts for image in host.images.iterdir()] == [True]
        assert not any(word in self.serve.log() for word in ("Traceback", "InternalError"))
