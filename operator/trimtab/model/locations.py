"""Correcting the nodes' samples for the starts and moves that they do not show yet."""

from dataclasses import dataclass

import numpy as np

from trimtab.model.arrays import CPU, NOWHERE, Floats, Ints, Mask, sum_by_node
from trimtab.model.snapshot import Workloads
from trimtab.model.table import Rows


@dataclass(frozen=True)
class Shifts:
    """What has to be added to the nodes' samples, because they cannot know it yet."""

    cautious: Floats
    expected: Floats
    overcount: Floats  # the most by which `cautious` is too high, if the samples show every move that they could
    unsettled: Mask


class Locations:
    def __init__(self, workloads: Workloads, rows: Rows, positions: Ints, capacity: Floats, settle: float) -> None:
        self._workloads, self._capacity, self._settle = workloads, capacity, settle
        # Most workloads are where every sample has them. All that follows is about the others.
        self._shifted = shifted = np.flatnonzero(
            workloads.starting | workloads.moving | (rows["declared"] != rows["node"]) | (rows["reached"] != NOWHERE)
        )
        self._rows = {name: rows[name][shifted] for name in ("move_start", "move_end", "previous_end", "moving_since")}
        self._declared, self._left, self._reached = (
            positions[rows[k][shifted]] for k in ("declared", "left", "reached")
        )
        self._node, self._target = workloads.node[shifted], workloads.target[shifted]
        self._starting, self._moving = workloads.starting[shifted], workloads.moving[shifted]

    def totals(self, load: Floats) -> tuple[Floats, Floats]:
        """The workloads' load on each node: with moves under way on both ends, and on their targets only."""
        both = self._sum_all(self._workloads.node, load, self._workloads.whole) + self._sum(
            self._target, load, self._moving
        )
        return both, both - self._sum(self._node, load, self._moving)

    def sampled(self, sample_times: Floats) -> tuple[Ints, Ints]:
        """Pairs of a workload and a node whose sample probably includes it. Around a move there may be two, or none.

        A target's sample includes it from when copying begins.
        """
        times, seen, nodes = np.append(sample_times, np.nan), ~self._starting, self._workloads.node.copy()
        displaced, start = seen & (self._declared != self._node), self._rows["move_start"]
        absent = ~seen | (displaced & np.isnan(times[self._node])) | (times[self._reached] < start)
        nodes[self._shifted[absent]] = NOWHERE
        declared, left = displaced & np.isnan(times[self._declared]), self._probably_on_source(times)
        copied = times[self._target] >= self._rows["moving_since"]
        return (
            np.concatenate([np.arange(len(nodes)), *(self._shifted[each] for each in (declared, left, copied))]),
            np.concatenate([nodes, self._declared[declared], self._left[left], self._target[copied]]),
        )

    def shifts(self, sample_times: Floats, load: Floats, most: Floats) -> Shifts:
        """`most` is what each workload may bring to another node."""
        rows, node, target, left, reached = self._rows, self._node, self._target, self._left, self._reached
        times, moving = np.append(sample_times, np.nan), self._moving
        undated, seen = np.isnan(times), ~self._starting
        start, end = rows["move_start"], rows["move_end"]
        settled = end + self._settle

        # An undated sample has each workload where its spec declares it.
        displaced = seen & (self._declared != node)
        certain = self._sum(node, load, self._starting | (displaced & undated[node])) - self._sum(
            self._declared, load, displaced & undated[self._declared]
        )
        # A dated one shows a move only if it was taken after the move had settled. The source's sample is relieved
        # only if it surely included the workload: it is from before this move, and from after the move that led there.
        arrival_unseen, departure_unseen = seen & (times[reached] < settled), seen & (times[left] < settled)
        surely_there = departure_unseen & (times[left] < start) & (times[left] >= rows["previous_end"] + self._settle)

        # A target's sample has some of a workload's memory as soon as copying begins.
        maybe_arrived, maybe_copied = arrival_unseen & (times[reached] >= start), times[target] >= rows["moving_since"]
        maybe_left = departure_unseen & ~surely_there

        unsettled = np.zeros(len(times), bool)
        for nodes, in_doubt in (
            (reached, maybe_arrived),
            (left, maybe_left),
            (node, moving & (times[node] >= rows["moving_since"])),
            (target, maybe_copied),
        ):
            unsettled[nodes[in_doubt & self._workloads.running[self._shifted]]] = True
        return Shifts(
            cautious=certain
            + self._sum(target, most, moving)
            + self._sum(reached, most, arrival_unseen)
            - self._sum(left, load, surely_there),
            expected=certain
            + self._sum(target, load, moving)
            + self._sum(reached, load, arrival_unseen & (times[reached] < end))
            - self._sum(left, load, self._probably_on_source(times))
            - self._sum(node, load, moving),
            overcount=self._sum(target, most, maybe_copied)
            + self._sum(reached, most, maybe_arrived)
            + self._sum(left, load, maybe_left),
            unsettled=unsettled[:-1],
        )

    def _probably_on_source(self, times: Floats) -> Mask:
        sampled = times[self._left]
        return ~self._starting & (sampled < self._rows["move_end"]) & (sampled >= self._rows["previous_end"])

    def _sum(self, nodes: Ints, load: Floats, among: Mask) -> Floats:
        """`nodes` and `among` are of the workloads that are starting, moving or have moved."""
        if not among.any():
            return np.zeros((len(self._capacity), 3))
        chosen = self._shifted[among]
        return self._sum_all(nodes[among], load[chosen], self._workloads.whole[chosen])

    def _sum_all(self, nodes: Ints, load: Floats, whole: Floats) -> Floats:
        total = sum_by_node(nodes, load, len(self._capacity))
        if whole.any():
            total[:, CPU] += sum_by_node(nodes, whole[:, None], len(total))[:, 0] * self._capacity[:, CPU]
        return total
