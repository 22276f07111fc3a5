"""Pack, Ubicloud's way of placing: fill nodes evenly in all their resources toward a target. Lower is better."""

import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trimtab.model.arrays import NANOCORES, Floats, Ints
from trimtab.planning.state.state import State

_PER_STARTING = 0.5  # for each workload on a node that has not been seen running, so that a burst spreads out
_NEW_SHARED_SLICE = 0.5  # so that the slices that exist fill up first


class PackCost:
    def __init__(self, state: State) -> None:
        self._state, self._policy = state, state.policy.placement

    @cached_property
    def _storage(self) -> Floats:
        specs = (record.spec.storage if record.spec else None for record in self._state.nodes.records)
        return np.array([sum(d.capacity for d in spec.devices if d.enabled) if spec else 0 for spec in specs], float)

    @cached_property
    def _penalties(self) -> Floats:
        penalties, records = self._policy.penalties, self._state.nodes.records
        return np.array([sum(p.percent for p in penalties if p.selector.matches(r.labels)) / 100 for r in records])

    @cached_property
    def _name_hashes(self) -> np.ndarray[tuple[int], np.dtype[np.uint64]]:
        return np.array([zlib.crc32(name.encode()) for name in self._state.nodes.names], np.uint64)

    def costs(self, workloads: Sequence[int], nodes: Ints) -> Floats:
        """For these nodes, which all take the workloads. Preferences and the GPU penalty are the placer's to add."""
        distance, spread, extra = self.terms(workloads, nodes)
        return distance + spread + extra

    def terms(self, workloads: Sequence[int], nodes: Ints) -> tuple[Floats, Floats, Floats]:
        """A cost's parts: the distance from the target, the spread among the node's resources, and the penalties.

        A node that would end above the target costs 1 more, and so comes after those that stay below it.
        """
        state, target = self._state, self._policy.target_percent / 100
        demands = [demand for workload in workloads if (demand := state.workloads.records[workload].demand)]
        sizes = state.given_out(nodes)
        allocatable, extra = np.maximum(state.nodes.allocatable[nodes], 1), np.zeros(len(nodes))
        if sliced := [demand for demand in demands if demand.needs.sliced]:
            joins = np.ones(len(nodes), bool)
            for row, node in enumerate(nodes.tolist()):
                slices = state.allocations.inventory(node).slices
                for demand in (demand for demand in sliced if not slices.joinable(demand)):
                    sizes[row] += np.multiply(slices.size(demand), (NANOCORES, 1))
                    joins[row] = False
                    extra[row] += _NEW_SHARED_SLICE * (demand.needs.cpu_policy == "SharedSlice")
            shares = [np.where(joins, target, (sizes / allocatable).mean(axis=1))]
        else:
            shares = list(((sizes + state.workloads.size[workloads,].sum(axis=0)) / allocatable).T)
        if (storage := self._storage[nodes]).any():  # A node without storage is scored without it.
            used = state.allocations.storage[nodes] + sum(volume.size for d in demands for volume in d.needs.volumes)
            shares.append(np.where(storage > 0, used / np.maximum(storage, 1), np.mean(shares, axis=0)))
        if gpus := sum(demand.needs.gpu_count for demand in demands):
            shares.append((state.allocations.gpus[nodes] + gpus) / np.maximum(state.nodes.gpus[nodes], 1))

        below = np.round(target - np.mean(shares, axis=0), 12)
        extra += _PER_STARTING * state.starting[nodes] + self._penalties[nodes] + self._jitter(workloads[0], nodes)
        return np.where(below >= 0, below, 1 - below), np.ptp(shares, axis=0), extra

    def _jitter(self, workload: int, nodes: Ints) -> Floats | float:
        """Noise from a hash of both names, so that plans repeat."""
        if not self._policy.jitter_percent:
            return 0
        mixed = (self._name_hashes[nodes] << 32) | zlib.crc32(self._state.workloads.names[workload].encode())
        for _ in range(2):
            mixed = (mixed ^ (mixed >> 31)) * np.uint64(0x9E3779B97F4A7C15)
        return (mixed >> 11) / 2**53 * self._policy.jitter_percent / 100
