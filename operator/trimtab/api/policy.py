"""SchedulingPolicy: how a pool places and moves workloads."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from trimtab.api.base import (
    WHOLE,
    Column,
    Count,
    Flag,
    Model,
    Percent,
    PercentOrMore,
    PositiveCount,
    PositiveSeconds,
    Problem,
    Resource,
    Seconds,
    Status,
    cel,
    condition_column,
)
from trimtab.api.instants import Instant
from trimtab.api.overrides import OverridesPolicy
from trimtab.api.quantities import Bytes, parse_bytes
from trimtab.api.selectors import LabelSelector
from trimtab.api.windows import ENDS_TOO_EARLY, Blackout, Window

POLICY_NAME = "default"

Basis = Literal["Dynamic", "Static"]
Disruption = Literal["Restart", "DiskCopy"]
ResourceName = Literal["cpu", "memory"]


class UsagePolicy(Model):
    basis: Basis = "Dynamic"
    """What counts as load. Dynamic uses usage samples, and the requested sizes where there are none. Static uses only
    the requested sizes."""
    max_age_seconds: PositiveSeconds = 300
    """A sample with a sampleTime is stale after this long. A node with a stale sample takes no new workloads and is not
    balanced."""
    smoothing_seconds: Seconds = 600
    """The time constant of the moving average that the method Steady takes over samples with a sampleTime, to
    measure the imbalance. It evens out only what a second average shows too: the usual load, which is 100 times as
    slow, but no slower than peakSeconds. 0 turns both off."""
    peak_seconds: Seconds = 259_200
    """How far back Steady remembers each workload's peaks. They tell which nodes are at risk of overload, and which
    targets would be. 0 turns this off, and the usual load with it."""
    settle_seconds: Seconds = 300
    """How long samples take to settle after a move. Until then, its two nodes are left out of new balancing plans."""


class OvercommitPolicy(Model):
    cpu_percent: PercentOrMore | None = None
    """The most CPU that a node's workloads may request together, as a percentage of its allocatable cores. If omitted,
    no limit, or 100 under Pack."""
    memory_percent: PercentOrMore = 100
    """The most memory that a node's workloads may request together, as a percentage of its allocatable memory."""
    drain_memory_percent: PercentOrMore | None = None
    """A looser limit than memoryPercent, used only where a drain cannot be completed without it. Afterwards,
    rebalancing brings the nodes back under memoryPercent."""
    count_stopped: Flag = False
    """Whether capacity is reserved for stopped workloads."""


class Penalty(Model):
    selector: LabelSelector
    """The nodes to avoid, such as hardware that is being phased out."""
    percent: PercentOrMore
    """What is added to their cost under Pack. 100 equals the cost of exceeding targetPercent."""


class SliceMemory(Model):
    family: str | None = Field(None, max_length=63)
    """The slice family that this entry applies to. If omitted, any."""
    architecture: str | None = Field(None, max_length=63)
    """The kubernetes.io/arch of the nodes that this entry applies to. If omitted, any."""
    memory_per_core: Bytes
    """A slice's memory for each of its cores."""


class PlacementPolicy(Model):
    method: Literal["Topsis", "MostIdle", "Pack"] = "Topsis"
    """How nodes are scored for a new workload. Topsis spreads, and weighs memory above CPU and peaks above means.
    MostIdle takes the node with the lowest sum of requested CPU and memory, each as a share of what it has. Pack
    fills nodes toward targetPercent, and turns off moves that reduce imbalance."""
    target_percent: Percent = 55
    """The utilisation that Pack fills nodes toward."""
    penalties: tuple[Penalty, ...] = Field((), max_length=64)
    """Nodes that Pack should avoid."""
    jitter_percent: Percent = 0
    """The most noise that Pack adds to a cost. It is hashed from the names, so plans repeat."""
    slice_memory: tuple[SliceMemory, ...] = Field((), max_length=64)
    """The memory of slices that omit theirs. The first matching entry applies. Without one, a core has 10.68Gi for a
    workload with GPUs, 3.2Gi on arm64, and otherwise 8Gi."""
    shares_per_cpu: Annotated[int, Field(strict=True, ge=1, le=10_000), WHOLE] = 100
    """Into how many shares a CPU divides for pinning. A pinned request is rounded to the nearest share."""
    max_shared_cpus: Count | None = None
    """The most CPUs of a NUMA node, or of a node, that may have shares left after being split. If omitted, no limit."""

    def memory_per_core(self, family: str, architecture: str | None, with_gpus: bool) -> int:
        for entry in self.slice_memory:
            if entry.family in (None, family) and entry.architecture in (None, architecture):
                return entry.memory_per_core
        return parse_bytes("10.68Gi" if with_gpus else "3.2Gi" if architecture == "arm64" else "8Gi")


class ConsolidationPolicy(Model):
    enabled: Flag = False
    """Whether the least used nodes are emptied, and marked FreeToSwitchOff. It turns off moves that reduce
    imbalance."""
    below_percent: Percent = 30
    """A node is emptied only if both its measured CPU and its memory are below this."""
    up_to_percent: Percent = 75
    """No target is filled past this, or past overloadPercent."""
    keep_headroom: Flag = True
    """Whether the pool must survive the loss of a node even with the free ones switched off."""


class RebalancingPolicy(Model):
    mode: Literal["Paused", "Recommend", "Auto"] = "Recommend"
    """Paused: the operator plans and admits none of its moves. Recommend: they wait for approval. Auto: they run."""
    method: Literal["Steady", "Exhaustive", "Topsis"] = "Steady"
    """Steady balances each resource separately and plans several moves. Exhaustive and Topsis are Proxmox's methods,
    which average CPU with memory and make one move at a time."""
    resources: tuple[ResourceName, ...] = Field(("cpu", "memory"), max_length=2)
    """What Steady balances. Empty means, under every method, that only drains and rules cause moves."""
    threshold_percent: Percent | None = None
    """The imbalance above which moves are planned. If omitted, 20 for Steady and 30 for the other methods."""
    floor_percent: Percent = 40
    """Steady reduces an imbalance only if the fullest node's utilisation is above this."""
    overload_percent: PercentOrMore = 90
    """Steady moves workloads off a node whose newest load is above this, or is within 10 points of it and passes it at
    the workloads' recent peaks. No balancing move takes a target past it."""
    margin_percent: Percent = 10
    """For Exhaustive and Topsis: the least share of the imbalance that a move must remove."""
    hold_seconds: Seconds = 60
    """The stabilisation window: how long a threshold must stay exceeded before moves are planned."""
    cooldown_seconds: Seconds = 1800
    """How long balancing leaves a workload alone after it moved, unless that was for a drain or a return."""
    max_moves: Count = 10
    """The most balancing moves in one plan."""
    max_moves_per_hour: Count = 60
    """The most balancing moves that the pool starts within any hour."""
    windows: tuple[Window, ...] = Field((), max_length=64)
    """When balancing moves start by themselves in Auto. If omitted, at any time. Outside a window they are proposed,
    and run if they are approved. Drains and required rules do not wait for a window."""
    overload_ignores_windows: Flag | None = None
    """Whether moves that relieve overload start outside the windows too. If omitted, false."""
    blackouts: tuple[Blackout, ...] = Field((), max_length=64)
    """When no move starts by itself, not even for a drain or a required rule. Approved and Manual moves still run."""

    @property
    def threshold(self) -> float:
        """The threshold in force, as a fraction."""
        if self.threshold_percent is not None:
            return self.threshold_percent / 100
        return 0.2 if self.method == "Steady" else 0.3


class MigrationPolicy(Model):
    allow_for_drain: tuple[Disruption, ...] = Field((), max_length=2)
    """The disruptions that a move for a drain or a required rule may cause."""
    drain_in_maintenance: Flag | None = None
    """Whether a host that its platform puts into maintenance is drained of the workloads that the platform leaves
    there. It applies to nodes with spec.drainRequested, which the Proxmox driver sets. If omitted, false."""
    allow_for_balance: tuple[Disruption, ...] = Field((), max_length=2)
    """The disruptions that a balancing move may cause."""
    max_concurrent: PositiveCount = 4
    """The most moves under way in the pool."""
    max_concurrent_per_source: PositiveCount = 2
    """The most moves under way from one node."""
    max_concurrent_per_target: PositiveCount = 2
    """The most moves under way to one node."""
    timeout_seconds: PositiveSeconds = 3600
    """After this long, a move that nobody claimed expires, and the executor of a running one is asked to cancel."""
    max_attempts: PositiveCount = 3
    """After this many failed moves of one workload, the operator stops moving it for cooldownSeconds."""
    halt_after_failures: PositiveCount = 5
    """After this many failed moves in a row in the pool, Auto acts as Recommend until a move succeeds."""
    keep_seconds: Seconds = 31 * 86400
    """How long the operator keeps the ended Migrations that it made."""
    keep_count: PositiveCount | None = None
    """The most of those that it keeps of moves that ran, beside a fifth as many that never did. The oldest go first,
    but none within an hour of its end. If omitted, 500."""

    @property
    def most_moves_kept(self) -> int:
        """At about 4 kB for each Migration, the default bounds a pool's history at about 2.5 MB."""
        return self.keep_count or 500

    @property
    def most_proposals_kept(self) -> int:
        return self.most_moves_kept // 5


class PolicySpec(Model):
    usage: UsagePolicy = UsagePolicy()
    """How load is counted."""
    overcommit: OvercommitPolicy = OvercommitPolicy()
    """How far the resources requested on a node may exceed its capacity."""
    placement: PlacementPolicy = PlacementPolicy()
    """How new workloads are placed."""
    rebalancing: RebalancingPolicy = RebalancingPolicy()
    """When workloads move for balance."""
    consolidation: ConsolidationPolicy = ConsolidationPolicy()
    """Whether little-used nodes are emptied."""
    overrides: OverridesPolicy = OverridesPolicy()
    """Settings that replace those of nodes and workloads, such as the ones that a driver manages."""
    migrations: MigrationPolicy = MigrationPolicy()
    """How moves are carried out."""

    @property
    def cpu_percent(self) -> int | None:
        """The limit on CPU overcommit that is in force."""
        return self.overcommit.cpu_percent or (100 if self.placement.method == "Pack" else None)

    @property
    def packs(self) -> bool:
        """Whether the pool is uneven on purpose."""
        return self.placement.method == "Pack" or self.consolidation.enabled


class BalancingMove(Model):
    workload: str
    """The workload, which may have been deleted since."""
    time: Instant
    """When capacity was reserved for the move."""


class PolicyStatus(Status):
    imbalance_percent: int | None = None
    """The pool's imbalance, as the rebalancing method measures it, with moves under way counted as done."""
    most_idle_node: str | None = None
    """Of the nodes that take workloads, the one with the lowest sum of requested CPU and memory, each as a share of
    what it has."""
    survives_node_loss: bool | None = None
    """Whether the workloads of any one node would fit on the others."""
    nodes_without_headroom: tuple[str, ...] = ()
    """The nodes whose workloads would not fit on the others. At most the first 50 by name are listed."""
    balancing_moves: tuple[BalancingMove, ...] = ()
    """The recent balancing moves. Those of the last hour count against maxMovesPerHour."""


_NAME_RULE = f"a pool has one SchedulingPolicy, and it must be named {POLICY_NAME}"


class SchedulingPolicy(Resource):
    """How the pool of this namespace places and moves workloads. A pool without one gets the defaults."""

    model_config = ConfigDict(json_schema_extra=cel((f"self.metadata.name == '{POLICY_NAME}'", _NAME_RULE)))

    kind = "SchedulingPolicy"
    plural = "schedulingpolicies"
    short_name = "spol"
    columns = (
        condition_column("Ready", "Ready"),
        Column("Mode", ".spec.rebalancing.mode"),
        Column("Method", ".spec.rebalancing.method"),
        Column("Imbalance%", ".status.imbalancePercent", "integer"),
        condition_column("Balanced", "Balanced"),
        condition_column("Reason", "Balanced", "reason"),
        Column("Survives-Node-Loss", ".status.survivesNodeLoss", "boolean", wide=True),
        condition_column("Message", "Balanced", "message", wide=True),
    )

    spec: PolicySpec = PolicySpec()
    """The settings."""
    status: PolicyStatus = PolicyStatus()
    """How balanced the pool is, and why nothing moves when nothing does."""

    def contradictions(self) -> list[Problem]:
        problems = [] if self.name == POLICY_NAME else [Problem("metadata.name", _NAME_RULE)]
        for field in ("windows", "blackouts"):
            for number, period in enumerate(getattr(self.spec.rebalancing, field)):
                path = f"spec.rebalancing.{field}[{number}]"
                if period.zone() is None:
                    problems.append(Problem(f"{path}.timeZone", "must be an IANA zone, such as Europe/Berlin"))
                if isinstance(period, Blackout) and period.ends_too_early:
                    problems.append(Problem(f"{path}.endTime", ENDS_TOO_EARLY))
        return problems
