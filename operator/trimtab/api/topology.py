"""A node's CPUs and NUMA nodes."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from trimtab.api.base import WHOLE, Model, Problem
from trimtab.api.cpu_lists import MAX_CPUS, CpuList, format_cpu_list
from trimtab.api.quantities import Bytes

MAX_SHARES = 100_000


class NumaNode(Model):
    cpus: CpuList
    """Its CPUs, such as "0-15,32-47"."""
    memory: Bytes | None = None
    """Its memory. Those that leave it out split the rest of the node's evenly."""


class Topology(Model):
    threads_per_core: Annotated[int, Field(strict=True, ge=1, le=16), WHOLE] = 1
    """How many of the node's CPUs are threads of one physical core. Pinning gives out threads."""
    reserved_cpus: CpuList = ()
    """CPUs that are never given out, such as "0-1"."""
    shares: dict[str, Annotated[int, Field(strict=True, ge=0, le=MAX_SHARES), WHOLE]] = Field({}, max_length=MAX_CPUS)
    """The shares of single CPUs, by number. Unless listed, a CPU has the policy's placement.sharesPerCpu."""
    numa: tuple[NumaNode, ...] = Field((), max_length=256)
    """The NUMA nodes, numbered from 0 in this order."""

    def problems(self, cores: float, memory: int) -> Iterator[Problem]:
        """Against the node's capacity. Its CPUs are numbered from 0."""
        if cores > MAX_CPUS:
            yield Problem("spec.capacity.cpu", f"a node with a topology has {MAX_CPUS} CPUs at most")
        lists = {"reservedCpus": self.reserved_cpus} | {
            f"numa[{n}].cpus": node.cpus for n, node in enumerate(self.numa)
        }
        numbering = f"spec.capacity.cpu gives it the CPUs 0 to {int(cores) - 1}"
        for field, cpus in lists.items():
            if cpus and cpus[-1] >= int(cores):
                yield Problem(f"spec.topology.{field}", f"names CPU {cpus[-1]}, but {numbering}")
        if wrong := [key for key in self.shares if not _is_cpu(key, int(cores))]:
            yield Problem("spec.topology.shares", f"has the key {wrong[0][:20]!r}, but {numbering}")
        seen: set[int] = set()
        for number, node in enumerate(self.numa):
            if twice := seen.intersection(node.cpus):
                message = f"overlaps an earlier NUMA node in {format_cpu_list(twice)[:100]}"
                yield Problem(f"spec.topology.numa[{number}].cpus", message)
            seen.update(node.cpus)
        if sum(node.memory or 0 for node in self.numa) > memory:
            yield Problem("spec.topology.numa", "its memory adds up to more than spec.capacity.memory")

    def numa_memory(self, memory: int) -> list[int]:
        unsaid = sum(node.memory is None for node in self.numa)
        rest = max(memory - sum(node.memory or 0 for node in self.numa), 0)
        return [rest // unsaid if node.memory is None else node.memory for node in self.numa]


def _is_cpu(key: str, count: int) -> bool:
    return key.isascii() and key.isdecimal() and len(key) < 6 and str(int(key)) == key and int(key) < count
