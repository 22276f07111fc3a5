"""What the model knows of one node or one workload, independent of the resources' fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from trimtab.allocation.allocator import Owner
from trimtab.allocation.demand import Demand
from trimtab.api.allocation import Allocation
from trimtab.api.needs import NodeChoice
from trimtab.api.node import Availability, NodeSpec, NodeState
from trimtab.api.workload import Failure, Mobility
from trimtab.model.arrays import NANOCORES

Pair = tuple[float, float]  # nanocores and bytes

_NO_OWNER = Owner("")
NEVER = -math.inf
UNDATED = math.nan
UNKNOWN = math.nan


def pair(cores: float | None, memory: float | None) -> Pair:
    return (
        UNKNOWN if cores is None else round(cores * NANOCORES),
        UNKNOWN if memory is None else round(memory),
    )


@dataclass(frozen=True, slots=True)
class Sample:
    used: Pair = (UNKNOWN, UNKNOWN)
    time: float = UNDATED


NO_SAMPLE = Sample()


@dataclass(frozen=True, slots=True)
class FinishedMove:
    source: str | None = None
    target: str | None = None
    start: float = NEVER  # stays NEVER for a move made without a Migration, which may have begun at any time
    end: float = NEVER
    previous_end: float = NEVER
    balancing: bool = False
    cooldown: bool = True  # whether it starts one


NO_MOVE = FinishedMove()


@dataclass(frozen=True, slots=True)
class NodeRecord:
    name: str
    capacity: Pair
    reserved: Pair = (0, 0)
    sample: Sample = NO_SAMPLE
    reclaimable: float | None = None  # from the policy's overrides; it is still part of `sample`
    blind: bool = False  # it has samples, but none that can be trusted
    valid: bool = True
    state: NodeState = "Active"
    closed_for_maintenance: bool = False
    availability: Availability = "Online"
    labels: Mapping[str, str] = field(default_factory=dict)
    spec: NodeSpec | None = None  # for the allocators


@dataclass(slots=True)
class WorkloadRecord:
    """Never changed, though not frozen: that would make it several times as costly to build."""

    name: str
    size: Pair
    node: str | None = None  # None while it waits for a place
    declared_node: str | None = None  # where undated samples count it
    target: str | None = None  # where it is moving
    moving_since: float = NEVER
    last_move: FinishedMove = NO_MOVE
    starting: bool = False  # placed, but not yet seen running
    running: bool = True
    sized: bool = True  # False if its size cannot be read
    valid: bool = True
    mobility: Mobility = "Live"
    mobility_note: str | None = None
    locked_by: str | None = None
    rebalance: bool = True
    priority: int = 0
    needs_approval: bool = False
    node_selector: Mapping[str, str] = field(default_factory=dict)
    failures: tuple[Failure, ...] = ()
    cancel_time: float = NEVER
    creation_time: float = NEVER
    wanted: Demand | None = None  # what its spec asks of the allocators
    wanted_size: Pair = (0, 0)
    demand: Demand | None = None  # what it was granted, and so would take along; else what it wants
    allocations: tuple[Allocation, ...] = ()  # on its node, and on the target of its move
    unmet: bool = False  # it has a node, and its allocation there is not what it wants
    pinned_cpus: tuple[int, ...] = ()  # as seen on its node
    node_choice: NodeChoice | None = None
    owner: Owner = _NO_OWNER

    def needs_new_key(self, demand: Demand | None) -> bool:
        return demand is not None and any(
            v.encrypted and v.name not in dict(self.owner.keys) for v in demand.needs.volumes
        )
