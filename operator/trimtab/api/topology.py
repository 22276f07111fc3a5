"""A node's CPUs, cores and NUMA nodes."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from trimtab.api.base import WHOLE, Model, Problem
from trimtab.api.cpu_lists import MAX_CPUS, CpuList, format_cpu_list
from trimtab.api.quantities import Bytes

MAX_SHARES = 100_000

Core = tuple[int, ...]  # the CPUs that are its threads, in order


class NumaNode(Model):
    cpus: CpuList
    """Its CPUs, such as "0-15,32-47"."""
    memory: Bytes | None = None
    """Its memory. NUMA nodes that omit it share the rest of the node's memory evenly."""


class Siblings(Model):
    cpus: CpuList
    """The CPUs of one core or of many, such as "0,64" or "0-127"."""
    stride: Annotated[int, Field(strict=True, ge=1, le=MAX_CPUS), WHOLE] | None = None
    """How far apart a core's threads are numbered: with 64, CPUs 0 and 64 are siblings, then 1 and 65.
    If omitted, they follow each other in cpus."""

    def cores(self, threads: int) -> Iterator[Core]:
        if self.stride is None:
            yield from (self.cpus[first : first + threads] for first in range(0, len(self.cpus), threads))
            return
        left = set(self.cpus)
        for first in self.cpus:
            if first in left:
                core = tuple(cpu for cpu in range(first, first + threads * self.stride, self.stride) if cpu in left)
                left.difference_update(core)
                yield core


class Topology(Model):
    cpus: CpuList = ()
    """The CPUs that exist, such as "0-11,24-35": as many as capacity.cpu. If omitted, they are numbered from 0."""
    threads_per_core: Annotated[int, Field(strict=True, ge=1, le=16), WHOLE] = 1
    """How many CPUs are threads of one physical core. Where cores differ, the most that one has."""
    siblings: tuple[Siblings, ...] = Field((), max_length=MAX_CPUS // 2)
    """Which CPUs share a core. One that no entry lists is a core by itself. If omitted, siblings are adjacent: with two
    threads per core, 0-1, 2-3 and so on."""
    reserved_cpus: CpuList = ()
    """CPUs that are never allocated to workloads, such as "0-1"."""
    shares: dict[str, Annotated[int, Field(strict=True, ge=0, le=MAX_SHARES), WHOLE]] = Field({}, max_length=MAX_CPUS)
    """The shares of single CPUs, by number. Unless listed, a CPU has the policy's placement.sharesPerCpu. More than
    that oversells it, up to 16 times."""
    numa: tuple[NumaNode, ...] = Field((), max_length=256)
    """The NUMA nodes, numbered from 0 in this order."""

    def existing_cpus(self, capacity: int) -> Sequence[int]:
        """In order, on a node whose capacity.cpu is `capacity`."""
        if self.cpus:
            return self.cpus
        numbers = range(min(capacity, MAX_CPUS))
        # Stored nodes may spell a gap without `cpus`: counted in the capacity, reserved, and skipped by the NUMA nodes.
        if self.reserved_cpus:
            listed = {cpu for node in self.numa for cpu in node.cpus}
            if {0, capacity - 1} <= listed and (gaps := set(self.reserved_cpus) - listed):
                return tuple(cpu for cpu in numbers if cpu not in gaps)
        return numbers

    def cores(self, cpus: Sequence[int]) -> dict[int, Core]:
        """The core of each of the node's `cpus`."""
        threads, existing = self.threads_per_core, set(cpus)
        if self.siblings:
            groups: list[Sequence[int]] = [core for entry in self.siblings for core in entry.cores(threads)]
        else:
            groups = [range(first, first + threads) for first in range(0, max(cpus, default=0) + 1, threads)]
        cores = (tuple(cpu for cpu in group if cpu in existing) for group in groups)
        core_of = {cpu: core for core in cores for cpu in core}
        return {cpu: core_of.get(cpu, (cpu,)) for cpu in cpus}

    def problems(self, cores: float, memory: int) -> Iterator[Problem]:
        """Check the topology against the node's capacity."""
        if cores > MAX_CPUS:
            yield Problem("spec.capacity.cpu", f"must not exceed {MAX_CPUS} on a node with spec.topology")
        if self.cpus and len(self.cpus) != int(cores):
            message = f"lists {len(self.cpus)} CPUs, but spec.capacity.cpu is {cores:g}; make them equal"
            yield Problem("spec.topology.cpus", message)
        existing = set(self.cpus or range(min(int(cores), MAX_CPUS)))
        numbering = (
            f"spec.topology.cpus is {format_cpu_list(self.cpus)[:100]}"
            if self.cpus
            else f"spec.capacity.cpu gives it the CPUs 0 to {int(cores) - 1}"
        )
        numa = {f"numa[{n}].cpus": node.cpus for n, node in enumerate(self.numa)}
        siblings = {f"siblings[{n}].cpus": entry.cpus for n, entry in enumerate(self.siblings)}
        for field, cpus in ({"reservedCpus": self.reserved_cpus} | numa | siblings).items():
            if absent := set(cpus) - existing:
                yield Problem(f"spec.topology.{field}", f"names CPU {max(absent)}, but {numbering}")
        if wrong := [key for key in self.shares if not _is_cpu(key, existing)]:
            yield Problem("spec.topology.shares", f"has the key {wrong[0][:20]!r}, but {numbering}")
        yield from _overlaps(numa, "NUMA node")
        yield from _overlaps(siblings, "entry")
        yield from self._incomplete_cores()
        if sum(node.memory or 0 for node in self.numa) > memory:
            yield Problem("spec.topology.numa", "its memory adds up to more than spec.capacity.memory")

    def _incomplete_cores(self) -> Iterator[Problem]:
        threads = self.threads_per_core
        if self.siblings and threads == 1:
            yield Problem(
                "spec.topology.threadsPerCore", "is 1, but spec.topology.siblings is given; set it to 2 or more"
            )
        for number, entry in enumerate(self.siblings):
            cores = list(entry.cores(threads))
            if len(cores) > 1 and (short := next((core for core in cores if len(core) < threads), None)):
                message = (
                    f"leaves the core of CPU {short[0]} with {len(short)} of {threads} threads; "
                    "correct cpus or stride, or give that core an entry of its own"
                )
                yield Problem(f"spec.topology.siblings[{number}]", message)

    def numa_memory(self, memory: int) -> list[int]:
        without_memory = sum(node.memory is None for node in self.numa)
        rest = max(memory - sum(node.memory or 0 for node in self.numa), 0)
        return [rest // without_memory if node.memory is None else node.memory for node in self.numa]


def _overlaps(lists: dict[str, tuple[int, ...]], what: str) -> Iterator[Problem]:
    seen: set[int] = set()
    for field, cpus in lists.items():
        if twice := seen.intersection(cpus):
            yield Problem(f"spec.topology.{field}", f"overlaps an earlier {what} in {format_cpu_list(twice)[:100]}")
        seen.update(cpus)


def _is_cpu(key: str, cpus: set[int]) -> bool:
    return key.isascii() and key.isdecimal() and len(key) < 6 and str(int(key)) == key and int(key) in cpus
