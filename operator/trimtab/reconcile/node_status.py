"""The nodes' statuses, and how seldom their load figures are rewritten."""

from itertools import chain, islice

from trimtab.api.amounts import Amounts
from trimtab.api.cpu_lists import MAX_CPUS, format_cpu_list
from trimtab.api.node import ComputeNode, LastDrain, NodeStatus, ScoreBasis
from trimtab.api.quantities import MAX_BYTES, MAX_CORES
from trimtab.model.arrays import CPU, MEMORY, NANOCORES, count_by_node
from trimtab.model.pool import Pool
from trimtab.planning.results import Plan
from trimtab.planning.state.state import State
from trimtab.reconcile import goal_status
from trimtab.reconcile.audit import audit
from trimtab.reconcile.conditions import Fact, with_facts
from trimtab.reconcile.node_conditions import node_facts
from trimtab.reconcile.writes import Writes

# A figure is rewritten once it is this many points off: its rounding, and a point of jitter.
_DRIFT_POINTS = 1.5
# A node's figures alone are rewritten no more often than this, and within that time those of so many nodes at most,
# the furthest off first.
_FIGURES_SECONDS, _MOST_FIGURES = 10, 50
# A node that has shifted this far outdates the workloads' scores.
_SHIFT_POINTS = 5
_HISTORY_SECONDS = 3600  # A load history that no other write has carried along is stored this often.
_RETRY_SECONDS = 300  # A status that was refused is written again well within this time.


def steady_percent(shown: int | None, fraction: float, drift: float = _DRIFT_POINTS) -> int:
    return shown if shown is not None and abs(100 * fraction - shown) < drift else round(100 * fraction)


class NodeStatuses:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._figures_written: dict[str, float] = {}

    def write(self, writes: Writes, state: State, plan: Plan, shared: list[Fact]) -> None:
        """Every node gets the `shared` conditions too."""
        pool, snapshot, now, differences = self._pool, state.snapshot, state.now, audit(state)
        counts = count_by_node(snapshot.workloads.node, len(snapshot.nodes)).tolist()
        arriving = (count_by_node(snapshot.workloads.target, len(snapshot.nodes)) + snapshot.orphaned_arrivals).tolist()
        self._figures_written = {n: t for n, t in self._figures_written.items() if t <= now < t + _FIGURES_SECONDS}
        placed_on = {placement.node for placement in plan.placements}
        drifted, unchanged = list[tuple[ComputeNode, NodeStatus]](), list[ComputeNode]()
        for index, name in enumerate(snapshot.nodes.names):
            node = pool.nodes[name]
            if snapshot.nodes.draining[index] and name not in plan.drain_blockers:
                continue  # The plan is from before the drain. The first Drained condition must name the blockers.
            occupied = bool(counts[index] or arriving[index]) or name in placed_on
            facts = node_facts(pool, snapshot, plan, index, occupied, now)
            facts += [*shared, goal_status.consistent(differences.get(index, []))]
            status = with_facts(
                node.status.replace(workloads=counts[index], shared_cpus=_shared_cpus(state, index)), node, facts, now
            )
            status = _with_requested(status, state, index).replace(last_drain=self._last_drain(node, now))
            figures = _with_figures(node, status, state, index, now)
            if status != node.status:
                writes.set_status(node, self._with_history(name, figures))
            elif name not in self._figures_written:
                drifted.append((node, figures)) if figures != status else unchanged.append(node)
        drifted.sort(key=lambda entry: -_drift(entry[0].status, entry[1]))
        due = ((node, node.status) for node in unchanged if self._history_is_due(node, now))  # Asking is costly.
        for node, figures in islice(chain(drifted, due), _MOST_FIGURES - len(self._figures_written)):
            self._figures_written[node.name] = now
            writes.set_status(node, self._with_history(node.name, figures))

    def _last_drain(self, node: ComputeNode, now: float) -> LastDrain | None:
        pool, last = self._pool, node.status.last_drain
        if not (node.spec.state == "Draining" or pool.drains.is_for_platform(node)):
            return last and last.replace(end_time=last.end_time or now)
        if last and last.end_time is None:
            return last
        # If an earlier write of this was refused, the first moves may be over already.
        since = max((last and last.end_time) or 0, now - _RETRY_SECONDS)
        recent = pool.migration_index.since(since)
        seen = (m.first_seen_time or now for m in recent if m.goal == "Drain" and m.source == node.name)
        return LastDrain(start_time=min([now, *(time for time in seen if time > since)]))

    def _with_history(self, node: str, status: NodeStatus) -> NodeStatus:
        """It rides on the writes that there are anyway, so a peak is stored as the figures come down from it."""
        return status.replace(load_history=self._pool.load_history(node))

    def _history_is_due(self, node: ComputeNode, now: float) -> bool:
        def is_behind(time: float) -> bool:
            """Or ahead, after a clock was set back."""
            return (stored := node.status.load_history) is None or abs(time - stored.time) >= _HISTORY_SECONDS

        learnt = self._pool.load_history(node.name) if is_behind(now) else None
        return learnt is not None and is_behind(learnt.time)


def _with_requested(status: NodeStatus, state: State, index: int) -> NodeStatus:
    booked = state.given_out(index).tolist()
    requested = Amounts(cpu=min(booked[CPU] / NANOCORES, MAX_CORES), memory=min(int(booked[MEMORY]), MAX_BYTES))
    return status.replace(requested=requested)


def _with_figures(node: ComputeNode, status: NodeStatus, state: State, index: int, now: float) -> NodeStatus:
    nodes, cpu, memory = state.nodes, None, None
    if nodes.known[index]:
        shares = (nodes.expected[index, :2] / nodes.capacity[index]).tolist()
        cpu, memory = map(steady_percent, (status.cpu_percent, status.memory_percent), shares)
    basis, is_open = status.score_basis, bool(nodes.open[index])
    if (
        basis is None
        or basis.open != is_open
        or _shifted(basis.cpu_percent, cpu)
        or _shifted(basis.memory_percent, memory)
    ):
        time = now if basis else node.metadata.creation_timestamp or now
        basis = ScoreBasis(cpu_percent=cpu, memory_percent=memory, open=is_open, time=time)
    return status.replace(cpu_percent=cpu, memory_percent=memory, score_basis=basis)


def _drift(shown: NodeStatus, true: NodeStatus) -> int:
    pairs = (shown.cpu_percent, true.cpu_percent), (shown.memory_percent, true.memory_percent)
    return max(abs((old or 0) - (new or 0)) for old, new in pairs)


def _shared_cpus(state: State, node: int) -> str | None:
    spec = state.nodes.records[node].spec
    if spec is None or not state.nodes.valid[node] or spec.capacity.cpu > MAX_CPUS:
        return None
    if not state.allocations.pinned[node] and spec.topology is None:
        return f"0-{int(spec.capacity.cpu) - 1}" if spec.capacity.cpu >= 2 else "0"
    return format_cpu_list(state.allocations.inventory(node).cpus.shared_cpus())


def _shifted(before: int | None, now: int | None) -> bool:
    return before != now if before is None or now is None else abs(now - before) >= _SHIFT_POINTS
