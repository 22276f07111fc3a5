"""A pool at one moment, as arrays that nothing changes afterwards. Nodes and workloads are sorted by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from trimtab.api.migration import UNDER_WAY, Migration
from trimtab.api.workload_set import SetSpec
from trimtab.model.arrays import NOWHERE, Floats, Ints, Mask, count_by_node
from trimtab.model.load_history import ROUNDING, USUAL
from trimtab.model.records import NodeRecord, WorkloadRecord
from trimtab.model.rules import RuleScopes
from trimtab.model.table import Records


@dataclass(frozen=True)
class Nodes:
    names: list[str]
    index: Mapping[str, int]
    records: Records[NodeRecord]
    capacity: Floats  # (nodes, 2); 1 where a node has none, so that it can be divided by
    allocatable: Floats  # (nodes, 2)
    booked: Floats  # (nodes, 2) the sum of bookings, with moves under way on both ends
    shared_cpu: Floats  # (nodes,) the booked CPU that is not pinned
    # Three readings of the load, each (nodes, 3):
    cautious: Floats  # the cautious one, for fit: moves under way and samples in doubt count on both ends
    expected: Floats  # with moves under way counted as done
    trend: Floats  # the same, smoothed
    overcount: Floats  # (nodes, 2) how much of the cautious load may be counted twice, until samples settle
    # Each (nodes,):
    valid: Mask
    offline: Mask
    maintenance: Mask  # by its spec.availability
    cordoned: Mask
    draining: Mask
    closed_for_maintenance: Mask  # a RollingMaintenance or its platform's drains or cordons it
    stale: Mask
    unsized: Mask  # it has a workload of unreadable size
    unsettled: Mask  # its sample may or may not show a recent move
    hides_workload_memory: Mask  # its workloads hold notably more than they report
    unexplained_memory: Mask  # notably more is in use than its workloads can hold
    for_slices: Mask
    gpus: Floats  # how many it has

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def scored(self) -> Mask:
        """The nodes that a score compares."""
        return self.valid & ~self.offline

    @cached_property
    def known(self) -> Mask:
        """The nodes whose load can be believed."""
        return self.scored & ~self.stale & ~self.unsized

    @cached_property
    def open(self) -> Mask:
        """The nodes that take workloads, and that the imbalance is measured over."""
        return self.known & ~self.maintenance & ~self.cordoned & ~self.draining

    @cached_property
    def steady(self) -> Mask:
        """The nodes that take part in balancing now."""
        return self.open & ~self.unsettled


@dataclass(frozen=True)
class Workloads:
    names: list[str]
    index: Mapping[str, int]
    records: Records[WorkloadRecord]
    size: Floats  # (workloads, 2)
    parts: Floats  # (workloads, Column) each one's part in its node's Totals
    booking: Floats  # (workloads, 2) the size that it takes of its node
    load: Floats  # (workloads, 3) its sample with its share of hidden memory, or else its size
    trend: Floats  # (workloads, 3) the same, smoothed
    smooth: Floats  # (workloads, 2) the trend as it was reported, and NaN where no dated sample counts
    history: Floats  # (workloads, 2, usual load and peaks) as it was reported, and NaN where it is not known
    # Each (workloads,):
    observed: Floats  # the seconds that its usual load is the average of, or NaN where no dated sample of CPU counts
    doubt: Floats  # the memory that it may hold beyond its load, and so needs on any node but its own
    whole: Floats  # 1 where it has neither a CPU limit nor a sample, and so counts as all cores of its node
    node: Ints  # NOWHERE if it is pending, or on a node that does not exist
    target: Ints  # NOWHERE unless it is moving
    moved_time: Floats
    cooldown_start: Floats
    origin: Ints  # the node that it left in its last move, if that was a balancing move
    priority: Ints
    needs_approval: Mask
    pending: Mask
    moving: Mask
    starting: Mask
    running: Mask
    sampled: Mask
    ordinary: Mask  # its record has no selector, lock, failure or other restriction
    allocating: Mask  # it has or asks for an allocation
    unmet: Mask  # its allocation on its node is not what it wants

    def __len__(self) -> int:
        return len(self.names)

    @property
    def destination(self) -> Ints:
        """Where each will be once the moves under way are done."""
        return np.where(self.moving, self.target, self.node)

    def above(self, load: Floats) -> Floats:
        """How far each figure of the history is above a load, and 0 where it is not known or only rounded."""
        if np.isnan(self.smooth).all():
            return np.zeros(self.history.shape)
        # Hidden memory counts in the past as it does in the trend: as a share of what the workload did not report.
        hidden = (self.trend[:, :2] - self.smooth) / np.maximum(self.size - self.smooth, 1)
        past, hides = self.history.copy(), np.nonzero(hidden)  # That has the NaNs too, and passes them on.
        past[hides] += hidden[hides][:, None] * np.maximum(self.size[hides][:, None] - past[hides], 0)
        past -= load[:, :2, None]
        past[~(np.abs(past) > ROUNDING * load[:, :2, None])] = 0
        return np.round(past, out=past)

    @cached_property
    def variation(self) -> Floats:
        return self.above(self.trend)

    @cached_property
    def has_varied(self) -> bool:
        """Whether the history says anything that the trend does not."""
        return bool(self.variation.any())

    @property
    def to_usual(self) -> Floats:
        """(workloads, 2): from each one's trend to its usual load."""
        return self.variation[:, :, USUAL]

    @cached_property
    def importance(self) -> Ints:
        """0 for those to move first. It rises with priority, and all that need approval are above all that do not."""
        keys = self.priority + self.needs_approval * 2**32
        return np.unique(keys, return_inverse=True)[1] if keys.any() else np.zeros(len(keys), np.intp)


@dataclass(frozen=True)
class ReplicaSet:
    name: str
    spec: SetSpec
    members: Ints  # by their numbers


@dataclass(frozen=True)
class Stage:
    """What a maintenance that has started asks of the planner now, beyond the nodes that it drains."""

    name: str
    due: Mask  # (nodes,) those whose turn is still to come
    refill_time: float | None = None  # since when the pool is being evened out again
    last: tuple[int, ...] = ()  # the nodes of the latest step that is done


@dataclass(frozen=True)
class Snapshot:
    nodes: Nodes
    workloads: Workloads
    rules: RuleScopes = field(default_factory=RuleScopes)
    sets: tuple[ReplicaSet, ...] = ()  # the valid ones, oldest first
    migrations: tuple[Migration, ...] = ()  # those that have not ended, by name
    with_reservation: frozenset[str] = frozenset()  # the names of those among them that have a reservation
    addressed: bool = False  # whether a node has a network, so that every workload asks for addresses
    may_make_keys: bool = True
    started_this_hour: int = 0  # balancing moves
    approved: frozenset[str] = frozenset()  # the names of the Migrations that are, themselves or by their maintenance
    maintenance: Stage | None = None
    left: frozenset[int] = frozenset()  # the workloads that stay where they are, even if that node is drained
    homes: Mapping[int, int] = field(default_factory=dict)  # the node that each workload is to return to now

    @cached_property
    def still_to_leave(self) -> Ints:
        """(nodes,): how many workloads are on each or on their way there, but for those that are to be left."""
        places = np.append(np.delete(self.workloads.node, list(self.left)), self.workloads.target)
        return count_by_node(places, len(self.nodes)) + self.orphaned_arrivals

    @cached_property
    def orphaned_routes(self) -> list[tuple[int, int]]:
        """Source and target of the moves under way whose workload, and with it the reservation, was deleted."""
        return [
            (self.nodes.index.get(m.source or "", NOWHERE), self.nodes.index.get(m.target or "", NOWHERE))
            for m in self.migrations
            if m.phase in UNDER_WAY and m.name not in self.with_reservation
        ]

    @cached_property
    def orphaned_arrivals(self) -> Ints:
        """(nodes,): how many of those go to each. Their sizes are not known any more."""
        return count_by_node(np.array([target for _, target in self.orphaned_routes], np.intp), len(self.nodes))
