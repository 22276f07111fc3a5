"""RollingMaintenance: some nodes are drained, worked on and brought back, one step after another."""

from typing import ClassVar, Literal

from pydantic import Field

from trimtab.api.base import (
    Column,
    Flag,
    Json,
    Model,
    PositiveCount,
    PositiveSeconds,
    Problem,
    Resource,
    Seconds,
    Status,
    UserName,
    condition_column,
)
from trimtab.api.instants import Instant
from trimtab.api.selectors import AnyName, Selection

MaintenancePhase = Literal["Pending", "Running", "Blocked", "Paused", "Stopped", "Succeeded", "Cancelled"]
NodePhase = Literal["Pending", "Draining", "ReadyForWork", "ComingBack", "Done", "Skipped"]

# A node in one of these phases takes no workloads.
UNAVAILABLE: tuple[NodePhase, ...] = ("Draining", "ReadyForWork", "ComingBack")
READY_FOR_WORK = "ReadyForWork"  # the condition
MOST_BLOCKERS = 50


class MaintenanceSpec(Model):
    nodes: Selection
    """The nodes to work on. The operator chooses their order."""
    max_unavailable: PositiveCount = 1
    """The most nodes in one step. A step has fewer if the others could not take their workloads."""
    return_workloads: Flag = False
    """If true, a node gets its workloads back before the next step. If false, each workload stays where it was sent,
    and the last nodes are refilled."""
    leave: Selection | None = None
    """Workloads that stay where they are, and do not block their node. Shut them down yourself."""
    approved: Flag = False
    """Set it to true to approve all moves of this maintenance: in Recommend mode, in a blackout, and for workloads with
    approval Required."""
    approved_by: UserName | None = None
    """The user who approved it, as the client states it. It approves nothing."""
    done: tuple[AnyName, ...] = Field((), max_length=10_000)
    """The nodes on which the work is done. Add a node once it is ready for work and you have finished. One that is
    listed before its turn is not drained."""
    skip: tuple[AnyName, ...] = Field((), max_length=10_000)
    """Nodes of the pool to go on without. They are not drained or waited for, and may be Offline."""
    min_ready_seconds: Seconds = 30
    """How long a node must stay Online after its work, with a usage sample at the end. It covers a reboot that has not
    begun when the work is reported done."""
    online_timeout_seconds: PositiveSeconds = 1800
    """The maintenance stops if a node is not back this long after its work is done, plus minReadySeconds."""
    paused: Flag = False
    """While it is true, no move starts and no node is offered for work. The current nodes still take no workloads."""
    cancel: Flag = False
    """Set it to true to end the maintenance. Its nodes take workloads again at once, and nothing is moved back."""


class NodeProgress(Model):
    name: str
    """The ComputeNode."""
    phase: NodePhase = "Pending"
    """Pending, Draining, ReadyForWork, ComingBack, and then Done; or Skipped."""
    step: int | None = None
    """Its step, counted from 1. That of a Pending node may change when the pool does."""
    done_time: Instant | None = None
    """When the operator saw it in spec.done."""
    online_time: Instant | None = None
    """Since when it has been Online after that."""


class Blocker(Model):
    workload: str
    """The ComputeWorkload."""
    reason: str
    """Why it cannot move, as a stable CamelCase word."""
    message: str
    """The details, and what to do."""


class MaintenanceStatus(Status):
    phase: MaintenancePhase | None = None
    """Succeeded and Cancelled are final. Blocked and Stopped need a person, and end when their cause does."""
    progress: str | None = None
    """How many nodes are done, of how many."""
    ready_nodes: tuple[str, ...] = ()
    """The nodes that may be worked on now."""
    nodes: tuple[NodeProgress, ...] = ()
    """Every node, in the order of the steps."""
    planned_moves: int | None = None
    """The moves of the current step and all later ones, when the maintenance was last planned."""
    blockers: tuple[Blocker, ...] = Field((), max_length=MOST_BLOCKERS)
    """The first 50 workloads that cannot leave their node or, at the end, could not return to it."""
    offline_nodes: tuple[str, ...] = ()
    """The nodes that have been Offline since before the start. They do not stop the maintenance."""
    start_time: Instant | None = None
    """When the first step began."""
    change_time: Instant | None = None
    """When the operator last saw the spec change. Earlier failed moves do not stop the maintenance."""
    refill_time: Instant | None = None
    """When the moves that even the pool out again began."""
    completion_time: Instant | None = None
    """When it ended."""
    term: str | None = None
    """The term of the pool's leader. A new leader sets it, so that late writes of the previous leader fail."""

    @property
    def worked_on(self) -> list[str]:
        """The nodes that may be down without anything being wrong."""
        return self.nodes_in("ReadyForWork", "ComingBack")

    def nodes_in(self, *phases: NodePhase) -> list[str]:
        return [node.name for node in self.nodes if node.phase in phases]


class RollingMaintenance(Resource):
    """Drains some nodes in turn, and waits for the work on each. A pool runs one at a time, the oldest first."""

    kind = "RollingMaintenance"
    plural = "rollingmaintenances"
    short_name = "rmaint"
    columns = (
        Column("Phase", ".status.phase"),
        Column("Done", ".status.progress"),
        Column("Work-On", ".status.readyNodes"),
        condition_column("Ready", "Ready"),
        condition_column("Status", "Ready", "reason"),
        condition_column("Message", "Ready", "message", wide=True),
    )
    fallback_spec: ClassVar[Json] = {"nodes": {}}

    spec: MaintenanceSpec
    """The nodes, and how to go through them."""
    status: MaintenanceStatus = MaintenanceStatus()
    """How far it has come."""

    @property
    def started(self) -> bool:
        return self.status.start_time is not None

    @property
    def ended(self) -> bool:
        return self.spec.cancel or self.status.phase in ("Succeeded", "Cancelled")

    @property
    def may_move(self) -> bool:
        return self.started and not (
            self.ended or self.spec.paused or self.problems() or self.status.phase == "Stopped"
        )

    def contradictions(self) -> list[Problem]:
        if self.spec.nodes.names or self.spec.nodes.selector is not None:
            return []
        return [Problem("spec.nodes", "needs names or a selector; `selector: {}` means all nodes")]
