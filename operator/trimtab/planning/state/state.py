"""A pool's totals and each workload's place, as placements and moves would leave them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np

from trimtab.api.allocation import Allocation
from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import CPU, MEMORY, NOWHERE, Floats, Ints, Mask, count_by_node, sum_by_node
from trimtab.model.records import pair
from trimtab.model.rules import RuleScope
from trimtab.model.snapshot import Snapshot
from trimtab.model.totals import Column, Totals
from trimtab.planning.state.allocations import Allocations
from trimtab.planning.state.journal import Journal
from trimtab.planning.state.purpose import Purpose, Step, moves_of
from trimtab.planning.state.tally import Tally

T = TypeVar("T")
G = TypeVar("G", bound=Sequence[int])

_CPU_LOADS = [Column.CAUTIOUS_CPU, Column.EXPECTED_CPU, Column.TREND_CPU]
_FOR_FIT = np.arange(len(Column)) < Column.EXPECTED_CPU  # The other columns are for balance.


class State:
    def __init__(self, snapshot: Snapshot, policy: PolicySpec, now: float, presume: bool = True) -> None:
        """With `presume`, a workload that runs without an allocation counts for what it asks for."""
        nodes, workloads = snapshot.nodes, snapshot.workloads
        self.snapshot, self.nodes, self.workloads, self.policy, self.now = snapshot, nodes, workloads, policy, now
        self.totals = Totals.of(
            np.column_stack([nodes.booked, nodes.shared_cpu, nodes.cautious, nodes.expected, nodes.trend])
        )
        self.parts = Totals.of(workloads.parts)  # each workload's part in its node's totals
        self.starting = count_by_node(workloads.node[workloads.starting & workloads.running], len(nodes))
        self.at = workloads.destination
        self.also_at = np.where(workloads.moving, workloads.node, NOWHERE)  # a node that it counts on as well
        self.origin = workloads.node.copy()  # where it runs, or was placed
        self.steps: list[Step] = []
        self.reservations: list[tuple[int, int]] = []
        # A workload moves at most once in a plan, and not while it has a move of another origin.
        self.claimed = workloads.moving.copy()
        for migration in snapshot.migrations:
            if not migration.planned and migration.spec.workload in workloads.index:
                self.claimed[workloads.index[migration.spec.workload]] = True
        self.set_aside = np.zeros(len(workloads), bool)  # for one turn of balancing: see goals/approvals.py
        self.version = 0  # rises whenever a workload's place changes
        self._journal, self._capacity = Journal(), nodes.capacity[:, [0, 1, 0]]
        self._kept: dict[Hashable, Any] = {}
        self._tallies_of: dict[int, list[Tally]] = {}
        self.allocations = Allocations(snapshot, policy, self.totals, self._journal, presume)

    def savepoint(self) -> "Savepoint":
        """For `with`. Every change made inside is undone at its end, unless it is committed."""
        return Savepoint(self, self._journal)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """For what is costly to make, and is valid for the state's whole life."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def step(self, workloads: Sequence[int], target: int, purpose: Purpose) -> Step:
        return Step(tuple(workloads), tuple(map(self.at.item, workloads)), (target,) * len(workloads), purpose)

    def apply(self, *steps: Step) -> None:
        for step in steps:
            for workload, source, target in step.moves():
                self._transfer(workload, source, target, True)
            self.steps.append(step)

    def revert(self, *steps: Step) -> None:
        """Take back any steps. Totals are exact, so the order does not matter."""
        for step in steps:
            for workload, source, target in step.moves():
                self._transfer(workload, target, source, False)
            self.steps.remove(step)

    @contextmanager
    def without(self, steps: Sequence[Step]) -> Iterator[None]:
        with self.savepoint():
            self.revert(*steps)
            yield

    def place(self, workload: int, node: int, allocation: Allocation | None = None) -> None:
        """Start a workload that has no node."""
        self.arrive(workload, node, allocation)
        self.allocations.confirm(workload, node)
        self._set(self.origin, workload, node)

    def arrive(self, workload: int, node: int, allocation: Allocation | None = None) -> None:
        """Begin a move: count a workload on a node, and still on the one that it is on."""
        self._count(workload, node, 1, allocation)
        self._locate(workload, node, self.at.item(workload))

    def leave(self, workload: int, node: int) -> None:
        """Stop counting a workload on one of its nodes."""
        self._count(workload, node, -1)
        at, also_at = self.at.item(workload), self.also_at.item(workload)
        self._locate(workload, at if also_at == node else also_at, NOWHERE)

    def take_off(self, workload: int) -> None:
        for places in (self.also_at, self.at):
            self.leave(workload, places.item(workload))

    def reserve(self, workload: int, node: int, allocate: bool = True) -> None:
        """Keep a place for a workload that is elsewhere. It counts there for every constraint, but not for balance."""
        self._add(node, self.parts.table[workload] * _FOR_FIT, 1)
        if allocate and self.workloads.allocating[workload]:
            self.allocations.arrive(workload, node)
        if self.also_at[workload] == NOWHERE:
            self._locate(workload, self.at.item(workload), node)
        self.reservations.append((workload, node))
        self._journal.note(self.reservations.pop)

    def book_as_recorded(self, workload: int, record: Allocation) -> None:
        """Count a workload, which is counted on that node already, at no less than the size of an earlier record."""
        node, books = self.nodes.index.get(record.node_name), self.workloads.running[workload]
        if node is None or not record.resources or record.slice or not (books or self.policy.overcommit.count_stopped):
            return
        recorded = Totals.of(np.zeros((1, len(Column))))
        recorded.booked[0] = pair(record.resources.cpu, record.resources.memory)
        recorded.shared_cpu[0] = 0 if record.cpus else recorded.booked[0, CPU]
        self._add(node, np.maximum(recorded.table[0] - self.parts.table[workload], 0), 1)

    @contextmanager
    def anticipating(self) -> Iterator[None]:
        """Count moves under way as done. Other changes last.

        This is how a proposal is checked, since it can wait for them. What takes capacity now must not count on them.
        """
        workloads, credit = self.workloads, Totals.of(np.zeros_like(self.totals.table))
        leaving = np.flatnonzero(workloads.moving)
        sources = workloads.node[leaving]
        credit.table[:] = sum_by_node(sources, self.parts.table[leaving] * _FOR_FIT, len(self.nodes))
        credit.cautious[:] = sum_by_node(sources, workloads.load[leaving], len(self.nodes))

        def count(sign: int) -> None:
            self._add(slice(None), credit.table, sign)
            for workload, source in zip(leaving.tolist(), sources.tolist(), strict=True):
                self._locate(workload, self.at.item(workload), source if sign > 0 else NOWHERE)
                if workloads.allocating[workload] and source != NOWHERE:
                    (self.allocations.arrive if sign > 0 else self.allocations.leave)(workload, source)

        count(-1)
        try:
            yield
        finally:
            count(1)

    @contextmanager
    def still_on_sources(self, steps: Sequence[Step]) -> Iterator[None]:
        """Count the workloads of some applied steps on both their nodes, allocations aside. Other changes last."""

        def count(sign: int) -> None:
            for workload, source, target in moves_of(steps):
                self._add(source, self.parts.table[workload], sign)
                self._locate(workload, target, source if sign > 0 else NOWHERE)

        count(1)
        try:
            yield
        finally:
            count(-1)

    def tally(self, scope: RuleScope) -> Tally:
        """It follows the state from now on."""
        if (tally := self._kept.get(scope)) is None:
            tally = self._kept[scope] = self.tally_of(scope, members := scope.members.tolist())
            for member in members:
                self._tallies_of.setdefault(member, []).append(tally)
        return tally

    def tally_of(self, scope: RuleScope, members: Iterable[int]) -> Tally:
        return Tally(scope.domain, [(self.at.item(member), self.also_at.item(member)) for member in members])

    def on(self, nodes: Mask) -> Mask:
        """(workloads,): those that are on these nodes, or on their way there."""
        return np.append(nodes, False)[self.at]

    def largest_first(self, bundles: Iterable[G]) -> list[G]:
        """By their memory sizes."""
        return sorted(bundles, key=lambda bundle: -self.workloads.size[bundle, MEMORY].sum())

    def given_out(self, nodes: Ints | slice | int = slice(None)) -> Floats:
        """The CPU and memory that are taken on these nodes: the workloads' bookings, and the slices."""
        return self.totals.booked[nodes] + self.allocations.sliced[nodes]

    def utilisation(self) -> Floats:
        """(nodes, 3): CPU, memory and measured CPU, as fractions of capacity."""
        return np.maximum(self.totals.trend, 0) / self._capacity

    def _transfer(self, workload: int, source: int, target: int, claimed: bool) -> None:
        self._count(workload, source, -1)
        self._count(workload, target, 1)
        self._locate(workload, target, NOWHERE)
        self._set(self.claimed, workload, claimed)

    def _count(self, workload: int, node: int, sign: int, allocation: Allocation | None = None) -> None:
        if node == NOWHERE:
            return
        workloads, part = self.workloads, self.parts.table[workload]
        if workloads.whole[workload]:
            part = part.copy()
            part[_CPU_LOADS] += self.nodes.capacity[node, CPU]
        if workloads.doubt[workload] and node == workloads.node[workload]:
            part = part.copy()
            part[Column.CAUTIOUS_MEMORY] -= workloads.doubt[workload]
        self._add(node, part, sign)
        if workloads.starting[workload] and workloads.running[workload]:
            self._set(self.starting, node, self.starting[node] + sign)
        if workloads.allocating[workload]:
            self.allocations.arrive(workload, node, allocation) if sign > 0 else self.allocations.leave(workload, node)

    # Every change goes through one of these three, or through `allocations`.

    def _add(self, nodes: int | slice, amounts: Floats, sign: int) -> None:
        totals = self.totals.table[nodes]
        (np.add if sign > 0 else np.subtract)(totals, amounts, out=totals)
        self._journal.note(self._add, nodes, amounts, -sign)

    def _set(self, array: Ints | Mask, index: int, value: int) -> None:
        self._journal.note(array.__setitem__, index, array.item(index))
        array[index] = value

    def _locate(self, workload: int, at: int, also_at: int) -> None:
        before = self.at.item(workload), self.also_at.item(workload)
        for tally in self._tallies_of.get(workload, ()):
            tally.add(*before, -1)
            tally.add(at, also_at, 1)
        self.at[workload], self.also_at[workload] = at, also_at
        self.version += 1
        self._journal.note(self._locate, workload, *before)


class Savepoint:
    def __init__(self, state: State, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._length, self._steps, self._committed = len(journal.entries), state.steps.copy(), False

    def __enter__(self) -> Self:
        self._journal.savepoints += 1
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error or not self._committed:
            self.rollback()
        self._journal.savepoints -= 1
        if not self._journal.savepoints:
            self._journal.entries.clear()

    @property
    def steps(self) -> list[Step]:
        """Those that were applied since."""
        return self._state.steps[len(self._steps) :]

    def commit(self) -> None:
        """Keep what there is when the savepoint ends."""
        self._committed = True

    def rollback(self) -> list[Step]:
        """Undo everything so far, and return the steps among it."""
        steps = self.steps
        self._journal.undo(self._length)
        self._state.steps[:] = self._steps
        return steps

    def replace(self, steps: Sequence[Step], reservations: Sequence[tuple[int, int]] = ()) -> None:
        """Have these steps in place of everything so far, and the state's reservations as they were with them."""
        self.rollback()
        self._state.apply(*steps)
        for workload, node in reservations[len(self._state.reservations) :]:
            self._state.reserve(workload, node)

    def rename(self, steps: Sequence[Step]) -> None:
        """Have the same moves, in the same order, with another purpose or rule."""
        self._state.steps[len(self._steps) :] = steps
