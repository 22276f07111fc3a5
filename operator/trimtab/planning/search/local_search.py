"""Evening a pool out: a greedy plan, which is then taken apart and rebuilt a few moves at a time.

Rebuilding is the look-ahead. It finds the pair that beats the best single move and its successor, drops moves that
later ones made needless, and trades a move for a cheaper one that does as well.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trimtab.model.arrays import CPU, MEMORY, Floats, Ints, Mask
from trimtab.planning.search.best_move import MOVE_OVERHEAD_BYTES, Choice, MoveSearch
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.search.peaks import Peaks
from trimtab.planning.search.swaps import best_swap
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step, count_moves

# A plan goes on until the gap is this share of the threshold, so that small drifts do not set off the next one.
REST_SHARE = 0.5
# Between plans that spend their budget, one percent more memory copied must buy this many percent less unevenness.
_MEMORY_PRICE = 0.25
# Searches spent on rebuilding, in a pool of up to _SMALL_POOL groups. A count, so that equal input gives an equal plan.
_EFFORT, _SMALL_POOL = 250, 1000
_SWAP_EFFORT = 8  # Pairing costs as much as this many searches.
_LEAST_GAIN = 1e-10


@dataclass(frozen=True)
class Quality:
    at_rest: bool
    spent: bool  # it uses its whole budget
    moves: int
    copied: float
    spread: float  # its logarithm

    def __lt__(self, other: "Quality") -> bool:
        """Less is better: of plans that come to rest the cheapest, and of the others the most even."""
        if self.at_rest != other.at_rest:
            return self.at_rest
        if self.at_rest:
            cheaper = round(other.moves - self.moves + (other.copied - self.copied) / MOVE_OVERHEAD_BYTES, 6)
            return cheaper > 0 or (cheaper == 0 and self.spread < other.spread - 1e-6)
        # A plan with budget left gains nothing by copying less: the next plan would undo it for the more even one.
        price = _MEMORY_PRICE if self.spent and other.spent else 0
        return self.spread + price * math.log((self.copied + 1) / (other.copied + 1)) < other.spread - 1e-6


class LocalSearch:
    def __init__(self, search: MoveSearch, among: Mask, columns: set[int], barred: Mask) -> None:
        """Even out `columns` `among` some nodes. The `barred` workloads stay."""
        self._search, self._groups, self._among, self._columns = search, search.groups, among, set(columns)
        self._state = state = search.groups.state
        self._start = search.objective.value()
        policy = state.policy.rebalancing
        self._threshold, self._floor = policy.threshold, policy.floor_percent / 100
        self._movable = among[self._groups.source] & (self._groups.total(barred) == 0)
        self._group_of = dict(zip(self._groups.leader.tolist(), range(len(self._groups)), strict=True))
        self._effort = _EFFORT * _SMALL_POOL // max(len(self._groups), _SMALL_POOL)

        self._least_gain = self._least_gain_of(search)
        self._peaks = Peaks(self._groups, among, self._least_gain_of) if state.workloads.surge.any() else None

    def _least_gain_of(self, search: MoveSearch) -> Floats:
        """Moving a share `a` across a gap `g` gains 2a(g - a). That `g - a` must be a quarter of the threshold, so
        that a large workload is not copied for a tiny gain, and noise in the samples cannot send one back."""
        typical = self._state.nodes.capacity[self._among].mean(axis=0)
        shares = np.maximum(search.load[:, CPU] / typical[CPU] + search.whole, search.copied / typical[MEMORY])
        return np.maximum(shares * self._threshold / 2, _LEAST_GAIN)

    def run(self, budget: int) -> None:
        """Apply steps of `budget` moves at most."""
        effort = self._effort
        with self._state.savepoint() as self._plan:
            self._build(budget, self._movable)
            self._effort, self._quality = effort, self.quality(self._plan.steps, budget)
            self._improve(budget)
            self._plan.commit()

    def _improve(self, budget: int) -> None:
        improved = True
        while improved and self._effort > 0:
            improved = False
            for removed, swap_first in self._removals():
                if self._effort <= 0:
                    break
                if all(step in self._plan.steps for step in removed):
                    improved |= self._rebuild(removed, swap_first, budget)

    def _groups_of(self, steps: list[Step] | tuple[Step, ...]) -> list[int]:
        return [self._group_of[step.workloads[0]] for step in steps]

    def _removals(self) -> Iterator[tuple[tuple[Step, ...], bool]]:
        """The weakest steps, which are the latest, for a swap. Then each step alone, and pairs that share a node."""
        tried = None
        while len(last := tuple(self._plan.steps[-2:])) > 1 and last != tried:
            yield (tried := last), True
        for step in self._plan.steps[::-1]:
            yield (step,), False
        for pair in combinations(self._plan.steps[::-1], 2):
            if {*pair[0].sources, *pair[0].targets} & {*pair[1].sources, *pair[1].targets}:
                yield pair, False

    def _rebuild(self, removed: tuple[Step, ...], swap_first: bool, budget: int) -> bool:
        """Keep the plan without some steps, or with others in their place, if that is better."""
        self._effort -= 1
        state, steps = self._state, self._plan.steps
        # Without the ban, the greedy search would only find the same steps again.
        others = self._movable.copy()
        others[self._groups_of(removed[-1:])] = False
        with state.savepoint():
            state.revert(*removed)
            if swap_first:
                self._swap(budget, others)
            self._build(budget, others, most_steps=len(removed) - swap_first * 2)
            # Compare plans only once the greedy search is done, or the empty one would win for copying nothing.
            self._build(budget, self._movable)
            rebuilt = self._plan.steps
            if not ((quality := self.quality(rebuilt, budget)) < self._quality and self._is_worth_it()):
                return False
        self._plan.rollback()
        safe = len(ordered := in_safe_order(state, rebuilt)) == len(rebuilt)
        state.apply(*(ordered if safe else steps))
        self._quality = quality if safe else self._quality
        return safe

    def _is_worth_it(self) -> bool:
        """Each step of a greedy plan gains enough. What is left of one after a rebuild must still do so as a whole."""
        least = self._least_gain[self._groups_of(self._plan.steps)].sum() / 2
        return bool(self._search.objective.value() <= self._start - least)

    def quality(self, steps: list[Step], budget: int) -> Quality:
        moved = [workload for step in steps for workload in step.workloads]
        copied = float(self._state.workloads.load[moved, MEMORY].sum())
        spread = math.log(self._search.objective.value() + _LEAST_GAIN) / 2
        return Quality(not self._restless(), len(moved) >= budget, len(moved), copied, spread)

    def _restless(self) -> list[int]:
        """The resources still to be evened out. One that the plan itself pushes past the threshold joins them."""
        lowest, highest = measures.extremes(self._state, self._among)
        passed = measures.passing(self._state, lowest, highest, self._threshold, self._floor)
        uneven = measures.passing(self._state, lowest, highest, self._threshold * REST_SHARE, 0)
        return [column for column in uneven if column in self._columns or column in passed]

    def _build(self, budget: int, movable: Mask, most_steps: float = math.inf) -> None:
        state, groups = self._state, self._groups
        last = len(state.steps) + most_steps
        while len(state.steps) < last and (left := self._left(budget)) and (uneven := self._restless()):
            self._effort -= 1
            if choice := self._best(movable & (groups.count <= left), uneven):
                state.apply(groups.step(choice.group, choice.target))
            elif not self._swap(budget, movable):
                break

    def _best(self, among: Mask, uneven: list[int]) -> Choice | None:
        search, rest, checks = self._search, self._threshold * REST_SHARE, list[Callable[[Ints], Mask]]()
        utilisation = self._state.utilisation()[:, uneven]

        def downhill(batch: Ints) -> Mask:
            """Moves between nodes that are already close would add to the plan, and not to the result."""
            drop = utilisation[self._groups.source[batch], None] - utilisation[search.targets]
            return np.asarray((drop > rest).any(axis=2))

        if self._peaks:
            viable, check = self._peaks.checks()
            among, checks = among & viable, [check]
        return search.best(among, self._least_gain, checks=[*checks, downhill] if rest else checks)

    def _swap(self, budget: int, movable: Mask) -> bool:
        """Two moves for a small gain are worth it only while the pool is still past its threshold."""
        state, left = self._state, self._left(budget)
        if left < 2 or not measures.uneven(state, self._among, self._threshold, self._floor):
            return False
        self._effort -= _SWAP_EFFORT
        pair = best_swap(self._search, movable & (self._groups.count <= left // 2), self._least_gain)
        if pair is None or (self._peaks and not self._peaks.favour(pair, self._groups_of(pair))):
            return False
        state.apply(*pair)
        return True

    def _left(self, budget: int) -> int:
        return budget - count_moves(self._plan.steps)
