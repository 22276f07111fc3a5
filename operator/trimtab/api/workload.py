"""ComputeWorkload: a VM, a container, or anything else with a size."""

from typing import ClassVar, Literal

from pydantic import Field

from trimtab.api.allocation import Allocation
from trimtab.api.amounts import Dated, Limits, Resources, Usage
from trimtab.api.base import Column, Json, Model, Name, OwnerReference, Problem, Resource, Status, condition_column
from trimtab.api.instants import Instant

Mobility = Literal["Live", "Never", "Restart", "DiskCopy", "RestartAndDiskCopy"]


class WorkloadUsage(Dated, Usage):
    pass


class WorkloadSpec(Model):
    resources: Resources
    """Its size. A cpu of 0 means no limit, and scores as the whole node. Any further name is a counted resource."""
    limits: Limits | None = None
    """The most that it may use. They reach the engine in status.allocation.runtime, and take no room."""
    cpu_policy: Literal["Shared", "Pinned"] = "Shared"
    """Pinned takes whole CPUs for the whole part of resources.cpu, and shares of one more for the fraction."""
    usage: WorkloadUsage | None = None
    """What it uses. Of this and a UsageReport, the newer counts. Without either, it counts at its size."""
    node_name: Name | None = None
    """Where it was last seen. Leave it out to have the workload placed. Only a change of this field counts, so
    applying an old manifest again does not undo a move."""
    state: Literal["Running", "Stopped"] = "Running"
    """A Stopped workload uses no CPU or memory, and moves only for a drain."""
    mobility: Mobility | None = None
    """How it can move. Left out, it is Live. Never stays. Restart, DiskCopy and RestartAndDiskCopy move only where
    the policy allows that."""
    locked_by: str | None = Field(None, max_length=253)
    """Why it cannot move just now, such as a backup. Its moves wait, and spend no attempt."""
    rebalance: bool = Field(True, strict=True)
    """With false, it moves only for a drain or a required rule."""
    node_selector: dict[str, str] = Field({}, max_length=64)
    """Labels that a node must have to receive it."""

    def problems(self, field: str) -> list[Problem]:
        problems = self.resources.problems(f"{field}.resources")
        for name in ("cpu", "memory") if self.limits else ():
            if (limit := getattr(self.limits, name)) is not None and limit < getattr(self.resources, name):
                problems.append(Problem(f"{field}.limits.{name}", f"must not be below resources.{name}"))
        return problems


class NodeScore(Model):
    node: str
    """A node that the workload fits."""
    score: str
    """From 0 to 1, relative to the other nodes. Higher is better."""


class Rejection(Model):
    reason: str
    """Why these nodes do not fit."""
    nodes: int
    """How many nodes this is the first reason for."""


class PlacementStatus(Model):
    scores: tuple[NodeScore, ...] = ()
    """The best nodes that fit, best first, five at most. A running workload is scored as if it started now."""
    rejected: tuple[Rejection, ...] = ()
    """Why the other nodes do not fit."""
    score_time: Instant | None = None
    """When the scores were computed."""
    fingerprint: str | None = None
    """A digest of the size, needs and node that the scores were computed for."""


class Hold(Model):
    migration_name: str
    """The Migration that the room is held for."""
    migration_uid: str = Field(alias="migrationUID")
    """That Migration's uid."""
    target: str
    """The node on which the room is held."""
    time: Instant
    """Since when."""
    allocation: Allocation | None = None
    """What is held for it there."""


class Failure(Model):
    target: str | None = None
    """Where it was to go."""
    time: Instant
    """When the attempt ended."""


class LastMove(Model):
    source: str | None = None
    """The node that it left in its last finished move."""
    target: str | None = None
    """The node that it reached."""
    time: Instant | None = None
    """When that move was known to be over."""
    start_time: Instant | None = None
    """When that move began. Absent if it was made without a Migration."""
    previous_time: Instant | None = None
    """When the move before that one was over."""
    hold: Hold | None = None
    """Room held for a move under way. It outlives a deleted Migration until the workload is seen again."""
    failures: tuple[Failure, ...] = ()
    """Failed attempts since the last finished move."""
    cancel_time: Instant | None = None
    """When a person last cancelled a move that the operator had planned."""
    balancing_times: tuple[Instant, ...] = ()
    """When its recent balancing moves were admitted. They count against the pool's hourly budget."""


class MigrationRecord(Model):
    last_uid: str | None = Field(None, alias="lastUID")
    """The uid of the last Migration whose end is recorded here."""
    sequence: int = 0
    """The highest sequence number that was used, so that no name is used twice."""


class WorkloadStatus(Status):
    node_name: str | None = None
    """Where it is now."""
    observed_node_name: str | None = None
    """The spec.nodeName last acted on."""
    last_move: LastMove | None = None
    """Its last move, failed attempts, and the hold of a move under way."""
    migrations: MigrationRecord | None = None
    """Which ended Migrations have been taken into account."""
    allocation: Allocation | None = None
    """What it has been given on its node. Only a workload with pinned CPUs, limits or counted resources has one."""
    placement: PlacementStatus | None = None
    """How well each node suits it."""


class ComputeWorkload(Resource):
    """A VM, a container, or anything else with a size that runs on one node of its namespace."""

    kind = "ComputeWorkload"
    plural = "computeworkloads"
    short_name = "cwl"
    columns = (
        condition_column("Ready", "Ready"),
        condition_column("Status", "Ready", "reason"),
        Column("Node", ".status.nodeName"),
        Column("CPU", ".spec.resources.cpu"),
        Column("Memory", ".spec.resources.memory"),
        Column("Best", ".status.placement.scores[0].node"),
        Column("Score", ".status.placement.scores[0].score"),
        Column("Cpuset", ".status.allocation.runtime.cpuset", wide=True),
        Column("NUMA", ".status.allocation.numaNode", "integer", wide=True),
        Column("Moving-To", ".status.lastMove.hold.target", wide=True),
        condition_column("Message", "Ready", "message", wide=True),
    )
    selectable_fields = (".status.nodeName",)
    fallback_spec: ClassVar[Json] = {"resources": {"cpu": 0, "memory": 0}}

    spec: WorkloadSpec
    """The workload, and what is known of it."""
    status: WorkloadStatus = WorkloadStatus()
    """Where the workload is, and how well each node suits it."""

    def contradictions(self) -> list[Problem]:
        return self.spec.problems("spec")

    @property
    def owner(self) -> OwnerReference | None:
        """The set that made it."""
        owners = self.metadata.owner_references
        return next((o for o in owners if o.controller and o.kind == "ComputeWorkloadSet"), None) if owners else None

    @property
    def node_name(self) -> str | None:
        return self.status.node_name or self.spec.node_name

    @property
    def last_move(self) -> LastMove:
        return self.status.last_move or _NEVER_MOVED

    @property
    def mobility(self) -> Mobility:
        return self.spec.mobility or "Live"


_NEVER_MOVED = LastMove()
