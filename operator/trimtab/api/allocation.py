"""The record of what a workload has been given on its node."""

from pydantic import Field

from trimtab.api.amounts import Limits, Resources
from trimtab.api.base import Model


class Runtime(Model):
    cpuset: str | None = None
    """The CPUs to run on, for cpuset.cpus or taskset. If absent, the node's status.sharedCpus."""
    numa_node: int | None = None
    """The NUMA node to take memory from, for cpuset.mems. If absent, any."""
    cpu_quota_microseconds: int | None = None
    """The CPU time in each period, for cpu.max. If absent, no limit."""
    cpu_period_microseconds: int | None = None
    """The period of that quota."""
    cpu_weight: int | None = None
    """Its weight against others on the same CPUs, for cpu.weight: 100 for each CPU asked for."""
    memory_limit_bytes: int | None = None
    """For memory.max. If absent, no limit."""


class Allocation(Model):
    node_name: str
    """The node that all this is on."""
    resources: Resources | None = None
    """The size that was granted. It differs from the spec while a resize cannot be met."""
    limits: Limits | None = None
    """The limits that were granted."""
    cpus: dict[str, int] = Field(default_factory=dict)
    """The shares taken of each CPU, by its number."""
    shares_per_cpu: int | None = None
    """How many of those shares make one CPU."""
    numa_node: int | None = None
    """The NUMA node that holds all of its CPUs and its memory. Absent if it spans several."""
    runtime: Runtime | None = None
    """What an engine needs to start it."""
