"""Proxmox's imbalance, and its two ways of ranking single moves.

A move changes two nodes only, so each is scored from sums over the unchanged pool.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trimtab.model import topsis
from trimtab.model.arrays import CPU, MEMORY, TOLERANCE, Floats, Ints, Mask, rank, sum_by_node
from trimtab.model.snapshot import Workloads

Method = Literal["Exhaustive", "Topsis"]

# Moves scored at once. Small enough to stay in the processor's cache, and to bound memory in any pool.
_BATCH = 1 << 15


def imbalance(utilisation: Floats) -> float:
    """0 when all nodes carry the same, and 1 when one carries everything."""
    loads = utilisation.mean(axis=1)
    if len(loads) < 2 or not loads.any():
        return 0.0
    return float(loads.std() / loads.mean() / np.sqrt(len(loads) - 1))


@dataclass(frozen=True)
class Bundles:
    """Workloads that move together, one row for each such group."""

    source: Ints
    load: Floats  # (bundles, 2)
    whole: Floats  # how many members count as all cores of their node
    targets: Callable[[slice], Mask]  # where some of the bundles may go, as (bundles, nodes)


@dataclass(frozen=True)
class RankedMove:
    bundle: int
    target: int
    imbalance: float


class MoveScorer:
    def __init__(self, load: Floats, capacity: Floats, bundles: Bundles) -> None:
        self._bundles, self._count = bundles, len(load)
        self._per_unit = 1 / capacity
        self._before = load[:, :2] / capacity
        shares = bundles.load * self._per_unit[bundles.source]
        shares[:, CPU] += bundles.whole
        self._source_after = np.maximum(self._before[bundles.source] - shares, 0)

    def best(
        self, method: Method, limit: int, tie_order: Callable[[int, int], tuple[int, int]] | None = None
    ) -> list[RankedMove]:
        """The best moves, best first. Equal ones are in `tie_order`, or else by bundle and then by target."""
        if self._count < 2 or limit < 1:
            return []
        values, places = np.zeros(0), np.zeros(0, np.intp)
        bar = np.inf
        for first, costs in self._by_imbalance() if method == "Exhaustive" else self._by_topsis():
            contenders = np.flatnonzero(costs < bar)
            values = np.concatenate([values, costs.ravel()[contenders]])
            places = np.concatenate([places, first * self._count + contenders])
            if len(values) > limit:
                bar = np.partition(values, limit - 1)[limit - 1] + TOLERANCE
                keep = np.sort(rank(values, limit)) if tie_order is None else np.flatnonzero(values < bar)
                values, places = values[keep], places[keep]
        moves = [divmod(place, self._count) for place in places.tolist()]
        order = sorted(range(len(moves)), key=lambda i: tie_order(*moves[i]) if tie_order else moves[i])
        return [self._describe(*moves[order[i]]) for i in rank(values[order], limit)]

    def _describe(self, bundle: int, target: int) -> RankedMove:
        after = self._before.copy()
        after[self._bundles.source[bundle]] = self._source_after[bundle]
        after[target] += self._bundles.load[bundle] * self._per_unit[target]
        after[target, CPU] += self._bundles.whole[bundle]
        return RankedMove(bundle, target, imbalance(after))

    def _batches(self) -> Iterator[tuple[slice, Mask]]:
        step = max(1, _BATCH // self._count)
        for first in range(0, len(self._bundles.source), step):
            rows = slice(first, first + step)
            allowed = self._bundles.targets(rows)
            allowed[np.arange(len(allowed)), self._bundles.source[rows]] = False
            yield rows, allowed

    def _by_imbalance(self) -> Iterator[tuple[int, Floats]]:
        count, bundles = self._count, self._bundles
        loads = self._before.mean(axis=1)
        mean = loads.mean()
        # Sums are taken around the mean, where subtracting them loses the fewest digits.
        spread = loads - mean
        squares = (spread**2).sum()
        relief = self._source_after.mean(axis=1) - loads[bundles.source]
        source_squares = squares + relief * (2 * spread[bundles.source] + relief)
        amounts = np.column_stack([bundles.load, bundles.whole])
        per_unit = np.vstack([self._per_unit.T, np.ones(count)]) / 2
        for rows, allowed in self._batches():
            added = amounts[rows] @ per_unit
            drift = added + relief[rows, None]
            result = (added + 2 * spread) * added + source_squares[rows, None] - drift * drift / count
            result[result < 1e-14 * squares] = 0  # rounding noise, which the root would magnify
            result = np.sqrt(result / (count * (count - 1))) / np.maximum(mean + drift / count, 1e-300)
            result[~allowed] = np.inf
            yield rows.start, result

    def _by_topsis(self) -> Iterator[tuple[int, Floats]]:
        scale = topsis.Scale()
        for rows, allowed in self._batches():
            scale.add(self._criteria(rows, allowed))
        for rows, allowed in self._batches():
            if allowed.any():
                result = np.full(allowed.shape, np.inf)
                result[allowed] = -scale.scores(self._criteria(rows, allowed))
                yield rows.start, result

    def _criteria(self, rows: slice, allowed: Mask) -> Floats:
        bundles, source = self._bundles, self._bundles.source[rows]
        mean_squares, peaks = [], []
        for resource in (CPU, MEMORY):
            before, source_after = self._before[:, resource], self._source_after[rows, resource]
            after = before + bundles.load[rows, resource, None] * self._per_unit[:, resource]
            if resource == CPU:
                after += bundles.whole[rows, None]
            rest = (before**2).sum() - before[source] ** 2 + source_after**2
            mean_squares.append((rest[:, None] + after**2 - before**2)[allowed] / self._count)
            second, first = np.partition(before, -2)[-2:]
            others = np.maximum(np.where(before[source] == first, second, first), source_after)
            peaks.append(np.maximum(after, others[:, None])[allowed])
        return topsis.criteria(mean_squares, peaks)


def without(load: Floats, capacity: Floats, workloads: Workloads, which: Mask, at: Ints) -> Floats:
    """The nodes' CPU and memory load, less that of some workloads. Proxmox leaves starting ones out this way."""
    parts = np.column_stack([workloads.load[which, :2], workloads.whole[which]])
    total = sum_by_node(at[which], parts, len(load))
    total[:, CPU] += total[:, 2] * capacity[:, CPU]
    return np.maximum(load[:, :2] - total[:, :2], 0)
