"""What an engine needs to start a workload, in the terms of cgroup v2."""

from trimtab.allocation.demand import Demand
from trimtab.api.allocation import Allocation, Runtime, VolumeRuntime
from trimtab.api.cpu_lists import format_cpu_list

_PERIOD_MICROSECONDS, _LEAST_QUOTA_MICROSECONDS = 100_000, 1000  # the kernel's default and minimum for cpu.max
_WEIGHT_PER_CPU, _MOST_WEIGHT = 100, 10_000  # its default and maximum for cpu.weight


def runtime_for(demand: Demand, allocation: Allocation) -> Runtime:
    limits, cores = demand.limits, demand.cpu
    if allocation.cpus and allocation.shares_per_cpu:
        cores = sum(allocation.cpus.values()) / allocation.shares_per_cpu
    shares_slice = allocation.slice is not None and allocation.slice.shared
    # A cpuset alone would let a fraction use the whole of the CPU that it shares with others.
    quota = (limits and limits.cpu) or (cores if (allocation.cpus and cores % 1) or shares_slice else None)
    return Runtime(
        cpuset=format_cpu_list(allocation.slice.cpus if allocation.slice else map(int, allocation.cpus)) or None,
        numa_node=allocation.numa_node,
        cpu_quota_microseconds=max(round(quota * _PERIOD_MICROSECONDS), _LEAST_QUOTA_MICROSECONDS) if quota else None,
        cpu_period_microseconds=_PERIOD_MICROSECONDS if quota else None,
        cpu_weight=min(max(round(cores * _WEIGHT_PER_CPU), 1), _MOST_WEIGHT) if cores else None,
        memory_limit_bytes=(limits and limits.memory) or demand.memory or None,
        volumes=tuple(
            VolumeRuntime(**{name: getattr(volume, name) for name in VolumeRuntime.model_fields})
            for volume in demand.needs.volumes
        ),
    )
