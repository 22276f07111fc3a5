"""Which changes of an object call for a decision at once."""

from trimtab.api.base import Resource
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.model.names import display_name
from trimtab.model.pool import Pool


def needs_decision(pool: Pool, before: Resource | None, after: Resource | None) -> bool:
    """False for new samples, and for a change of conditions or scores alone. Those wait for the leader's next tick."""
    if before is None or after is None or isinstance(after, Migration | RollingMaintenance):
        return True
    if isinstance(after, UsageReport):
        return bool(after.unreadable or before.status.conditions) or after.name not in pool.nodes
    return _relevant_fields(before) != _relevant_fields(after)


def _relevant_fields(resource: Resource) -> object:
    metadata = resource.metadata
    declared = (
        metadata.uid,
        metadata.generation,
        metadata.labels,
        display_name(resource),
        metadata.owner_references,
        metadata.deletion_timestamp,
    )
    if isinstance(resource, ComputeWorkload):
        return declared, resource.status.replace(conditions=(), placement=None, observed_generation=0)
    return declared
