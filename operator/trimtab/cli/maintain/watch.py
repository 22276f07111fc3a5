"""Following a maintenance, and doing or asking for the work on each node that is ready."""

import json
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress

import click

from trimtab.api.base import Json
from trimtab.api.maintenance import READY_FOR_WORK, RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.cli.common.acting import can_ask, exit_with
from trimtab.cli.common.connection import Connection, UnansweredError
from trimtab.cli.common.progress import Follower, describe
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.maintain.output import print_blockers, remedies, state_json
from trimtab.cli.maintain.work import Work
from trimtab.cli.program import INTERRUPTED
from trimtab.model.pool import Pool
from trimtab.views.lookup import labeller
from trimtab.wording import counted, duration, listed, plain

_AGAIN = "Run the same command again to go on."
_MISSING_SECONDS = 5  # A server that is starting may not show it yet.
_ENDS = ("Succeeded", "Cancelled", "Blocked", "Stopped", "Paused")
_NODE_PHRASES = {"ReadyForWork": "is ready for work", "Done": "is done", "Skipped": "is skipped"}


class MaintenanceWatch:
    def __init__(
        self,
        connection: Connection,
        pool: Pool,
        maintenance: RollingMaintenance,
        command: Sequence[str],
        timeout: float,
        data: Json,
    ) -> None:
        self._connection, self._maintenance, self._command, self._data = connection, maintenance, command, data
        self._label = labeller(pool)
        self._follower = Follower(timeout, self._label)
        self._earlier = {m.name: m for m in self._moves(pool) if m.ended}
        self._phases: dict[str, str] = {n.name: n.phase for n in maintenance.status.nodes if n.phase != "ReadyForWork"}
        self._message, self._unanswered = "", False
        self._missing_since: float | None = None
        self._offered, self._running = set[str](), dict[str, Work]()
        self._done, self._failed = list[str](), dict[str, str]()  # The first are not known to be in spec.done yet.
        self._must_pause = False

    def run(self) -> None:
        try:
            self._follower.until(self._read, self._poll, f"The maintenance has not ended. {_AGAIN}")
        except (click.exceptions.Exit, Failure) as stop:
            self._wind_up(interrupted=stop.exit_code == INTERRUPTED)
            raise
        finally:
            moves = self._earlier | self._follower.seen
            self._data |= state_json(self._maintenance) | {"migrations": list(map(describe, moves.values()))}
        self._conclude(sum(move.phase == "Succeeded" for move in moves.values()))

    def _moves(self, pool: Pool) -> list[Migration]:
        name = self._maintenance.name
        return [m for m in pool.migrations.values() if m.spec.maintenance_name == name]

    def _read(self) -> Pool:
        self._collect()
        try:
            pool = self._connection.poll((RollingMaintenance, ComputeNode))
        except Failure as error:
            # A server that is starting again refuses requests until it has loaded its roles and CRDs.
            self._unanswered |= isinstance(error, UnansweredError)
            raise UnansweredError(error.message) if self._unanswered else error from None
        self._unanswered = False
        return pool

    def _poll(self, pool: Pool) -> bool:
        """Whether there is nothing more to wait for."""
        found = pool.maintenances.all.get(self._maintenance.name)
        if found is None or self._maintenance.metadata.uid not in ("", found.metadata.uid):
            self._missing_since = self._missing_since or time.monotonic()
            return not self._running and time.monotonic() > self._missing_since + _MISSING_SECONDS
        self._maintenance, self._missing_since = found, None
        self._tell(pool)
        if self._store() or found.status.observed_generation != found.metadata.generation:
            return bool(self._failed) and not (self._running or self._done or self._must_pause)
        if self._failed or found.status.phase in _ENDS:
            return not self._running
        done = {meant for name in found.spec.done for meant in (name, *pool.rule_index.nodes.called(name))}
        if node := next((n for n in found.status.ready_nodes if n not in self._offered | done), None):
            self._offer(node)
        return False

    def _tell(self, pool: Pool) -> None:
        follower, status = self._follower, self._maintenance.status
        follower.heading = f"{status.progress} nodes done" if status.progress else ""
        ready, message = status.condition("Ready"), self._message
        if ready and status.phase not in _ENDS and ready.reason not in (READY_FOR_WORK, "Planning"):
            message = ready.message
        lines = [
            f"{node.name} {_NODE_PHRASES[node.phase]}" + f" ({status.progress})" * (node.phase == "Done") + "."
            for node in status.nodes
            if node.phase != self._phases.get(node.name) and node.phase in _NODE_PHRASES
        ]
        follower.note(pool, (m for m in self._moves(pool) if m.name not in self._earlier), [self._maintenance])
        for line in lines + [message] * (message != self._message):
            follower.say(line)
        self._phases, self._message = {node.name: node.phase for node in status.nodes}, message

    def _offer(self, node: str) -> None:
        follower = self._follower
        if self._maintenance.spec.leave:
            pool = self._connection.pool()
            left = [w for w in pool.maintenances.left_by(self._maintenance) if pool.node_of(pool.workloads[w]) == node]
            if left:
                follower.say(f"Left on {node}, for you to shut down: {listed(map(self._label, left), len(left))}.")
        self._offered.add(node)
        if self._command:
            attached = can_ask() and self._maintenance.spec.max_unavailable == 1
            self._running[node] = work = Work(self._command, node, attached)
            follower.say(f"Running {work}")
            with follower.paused():
                work.start()
                work.wait(None if attached else 0)
        elif can_ask():
            with follower.paused():
                if not click.confirm(plain(f"Is the work on {node} done?"), default=None, err=True):
                    raise exit_with(f"The maintenance waits for the work on {node}. {_AGAIN}")
            self._done.append(node)
        else:
            follower.say(f"When the work on {node} is done: {self._marking(node)}")

    def _collect(self) -> None:
        """Show what the commands have printed, and note those that have ended."""
        for node, work in list(self._running.items()):
            ended = not work.running
            for line in work.lines():
                self._follower.say(f"{node}| {line}")
            if ended:
                self._note_end(node)

    def _note_end(self, node: str) -> None:
        if failure := self._running.pop(node).failure:
            self._failed[node], self._must_pause = failure, True
        else:
            self._done.append(node)

    def _store(self) -> bool:
        """Whether there was something to store. After a conflict, the next poll tries again."""
        spec = self._maintenance.spec
        self._done = [node for node in self._done if node not in spec.done]
        patch: Json = {"done": [*spec.done, *self._done]} if self._done else {}
        patch |= {"paused": True} if self._must_pause else {}
        if patch and self._connection.change(self._maintenance, patch, as_read=bool(self._done)):
            self._done, self._must_pause = [], False
        return bool(patch)

    def _wind_up(self, interrupted: bool) -> None:
        """No command is left behind unnoticed, and no finished work is forgotten."""
        with suppress(KeyboardInterrupt):  # It ends the wait for a command that hangs.
            for node, work in self._running.items():
                if not interrupted and work.running:
                    click.echo(f"Waiting for the command for {node} to end. Ctrl-C interrupts it.", err=True)
                    work.wait()
        for work in self._running.values():
            work.interrupt()
        self._collect()
        for node in list(self._running):
            self._note_end(node)
        with suppress(Failure):
            while self._done or self._must_pause:
                found = self._connection.pool([RollingMaintenance]).maintenances.all.get(self._maintenance.name)
                if found is None or found.metadata.uid != self._maintenance.metadata.uid:
                    break
                self._maintenance = found
                self._store()
        for node in self._done:
            warn(f"The work on {node} is done, but that could not be stored. Before you go on: {self._marking(node)}")
        if self._failed:
            click.echo(plain(self._failures()), err=True)

    def _failures(self) -> str:
        causes = " ".join(f"The command for {node} {failure}." for node, failure in self._failed.items())
        state = "could not be paused" if self._must_pause else "is paused"
        return (
            f"{causes} The maintenance {state}, and going on repeats that work. "
            f"If you finish it by hand, first run: {self._marking(*self._failed)}"
        )

    def _marking(self, *nodes: str) -> str:
        """It appends, so that it stays right if another node is marked first. That needs the list to exist."""
        kind, patch = (
            ("json", [{"op": "add", "path": "/spec/done/-", "value": node} for node in nodes])
            if self._maintenance.spec.done
            else ("merge", {"spec": {"done": nodes}})
        )
        text = json.dumps(patch, separators=(",", ":"))
        words = ["kubectl", "patch", "rmaint", self._maintenance.name, f"--type={kind}", "-p", text]
        return shlex.join([*words, *self._connection.flags])

    def _conclude(self, moved: int) -> None:
        name, status = self._maintenance.name, self._maintenance.status
        ready = status.condition("Ready")
        message = ready.message if ready else ""
        if self._missing_since:
            raise exit_with(f"The RollingMaintenance {name} was deleted. Its nodes take workloads again.")
        if self._failed:
            click.echo(plain(self._failures()), err=True)
            raise exit_with(_AGAIN)
        if status.phase == "Succeeded":
            print_blockers("could not return", status.blockers, self._label)
            took = duration((status.completion_time or 0) - (status.start_time or status.completion_time or 0))
            click.secho(plain(f"Finished in {took}, with {counted(moved, 'move')}. {message}"), bold=True)
            return
        if status.phase == "Blocked" and status.blockers:
            print_blockers("cannot move", status.blockers, self._label)
            message = remedies(status.blockers)
        elif ready and ready.reason == "MovesFailing":
            message = "Its moves keep failing. Fix the cause that `kubectl get mig` shows."
        elif status.phase == "Stopped":  # A node is missing.
            message += " To skip a node, pass --skip NODE."
        elif self._maintenance.spec.paused and status.phase == "Paused":
            message = "Somebody set spec.paused."
        click.echo(plain(f"The maintenance is {status.phase}. {message}"), err=True)
        raise click.exceptions.Exit(1) if status.phase == "Cancelled" else exit_with(_AGAIN)
