"""The drains of single nodes: which the policy starts, whom they leave in place, and who returns afterwards."""

from typing import TYPE_CHECKING

from trimtab.api.node import RETURN_SECONDS, ComputeNode
from trimtab.api.policy import PolicySpec
from trimtab.api.workload import Home

if TYPE_CHECKING:
    from trimtab.model.pool import Pool


def drains_for_platform(node: ComputeNode, policy: PolicySpec) -> bool:
    spec = node.spec
    return bool(spec.drain_requested and spec.availability == "Maintenance" and policy.migrations.drain_in_maintenance)


class Drains:
    def __init__(self, pool: "Pool") -> None:
        self._pool = pool

    def note_node(self, name: str, old: object, new: object) -> None:
        before, leave = (each.spec.leave if isinstance(each, ComputeNode) else None for each in (old, new))
        if leave != before:
            self._pool.rule_index.workloads.set_selection(_leave_key(name), leave)

    def is_for_platform(self, node: ComputeNode) -> bool:
        """Whether it is drained for its platform's maintenance, and does not have its turn in a RollingMaintenance."""
        return drains_for_platform(node, self._pool.policy) and node.name not in self._pool.maintenances.closed

    def left_on(self, node: str) -> list[str]:
        """The workloads that its spec.leave keeps there now. A RollingMaintenance goes by its own list alone."""
        pool = self._pool
        applies = pool.state_of(node) == "Draining" and node not in pool.maintenances.closed
        chosen = pool.rule_index.workloads.members(_leave_key(node)) if applies else ()
        return [name for name in chosen if pool.node_of(pool.workloads[name]) == node]

    def taking_back(self, now: float) -> set[str]:
        """The nodes that want the workloads of their last drain back now. A RollingMaintenance goes first."""
        pool = self._pool
        nodes = () if pool.maintenances.current else pool.nodes.values()
        return {node.name for node in nodes if _takes_back(node, now) and pool.state_of(node.name) != "Draining"}

    def returning(self, now: float) -> dict[str, Home]:
        """The workloads that a maintenance or those nodes want back, or that made way for them."""
        pool = self._pool
        if not (nodes := self.taking_back(now)):
            return {name: home for name, home in pool.maintenances.returning().items() if home.node in pool.nodes}
        return {
            name: home
            for name, home in sorted(pool.maintenances.homes.items())
            if home.drained_node in nodes and home.node in pool.nodes and self._is_of_last_drain(home)
        }

    def is_still_away(self, home: Home, now: float) -> bool:
        """Whether the drain or the maintenance that took a workload from this home may yet bring it back."""
        node = home.drained_node
        awaited = self._pool.state_of(node) == "Draining" or node in self.taking_back(now)
        return self._pool.maintenances.returns_to(home) or (awaited and self._is_of_last_drain(home))

    def _is_of_last_drain(self, home: Home) -> bool:
        drain = self._pool.nodes[home.drained_node].status.last_drain
        return drain is not None and home.time >= drain.start_time


def _takes_back(node: ComputeNode, now: float) -> bool:
    drain = node.status.last_drain if node.spec.return_workloads else None
    return drain is not None and now < (drain.end_time or now) + RETURN_SECONDS


def _leave_key(node: str) -> str:
    """The name of the selection in a node's spec.leave. No rule can have such a name."""
    return f"{ComputeNode.kind}/{node}"
