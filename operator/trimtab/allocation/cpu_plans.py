"""Eru's arithmetic for cutting one pool of CPUs into plans, each of some whole CPUs and shares of one more.

Plans are counted without being listed, and only those that are asked for are made.
"""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain

from trimtab.allocation.cores import by_core, resized
from trimtab.api.topology import Core

Shares = dict[int, int]  # by CPU


@dataclass(frozen=True)
class Shape:
    whole: int  # CPUs in each plan
    fraction: int  # shares of one more
    base: int  # shares in one CPU
    most_split: int | None
    core_of: Mapping[int, Core] = field(default_factory=dict)  # empty on a node without sibling threads


class Plans:
    """In the order in which they are allocated. `free` has the free shares of the pool's CPUs."""

    def __init__(
        self, free: Mapping[int, int], shape: Shape, most: int | None, previous: Mapping[int, int] | None = None
    ):
        """`most` is how many the memory allows. A resize prefers its `previous` shares."""
        self._free, self._shape, self._previous = free, shape, previous
        cpus = sorted(cpu for cpu, shares in free.items() if shares > 0)
        if core_of := shape.core_of:  # The first are split for fractions, so whole cores come last.
            broken = {cpu for taken, core in core_of.items() if free.get(taken, 0) < shape.base for cpu in core}
            cpus.sort(key=lambda cpu: (cpu not in broken, core_of[cpu]))
        cpus.sort(key=free.__getitem__)
        unsplit = [cpu for cpu in cpus if free[cpu] % shape.base == 0]
        split = [cpu for cpu in cpus if free[cpu] % shape.base]
        if previous:
            unsplit.sort(key=lambda cpu: (0, cpu) if previous.get(cpu) == shape.base else (1, 0))
            split.sort(key=lambda cpu: not 0 < previous.get(cpu, 0) < shape.base)
        self._unsplit, self._split = unsplit, split
        self._units = [free[cpu] // shape.base for cpu in unsplit]
        self._oversold = max(self._units, default=1) > 1
        self._cut, count = self._choose_cut()
        self._by_core = bool(shape.core_of) and previous is None and not self._oversold
        self.count = count if most is None else min(count, most)

    def first(self, number: int) -> list[Shares]:
        shape = self._shape
        plans = [dict.fromkeys(cpus, shape.base) for cpus in self._wholes(number)]
        fractions = (cpu for cpu, pieces in self._pieces(number) for _ in range(pieces))
        for plan, cpu in zip(plans, fractions, strict=False):
            plan[cpu] = shape.fraction
        return plans

    def taken(self, number: int) -> Shares:
        """The shares that the first `number` plans take of each CPU."""
        shape = self._shape
        cpus = chain.from_iterable(self._wholes(number)) if shape.whole else ()
        taken = {cpu: units * shape.base for cpu, units in Counter(cpus).items()}
        return taken | {cpu: pieces * shape.fraction for cpu, pieces in self._pieces(number)}

    def _choose_cut(self) -> tuple[int, int]:
        """How many unsplit CPUs to split, the fewest that give the most plans, and how many plans that gives."""
        shape = self._shape
        if not shape.fraction:
            return 0, self._whole_count(0)
        allowed = len(self._unsplit) + len(self._split) - shape.whole
        most = max(0, min(allowed, allowed if shape.most_split is None else shape.most_split) - len(self._split))
        already = sum(self._free[cpu] // shape.fraction for cpu in self._split)
        pieces = list(accumulate((self._free[cpu] // shape.fraction for cpu in self._unsplit[:most]), initial=already))
        if not shape.whole:
            return most, pieces[most]
        # Each split adds fractions and costs whole plans, so the best is on one side of where the two cross.
        crossing = bisect_left(range(most), True, key=lambda cut: pieces[cut] >= self._whole_count(cut))
        best = max(min(pieces[cut], self._whole_count(cut)) for cut in (max(crossing - 1, 0), crossing))
        return bisect_left(pieces, best), best

    def _whole_count(self, cut: int) -> int:
        whole = self._shape.whole
        if not self._oversold:
            return (len(self._unsplit) - cut) // whole
        # A plan takes a CPU once at most, so n plans can use no more than n of its units.
        units = self._units[cut:]
        numbers = range(1, sum(units) // whole + 1)
        return bisect_left(numbers, True, key=lambda n: sum(min(unit, n) for unit in units) < n * whole)

    def _pieces(self, number: int) -> Iterator[tuple[int, int]]:
        """The CPUs that give the first `number` fractions, and how many each gives."""
        if not self._shape.fraction:
            return
        fresh = self._unsplit[: self._cut]
        if self._by_core:
            fresh = [cpu for cpus in self._on_cores(number) for cpu in cpus[self._shape.whole :]]
        for cpu in (*self._split, *fresh):
            if pieces := min(self._free[cpu] // self._shape.fraction, number):
                yield cpu, pieces
                number -= pieces

    def _wholes(self, number: int) -> Sequence[Sequence[int]]:
        cpus, whole = self._unsplit[self._cut :], self._shape.whole
        if not whole or not number:
            return [()] * number
        if self._oversold and self._previous is None:
            return self._oversold_wholes[:number]
        if self._by_core:
            return [cpus[:whole] for cpus in self._on_cores(number)]
        if self._shape.core_of and self._previous is not None:  # A resize asks for one plan.
            return [resized(cpus, whole, self._shape.core_of, self._previous)]
        # Equal CPUs go from the highest number down, so those that make no whole plan are the lowest.
        first = 0 if self._previous is not None else len(cpus) % whole
        return [cpus[start : start + whole] for start in range(first, first + number * whole, whole)]

    def _on_cores(self, number: int) -> Iterator[list[int]]:
        """Each plan's whole CPUs, and then the one that it splits, if any. Unsplit CPUs are alike, so any will do."""
        shape, sizes = self._shape, [self._shape.whole] * number
        if shape.fraction:
            already = sum(self._free[cpu] // shape.fraction for cpu in self._split)
            for plan in range(already, number, shape.base // shape.fraction):
                sizes[plan] += 1
        return by_core(self._unsplit, sizes, shape.core_of)

    @cached_property
    def _oversold_wholes(self) -> list[list[int]]:
        cpus = self._unsplit[self._cut :]
        position = {cpu: index for index, cpu in enumerate(cpus)}
        # Among CPUs with as many units left, the rank keeps siblings together.
        ranks = (-self._shape.core_of.get(cpu, (cpu,))[0] for cpu in cpus)
        heap, plans = sorted(zip((-units for units in self._units[self._cut :]), ranks, cpus, strict=True)), []
        while len(heap) >= self._shape.whole:
            chosen = [heapq.heappop(heap) for _ in range(self._shape.whole)]
            plans.append([cpu for _, _, cpu in chosen])
            for units, rank, cpu in chosen:
                if units < -1:
                    heapq.heappush(heap, (units + 1, rank, cpu))
        return sorted(plans, key=lambda plan: sum(position[cpu] for cpu in plan))
