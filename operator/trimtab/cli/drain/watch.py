"""A drain or a return after the change of its nodes: approving the operator's moves as they come, until the end."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import ClassVar

import click

from trimtab.api.base import Json
from trimtab.api.migration import UNDER_WAY, GoalName, Migration
from trimtab.api.node import ComputeNode
from trimtab.api.policy import SchedulingPolicy
from trimtab.cli.common.acting import can_ask, exit_with
from trimtab.cli.common.connection import Connection
from trimtab.cli.common.plans import blocked_table
from trimtab.cli.common.printing import print_table
from trimtab.cli.common.progress import Follower, describe
from trimtab.cluster.clock import current_time
from trimtab.model.pool import Pool
from trimtab.planning.constraints.mobility import TEMPORARY
from trimtab.planning.goals import schedule
from trimtab.planning.results import Blocked
from trimtab.reconcile.history import is_halted
from trimtab.views.lookup import Labeller
from trimtab.views.related import awaits_approval, of_drain, of_return
from trimtab.views.requests import DrainPreview, preview_drain, preview_return
from trimtab.wording import counted, listed

# Reading and planning the whole pool is costly, so a drain that makes no progress is planned again only this often.
_REPLAN_SECONDS = 5


def print_blockers(blockers: Sequence[Blocked], label: Labeller) -> None:
    if blockers:
        click.echo()
        print_table(*blocked_table(blockers, label))


def left_in_place(names: Sequence[str], label: Labeller) -> str:
    return f"Left in place, to be shut down by hand: {listed(map(label, names), len(names))}."


class _Watch:
    goal: ClassVar[GoalName]
    outcome: ClassVar[str]  # as in "Not drained", and the key in the data
    meanwhile: ClassVar[str]  # what goes on if the wait is cut short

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
        self._label, self._hint = label, ""
        self._connection, self._names, self._yes, self._was_halted, self._data = connection, names, yes, halted, data
        self._agreed: set[tuple[str, str | None, str | None]] = {(m.workload, m.source, m.target) for m in shown.moves}
        self._expected, self._blockers = {move.workload for move in shown.moves}, shown.blockers
        self._asking = {move.workload for move in shown.moves if move.needs_approval}
        self._replanned, self._done, self._stuck = -float("inf"), False, False

    @property
    def is_over(self) -> bool:
        return self._done or self._stuck

    def run(self, wait: bool, timeout: float, hint: str) -> None:
        self._hint, follower = hint, Follower(timeout, self._label)
        try:
            follower.until(
                lambda: self._connection.poll((SchedulingPolicy, ComputeNode)),
                lambda pool: self._poll(pool, follower, wait),
                f"{self.meanwhile}, and approved moves continue. Run this again to follow it. {hint}",
            )
        finally:
            self._data |= {
                self.outcome: self._done,
                "blocked": [] if self._done else [asdict(blocker) for blocker in self._blockers],
                "migrations": [describe(migration) for migration in follower.seen.values()],
            }
        if self._done:
            moved = sum(migration.phase == "Succeeded" for migration in follower.seen.values())
            self._report(f" in {counted(moved, 'move')}" * bool(moved))
        elif self._blockers:
            print_blockers(self._blockers if self._stuck else (), self._label)
            raise exit_with(f"Not {self.outcome}: {self._blocked([each.workload for each in self._blockers])}")
        else:
            click.echo("The moves can run now. Run this again to follow them, and to approve any later ones.")

    def _poll(self, pool: Pool, follower: Follower, wait: bool) -> bool:
        """Whether there is nothing more to wait for."""
        raise NotImplementedError

    def _report(self, moves: str) -> None:
        raise NotImplementedError

    def _blocked(self, names: list[str]) -> str:
        raise NotImplementedError

    def _give_up(self, why: str) -> click.exceptions.Exit:
        return exit_with(f"Not {self.outcome}: {why}. {self._hint}")

    def _advance(self, pool: Pool, moves: Sequence[Migration], follower: Follower, wanted: bool) -> bool:
        """Approve what needs it, and return whether all listed moves can run. `wanted`: some are not yet proposed."""
        mode, halted = pool.policy.rebalancing.mode, is_halted(pool)
        unadmitted = all(move.spec.reason != "Manual" and move.phase == "Proposed" for move in moves)
        if mode == "Paused" and unadmitted and (moves or wanted):
            raise self._give_up("the policy's mode is Paused")
        if halted and not self._was_halted:
            raise self._give_up("too many moves failed in a row. Fix the cause, and run this again")
        delayed = schedule.delay(pool.policy.rebalancing, self.goal, current_time())
        automatic = mode == "Auto" and not (halted or delayed)
        if mode != "Paused":
            self._approve([move for move in moves if not automatic or self._needs_approval(move)], follower)
        self._was_halted &= halted
        expected = self._asking if automatic else self._expected
        return expected <= {m.spec.workload for m in follower.seen.values()}

    def _needs_approval(self, move: Migration) -> bool:
        ready = move.status.condition("Ready")
        return move.spec.workload in self._asking or (ready is not None and ready.reason == "AwaitingApproval")

    def _approve(self, moves: Sequence[Migration], follower: Follower) -> None:
        waiting = list(filter(awaits_approval, moves))
        if unlisted := [route for m in waiting if (route := (m.spec.workload, m.source, m.target)) not in self._agreed]:
            with follower.paused():
                click.echo(f"The operator plans {counted(len(unlisted), 'move')} that you have not seen yet:")
                print_table(("MOVE", "FROM", "TO"), [(self._label(name), *route) for name, *route in unlisted])
                if not self._yes and not (can_ask() and click.confirm("Approve?", err=True)):
                    raise self._give_up("these moves wait for `trimtab approve`")
            self._agreed.update(unlisted)
        for move in waiting:
            self._connection.change(move, self._connection.approval)

    @property
    def _may_replan(self) -> bool:
        return time.monotonic() >= self._replanned + _REPLAN_SECONDS

    def _note_rest(self, pool: Pool, rest: DrainPreview, follower: Follower) -> None:
        """It is stuck if all that is left are blockers that do not clear by themselves."""
        self._replanned, self._blockers = time.monotonic(), rest.blockers
        temporary = [blocker for blocker in rest.blockers if blocker.reason in TEMPORARY]
        for blocker in temporary:
            follower.warn_once(f"Waiting for {blocker.workload}. {blocker.message}")
        paused = pool.policy.rebalancing.mode == "Paused"
        self._stuck = bool(rest.blockers) and (paused or not (rest.moves or rest.under_way or temporary))


class DrainWatch(_Watch):
    goal, outcome, meanwhile = "Drain", "drained", "The nodes stay Draining"

    def _poll(self, pool: Pool, follower: Follower, wait: bool) -> bool:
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
            whole = self._connection.pool()
            self._data["left"] = [name for node in self._names for name in whole.drains.left_on(node)]
            self._done = True
            return True
        if self._advance(pool, moves, follower, any(each.reason == "Paused" for each in conditions)) and not wait:
            self._blockers = tuple(each for each in self._blockers if each.workload not in _named_to_leave(nodes))
            return True
        idle = not moves and len(conditions) == len(nodes) and any(v.reason == "Blocked" for v in conditions)
        if idle and self._may_replan:
            pool = self._connection.pool()
            self._note_rest(pool, preview_drain(pool, pool.nodes.keys() & self._names, current_time()), follower)
        return self._stuck

    def _report(self, moves: str) -> None:
        click.secho(f"Drained {listed(self._names)}{moves}.", bold=True)
        if left := self._data["left"]:
            click.echo(left_in_place(left, self._label))

    def _blocked(self, names: list[str]) -> str:
        advice = f"To shut {'one' if names[1:] else 'it'} down yourself, add --leave {names[0]}."
        return f"{listed(names)} cannot leave. {advice} {self._hint}"


class ReturnWatch(_Watch):
    goal, outcome, meanwhile = "Return", "returned", "The return goes on"
    _wanted = False  # whether the last preview had moves

    def _poll(self, pool: Pool, follower: Follower, wait: bool) -> bool:
        nodes = [pool.nodes[name] for name in self._names if name in pool.nodes]
        wanting = {node.name for node in nodes if node.spec.return_workloads and node.spec.state != "Draining"}
        if undone := sorted(set(self._names) - wanting):
            raise exit_with(f"Not returned: somebody ended the return to {listed(undone)}, perhaps a GitOps tool.")
        moves = of_return(pool, self._names, self._expected)
        follower.note(pool, moves, nodes)
        if self._advance(pool, moves, follower, self._wanted) and not wait and (moves or self._expected):
            return True
        # A move of the drain may yet take a workload away.
        if moves or any(move.goal == "Drain" and move.phase in UNDER_WAY for move in of_drain(pool, self._names)):
            self._replanned = -float("inf")
        elif self._may_replan:
            pool = self._connection.pool()
            if current := pool.maintenances.current:
                raise self._give_up(f"the RollingMaintenance {current.name} goes first")
            rest = preview_return(pool, pool.nodes.keys() & self._names, current_time())
            self._note_rest(pool, rest, follower)
            self._expected |= {move.workload for move in rest.moves}
            self._wanted, self._done = bool(rest.moves), not (rest.moves or rest.under_way or rest.blockers)
        return self.is_over or not (wait or self._expected)

    def _report(self, moves: str) -> None:
        names = listed(self._names)
        click.secho(f"Returned to {names}{moves}." if moves else f"No workload has to return to {names}.", bold=True)

    def _blocked(self, names: list[str]) -> str:
        return f"{listed(names)} cannot return. Run this again to try once more."


def _named_to_leave(nodes: Sequence[ComputeNode]) -> set[str]:
    """A person may have agreed to leave a blocker since the preview."""
    return {name for node in nodes if node.spec.leave for name in node.spec.leave.names}
