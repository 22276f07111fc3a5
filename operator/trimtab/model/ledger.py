"""The store behind the usage model: one row for each node and workload, and no totals that could drift."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from trimtab.api.node import LoadHistory
from trimtab.api.policy import UsagePolicy
from trimtab.model import load_history
from trimtab.model.arrays import NOWHERE, Floats, Ints, Mask
from trimtab.model.records import NEVER, NO_SAMPLE, NodeRecord, Sample, WorkloadRecord
from trimtab.model.smoothing import blend
from trimtab.model.table import Records, Rows, Table

_CLOSED_STATES = ("Cordoned", "Draining", "Maintenance", "Offline")
_SAMPLE = [("used", "f8", 2), ("time", "f8")]
_NODE_ROW = np.dtype(
    [
        *_SAMPLE,
        *(("smooth", "f8", 2), ("smooth_time", "f8")),
        *((name, "f8", 2) for name in ("capacity", "reserved")),
        *(("reclaimable", "f8"), ("number", "i4")),
        *((name, "?") for name in ("blind", "valid", *_CLOSED_STATES, "closed_for_maintenance", "for_slices")),
        ("gpus", "f8"),
    ],
    align=True,
)
_WORKLOAD_ROW = np.dtype(
    [
        *_SAMPLE,
        ("size", "f8", 2),
        *((name, np.intp) for name in ("node", "declared", "target", "left", "reached")),
        *((name, "f8") for name in ("moving_since", "move_start", "move_end", "previous_end", "cooldown_start")),
        *((name, "?") for name in ("starting", "running", "sized", "pending", "ordinary")),
        *((name, "?") for name in ("allocating", "pinned", "sliced", "unmet", "balanced", "follows_report")),
        *(("needs_approval", "?"), ("priority", np.intp)),
    ],
    align=True,
)
_AVERAGES = {"smooth": (2,), "smooth_time": (), **load_history.COLUMNS}


class Ledger:
    def __init__(self) -> None:
        self.usage, self.hold_seconds = UsagePolicy(), 0
        self.nodes = Table[NodeRecord](_NODE_ROW)
        self.workloads = Table[WorkloadRecord](_WORKLOAD_ROW, _AVERAGES)
        # Rows name nodes by a number that outlives the node, so that a node can come and go without a row changing.
        self._node_numbers: dict[str, int] = {}
        self._smooth_nodes: dict[str, Sample] = {}
        self._unblended: list[int] = []  # the slots of workloads whose averages lack their latest samples
        self._saved: dict[str, load_history.Saved] = {}  # stored histories, until their workloads are here
        self._has_history = False  # Without dated samples, no node need be asked for its history.
        self._on: defaultdict[str, set[str]] = defaultdict(set)

    def put_node(self, node: NodeRecord) -> None:
        if (old := self.nodes.record(node.name)) and (old.reclaimable is None) != (node.reclaimable is None):
            self._smooth_nodes.pop(node.name)  # The average has the cache in it and the samples do not, or the reverse.
        smooth = self._smooth_nodes[node.name] = self._smooth_node(node)
        samples = (node.sample.used, node.sample.time, smooth.used, smooth.time)
        sizes = (node.capacity, node.reserved, node.reclaimable or 0, self._number(node.name))
        closed = (state in (node.state, node.availability) for state in _CLOSED_STATES)
        features = (node.spec.slices, len(node.spec.gpus)) if node.spec else (False, 0)
        row = (*samples, *sizes, node.blind, node.valid, *closed, node.closed_for_maintenance, *features)
        self.nodes.put(node.name, node, row)

    def remove_node(self, name: str) -> None:
        self.nodes.remove(name)
        self._smooth_nodes.pop(name, None)

    def put_workload(self, workload: WorkloadRecord, sample: Sample, follows_report: bool = False) -> None:
        """It `follows_report` if its node's next report would change nothing but its sample."""
        name, move, demand = workload.name, workload.last_move, workload.demand
        allocated = workload.node is None or bool(workload.allocations)  # Until then it runs as a shared one.
        if (old := self.workloads.record(name)) and old.size != workload.size:
            [slot] = self.workloads.slots([name])
            load_history.shrink(self.workloads.by_slot(to_change=True), slot, np.array(workload.size))
        if old and sample is NO_SAMPLE:
            sample = self._sample_in_transit(old, workload)
        self._unlink(name)
        for node in _nodes_of(workload):
            self._on[node].add(name)
        row = (
            *(sample.used, sample.time, workload.size),
            *map(self._number, (workload.node, workload.declared_node, workload.target, move.source, move.target)),
            *(workload.moving_since, move.start, move.end, move.previous_end, move.end if move.cooldown else NEVER),
            *(workload.starting, workload.running, workload.sized, workload.node is None, _is_ordinary(workload)),
            bool(demand or workload.allocations),
            *(bool(demand and demand.pinned and allocated), bool(demand and demand.needs.sliced and allocated)),
            *(workload.unmet, move.balancing, follows_report),
            *(workload.needs_approval, workload.priority),
        )
        self._unblended.append(self.workloads.put(name, workload, row))

    def put_samples(self, names: Sequence[str], nodes: Sequence[str], used: Floats, times: Floats) -> Mask:
        """Give those workloads that follow the report of their node a new sample, and return which those are."""
        slots, rows = self.workloads.slots(names), self.workloads.by_slot(to_change=True)
        numbers = np.array([self._number(node) for node in nodes], np.intp)
        taken = (slots != NOWHERE) & rows["follows_report"][slots] & (rows["node"][slots] == numbers)
        taken &= times >= rows["time"][slots]
        rows["used"][slots[taken]], rows["time"][slots[taken]] = used[taken], times[taken]
        self._unblended += slots[taken].tolist()
        return taken

    def workload_rows(self) -> tuple[Records[WorkloadRecord], Rows]:
        self._blend_workloads()
        return self.workloads.copy()

    def history_of(self, node: str) -> LoadHistory | None:
        self._blend_workloads()
        if not (self._has_history and load_history.is_kept(self.usage)):
            return None
        names = [workload.name for workload in self.workloads_touching(node) if workload.node == node]
        return load_history.save(self.workloads.by_slot(), self.workloads.slots(names), names)

    def restore_history(self, history: LoadHistory) -> None:
        """A workload that has moved may be in two nodes' records. The newer one counts."""
        for name, saved in load_history.read(history).items():
            self._saved[name] = max(self._saved.get(name, saved), saved, key=lambda each: each[0])
            self._has_history = True
        self._unblended += [slot for slot in self.workloads.slots(history.workloads).tolist() if slot != NOWHERE]

    def sample_of(self, workload: str) -> Sample:
        [slot], rows = self.workloads.slots([workload]), self.workloads.by_slot()
        return Sample(tuple(rows["used"][slot].tolist()), float(rows["time"][slot]))

    def remove_workload(self, name: str) -> None:
        self._unlink(name)
        self.workloads.remove(name)

    def workloads_touching(self, node: str) -> list[WorkloadRecord]:
        """Those that are on the node, are moving to it, or left it in their last move."""
        return [record for name in sorted(self._on.get(node, ())) if (record := self.workloads.record(name))]

    def node_positions(self) -> Ints:
        """For each node number, its place among the sorted nodes. The extra last entry maps NOWHERE to itself."""
        positions, slots = np.full(len(self._node_numbers) + 1, NOWHERE), self.nodes.order().slots
        positions[self.nodes.by_slot()["number"][slots]] = np.arange(len(slots))
        return positions

    def _sample_in_transit(self, old: WorkloadRecord, workload: WorkloadRecord) -> Sample:
        """A source's report may drop a workload before the target's lists it. Its last sample bridges that gap.

        That sample says nothing about a workload that has been stopped, restarted or resized.
        """
        runs_on = old.running and workload.running and workload.mobility not in ("Restart", "RestartAndDiskCopy")
        if not (workload.target or workload.last_move.target) or not runs_on or old.size != workload.size:
            return NO_SAMPLE
        last = self.sample_of(workload.name)
        settled = math.inf if workload.target else workload.last_move.end + self.usage.settle_seconds
        return last if last.time < settled else NO_SAMPLE

    def _number(self, node: str | None) -> int:
        return NOWHERE if node is None else self._node_numbers.setdefault(node, len(self._node_numbers))

    def _unlink(self, name: str) -> None:
        if old := self.workloads.record(name):
            for node in _nodes_of(old):
                self._on[node].discard(name)

    def _blend_workloads(self) -> None:
        if self._unblended:
            slots, rows, self._unblended = np.array(self._unblended), self.workloads.by_slot(to_change=True), []
            ages = rows["time"][slots] - rows["smooth_time"][slots]
            rows["smooth"][slots] = blend(
                rows["smooth"][slots], rows["used"][slots], ages, self.usage.smoothing_seconds
            )
            rows["smooth_time"][slots] = rows["time"][slots]
            for name in [name for name in self._saved if name in self.workloads]:
                load_history.restore(rows, self.workloads.slots([name])[0], self._saved.pop(name))
            self._has_history |= load_history.learn(rows, slots, self.usage, self.hold_seconds)

    def _blend(self, smooth: Sample | None, sample: Sample) -> Sample:
        if smooth is None or math.isnan(sample.time):
            return sample
        age = np.array([sample.time - smooth.time])
        [used] = blend(np.array([smooth.used]), np.array([sample.used]), age, self.usage.smoothing_seconds).tolist()
        return Sample(tuple(used), sample.time)

    def _smooth_node(self, node: NodeRecord) -> Sample:
        """Blend a node's sample in, after shifting the average by the moves that the sample is the first to show.

        A sample that may or may not show one of the node's moves is left out.
        """
        smooth, sample = self._smooth_nodes.get(node.name), node.sample
        if smooth is None or not self.usage.smoothing_seconds or not sample.time > smooth.time:
            return self._blend(smooth, sample)
        if (old := self.nodes.record(node.name)) and old.sample.time == sample.time:
            return smooth  # It was left out before. If that move has failed since, the sample still shows its copy.
        newly_shown = []
        for workload in self.workloads_touching(node.name):
            move = workload.last_move
            if workload.target and node.name in (workload.node, workload.target):
                if sample.time >= workload.moving_since:
                    return smooth
            elif node.name in (move.source, move.target) and workload.running:
                settled = move.end + self.usage.settle_seconds
                if move.start <= sample.time < settled:
                    return smooth
                if smooth.time < settled <= sample.time:
                    newly_shown.append(workload)
        cpu, memory = smooth.used
        self._blend_workloads()
        for workload in newly_shown:
            move = workload.last_move
            used = self.workloads.by_slot()["smooth"][self.workloads.slots([workload.name])[0]].tolist()
            if smooth.time >= move.start or math.isnan(used[0]):
                return sample  # What the average holds of this workload is unknown, so begin again.
            # It may have taken more memory along than it reports, so that average begins again.
            cpu, memory = cpu + (used[0] if node.name == move.target else -used[0]), sample.used[1]
        return self._blend(Sample((cpu, memory), smooth.time), sample)


def _nodes_of(workload: WorkloadRecord) -> set[str]:
    return {node for node in (workload.node, workload.target, workload.last_move.source) if node is not None}


def _is_ordinary(workload: WorkloadRecord) -> bool:
    """Whether nothing in its record restricts its moves, so that the planner need not read it."""
    return (
        workload.valid
        and workload.mobility == "Live"
        and workload.rebalance
        and not (workload.locked_by or workload.node_selector or workload.failures or workload.demand)
        and workload.node_choice is None
        and workload.cancel_time == NEVER
    )
