"""What the demo does and shows. Every table is kubectl's own output."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

import click

import trimtab
from trimtab.api.base import Resource
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.policy import SchedulingPolicy
from trimtab.api.workload import ComputeWorkload
from trimtab.cli.common.terminal import Failure
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.drivers.runner import Runner, Settings
from trimtab.drivers.simulator import SimulatedLoad, SimulatedMoves
from trimtab.monitoring.monitor import Monitor
from trimtab.monitoring.server import Server
from trimtab.sandbox import Sandbox

R = TypeVar("R", bound=Resource)

_NAMESPACE = "default"
_SIMULATOR = "simulator"
_LOOPBACK = "127.0.0.1"
_TIMEOUT_SECONDS = 120


def _examples() -> Path:
    """A wheel carries the examples inside the package. A checkout has them at its top."""
    package = Path(trimtab.__file__).parent
    return package / "examples" if (package / "examples").is_dir() else package.parents[1] / "manifests" / "examples"


class Demo:
    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._cluster = Cluster(load_configuration(box.kubeconfig, None))
        # The load stays as the example declares it until the demo is over, so that the demo is the same each time.
        self._simulator = self._new_simulator(None)
        command = ["operator", f"--listen={_LOOPBACK}:0", "--node-metrics"]
        self._operator = box.spawn("operator", [sys.executable, "-m", "trimtab", *command])

    def show(self) -> None:
        self._say("1. An uneven pool: most of the load is on one node.")
        self._apply("uneven-pool")
        self._wait("load figures", self._figures_are_complete)
        self._kubectl("get", "cnode")

        self._say("2. A new workload names no node. The operator scores the nodes and places it.")
        self._apply("new-workload.yaml")
        self._wait("a placement", lambda: all(w.status.placement for w in self._list(ComputeWorkload)))
        self._kubectl("get", "cwl", "reports")
        [placement] = [w.status.placement for w in self._list(ComputeWorkload) if w.name == "reports"]
        if placement:
            click.echo("status.placement.scores:   " + ", ".join(f"{s.node} {s.score}" for s in placement.scores))
            click.echo("status.placement.rejected: " + ", ".join(f"{r.nodes} {r.reason}" for r in placement.rejected))

        self._say("3. In Recommend mode, the operator proposes Migrations and waits for approval.")
        self._wait("proposals", self._proposals_are_shown)
        self._kubectl("get", "mig")

        self._say("4. In Auto mode, it admits them a few at a time. The simulator driver carries them out.")
        self._set_mode("Auto")
        self._follow_migrations()

        self._say("5. The pool afterwards.")
        self._wait(
            "the pool to be balanced", lambda: self._balance() == "WithinThreshold" and self._figures_are_complete()
        )
        self._kubectl("get", "cnode")
        self._kubectl("get", "spol")

    def linger(self) -> NoReturn:
        monitor = Monitor(f"driver-{_SIMULATOR}")
        self._simulator, monitor.ready = self._new_simulator(SimulatedLoad(_SIMULATOR), monitor), True
        [operator] = re.findall(r"Metrics and probes are on (\S+)\.", self._box.log_path("operator").read_text())
        click.echo(f"\nThe operator's metrics:  http://{operator}/metrics")
        click.echo(f"The simulator's metrics: http://{Server(monitor, _LOOPBACK, 0).address}/metrics")
        while True:
            self._tick()

    def _new_simulator(self, load: SimulatedLoad | None, monitor: Monitor | None = None) -> Runner:
        settings = Settings(_SIMULATOR, _SIMULATOR, _NAMESPACE, interval=5, poll=0.05)
        return Runner(self._cluster, settings, load, SimulatedMoves(seconds_per_gib=0.05), lambda _: True, monitor)

    def _follow_migrations(self) -> None:
        shown = {migration.name: migration.phase for migration in self._list(Migration)}

        def all_ended() -> bool:
            migrations = self._list(Migration)
            for m in migrations:
                if shown.get(m.name) != m.phase and m.phase != "Admitted":
                    shown[m.name] = m.phase
                    click.echo(f"{m.spec.workload:<10} {m.source} -> {m.target}  {m.phase}")
            return all(migration.ended for migration in migrations)

        self._wait("the Migrations to end", all_ended)

    def _figures_are_complete(self) -> bool:
        """Whether the nodes' statuses account for each workload, once."""
        workloads, nodes = self._list(ComputeWorkload), self._list(ComputeNode)
        return all(
            node.status.requested is not None
            and node.status.requested.memory
            == sum(w.spec.resources.memory for w in workloads if w.node_name == node.name)
            for node in nodes
        )

    def _proposals_are_shown(self) -> bool:
        return self._balance() == "AwaitingApproval" and all(m.status.phase for m in self._list(Migration))

    def _balance(self) -> str | None:
        [policy] = self._list(SchedulingPolicy)
        condition = policy.status.condition("Balanced")
        return condition.reason if condition else None

    def _list(self, model: type[R]) -> list[R]:
        return [parse(model, body) for body in self._cluster.items(model, _NAMESPACE)]

    def _tick(self) -> None:
        self._box.check()
        if self._operator.poll() is not None:
            raise Failure("the operator stopped", *self._box.log_path("operator").read_text().splitlines()[-10:])
        self._simulator.step()
        time.sleep(0.2)

    def _wait(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise Failure(f"timed out after {_TIMEOUT_SECONDS} seconds waiting for {what}")
            self._tick()

    def _say(self, text: str) -> None:
        click.secho(f"\n{text}", bold=True)

    def _apply(self, example: str) -> None:
        click.secho(f"$ kubectl apply -f manifests/examples/{example}", dim=True)
        self._box.kubectl("apply", "-f", str(_examples() / example))

    def _set_mode(self, mode: str) -> None:
        patch = json.dumps({"spec": {"rebalancing": {"mode": mode}}}, separators=(",", ":"))
        click.secho(f"$ kubectl patch spol default --type merge -p '{patch}'", dim=True)
        self._box.kubectl("patch", "spol", "default", "--type", "merge", "-p", patch)

    def _kubectl(self, *arguments: str) -> None:
        click.secho(f"$ kubectl {' '.join(arguments)}", dim=True)
        click.echo(self._box.kubectl(*arguments).stdout, nl=False)
