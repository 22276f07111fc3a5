"""Carrying out Admitted Migrations on any platform.

A move is started at most once: only by the process whose claim was stored, and only right after that. Any process may
follow it. If the platform shows no trace of it, it fails, and the operator plans another.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

from trimtab.api.base import RESTORED_ANNOTATION
from trimtab.api.driver import Driver, DriverMessage
from trimtab.api.migration import CANCEL_REQUESTED, TIMED_OUT, UNDER_WAY, Execution, Migration, Phase
from trimtab.api.parsing import parse
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.errors import ApiError
from trimtab.cluster.teardown import teardown
from trimtab.drivers.health import as_driver_message
from trimtab.drivers.platform import Move, Mover, MoveState, NotNowError, PlatformError, RefusedError
from trimtab.reconcile.conditions import MAX_MESSAGE
from trimtab.reconcile.tracking import concerns

logger = logging.getLogger(__name__)

# How long a claimed move may show no sign of life. Proxmox's HA takes several rounds of ten seconds to begin.
IDLE_TIMEOUT_SECONDS = 120
# A claim is acted on within this share of that timeout or not at all, so that no other copy has given up on it.
_START_SHARE = 0.25
_LONGEST_PAUSE_SECONDS = 30
_PROGRESS_SECONDS = 5  # between writes of a move's progress, each of which wakes the operator
_WATCH_SECONDS = 60  # A watch that hangs delays a move no longer than this.
# A field selector has no "or", so it rules out the other phases, and the lack of one.
_UNDER_WAY_ONLY = [
    ("fieldSelector", ",".join(f"status.phase!={phase}" for phase in ("", *get_args(Phase)) if phase not in UNDER_WAY))
]


@dataclass
class _Attempt:
    """What this process remembers of one move. A restart may lose it without harm."""

    idle_since: float | None = None
    claim: str | None = None  # the one that `idle_since` is about
    pause: float = 0
    not_before: float = 0
    progress_due: float = 0
    error: PlatformError | None = None
    start_error: str = ""  # why the request may not have arrived
    waits_for: str = ""
    overdue: str = ""
    workload: ComputeWorkload | None = None  # as last seen, in case it is deleted during the move
    orphaned: bool = False  # no workload has its name any more


class Executor:
    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        driver: str,
        mover: Mover,
        handles: Callable[[ComputeWorkload], bool],
        refresh: Callable[[], object] = lambda: None,
        idle_timeout: float = IDLE_TIMEOUT_SECONDS,
        clock: Callable[[], float] = time.time,
        watches: bool = False,
    ) -> None:
        """`refresh` makes the pool's objects show where the workloads are.

        With `watches`, an idle step sends no request, and may miss a move that was admitted a moment ago.
        """
        self._cluster, self._namespace, self._driver, self._mover = cluster, namespace, driver, mover
        self._handles, self._refresh, self._idle_timeout, self._clock = handles, refresh, idle_timeout, clock
        self._attempts: dict[str, _Attempt] = {}
        self._watches, self._watch = watches, threading.Thread()

    def step(self) -> list[DriverMessage]:
        """Attend to each move once, and return the warnings. Raises PlatformError after trying them all."""
        moves = self._under_way()
        running = [move for migration, move in moves if migration.phase == "Running"]
        for migration, move in moves:
            attempt = self._attempts[move.uid]
            if self._clock() < attempt.not_before:
                continue
            attempt.waits_for = attempt.overdue = ""
            try:
                if migration.phase == "Running":
                    self._follow(migration, move, attempt)
                else:
                    running += self._begin(migration, move, running, attempt)
                attempt.error, attempt.pause = None, 0
            except ApiError as error:
                if error.status in (400, 413, 422):
                    self._back_off(move, attempt, error)
                elif error.status not in (404, 409):  # Otherwise somebody else was first.
                    raise
            except Exception as error:  # An odd reply about one move must not delay the others.
                self._back_off(move, attempt, error)
        if failure := next((attempt.error for attempt in self._attempts.values() if attempt.error), None):
            raise failure
        attempts = self._attempts.values()
        waiting = [DriverMessage(reason="MoveWaits", message=m.waits_for) for m in attempts if m.waits_for]
        return waiting + [DriverMessage(reason="MoveOverdue", message=m.overdue) for m in attempts if m.overdue]

    def _list(self) -> list[Migration]:
        """Those under way. An API server without a watch cache reads all Migrations to find them, so an empty
        listing is reused for as long as a watch from its version is open and silent."""
        if self._watch.is_alive():
            return []
        path = path_of(Migration, self._namespace)
        pages = list(self._cluster.pages_at(path, False, _UNDER_WAY_ONLY))
        migrations = [parse(Migration, body) for page in pages for body in page["items"]]
        if self._watches and not migrations:
            args = path, _UNDER_WAY_ONLY, pages[0]["metadata"]["resourceVersion"], _WATCH_SECONDS
            self._watch = threading.Thread(target=self._cluster.wait_for_change, args=args, daemon=True)
            self._watch.start()
        return migrations

    def _under_way(self) -> list[tuple[Migration, Move]]:
        moves, attempts = [], {}
        for migration in sorted(self._list(), key=lambda migration: migration.phase != "Running"):
            if not (migration.source and migration.target):
                continue
            # A platform knows a restored move by the uid that it was begun under.
            uid = migration.metadata.annotations.get(RESTORED_ANNOTATION, migration.metadata.uid)
            attempt, execution = self._attempts.get(uid) or _Attempt(), migration.status.execution
            if workload := self._workload_to_move(migration, attempt):
                execution = execution if migration.phase == "Running" else None  # Else it is of an earlier claim.
                marker, task = (execution.marker, execution.task) if execution else ("", None)
                ends, attempts[uid] = (migration.source, migration.target), attempt
                move = Move(migration.name, uid, workload, *ends, marker, task, migration.status.allocation)
                moves.append((migration, move))
        self._attempts = attempts
        return moves

    def _workload_to_move(self, migration: Migration, attempt: _Attempt) -> ComputeWorkload | None:
        """None if the move is not this driver's. One that it has claimed is followed even without its workload."""
        name, execution = migration.spec.workload, migration.status.execution
        if migration.phase == "Running" and not (execution and execution.driver == self._driver):
            return None
        body = self._cluster.find(path_of(ComputeWorkload, self._namespace, name))
        stored, attempt.orphaned = parse(ComputeWorkload, body) if body else None, body is None
        if stored and concerns(migration, stored):
            attempt.workload = stored
            return stored if migration.phase == "Running" or self._handles(stored) else None
        if migration.phase != "Running":
            return None
        name_only = {"metadata": {"name": name, "namespace": self._namespace}, "spec": ComputeWorkload.fallback_spec}
        return attempt.workload or stored or parse(ComputeWorkload, name_only)

    def _begin(self, migration: Migration, move: Move, running: list[Move], attempt: _Attempt) -> list[Move]:
        """Return the move if it may now be running."""
        if migration.spec.cancel:
            return []  # The operator ends it.
        try:
            if other := next((other for other in running if other.workload.name == move.workload.name), None):
                raise NotNowError(f"Migration {other.name} is still moving {move.workload.name}")
            if (node := self._mover.locate(move)) not in (None, move.source):
                self._arrived(migration, move, node)
                return []
            if lock := move.workload.spec.locked_by:
                raise NotNowError(f"{move.workload.name} is locked by {lock}")
            if deletion := teardown(self._cluster, self._namespace, Driver, {}):
                raise NotNowError(deletion)
            move, asked = replace(move, marker=self._mover.prepare(move, running)), self._clock()
            migration = self._claim(migration, move)
            if self._clock() - asked > self._idle_timeout * _START_SHARE:
                raise NotNowError("its claim took too long")
            logger.info("Moving %s from %s to %s (%s).", move.workload.name, move.source, move.target, move.name)
            self._mover.start(move)
        except NotNowError as error:
            attempt.waits_for = f"Migration {move.name} waits: {error}."
            if migration.phase == "Running":
                attempt.not_before = self._clock() + self._idle_timeout * _START_SHARE
                self._revise(migration, phase="Admitted", start_time=None, execution=None)  # Give the claim back.
            return []
        except RefusedError as error:
            self._end(migration, "Failed", str(error))
            return []
        except Exception as error:
            if migration.phase != "Running":
                raise
            attempt.start_error = f" Its request ended with: {as_driver_message(error).message}"
            logger.warning("%s may or may not have begun: %r", move.name, as_driver_message(error).message)
        return [move]

    def _claim(self, migration: Migration, move: Move) -> Migration:
        execution = Execution(driver=self._driver, claim=secrets.token_hex(8), marker=move.marker)
        status = migration.status.replace(phase="Running", start_time=round(self._clock(), 3), execution=execution)
        try:
            return parse(Migration, self._cluster.replace_status(migration.replace(status=status)))
        except ApiError as error:
            if not error.in_doubt:
                raise
            stored = parse(Migration, self._cluster.get(migration))
            if stored.phase != "Running" or stored.status.execution != execution:
                raise
            return stored

    def _follow(self, migration: Migration, move: Move, attempt: _Attempt) -> None:
        state, request = self._mover.follow(move), migration.status.condition(CANCEL_REQUESTED)
        execution = migration.status.execution
        if execution and execution.claim != attempt.claim:  # It was handed back and claimed anew.
            attempt.claim, attempt.idle_since = execution.claim, None
        if attempt.orphaned and state.gone and not state.busy:
            self._end(migration, "Expired", f"The workload {move.workload.name} was deleted.")
        elif state.busy or state.node is None:
            attempt.idle_since = None
            if execution and state.task not in (None, execution.task):
                self._revise(migration, execution=execution.replace(task=state.task), progress=state.progress)
            elif state.progress not in (None, migration.status.progress) and self._clock() >= attempt.progress_due:
                self._revise(migration, progress=state.progress)
                attempt.progress_due = self._clock() + _PROGRESS_SECONDS
            if request and state.busy:
                self._cancel(move, state, attempt, request.reason == TIMED_OUT and not migration.spec.cancel)
            unknown = f"Migration {move.name} stays Running until it is clear where {move.workload.name} is."
            attempt.waits_for = "" if state.busy else f"{unknown} {state.failure or ''}".strip()
        elif state.node != move.source and state.down:
            self._arrived_down(migration, move, state, attempt)
        elif state.node != move.source:
            self._arrived(migration, move, state.node)
        elif message := state.failure or self._lost(state, attempt):
            self._end(migration, "Cancelled" if migration.spec.cancel else "Failed", message)

    def _cancel(self, move: Move, state: MoveState, attempt: _Attempt, timed_out: bool) -> None:
        if timed_out and state.cancel_risk:
            attempt.overdue = (
                f"Migration {move.name} has run past timeoutSeconds, and is left to finish. {state.cancel_risk}"
                f" To stop it all the same, run `trimtab cancel {move.name} -n {self._namespace}`."
            )
        else:
            self._mover.cancel(move)

    def _idled_too_long(self, attempt: _Attempt) -> bool:
        if attempt.idle_since is None:
            attempt.idle_since = self._clock()
        return self._clock() - attempt.idle_since >= self._idle_timeout

    def _lost(self, state: MoveState, attempt: _Attempt) -> str | None:
        if not self._idled_too_long(attempt):
            return None
        what = f"took the request ({state.task}), but moved nothing" if state.task else "shows no trace of the move"
        return f"The platform {what} for {self._idle_timeout:g} seconds.{attempt.start_error}"

    def _arrived(self, migration: Migration, move: Move, node: str) -> None:
        if node == move.target:
            self._end(migration, "Succeeded", f"{move.workload.name} was seen on {node}.")
            return
        self._refresh()  # Or the operator would plan the same move again.
        self._end(migration, "Expired", f"Superseded: {move.workload.name} is on {node}, not on {move.source}.")

    def _arrived_down(self, migration: Migration, move: Move, state: MoveState, attempt: _Attempt) -> None:
        name = move.workload.name
        if not (state.failure or self._idled_too_long(attempt)):
            attempt.waits_for = f"Migration {move.name} stays Running until {name} runs on {state.node}."
            return
        if state.node != move.target:
            self._refresh()
        late = f"{name} is on {state.node}, but has not run there for {self._idle_timeout:g} seconds. Start it."
        self._end(migration, "Failed", state.failure or late, arrived=state.node == move.target or None)

    def _end(self, migration: Migration, phase: Phase, message: str, arrived: bool | None = None) -> None:
        if self._revise(migration, phase=phase, message=message[:MAX_MESSAGE], progress=None, arrived=arrived):
            logger.log(
                logging.WARNING if phase == "Failed" else logging.INFO, "%s: %s: %r", migration.name, phase, message
            )

    def _revise(self, migration: Migration, **changes: object) -> bool:
        """Update the status, and retry after a conflict for as long as the phase and the claim are the same."""
        current = migration
        while _claim_state(current) == _claim_state(migration):
            try:
                self._cluster.replace_status(current.replace(status=current.status.replace(**changes)))
                return True
            except ApiError as error:
                if error.status != 409:
                    raise
            current = parse(Migration, self._cluster.get(migration))
        return False

    def _back_off(self, move: Move, attempt: _Attempt, error: Exception) -> None:
        notice = as_driver_message(error)
        attempt.error = PlatformError(notice.reason, f"Migration {move.name}: {notice.message}")
        attempt.pause = min(2 * attempt.pause or 1, _LONGEST_PAUSE_SECONDS)
        attempt.not_before = self._clock() + attempt.pause


def _claim_state(migration: Migration) -> object:
    execution = migration.status.execution
    return migration.metadata.uid, migration.phase, execution and execution.claim
