"""Moving workloads with the configured commands, and finding out the state of a move."""

import contextlib
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence

from pydantic import Field, ValidationError

from trimtab.api.base import Model, is_name
from trimtab.drivers.config_file import platform_name
from trimtab.drivers.exec.config import Command, ExecConfig
from trimtab.drivers.exec.runs import KEEP_SECONDS, Runs
from trimtab.drivers.exec.supervisor import GRACE_SECONDS, Outcome, run_for
from trimtab.drivers.exec.templates import filled
from trimtab.drivers.platform import Move, MoveState, NotNowError, PlatformError, RefusedError
from trimtab.model.samples import CLOCK_SKEW_SECONDS
from trimtab.wording import one_line

_SHOWN_OUTPUT = 600


class Marker(Model):
    """Stored with the claim: all that a copy on another machine knows of a run."""

    place: str  # the machine and the state directory
    run: str = Field(pattern=r"^[0-9a-f]{16}$")
    workload: str  # the platform's name, which stays even if the annotation changes
    deadline: int  # at which the supervisor stops the command
    over: int  # by which it has certainly been stopped


class ExecMover:
    def __init__(
        self,
        config: ExecConfig,
        runs: Runs,
        namespace: str,
        is_node: Callable[[str], bool],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._config, self._runs, self._namespace = config, runs, namespace
        self._is_node, self._clock = is_node, clock
        self._first_seen: dict[str, float] = {}  # by Migration uid, for the runs of other machines
        for name, command in config.commands.items():
            if not shutil.which(program := filled(command.command[:1], {})[0]):
                raise PlatformError("BadConfiguration", f"{name}.command: there is no program {program!r}")

    def locate(self, move: Move) -> str | None:
        node = self._run_locate(move, platform_name(move.workload))
        if node is None and self._config.locate:  # It could not see the move succeed either.
            raise NotNowError(f"the locate command does not find {move.workload.name}")
        return node

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        name = platform_name(move.workload)
        self._first_seen = {m.uid: self._first_seen[m.uid] for m in running if m.uid in self._first_seen}
        for command in self._config.commands.values():
            self._argv(command, move, name)
        now = int(self._clock()) + 1
        deadline, over = now + self._config.move.timeout_seconds, now + self._longest_run()
        with _platform_errors():
            # The operator cannot know of it if both its Migration and its workload were deleted.
            if any(order.get("workload") == [self._namespace, name] for order in self._runs.running()):
                raise NotNowError(f"an earlier move command for {move.workload.name} is still running")
            place = self._runs.place()
        marker = Marker(place=place, run=secrets.token_hex(8), workload=name, deadline=deadline, over=over)
        return marker.model_dump_json()

    def start(self, move: Move) -> None:
        marker, cancel = _marker(move), self._config.cancel
        order = {
            "move": self._argv(self._config.move, move, marker.workload),
            "workload": [self._namespace, marker.workload],
            "deadline": marker.deadline,
            "cancel": cancel and self._argv(cancel, move, marker.workload),
            "cancel_seconds": cancel and cancel.timeout_seconds,
        }
        try:
            self._runs.delete_old()
            self._runs.launch(marker.run, order)
        except OSError as error:
            raise NotNowError(f"its command cannot be started: {error}") from error

    def follow(self, move: Move) -> MoveState:
        marker = _marker(move)
        task = f"run-{marker.run} on {marker.place.partition('/')[0]}"
        with _platform_errors():
            state = self._runs.state(marker.run)
            if state == "running":
                return MoveState(None, busy=True, task=task)
            seen = self._run_locate(move, marker.workload)
            mine = marker.place == self._runs.place() and self._clock() < marker.deadline + KEEP_SECONDS / 2
        if isinstance(state, Outcome):
            return self._ended(move, state, seen)
        if mine:  # Claimed, but not started so far.
            return MoveState(seen if self._config.locate else move.source)
        # The marker's time is by another machine's clock, which may be behind this one.
        over = max(marker.over, self._first_seen.setdefault(move.uid, self._clock()) + self._longest_run())
        if seen != move.target and self._clock() < over:
            return MoveState(None, busy=True, task=task)
        return MoveState(seen, failure=f"The end of the move command ({task}) was never reported.")

    def _longest_run(self) -> int:
        cancel_seconds = self._config.cancel.timeout_seconds if self._config.cancel else 0
        return self._config.move.timeout_seconds + cancel_seconds + GRACE_SECONDS + CLOCK_SKEW_SECONDS

    def _ended(self, move: Move, outcome: Outcome, seen: str | None) -> MoveState:
        words = f"move command {_describe_outcome(outcome)}"
        failed = outcome.code is None or (outcome.code > 0 and not outcome.stopped)
        if not self._config.locate:
            seen = move.source if failed else move.target if outcome.code == 0 and not outcome.stopped else None
        if failed or seen is None:
            return MoveState(seen, failure=f"The {words}")
        # The platform may be carrying on without the command, so the executor's idle timeout applies.
        return MoveState(seen, task=f"the {words}")

    def cancel(self, move: Move) -> None:
        marker = _marker(move)
        with _platform_errors():
            if self._config.cancel:
                self._run_command("cancel", self._config.cancel, move, marker.workload)
            else:
                self._runs.stop(marker.run)

    def _run_locate(self, move: Move, workload: str) -> str | None:
        command = self._config.locate
        if not command or not (host := self._run_command("locate", command, move, workload).strip()):
            return None
        node = next((node for node, known in self._config.hosts.items() if known == host), host)
        if node in (move.source, move.target) or (is_name(node) and self._is_node(node)):
            return node
        raise PlatformError("LocateFailed", f"The locate command must print one node, but printed: {_sanitized(host)}")

    def _run_command(self, name: str, command: Command, move: Move, workload: str) -> str:
        outcome = run_for(self._argv(command, move, workload), command.timeout_seconds)
        if outcome.code != 0 or outcome.stopped:
            raise PlatformError(f"{name.capitalize()}Failed", f"The {name} command {_describe_outcome(outcome)}")
        return outcome.stdout

    def _argv(self, command: Command, move: Move, workload: str) -> list[str]:
        values = {"workload": workload, "migration": move.name, "namespace": self._namespace}
        for end, node in (("source", move.source), ("target", move.target)):
            if not is_name(node):  # The status takes any text.
                raise RefusedError(f"The {end} {node[:60]!r} is not the name of a node.")
            values[end] = self._config.hosts.get(node, node)
        return filled(command.command, values)


@contextlib.contextmanager
def _platform_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlatformError("StateDirectory", f"The state directory cannot be used: {error}") from error
    except RefusedError as error:  # The configuration has changed under a running move.
        raise PlatformError("BadConfiguration", str(error)) from error


def _marker(move: Move) -> Marker:
    try:
        return Marker.model_validate_json(move.marker)
    except ValidationError as error:
        message = "status.execution.marker is not the exec driver's. Set the phase once you know how the move ended."
        raise PlatformError("BadMarker", message) from error


def _describe_outcome(outcome: Outcome) -> str:
    if outcome.code is None:
        how = "could not be started"
    else:
        how = outcome.stopped or (f"exited with {outcome.code}" if outcome.code >= 0 else f"got signal {-outcome.code}")
    output = _sanitized(outcome.stderr) or _sanitized(outcome.stdout)
    return f"{how}: {output}" if output else f"{how}."


def _sanitized(output: str) -> str:
    """The end of it, on one line, without control characters or the passwords of URLs."""
    text = one_line(re.sub(r"://[^/\s]*@", "://***@", output))
    return text if len(text) <= _SHOWN_OUTPUT else f"...{text[-_SHOWN_OUTPUT:]}"
