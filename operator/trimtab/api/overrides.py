"""The policy's overrides: settings for nodes and workloads that somebody else owns."""

from pydantic import Field

from trimtab.api.base import Flag, Model
from trimtab.api.node import NodeState, Reserved
from trimtab.api.quantities import Bytes
from trimtab.api.selectors import Selection
from trimtab.api.workload import Approval, Mobility, Priority

_MOST_ENTRIES = 256


class NodeOverride(Selection):
    reserved: Reserved | None = None
    """Replaces the nodes' whole spec.reserved."""
    state: NodeState | None = None
    """Replaces the nodes' spec.state."""
    reclaimable_memory: Bytes | None = None
    """Replaces reclaimableMemory in the nodes' samples. A node's load never falls below that of its workloads."""


class WorkloadOverride(Selection):
    mobility: Mobility | None = None
    """Replaces the workloads' spec.mobility."""
    rebalance: Flag | None = None
    """Replaces the workloads' spec.rebalance."""
    priority: Priority | None = None
    """Replaces the workloads' spec.priority."""
    approval: Approval | None = None
    """Replaces the workloads' spec.approval."""


class OverridesPolicy(Model):
    nodes: tuple[NodeOverride, ...] = Field((), max_length=_MOST_ENTRIES)
    """Overrides for nodes. Only the first entry that matches a node applies."""
    workloads: tuple[WorkloadOverride, ...] = Field((), max_length=_MOST_ENTRIES)
    """Overrides for workloads. Only the first entry that matches a workload applies."""
