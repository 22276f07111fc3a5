"""One process of the product, behind a proxy of its own that misbehaves."""

import threading
from collections import Counter
from random import Random

from tests.support.harness import TRIMTAB
from tests.support.proxy import Proxy

# Of each request.
_REFUSED, _LOST = 0.03, 0.02


class Member:
    def __init__(self, box, name, kubeconfig, args, seed):
        self._box, self.name, self.args, self._dice = box, name, args, Random(f"{seed}/{name}")
        (directory := box.directory / name).mkdir()
        self._proxy = Proxy(kubeconfig, directory)
        self._proxy.refuse, self._proxy.lose_reply, self._proxy.lose_event = self._refuse, self._lose, self._watch
        self.stormy, self.injected, self.delayed = False, Counter(), 0
        self.watches_pass, self._writes_pass = threading.Event(), threading.Event()
        self.watches_pass.set()
        self._writes_pass.set()
        self.start()

    def start(self):
        self._log_start, self._watches = len(self.log()), False
        self.process = self._box.spawn(self.name, [*TRIMTAB, *self.args, f"--kubeconfig={self._proxy.kubeconfig}"])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.watches_pass.set()
        self._writes_pass.set()
        self._proxy.close()

    def log(self):
        path = self._box.log_path(self.name)
        return path.read_text() if path.exists() else ""

    def is_up(self):
        """One that gives up while it starts is started again, as a kubelet would. Later, it has no excuse."""
        log = self.log()[self._log_start :]
        started = "Serving" in log or " serves " in log
        if self.process.poll() is not None:
            assert not started, f"{self.name} exited with {self.process.returncode}:\n{log[-3000:]}"
            self.injected["failed starts"] += 1
            self.start()
        # "Serving" comes before the watches, which the next fault may be meant to break.
        return started and (self._watches or "operator" not in self.args)

    def delay_writes(self):
        """Hold back what it writes to the pools, until the returned event is set."""
        self.delayed, self._writes_pass = 0, threading.Event()
        return self._writes_pass

    def stop_delaying(self):
        """Further writes pass. Those that are held stay held."""
        passing = threading.Event()
        passing.set()
        self._writes_pass = passing

    def _refuse(self, method, path):
        if "watch=true" in path:
            self._watches = True
            self.watches_pass.wait()
        if method != "GET" and "trimtab.dev" in path and not (gate := self._writes_pass).is_set():
            self.delayed += 1
            gate.wait()
            self.injected["late writes"] += 1
            return None
        if self._strikes(_REFUSED):
            status = self._dice.choice([429, 500] if method == "GET" else [409, 409, 429, 500])
            self.injected[str(status)] += 1
            return status
        return None

    def _lose(self, method, path):
        lost = self._strikes(_LOST)
        self.injected["lost replies"] += lost
        return lost

    def _strikes(self, chance):
        return self.stormy and self._dice.random() < chance

    def _watch(self, event):
        if not self.watches_pass.is_set():
            raise ConnectionAbortedError
        self.injected["410"] += event["type"] == "ERROR" and event["object"].get("code") == 410
        return False
