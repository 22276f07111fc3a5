"""ComputeWorkload: a VM, a container, or anything else with a size."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from trimtab.api.allocation import Allocation
from trimtab.api.amounts import Dated, Limits, Resources, Usage
from trimtab.api.base import (
    ATOMIC,
    GROUP,
    WHOLE,
    Column,
    Json,
    Model,
    Name,
    OwnerReference,
    Problem,
    Resource,
    Status,
    condition_column,
)
from trimtab.api.cpu_lists import CpuList
from trimtab.api.instants import Instant
from trimtab.api.inventory import repeats
from trimtab.api.needs import Needs, NodeChoice

MAX_MOBILITY_NOTE = 1000

# On the Secret of an encrypted volume, with the name of that volume.
KEY_LABEL = f"{GROUP}/volume-key"
# On the workload of a VM that is on no node. Every maintenance leaves it where it is listed.
PARKED_LABEL = f"{GROUP}/parked"

Mobility = Literal["Live", "Never", "Restart", "DiskCopy", "RestartAndDiskCopy"]
Priority = Annotated[int, Field(strict=True, ge=-(2**31), le=2**31 - 1), WHOLE]
Approval = Literal["NotRequired", "Required"]


class WorkloadUsage(Dated, Usage):
    pass


class WorkloadSpec(Needs):
    resources: Resources
    """Its size. A cpu of 0 means no limit, and scores as the whole node. Any name besides cpu and memory is a counted
    resource."""
    limits: Limits | None = None
    """The most that it may use. They reach the engine in status.allocation.runtime, and reserve no capacity."""
    key_retention: Literal["Retain", "Delete"] = "Retain"
    """Whether the keys of its encrypted volumes stay when it is deleted."""
    nodes: NodeChoice | None = None
    """Which nodes may receive it, and which it prefers."""
    usage: WorkloadUsage | None = None
    """What it uses. If there is also a UsageReport, the newer sample is used. Without either, it is taken to use all of
    spec.resources."""
    node_name: Name | None = None
    """Where it was last seen. Leave it out to have the workload placed. Only a change of this field counts, so
    applying an old manifest again does not undo a move."""
    pinned_cpus: CpuList = ()
    """The CPUs that it was last seen pinned to, such as "2-3". A Pinned workload that has no allocation on its node yet
    is given these, where they are free."""
    state: Literal["Running", "Stopped"] = "Running"
    """A Stopped workload uses no CPU or memory, and moves only for a drain."""
    mobility: Mobility | None = None
    """How it can move. If omitted, it is Never with GPUs, DiskCopy with volumes, and else Live.
    With Never it is not moved. Restart, DiskCopy and RestartAndDiskCopy move only where
    the policy allows that."""
    mobility_note: str | None = Field(None, max_length=MAX_MOBILITY_NOTE)
    """Why its mobility or its nodes are limited, and how to lift that limit. It is shown wherever the limit blocks a
    move."""
    locked_by: str | None = Field(None, max_length=253)
    """Why it cannot move just now, such as a backup. Its moves wait, and that does not count as a failed attempt."""
    rebalance: bool = Field(True, strict=True)
    """With false, it moves only for a drain or a required rule."""
    priority: Priority | None = None
    """A workload of higher priority is placed first, gets the free capacity first in a drain or after a node's loss,
    and stays where another's move would do the job. Nothing is evicted for it. If omitted, 0."""
    approval: Approval | None = None
    """With Required, the operator's moves of it wait for a person even in Auto, and other workloads are moved
    first. If omitted, NotRequired."""
    node_selector: dict[str, str] = Field(default_factory=dict, max_length=64)
    """Labels that a node must have to receive it."""

    def problems(self, field: str) -> list[Problem]:
        problems = self.resources.problems(f"{field}.resources")
        for name in ("cpu", "memory") if self.limits else ():
            if (limit := getattr(self.limits, name)) is not None and limit < getattr(self.resources, name):
                problems.append(Problem(f"{field}.limits.{name}", f"must not be below resources.{name}"))
        return [*problems, *self._need_problems(field)] if self.slice or self.volumes else problems

    def _need_problems(self, field: str) -> Iterator[Problem]:
        if self.slice and not self.sliced:
            yield Problem(f"{field}.slice", "is only for the cpuPolicy DedicatedSlice or SharedSlice")
        if self.slice and self.slice.memory is not None and self.slice.memory < self.resources.memory:
            yield Problem(f"{field}.slice.memory", "must not be below resources.memory")
        yield from repeats(f"{field}.volumes", (volume.name for volume in self.volumes))
        if sum(volume.boot for volume in self.volumes) > 1:
            yield Problem(f"{field}.volumes", "has more than one boot volume")
        for number, volume in enumerate(self.volumes):
            if not volume.size and not volume.read_only:
                yield Problem(f"{field}.volumes[{number}].size", "is required, unless the volume is read-only")
            if volume.image and not volume.read_only:
                yield Problem(f"{field}.volumes[{number}].image", "is only for a read-only volume")


class NodeScore(Model):
    node: str
    """A node that the workload fits."""
    score: str
    """From 0 to 1, relative to the other nodes. Higher is better."""


class Rejection(Model):
    reason: str
    """Why these nodes do not fit."""
    nodes: int
    """How many nodes were rejected for this reason. A node counts only under its first reason."""


class PlacementStatus(Model):
    model_config = ATOMIC

    scores: tuple[NodeScore, ...] = ()
    """The best nodes that fit, best first, five at most. A running workload is scored as if it started now."""
    rejected: tuple[Rejection, ...] = ()
    """Why the other nodes do not fit."""
    score_time: Instant | None = None
    """When the scores were computed."""
    fingerprint: str | None = None
    """A hash of the size, needs and node that the scores were computed for."""


class Reservation(Model):
    migration_name: str
    """The Migration that the capacity is reserved for."""
    migration_uid: str = Field(alias="migrationUID")
    """That Migration's uid."""
    target: str
    """The node on which it is reserved."""
    time: Instant
    """When the reservation was made."""
    abandoned_time: Instant | None = None
    """When the operator saw that the Migration was deleted. The move may go on for timeoutSeconds from here."""
    allocation: Allocation | None = None
    """The CPUs, GPUs and the like that are reserved for it there."""


class Failure(Model):
    target: str | None = None
    """Where it was to go."""
    time: Instant
    """When the attempt ended."""


class Home(Model):
    node: str
    """The node that it was on."""
    time: Instant
    """When it left."""
    made_way_for: str | None = None
    """The node that was drained, if that was another one."""

    @property
    def drained_node(self) -> str:
        return self.made_way_for or self.node


class LastMove(Model):
    source: str | None = None
    """The node that it left in its last finished move."""
    target: str | None = None
    """The node that it reached."""
    time: Instant | None = None
    """When that move was known to be over."""
    start_time: Instant | None = None
    """When that move began. Absent if it was made without a Migration."""
    reason: str | None = None
    """The reason of that move's Migration. Drain and Return start no cooldown."""
    home: Home | None = None
    """Where a drain took it from, until it is back or a person moves it."""
    previous_time: Instant | None = None
    """When the move before that one was over."""
    hold: Reservation | None = None
    """The reservation of a move under way. It outlives a deleted Migration until the workload is seen again."""
    failures: tuple[Failure, ...] = ()
    """Failed attempts since the last finished move."""
    cancel_time: Instant | None = None
    """When a person last cancelled a move that the operator had planned."""
    balancing_times: tuple[Instant, ...] = ()
    """When its recent balancing moves were admitted. They count against the pool's hourly budget."""

    def followed_by(self, source: str, target: str, time: float, start: float | None = None) -> "LastMove":
        """After one more move. If that is the reserved one, it began with its reservation."""
        if self.hold and self.hold.target == target:
            start = self.hold.time
        return self.replace(
            source=source,
            target=target,
            time=max(time, start or time),
            start_time=start,
            reason=None,
            home=None if self.home and self.home.node == target else self.home,
            previous_time=self.time,
            failures=(),
        )


class MigrationRecord(Model):
    last_uid: str | None = Field(None, alias="lastUID")
    """The uid of the last Migration whose end is recorded here."""
    sequence: int = 0
    """The highest sequence number that was used, so that no name is used twice."""


class VolumeKey(Model):
    volume: str
    """An encrypted volume."""
    secret_name: str
    """The Secret that holds its key."""


class WorkloadStatus(Status):
    node_name: str | None = None
    """Where it is now. It changes with a placement, a Migration, or a change of spec.nodeName. It also follows a
    UsageReport, if no move is under way or settling, and its node is Offline or no longer reports it."""
    observed_node_name: str | None = None
    """The spec.nodeName last acted on."""
    last_move: LastMove | None = None
    """Its last move, failed attempts, and the reservation of a move under way."""
    migrations: MigrationRecord | None = None
    """Which ended Migrations have been taken into account."""
    allocation: Allocation | None = None
    """What it has been given on its node. A workload that needs only shared CPU and memory has none."""
    volume_keys: tuple[VolumeKey, ...] = ()
    """Every volume key that was created for it. A key that is listed here is never created again."""
    placement: PlacementStatus | None = None
    """How well each node suits it."""
    term: str | None = None
    """The term of the pool's leader. A new leader sets it, so that late writes of the previous leader fail."""

    def allocated(self, allocation: Allocation | None) -> "WorkloadStatus":
        return self.replace(allocation=allocation).with_keys_of(allocation)

    def with_keys_of(self, allocation: Allocation | None) -> "WorkloadStatus":
        """Add the volume keys that an allocation names. Their Secrets are created when this status is written."""
        volumes = allocation.volumes if allocation else ()
        keys = [VolumeKey(volume=v.name, secret_name=v.key_secret) for v in volumes if v.key_secret]
        return self.replace(volume_keys=tuple(dict.fromkeys([*self.volume_keys, *keys])))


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
        Column("Address", ".status.allocation.addresses.primary", wide=True),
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
        """The set that created it."""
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
        return self.spec.mobility or ("Never" if self.spec.gpu_count else "DiskCopy" if self.spec.volumes else "Live")


_NEVER_MOVED = LastMove()
