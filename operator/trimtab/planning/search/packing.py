"""Finding another node for every one of some bundles: greedily if that works, and otherwise with the solver."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from trimtab.model.arrays import MEMORY, Mask
from trimtab.planning.constraints.base import Group
from trimtab.planning.search.gathering import Gathering
from trimtab.planning.search.greedy import best_first, first_fit
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.search.priorities import moved_by, priorities
from trimtab.planning.search.rearranging import MOST_MOVERS, Rearranger
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import Savepoint

_MOST_SINGLES, _MOST_GROUPS = 12, 4  # that one plan runs the solver for by themselves
_MOST_SPLITS = 3  # by priority, one within another. Each packs anew, and there may be thousands of priorities.


def pack(
    targets: Targets, bundles: Sequence[Group], others: bool = False, balancing_limits: bool = True
) -> list[Group]:
    """Apply a step for as many bundles as possible, and return the rest. With `others`, other workloads may move too.

    With `balancing_limits`, it first tries to keep to those. If not all fit, those of higher priority go first.
    """
    return _by_priority(targets, bundles, partial(_pack, targets, others=others, balancing_limits=balancing_limits))


def _by_priority(
    targets: Targets,
    bundles: Sequence[Group],
    pack_all: Callable[[Sequence[Group]], list[Group]],
    splits: int = _MOST_SPLITS,
) -> list[Group]:
    """One packing of all is best, unless a bundle that it leaves out might fit without those of lower priority."""
    state, nodes, before = targets.state, np.flatnonzero(targets.among), targets.state.at.copy()

    def priority(bundle: Group) -> int:
        return priorities(state, bundle)[0]

    def staying() -> list[Group]:
        return [bundle for bundle in bundles if state.at[bundle[0]] == before[bundle[0]]]

    with state.savepoint() as plan:
        left = pack_all(bundles)
        lowest = min((priority(b) for b in bundles if left and state.at[b[0]] != before[b[0]]), default=np.inf)
        outranking = sorted((bundle for bundle in left if priority(bundle) > lowest), key=priority, reverse=True)
        if first := next((bundle for bundle in outranking if targets.fit.possible(bundle, nodes).any()), None):
            together = plan.rollback()
            for higher in (True, False):
                part = [bundle for bundle in staying() if (priority(bundle) >= priority(first)) == higher]
                _by_priority(targets, part, pack_all, splits - 1) if splits else _greedily(targets, part)
            if priorities(state, chain(*staying())) >= priorities(state, chain(*left)):
                plan.replace(together)
        plan.commit()
    return staying()


def _pack(targets: Targets, bundles: Sequence[Group], others: bool, balancing_limits: bool) -> list[Group]:
    if not bundles:
        return []
    with targets.state.savepoint() as plan:
        packer = _Packer(targets, bundles, others, plan)
        viable, nodes = _hardest_first(targets, bundles)
        attempts = [Targets(targets.fit, targets.among, balancing_limits=True)] * balancing_limits + [targets]
        if not any(packer.place_all(attempt, viable, nodes) for attempt in attempts):
            _greedily(targets, viable)
        if _greedily(targets, packer.left()):
            packer.rearrange()
            packer.move_groups()
        plan.commit()
        return packer.left()


def _greedily(targets: Targets, bundles: Sequence[Group]) -> list[Group]:
    """For when they may not all fit: in their order, but higher priorities first."""
    return best_first(targets, sorted(bundles, key=lambda b: -priorities(targets.state, b)[0]), targets.ranked)


def _hardest_first(targets: Targets, bundles: Sequence[Group]) -> tuple[list[Group], Mask]:
    """Those that some node takes now, and these nodes. First come those with the fewest, and of those the largest."""
    fits, size = targets.fit.fitting(bundles) & targets.among, targets.state.workloads.size
    starts = np.cumsum([0, *map(len, bundles)])[:-1]
    (cpu, memory), places = np.add.reduceat(size[np.concatenate(bundles)], starts).T, fits.sum(axis=1)
    order = np.lexsort((-cpu, -memory, places)).tolist()
    return [bundles[row] for row in order if places[row]], np.logical_or.reduce(fits)


class _Packer:
    def __init__(self, targets: Targets, bundles: Sequence[Group], others: bool, plan: Savepoint) -> None:
        self._targets, self._state, self._others, self._plan = targets, targets.state, others, plan
        self._bundles, self._before = bundles, targets.state.at.copy()
        self._own: Mask = np.zeros(len(self._before), bool)
        self._own[[workload for bundle in bundles for workload in bundle]] = True

    def left(self) -> list[Group]:
        return [bundle for bundle in self._bundles if self._state.at[bundle[0]] == self._before[bundle[0]]]

    def place_all(self, targets: Targets, bundles: list[Group], nodes: Mask) -> bool:
        """All or none, and with no other workload's move."""
        fit, state = targets.fit, self._state
        if not bundles or not fit.limits.could_fit(fit.limits.needs_each(bundles), nodes):
            return not bundles
        if targets.balancing_limits and len(ordered := _hardest_first(targets, bundles)[0]) < len(bundles):
            return False
        if not best_first(targets, ordered if targets.balancing_limits else bundles, targets.ranked):
            return True
        self._plan.rollback()
        usable = nodes & ~np.any([targets.failures(bundle) for bundle in bundles], axis=0)
        usable[state.at[self._own]] = False
        steps = [targets.step(*each) for each in first_fit(fit, bundles, np.flatnonzero(usable)) or ()]
        if not steps and targets.balancing_limits and len(bundles) <= MOST_MOVERS:
            steps = Rearranger(targets, others=False).move(bundles)
        state.apply(*steps)
        return bool(steps)

    def rearrange(self) -> None:
        """Solve for all that are left, or else for as many as fit as the pool is, and then for a few one by one."""
        targets, nodes = self._targets, np.flatnonzero(self._targets.among)
        priority = self._state.workloads.priority
        left = sorted(self.left(), key=lambda bundle: -priority[bundle,].max())
        possible = (bundle for bundle in left if targets.fit.possible(bundle, nodes).any())
        rearranger, left = Rearranger(targets, self._others), list(islice(possible, MOST_MOVERS // 2))
        if not left or self._redo(rearranger, left, deep=True):
            return
        if len(left) == 1 and priority[left[0],].max() <= priority[self._own].min():
            return
        if self._plan.steps:
            self._redo(Rearranger(targets, others=False), left, partly=True)
        memory = self._state.workloads.size[:, MEMORY]
        for bundle in sorted(left, key=lambda b: (-priority[b,].max(), memory[b,].sum()))[:_MOST_SINGLES]:
            if self._state.at[bundle[0]] == self._before[bundle[0]]:
                self._redo(rearranger, [bundle])

    def move_groups(self) -> None:
        """Take a bundle's whole group to another rack, in place of the moves that its members have so far."""
        state, ties = self._state, self._targets.fit.rules.ties
        racks = (rule for rule in ties.touching(w for bundle in self.left() for w in bundle) if not rule.by_node)
        for rule in islice(racks, _MOST_GROUPS):
            group = set(ties.group(rule.members.item(0)))
            with state.savepoint():
                state.revert(*(replaced := [step for step in self._plan.steps if group.intersection(step.workloads)]))
                fixed = self._targets.fit.blockers() != 0 if self._others else ~self._own
                gathering = Gathering(self._targets, rule, fixed, self._own & (state.at == self._before))
                steps = [*islice(gathering.greedily(), 1)] or gathering.solved(Rearranger(self._targets, self._others))
            self._exchange(replaced, steps)

    def _redo(self, rearranger: Rearranger, left: list[Group], deep: bool = False, partly: bool = False) -> bool:
        """Solve for these bundles, and anew for those that were sent to the same few nodes."""
        nodes, known = rearranger.nodes_for(left, redone=self._own), set(map(tuple, self._bundles))
        replaced = [step for step in self._plan.steps if step.targets[0] in nodes and step.workloads in known]
        replaced = replaced[: MOST_MOVERS - len(left)]
        with self._state.savepoint():
            self._state.revert(*replaced)
            steps = rearranger.move([*left, *(step.workloads for step in replaced)], nodes, deep=deep, partly=partly)
        return self._exchange(replaced, steps)

    def _exchange(self, old: list[Step], new: list[Step]) -> bool:
        """Have the new steps in place of the old, if more or higher ones then move, and no step counted on the old."""
        before, after = (priorities(self._state, filter(self._own.item, moved_by(steps))) for steps in (old, new))
        if after <= before:
            return False
        steps = self._plan.rollback()
        wanted = [*(step for step in steps if step not in old), *new]
        safe = len(ordered := in_safe_order(self._state, wanted)) == len(wanted)
        self._state.apply(*(ordered if safe else steps))
        return safe
