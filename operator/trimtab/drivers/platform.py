"""What a platform's module gives the shared loops: a Reader, a Mover, or both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from trimtab.api.allocation import Allocation
from trimtab.api.base import API_VERSION, Json, Resource
from trimtab.api.driver import DriverMessage
from trimtab.api.migration import Progress
from trimtab.api.workload import ComputeWorkload


class PlatformError(Exception):
    """The platform cannot be used just now. A request that ends in this may have been carried out.

    The message goes to logs and status, so it must contain no credentials.
    """

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NotNowError(Exception):
    """The move has certainly not started, but may start later. It waits, and no attempt is counted."""


class RefusedError(Exception):
    """The move has certainly not started, and never can. It fails with this message."""


@dataclass(frozen=True)
class Found:
    """An object on the platform. `spec` is as in a manifest, with only the fields that the driver knows."""

    model: type[Resource]
    name: str
    spec: Json
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    # Fields of the spec, or "labels", that could not be read this time. An object that exists keeps its own, and a new
    # one takes those given here, which must be the cautious ones.
    unsure: frozenset[str] = frozenset()

    @property
    def key(self) -> tuple[str, str]:
        return self.model.kind, self.name

    def manifest(self) -> Json:
        metadata = {"name": self.name, "labels": dict(self.labels), "annotations": dict(self.annotations)}
        return {
            "apiVersion": API_VERSION,
            "kind": self.model.kind,
            "metadata": {key: value for key, value in metadata.items() if value},
            "spec": self.spec,
        }


@dataclass
class Inventory:
    """One reading of the platform."""

    found: list[Found] = field(default_factory=list)
    # Kinds and names that exist but cannot be described just now. They stay as they are.
    kept: set[tuple[str, str]] = field(default_factory=set)
    complete: bool = True  # False if something may exist that is neither found nor kept
    warnings: list[DriverMessage] = field(default_factory=list)

    def warn(self, reason: str, message: str) -> None:
        """For the Driver object. `reason` is one word in CamelCase."""
        self.warnings.append(DriverMessage(reason=reason, message=message))


# The pool's objects as the API server has them, by kind and name. UsageReports have only their metadata.
Stored = Mapping[str, Mapping[str, Json]]


class Reader(Protocol):
    # The kinds that it manages. Objects that it created and no longer finds are deleted.
    keeps: Sequence[type[Resource]]
    # Further kinds that `read` wants to see.
    consults: Sequence[type[Resource]]

    def read(self, stored: Stored, now: float) -> Inventory:
        """`now` is in Unix seconds. If it raises PlatformError, nothing is written."""


@dataclass(frozen=True)
class Move:
    name: str  # of the Migration
    uid: str
    workload: ComputeWorkload  # as stored, without the policy's overrides
    source: str
    target: str
    marker: str = ""  # what `prepare` returned
    task: str | None = None  # the last one that `follow` named, in any process
    allocation: Allocation | None = None  # what the workload is given on the target


@dataclass(frozen=True)
class MoveState:
    node: str | None  # the ComputeNode that the workload is on; None if that is unknown
    busy: bool = False  # the platform is moving it, or has the request queued
    failure: str | None = None  # the platform's message for a failed request
    task: str | None = None  # the platform's name for the request, for people
    progress: Progress | None = None
    gone: bool = False  # the platform says for certain that it has the workload nowhere
    # It ran before the move, has left the source, and does not run now. The move fails: at once with a `failure`, and
    # otherwise if that lasts for the idle timeout.
    down: bool = False
    # The harm that stopping this busy move can do. If there is any, a timeout only warns, and a person may cancel.
    cancel_risk: str | None = None


class Mover(Protocol):
    """Any method may raise PlatformError. All but `start` must work in a process that did not start the move."""

    def locate(self, move: Move) -> str | None:
        """The node that the workload is on before the move, or None if the platform cannot tell."""

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        """Check the move and change nothing. Raises NotNowError or RefusedError.

        The result is stored with the claim, for `follow` to tell this request from earlier ones.
        """

    def start(self, move: Move) -> None:
        """Send the request, once. Raises NotNowError or RefusedError only if it surely had no effect."""

    def follow(self, move: Move) -> MoveState:
        """Look at the request first and at the workload second, so that a move that ends in between is not lost."""

    def cancel(self, move: Move) -> None:
        """Ask the platform to stop. It is called again for as long as the move is busy."""
