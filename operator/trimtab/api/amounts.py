"""Pairs of CPU and memory, as sizes and as samples."""

from trimtab.api.base import Model
from trimtab.api.instants import Instant
from trimtab.api.quantities import Bytes, Cores


class Amounts(Model):
    cpu: Cores
    """Cores, such as 4, 0.5 or 500m."""
    memory: Bytes
    """Bytes, such as 16Gi, 512Mi or 8G. 8GB and 512m are refused."""


class Usage(Model):
    cpu: Cores | None = None
    """Cores in use. Left out, it is unknown, which is not the same as 0."""
    memory: Bytes | None = None
    """Memory in use. Left out, it is unknown, which is not the same as 0."""


class HostUsage(Usage):
    reclaimable_memory: Bytes = 0
    """The part of the memory in use that the host gives back on demand, such as ZFS's cache. It is not load."""

    def overstates_cache(self) -> bool:
        return self.memory is not None and self.reclaimable_memory > self.memory


class Dated(Model):
    sample_time: Instant | None = None
    """When this was measured. Left out, it never goes stale, and describes the pool as the workloads' spec.nodeName
    declare it."""
