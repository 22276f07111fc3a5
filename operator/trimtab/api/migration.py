"""Migration: one move of one workload."""

from typing import ClassVar, Literal

from pydantic import ConfigDict, Field

from trimtab.api.allocation import Allocation
from trimtab.api.amounts import Usage
from trimtab.api.base import (
    ATOMIC,
    GROUP,
    Column,
    Flag,
    Json,
    Model,
    Name,
    Percent,
    Problem,
    Resource,
    Status,
    UserName,
    cel,
    condition_column,
)
from trimtab.api.instants import Instant
from trimtab.api.quantities import Bytes
from trimtab.api.rule import Enforcement

Phase = Literal["Proposed", "Admitted", "Running", "Succeeded", "Failed", "Cancelled", "Expired"]
MoveReason = Literal[
    "Manual", "Imbalance", "Overload", "Drain", "Rule", "Consolidation", "Overcommit", "Return", "Refill"
]
GoalName = Literal[MoveReason, "Preference"]  # A move for a preferred rule has the reason Rule.
# These obey windows, the cooldown and the hourly budget.
BALANCING: tuple[GoalName, ...] = ("Overload", "Overcommit", "Preference", "Imbalance", "Consolidation")

ENDED: tuple[Phase, ...] = ("Succeeded", "Failed", "Cancelled", "Expired")
UNDER_WAY: tuple[Phase, ...] = ("Admitted", "Running")
MAX_PREREQUISITES = 256
# The condition by which the operator asks an executor to stop a move.
CANCEL_REQUESTED = "CancelRequested"
TIMED_OUT = "TimedOut"  # its reason, unless a person asked
# The condition of an ended move whose result is stored in its workload's status.
RECORDED = "Recorded"

# Only Migrations that the operator made have this label.
SEQUENCE_LABEL = f"{GROUP}/sequence"
# A status cannot be set on creation, so `status.expected` travels here and survives a crash between the two writes.
EXPECTED_ANNOTATION = f"{GROUP}/expected"

_FIXED_FIELDS = (
    "workload",
    "source",
    "target",
    "reason",
    "ruleRef",
    "workloadUID",
    "bundle",
    "after",
    "maintenanceName",
)
_SAME_NODE = "must differ from spec.source"


class RuleRef(Model):
    name: Name
    """The name of the PlacementRule."""
    enforcement: Enforcement = "Required"
    """Its enforcement. A move for a Preferred rule is a balancing move."""


class MigrationSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(
            ("!has(self.source) || !has(self.target) || self.source != self.target", f"spec.target {_SAME_NODE}"),
            *(
                (
                    f"has(self.{field}) == has(oldSelf.{field})"
                    f" && (!has(self.{field}) || self.{field} == oldSelf.{field})",
                    f"spec.{field} cannot change; only approved, approvedBy and cancel can",
                )
                for field in _FIXED_FIELDS
            ),
        )
    )

    workload: Name
    """The ComputeWorkload to move."""
    source: Name | None = None
    """The node to move it from. If omitted, wherever it is. The move expires if the workload is elsewhere."""
    target: Name | None = None
    """The node to move it to. If omitted, the operator picks the best that fits."""
    reason: MoveReason = "Manual"
    """Why the workload moves. A Manual move needs no approval, and expires unless it is admitted within the policy's
    migrations.timeoutSeconds. The other reasons are set by the operator."""
    rule_ref: RuleRef | None = None
    """For the reason Rule: the rule that the move repairs."""
    workload_uid: str | None = Field(None, alias="workloadUID", max_length=128)
    """The uid of the workload. The move expires if the name belongs to another workload."""
    bundle: str | None = Field(None, max_length=253)
    """Shared by moves that go together: capacity is reserved for all of them, or for none."""
    after: tuple[Name, ...] = Field((), max_length=MAX_PREREQUISITES)
    """Migrations that must succeed first, to free capacity. The move expires if one of them does not."""
    maintenance_name: Name | None = None
    """The RollingMaintenance that the operator made the move for."""
    approved: Flag = False
    """Set it to true to let the move run in Recommend mode, or if its workload has approval Required."""
    approved_by: UserName | None = None
    """The user who approved it, or who asked for a Manual move, as the client states it. It approves nothing."""
    cancel: Flag = False
    """Set it to true to stop the move. A running one ends when its executor confirms."""


class Expected(Model):
    summary: str
    """What the move is for."""
    imbalance_before_percent: int
    """The pool's imbalance just before this step of its plan."""
    imbalance_after_percent: int
    """The pool's imbalance just after it."""
    copied_memory: Bytes
    """The memory that has to be copied."""


class Approval(Model):
    model_config = ATOMIC

    by: Literal["Auto", "Maintenance", "Person"]
    """The policy's mode Auto, an approved RollingMaintenance, or a person who approved the move or asked for it."""
    user: str | None = None
    """The spec.approvedBy of the move, or of that RollingMaintenance."""
    maintenance_name: str | None = None
    """That RollingMaintenance."""


class LoadPercents(Model):
    cpu_percent: int | None = None
    """The share of the node's CPU. Absent if its sample has none."""
    memory_percent: int | None = None
    """The share of its memory. Absent if its sample has none."""

    @property
    def both(self) -> tuple[int | None, int | None]:
        return self.cpu_percent, self.memory_percent


class NodeLoad(Model):
    before_time: Instant
    """When the sample for `before` was taken."""
    before: LoadPercents
    """The node's latest sample when the move was admitted."""
    expected: LoadPercents
    """That, with the workload moved. Once measured, also with the other moves that succeeded between both samples."""
    measured: LoadPercents | None = None
    """Its sample from settleSeconds after the move succeeded, or up to 15 minutes later."""
    other_moves: int = 0
    """How many other Migrations from or to this node ran or settled between both samples."""


class MoveLoad(Model):
    model_config = ATOMIC

    workload: Usage
    """The load that the workload was expected to take along."""
    source: NodeLoad
    """The node that it leaves."""
    target: NodeLoad
    """The node that it goes to."""


class Execution(Model):
    driver: str
    """The driver that claimed the move. Any copy of it may follow the move, and no other does."""
    claim: str
    """A random token by which the claiming process recognises its own claim after a lost reply."""
    marker: str = ""
    """What the driver needs to tell this move's request from earlier ones."""
    task: str | None = None
    """The platform's name for the request."""


class Progress(Model):
    percent: Percent
    """The share of its memory and disks that needs no more copying. It falls if the workload writes faster."""
    copied: Bytes
    """What has been sent, repeats included."""
    remaining: Bytes
    """What is still to be sent."""
    throttle_percent: Percent = 0
    """How much the platform slows the workload's CPUs, so that the copy can catch up."""


class MigrationStatus(Status):
    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                f"!has(oldSelf.phase) || !(oldSelf.phase in {list(ENDED)})"
                " || (has(self.phase) && self.phase == oldSelf.phase)",
                "an ended phase is final",
            )
        )
    )

    phase: Phase | None = None
    """Proposed, Admitted, Running, and then one of the final phases. An executor sets Running to claim an Admitted
    move, and then Succeeded, Failed or Cancelled."""
    source: str | None = None
    """The node that the workload leaves."""
    target: str | None = None
    """The node that it goes to."""
    message: str | None = None
    """What the move waits for, or how it ended."""
    arrived: Flag | None = None
    """An executor sets it together with Failed if the workload is on the target, but no longer runs."""
    expected: Expected | None = None
    """What the operator expects to gain."""
    display_name: str | None = None
    """The workload's display name at the time."""
    approval: Approval | None = None
    """Who let it run, as of its admission."""
    load: MoveLoad | None = None
    """The load of both nodes: before, expected and measured. Absent unless both had a dated sample at admission."""
    allocation: Allocation | None = None
    """What the workload is given on the target. Both sides stay reserved until the move ends."""
    execution: Execution | None = None
    """Who carries it out, if one of Trimtab's drivers does."""
    progress: Progress | None = None
    """How far a Running move has come, if its driver can tell."""
    admission_time: Instant | None = None
    """When the move was admitted."""
    start_time: Instant | None = None
    """When it began to run, by its executor's clock if that sets it. No decision depends on it."""
    completion_time: Instant | None = None
    """When it ended, by its executor's clock if that sets it. No decision depends on it."""
    observed_start_time: Instant | None = None
    """When the operator first saw it Running. timeoutSeconds counts from here."""
    observed_arrival_time: Instant | None = None
    """When the operator saw the workload's spec.nodeName change to the target, while a driver still ran the move."""
    observed_completion_time: Instant | None = None
    """When the operator saw it end. keepSeconds counts from here."""
    workload_uid: str | None = Field(None, alias="workloadUID")
    """The uid of the workload that it was admitted for."""
    term: str | None = None
    """The term of the pool's leader. A new leader sets it, so that late writes of the previous leader fail."""


class Migration(Resource):
    """One move of one workload, planned by the operator or asked for by a person, and carried out by an executor."""

    kind = "Migration"
    plural = "migrations"
    short_name = "mig"
    columns = (
        Column("Workload", ".spec.workload"),
        Column("Source", ".status.source"),
        Column("Target", ".status.target"),
        Column("Reason", ".spec.reason"),
        Column("Phase", ".status.phase"),
        condition_column("Ready", "Ready"),
        condition_column("Status", "Ready", "reason"),
        Column("Progress%", ".status.progress.percent", "integer", wide=True),
        Column("Rule", ".spec.ruleRef.name", wide=True),
        Column("Expected", ".status.expected.summary", wide=True),
        Column("Message", ".status.message", wide=True),
    )
    selectable_fields = (".spec.workload", ".status.phase")
    fallback_spec: ClassVar[Json] = {"workload": "unreadable"}

    spec: MigrationSpec
    """The move."""
    status: MigrationStatus = MigrationStatus()
    """How far the move has come."""

    @property
    def phase(self) -> Phase:
        return self.status.phase or "Proposed"

    @property
    def ended(self) -> bool:
        return self.status.phase in ENDED

    @property
    def failed(self) -> bool:
        """An executor's Cancelled is a failure too, unless a person asked for it."""
        return self.phase == "Failed" or (self.phase == "Cancelled" and not self.spec.cancel)

    @property
    def ran(self) -> bool:
        """Whether an executor took it up, or the workload moved."""
        return self.phase in ("Running", "Succeeded") or self.failed or self.status.start_time is not None

    @property
    def source(self) -> str | None:
        return self.spec.source or self.status.source

    @property
    def target(self) -> str | None:
        return self.spec.target or self.status.target

    @property
    def workload_uid(self) -> str | None:
        """None for a person's move that is not admitted yet, and so is for whichever workload has the name."""
        return self.spec.workload_uid or self.status.workload_uid

    @property
    def first_seen_time(self) -> float | None:
        """When the operator first saw a move that has not ended, by its own clock and in whole seconds."""
        ready = self.status.condition("Ready")
        return ready.last_transition_time if ready else None

    @property
    def end_time(self) -> float | None:
        """When the operator saw it end. Earlier releases stored only completionTime."""
        status = self.status
        return status.observed_completion_time or (status.completion_time if status.condition(RECORDED) else None)

    @property
    def sequence(self) -> int:
        """Its number among the operator's moves of this workload, or 0 if a person made it."""
        label = self.metadata.labels.get(SEQUENCE_LABEL, "")
        return int(label) if label.isdecimal() and len(label) < 10 else 0

    @property
    def planned(self) -> bool:
        """Whether the operator made it."""
        return self.sequence > 0 and self.spec.reason != "Manual"

    @property
    def goal(self) -> GoalName:
        preferred = self.spec.rule_ref is not None and self.spec.rule_ref.enforcement == "Preferred"
        return "Preference" if self.spec.reason == "Rule" and preferred else self.spec.reason

    @property
    def balancing(self) -> bool:
        return self.goal in BALANCING

    def contradictions(self) -> list[Problem]:
        problems = []
        if self.spec.source is not None and self.spec.source == self.spec.target:
            problems.append(Problem("spec.target", _SAME_NODE))
        if self.name in self.spec.after:
            problems.append(Problem("spec.after", "a Migration cannot wait for itself"))
        return problems
