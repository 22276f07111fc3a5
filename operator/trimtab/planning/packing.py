"""Finding a place for every bundle of a drain: greedily if that works, and otherwise by bounded backtracking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.api.migration import Goal
from trimtab.model.arrays import Floats, Mask
from trimtab.planning.fit import SUMMED, Fit, within
from trimtab.planning.targets import Targets
from trimtab.planning.trial import Trial

# Moves tried while backtracking. It is a count and not a time, so that equal input gives an equal plan.
GENTLE_TRIES, TRIES = 500, 5000


@dataclass(frozen=True, eq=False)
class _Item:
    bundle: Sequence[int]
    needs: Floats
    plain: bool  # nothing but room decides where it may go
    crosses_racks: bool  # its way may be cleared by another item's move, through an Apart rule over racks


def pack(trial: Trial, bundles: Sequence[Sequence[int]], goal: Goal, among: Mask | None = None) -> list[Sequence[int]]:
    """Apply a step for as many bundles as possible, and return the others."""
    if not bundles:
        return []
    length = len(trial.steps)
    gentle, full = (
        _Packer(Targets(Fit(trial, goal, gentle=g), among), goal, n) for g, n in ((True, GENTLE_TRIES), (False, TRIES))
    )
    wanted, hopeless = list[Sequence[int]](), list[Sequence[int]]()
    for bundle in bundles:
        (wanted if full.has_chance(bundle) else hopeless).append(bundle)
    while True:
        if gentle.complete(wanted) or full.complete(wanted):
            return hopeless
        left = full.greedy(wanted)
        if full.tries <= 0 or len(left) == 1:
            return hopeless + left
        # They cannot all go. Without the hardest that found no place, the rest may.
        trial.rewind(length)
        wanted.remove(left[0])
        hopeless.append(left[0])
        full.tries -= len(wanted)


class _Packer:
    def __init__(self, targets: Targets, goal: Goal, tries: int) -> None:
        self._targets, self._fit, self._trial, self._goal, self.tries = targets, targets.fit, targets.trial, goal, tries

    def has_chance(self, bundle: Sequence[int]) -> bool:
        return self._crosses_racks(bundle) or not self._fit.verdicts(bundle).all()

    def greedy(self, bundles: Sequence[Sequence[int]]) -> list[Sequence[int]]:
        """Give each its best node, and return those that found none."""
        left = [item.bundle for item in self._items(bundles)]
        while True:
            waiting, left = left, []
            for bundle in waiting:
                if len(nodes := self._targets.ranked(bundle)):
                    self._trial.apply(self._trial.step(bundle, int(nodes[0]), self._goal))
                else:
                    left.append(bundle)
            if len(left) == len(waiting) or not any(map(self._crosses_racks, left)):
                return left

    def complete(self, bundles: Sequence[Sequence[int]]) -> bool:
        """Place all of them, or leave the trial as it was."""
        trial, length = self._trial, len(self._trial.steps)
        if not self.greedy(bundles):
            return True
        trial.rewind(length)
        dead_ends: set[bytes] = set()
        stack = [self._branches(self._items(bundles), 0, dead_ends)]
        while stack and self.tries > 0:
            self.tries -= 1
            branch = next(stack[-1], None)
            if branch is None:
                stack.pop()
            elif not branch[0]:
                return True
            else:
                stack.append(self._branches(*branch, dead_ends))
        trial.rewind(length)
        return False

    def _items(self, bundles: Sequence[Sequence[int]]) -> list[_Item]:
        """Those with the fewest places first, and of those the largest."""
        trial, fit = self._trial, self._fit

        def difficulty(bundle: Sequence[int]) -> tuple[int, float, float]:
            cpu, memory = trial.workloads.size[bundle,].sum(axis=0)
            return int((fit.verdicts(bundle) == 0).sum()), -memory, -cpu

        return [
            _Item(bundle, fit.needs(bundle)[0], not trial.restricted[bundle,].any(), self._crosses_racks(bundle))
            for bundle in sorted(bundles, key=difficulty)
        ]

    def _crosses_racks(self, bundle: Sequence[int]) -> bool:
        return any(r.required and r.type == "Apart" and not r.by_node for r in self._trial.rules.touching(bundle))

    def _branches(self, items: list[_Item], deferred: int, dead_ends: set[bytes]) -> Iterator[tuple[list[_Item], int]]:
        """Apply each sensible step for the first item in turn, and yield what is left to place."""
        trial, (item, *rest) = self._trial, items
        room, is_open = self._fit.room(), self._fit.closed == 0
        needs = np.array([each.needs for each in items])
        fits = within(needs, room) & is_open
        usable = room[fits.any(axis=0)]
        if not fits.any(axis=1).all() or (needs[:, SUMMED].sum(axis=0) > usable[:, SUMMED].sum(axis=0)).any():
            return
        # Where only room matters, nodes with equal room are interchangeable, and so are the ways to get here.
        plain = all(each.plain for each in items)
        if plain:
            state = needs.tobytes() + b"".join(sorted(row.tobytes() for row in usable))
            if state in dead_ends:
                return
            dead_ends.add(state)
        tried = set()
        for node in self._targets.ranked(item.bundle, tightest=True).tolist():
            if not plain or (alike := room[node].tobytes()) not in tried:
                tried.add(alike if plain else b"")
                trial.apply(step := trial.step(item.bundle, node, self._goal))
                yield rest, 0
                trial.revert(step)
        if item.crosses_racks and deferred < len(rest) and any(each.crosses_racks for each in rest):
            yield [*rest, item], deferred + 1
