"""What Steady minimises: the squared distance of each node's utilisation from the pool's, for each resource.

A move changes two terms of that sum. So its gain is a term for the source, less a product of the group's features
with the target's, and one matrix product scores many groups on all nodes.
"""

from collections.abc import Sequence

import numpy as np

from trimtab.model.arrays import CPU, MEMORY, Floats, Ints, Mask, sum_by_node
from trimtab.planning.state.state import State


class Objective:
    def __init__(self, state: State, among: Mask, columns: list[int], usual: bool = False) -> None:
        """Of the smoothed load, or else of the `usual` one."""
        self._state, self._usual, trend = state, usual, state.workloads.trend
        self.load = trend + state.workloads.to_usual[:, [CPU, MEMORY, CPU]] if usual else trend
        capacity = state.nodes.capacity
        self._per_unit = 1 / capacity
        # Weighing nodes by capacity makes "every node at the pool's utilisation" the exact minimum.
        self._weights = np.zeros_like(capacity)
        self._mean = np.zeros(2)
        if among.any():
            self._weights[:, columns] = (capacity / capacity[among].mean(axis=0))[:, columns] * among[:, None]
            # A workload that counts as all cores of its node is taken at a typical node, or each of its moves would
            # shift the mean, and the next plan could find a gain in undoing the last.
            hosts = state.at[state.workloads.whole > 0]
            hosts = hosts[np.append(among, False)[hosts]]
            total = self._totals()[among].sum(axis=0)
            total[CPU] += len(hosts) * capacity[among, CPU].mean() - capacity[hosts, CPU].sum()
            self._mean = total / capacity[among].sum(axis=0)

    def _totals(self) -> Floats:
        state, totals = self._state, self._state.totals.trend[:, :2]
        return totals + sum_by_node(state.at, state.workloads.to_usual, len(totals)) if self._usual else totals

    def _distance(self) -> Floats:
        return self._totals() * self._per_unit - self._mean

    def value(self) -> float:
        return float(self.node_values().sum())

    def node_values(self) -> Floats:
        return (self._weights * self._distance() ** 2).sum(axis=1)

    def arrival_costs(self, workloads: Sequence[int]) -> Floats:
        """(nodes,): what these workloads would add on each node."""
        shares = self.load[workloads, :2].sum(axis=0) * self._per_unit
        shares[:, CPU] += self._state.workloads.whole[workloads,].sum()
        return (self._weights * shares * (2 * self._distance() + shares)).sum(axis=1)

    def overlap(self, load: Floats, whole: Floats, nodes: Ints) -> Floats:
        """(groups, groups): what a swap gains on the row's node, beyond the gains of its two moves taken alone."""
        own = load[:, :2] * self._per_unit[nodes]
        own[:, CPU] += whole
        own *= 2 * self._weights[nodes]
        return np.column_stack([own * self._per_unit[nodes], own[:, CPU]]) @ np.vstack([load[:, :2].T, whole])

    @staticmethod
    def group_features(load: Floats, whole: Floats) -> tuple[Floats, Floats]:
        """(groups, 3) that are linear in a group's load, and (groups, 4) that are quadratic. None is negative."""
        cpu, memory = load[:, CPU], load[:, MEMORY]
        return np.column_stack([cpu, memory, whole]), np.column_stack([cpu**2, memory**2, whole**2, cpu * whole])

    def slopes(self) -> Floats:
        """(nodes, 3): the cost of a group's linear features on each node."""
        slope = 2 * self._weights * self._distance()
        return np.concatenate([slope * self._per_unit, slope[:, CPU, None]], axis=1)

    def curvatures(self) -> Floats:
        """(nodes, 4): the cost of its quadratic ones. Moves do not change it."""
        cpu_weight = self._weights[:, CPU]
        return np.column_stack([self._weights * self._per_unit**2, cpu_weight, 2 * cpu_weight * self._per_unit[:, CPU]])
