"""The record of what a workload has been given on its node."""

from pydantic import Field

from trimtab.api.amounts import Limits, Resources
from trimtab.api.base import Model
from trimtab.api.cpu_lists import CpuList
from trimtab.api.needs import Needs
from trimtab.api.quantities import Bytes


class Slice(Model):
    name: str
    """The slice's name on the node."""
    cpus: CpuList
    """The slice's CPUs."""
    memory: Bytes
    """The slice's memory."""
    shared: bool
    """Whether it takes further members."""
    family: str = "standard"
    """The spec.slice.family of the workloads in it."""


class PlacedVolume(Model):
    name: str
    """The volume's name."""
    device: str | None = None
    """The device that it is on. Absent for a read-only volume without a size."""
    backend: str | None = None
    """The backend that serves it."""
    image_version: str | None = None
    """The version of the image that it is made from or, if read-only, exposes."""
    copy_on_access: bool | None = None
    """Whether the image is copied as it is read, rather than before the start."""
    key_secret: str | None = None
    """The Secret that holds its key."""


class Addresses(Model):
    ipv4: str | None = None
    """Its public IPv4 address."""
    ipv6: str | None = None
    """Its IPv6 prefix."""
    link: str | None = None
    """A link-local /31 for its link to the host, whose first address is the host's. Past 21,504 in a pool, they repeat
    between hosts."""
    primary: str | None = None
    """The public IPv4 address, or else address 2 of the IPv6 prefix."""


class VolumeRuntime(Model):
    name: str
    """The volume's name."""
    read_only: bool = False
    """Whether to attach it read-only."""
    skip_sync: bool = False
    """Whether flushes may be skipped."""
    max_iops: int | None = None
    """The limit on operations per second, for the cgroup's io.max."""
    max_read_bytes_per_second: int | None = None
    """The limit on bytes read per second, for the cgroup's io.max."""
    max_write_bytes_per_second: int | None = None
    """The limit on bytes written per second, for the cgroup's io.max."""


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
    """The memory limit, for the cgroup's memory.max. If absent, no limit."""
    volumes: tuple[VolumeRuntime, ...] = ()
    """How to attach each volume, and its I/O limits."""


class Allocation(Model):
    node_name: str
    """The node that this allocation is on."""
    resources: Resources | None = None
    """The size that was granted. It differs from the spec while a resize cannot be met."""
    limits: Limits | None = None
    """The limits that were granted."""
    needs: Needs | None = None
    """The CPU policy, slice, GPUs, image, volumes and addresses that were granted."""
    cpus: dict[str, int] = Field(default_factory=dict)
    """The shares taken of each CPU, by its number."""
    shares_per_cpu: int | None = None
    """How many of those shares make one CPU."""
    numa_node: int | None = None
    """The NUMA node that has all of its CPUs and its memory. Absent if it spans several."""
    slice: Slice | None = None
    """The slice that it runs in. Each member of a shared slice records the whole slice."""
    gpus: tuple[str, ...] = ()
    """The addresses of its GPUs."""
    iommu_groups: tuple[int, ...] = ()
    """Their IOMMU groups. The engine passes every device of these through."""
    volumes: tuple[PlacedVolume, ...] = ()
    """Its volumes, in the order of the spec."""
    addresses: Addresses | None = None
    """Its addresses."""
    runtime: Runtime | None = None
    """The settings that a hypervisor or container engine needs to start it."""
