"""A node takes no more CPU and memory than it has, or than the overcommit limits allow."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import CPU, MEMORY, Floats, Ints
from trimtab.model.totals import Column
from trimtab.planning.constraints.base import Constraint, Group, Limit
from trimtab.planning.state.state import State
from trimtab.wording import amount

OVERCOMMIT_COLUMNS = [Column.SHARED_CPU, Column.BOOKED_MEMORY]  # the totals that `overcommit_limits` bounds


class Capacity(Constraint):
    remedies = {
        Reason.CORES: "Give the workload fewer CPUs, or add a larger node.",
        Reason.MEMORY: "Free memory on {nodes}, add a node, shrink the workload, or raise overcommit.{limit}.",
        Reason.CPU: "Free CPU on {nodes}, add a node, shrink the workload, or raise overcommit.cpuPercent.",
        Reason.MEMORY_IN_USE: "Reduce the memory in use on {nodes}, or add a node.",
    }

    def concerns(self) -> bool:
        return False

    def shortage(self, group: Group, reason: Reason, nodes: Ints) -> str:
        sizes = self.state.workloads.size[group,]
        return {
            Reason.CORES: f"needs {amount(sizes[:, CPU].max(), True)}",
            Reason.CPU: f"needs {amount(sizes[:, CPU].sum(), True)} unallocated",
            Reason.MEMORY: f"needs {amount(sizes[:, MEMORY].sum(), False)} unallocated",
        }.get(reason, "")

    def limits(self) -> Iterator[Limit]:
        state, memory = self.state, memory_limit(self.state, self.purpose.memory_percent)
        allocates = state.workloads.allocating.any()
        yield Limit(Reason.CORES, CPU, state.nodes.capacity[:, CPU])
        yield Limit(Reason.MEMORY, MEMORY, memory)
        unsliced = (lambda: memory - state.allocations.sliced[:, MEMORY]) if allocates else memory
        yield Limit(Reason.MEMORY, MEMORY, unsliced, Column.BOOKED_MEMORY)
        if allocates or state.policy.cpu_percent:
            yield Limit(Reason.CPU, CPU, self._shared_cpu if allocates else self._shared_cpu(), Column.SHARED_CPU)
        if state.policy.usage.basis == "Dynamic":
            most = (state.nodes.capacity + state.nodes.overcount)[:, MEMORY]
            yield Limit(Reason.MEMORY_IN_USE, MEMORY, most, Column.CAUTIOUS_MEMORY)

    def _shared_cpu(self) -> Floats:
        """Shared workloads have only the CPUs that pinning leaves, and need some even where they are unlimited."""
        if self.state.policy.cpu_percent:
            return _cpu_limit(self.state)
        allocations = self.state.allocations
        return np.where((allocations.pinned > 0) & (allocations.shared_cores() == 0), 0, np.inf)


def overcommit_limits(state: State) -> Floats:
    """(nodes, 2): the most shared CPU, and the most memory outside slices, that the policy lets each be asked for."""
    return np.column_stack([_cpu_limit(state), memory_limit(state) - state.allocations.sliced[:, MEMORY]])


def _cpu_limit(state: State) -> Floats:
    percent = state.policy.cpu_percent
    return np.floor(state.allocations.shared_cores() * percent / 100) if percent else np.full(len(state.nodes), np.inf)


def memory_limit(state: State, looser_percent: int | None = None) -> Floats:
    """(nodes,): the most that the memory sizes on each may add up to."""
    percent = max(state.policy.overcommit.memory_percent, looser_percent or 0)
    return np.floor(state.nodes.allocatable[:, MEMORY] * percent / 100)
