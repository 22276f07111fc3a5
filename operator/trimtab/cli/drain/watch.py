"""A drain after the change of its nodes: approving the operator's moves as they come, until nothing is left to do."""

import time
from collections.abc import Sequence
from dataclasses import asdict

import click

from trimtab.api.base import Json
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.api.policy import SchedulingPolicy
from trimtab.cli.common.acting import can_ask, exit_with
from trimtab.cli.common.connection import Connection
from trimtab.cli.common.printing import print_table
from trimtab.cli.common.progress import Follower, describe
from trimtab.cli.plan.output import blocked_table
from trimtab.cluster.clock import current_time
from trimtab.model.pool import Pool
from trimtab.planning.constraints.mobility import BRIEF
from trimtab.planning.goals import schedule
from trimtab.planning.results import Blocked
from trimtab.reconcile.history import is_halted
from trimtab.views.lookup import Labeller
from trimtab.views.related import awaits_approval, of_drain
from trimtab.views.requests import DrainPreview, preview_drain
from trimtab.wording import counted, listed

# Reading and planning the whole pool is costly, so a drain that makes no progress is planned again only this often.
_REPLAN_SECONDS = 5
_TEMPORARY = {blocker.word for blocker in BRIEF}


def print_blockers(blockers: Sequence[Blocked], label: Labeller) -> None:
    if blockers:
        click.echo()
        print_table(*blocked_table(blockers, label))


class DrainWatch:
    def __init__(
        self,
        connection: Connection,
        names: Sequence[str],
        shown: DrainPreview,
        yes: bool,
        halted: bool,
        label: Labeller,
        data: Json,
    ) -> None:
        self._label = label
        self._connection, self._names, self._yes, self._was_halted, self._data = connection, names, yes, halted, data
        self._agreed: set[tuple[str, str | None, str | None]] = {(m.workload, m.source, m.target) for m in shown.moves}
        self._expected, self._blockers = {move.workload for move in shown.moves}, shown.blockers
        self._asking = {move.workload for move in shown.moves if move.needs_approval}
        self._replanned, self._drained, self._stuck = -float("inf"), False, False

    def run(self, wait: bool, timeout: float, undo_hint: str) -> None:
        names, follower = listed(self._names), Follower(timeout, self._label)
        afterwards = f"The nodes stay Draining, and approved moves continue. Run this again to follow it. {undo_hint}"
        try:
            follower.until(
                lambda: self._connection.pool((SchedulingPolicy, ComputeNode, Migration)),
                lambda pool: self._poll(pool, follower, wait, undo_hint),
                afterwards,
            )
        finally:
            self._data |= {
                "drained": self._drained,
                "blocked": [] if self._drained else [asdict(blocker) for blocker in self._blockers],
                "migrations": [describe(migration) for migration in follower.seen.values()],
            }
        if self._drained:
            moved = sum(migration.phase == "Succeeded" for migration in follower.seen.values())
            click.secho(f"Drained {names}" + f" in {counted(moved, 'move')}" * bool(moved) + ".", bold=True)
        elif self._blockers:
            print_blockers(self._blockers if self._stuck else (), self._label)
            raise exit_with(f"Not drained: {listed(b.workload for b in self._blockers)} cannot leave. {undo_hint}")
        else:
            click.echo("The moves can run now. Run this again to follow them, and to approve any later ones.")

    def _poll(self, pool: Pool, follower: Follower, wait: bool, undo_hint: str) -> bool:
        """Whether there is nothing more to wait for."""
        nodes = [pool.nodes[name] for name in self._names if name in pool.nodes]
        if undone := set(self._names) - {node.name for node in nodes if node.spec.state == "Draining"}:
            raise exit_with(
                f"Not drained: somebody ended the drain of {listed(sorted(undone))}, perhaps a GitOps tool."
            )
        moves = of_drain(pool, self._names)
        follower.note(pool, moves, nodes)
        current = [n for n in nodes if n.status.observed_generation == n.metadata.generation]
        conditions = [condition for node in current if (condition := node.status.condition("Drained"))]
        if len(conditions) == len(nodes) and all(condition.status == "True" for condition in conditions):
            self._drained = True
            return True
        mode, halted = pool.policy.rebalancing.mode, is_halted(pool)
        unadmitted = all(move.spec.reason != "Manual" and move.phase == "Proposed" for move in moves)
        if mode == "Paused" and unadmitted and (moves or any(condition.reason == "Paused" for condition in conditions)):
            raise exit_with(f"Not drained: the policy's mode is Paused. {undo_hint}")
        if halted and not self._was_halted:
            raise exit_with(
                f"Not drained: too many moves failed in a row. Fix the cause, and run this again. {undo_hint}"
            )
        automatic = mode == "Auto" and not (halted or schedule.delay(pool.policy.rebalancing, "Drain", current_time()))
        if mode != "Paused" and not automatic:
            self._approve(moves, follower, undo_hint)
        elif automatic:
            self._approve(list(filter(self._needs_approval, moves)), follower, undo_hint)
        self._was_halted &= halted
        expected = self._asking if automatic else self._expected
        if not wait and expected <= {m.spec.workload for m in follower.seen.values()}:
            return True
        idle = not moves and len(conditions) == len(nodes) and any(v.reason == "Blocked" for v in conditions)
        return idle and self._is_stuck(follower)

    def _needs_approval(self, move: Migration) -> bool:
        ready = move.status.condition("Ready")
        return move.spec.workload in self._asking or (ready is not None and ready.reason == "AwaitingApproval")

    def _approve(self, moves: Sequence[Migration], follower: Follower, undo_hint: str) -> None:
        waiting = list(filter(awaits_approval, moves))
        if unlisted := [route for m in waiting if (route := (m.spec.workload, m.source, m.target)) not in self._agreed]:
            with follower.paused():
                click.echo(f"The operator plans {counted(len(unlisted), 'move')} that you have not seen yet:")
                print_table(("MOVE", "FROM", "TO"), [(self._label(name), *route) for name, *route in unlisted])
                if not self._yes and not (can_ask() and click.confirm("Approve?", err=True)):
                    raise exit_with(f"Not drained: these moves wait for `trimtab approve`. {undo_hint}")
            self._agreed.update(unlisted)
        for move in waiting:
            self._connection.change(move, {"approved": True})

    def _is_stuck(self, follower: Follower) -> bool:
        """Whether all that is left are blockers that do not clear by themselves."""
        if time.monotonic() < self._replanned + _REPLAN_SECONDS:
            return False
        pool = self._connection.pool()
        paused, present = pool.policy.rebalancing.mode == "Paused", pool.nodes.keys() & self._names
        left = preview_drain(pool, present, current_time())
        self._replanned, self._blockers = time.monotonic(), left.blockers
        temporary = [blocker for blocker in left.blockers if blocker.reason in _TEMPORARY]
        for blocker in temporary:
            follower.warn_once(f"Waiting for {blocker.workload}. {blocker.message}")
        self._stuck = bool(left.blockers) and (paused or not (left.moves or left.under_way or temporary))
        return self._stuck
