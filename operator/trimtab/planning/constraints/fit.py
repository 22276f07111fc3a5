"""Asking all constraints. Everything that needs to know whether a workload fits on a node asks here."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import NOWHERE, Floats, Ints, Mask
from trimtab.planning.constraints import CONSTRAINTS, ranks, remedy
from trimtab.planning.constraints.base import ALL, Among, Constraint, Group, Quota, Reasons
from trimtab.planning.constraints.limits import Limits, within
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.results import Rejections
from trimtab.planning.state.purpose import Purpose, Step
from trimtab.planning.state.state import State
from trimtab.wording import listed

_RESOURCES = ("cpu", "memory")
_BATCH = 8  # nodes that `first` asks a costly constraint about at once


def fit_for(state: State, purpose: Purpose) -> "Fit":
    """The same one for as long as somebody keeps it. If the state did, the cycle would keep whole snapshots alive."""
    fits = state.once(Fit, WeakValueDictionary[Purpose, Fit])
    return fits.get(purpose) or fits.setdefault(purpose, Fit(state, purpose))


class Fit:
    """The constraints for one purpose. They follow the state as it changes, and cost nothing until they are asked."""

    def __init__(self, state: State, purpose: Purpose) -> None:
        self.state, self.purpose, self.rules = state, purpose, rules_of(state)
        self._kinds: dict[int, Hashable] = {}
        self._restrictions: tuple[int, dict[Hashable, Reasons]] = (state.version, {})

    def changed(self, **changes: object) -> "Fit":
        return fit_for(self.state, replace(self.purpose, **changes))  # type: ignore[arg-type]

    @cached_property
    def splitting(self) -> "Fit":
        """For one part of a group's move."""
        return Fit(self.state, replace(self.purpose, splits_groups=True))

    @cached_property
    def constraints(self) -> list[Constraint]:
        return [constraint(self.state, self.purpose) for constraint in CONSTRAINTS]

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.state, [list(each.limits()) for each in self.constraints], starts=not self.purpose.is_move)

    @cached_property
    def closed(self) -> Reasons:
        """(nodes,): the answer for a workload that no constraint concerns, its amounts aside."""
        return _first(self._closed, len(self.state.nodes))

    @cached_property
    def _closed(self) -> list[Reasons | None]:
        return [constraint.closed() for constraint in self.constraints]

    @cached_property
    def _concerns(self) -> Ints:
        """(workloads,): a bit for each constraint that has to be asked about it."""
        bits = np.zeros(len(self.state.workloads), np.int32)
        for bit, constraint in enumerate(self.constraints):
            if (concerned := constraint.concerns()) is not False:
                np.bitwise_or(bits, 1 << bit, out=bits, where=concerned)
        return bits  # type: ignore[return-value]

    @cached_property
    def concerned(self) -> Mask:
        """(workloads,): for the others, `closed` and `limits` are the whole answer."""
        return self._concerns != 0

    def asked_about(self, workloads: Iterable[int]) -> list[Constraint]:
        bits = self._bits(workloads)
        return [constraint for bit, constraint in enumerate(self.constraints) if bits >> bit & 1] if bits else []

    def kind(self, workload: int) -> Hashable:
        """Workloads of one kind on one node get the same answers, their amounts aside."""
        if workload in self._kinds:
            return self._kinds[workload]
        kind: Hashable = tuple((id(each), each.kind(workload)) for each in self.asked_about([workload]))
        if not self.state.workloads.pending[workload]:  # Its placement may change it.
            self._kinds[workload] = kind
        return kind

    def blockers(self) -> Reasons:
        """(workloads,): why each cannot move at all."""
        return _first([constraint.blockers() for constraint in self.constraints], len(self.state.workloads))

    def reasons(self, group: Group, nodes: Among = ALL, costly: bool = True) -> Reasons:
        """For each of the nodes, the first reason not to take these workloads together."""
        reasons, limits = self.restrictions(group, nodes), self.limits
        short = limits.short(group, nodes)
        slow = [each for each in self.asked_about(group) if each.costly] if costly else []
        for constraint, columns in zip(self.constraints, limits.columns_of, strict=True):
            for column in filter(short.__contains__, columns):
                reasons[short[column] & (reasons == 0)] = limits.reasons[column]
            if constraint in slow and len(rows := np.flatnonzero(reasons == 0)):
                reasons[rows] = _first([constraint.reject(group, self._indices(nodes)[rows])], len(rows))
        return reasons

    def fitting(self, groups: Sequence[Group]) -> Mask:
        """(groups, nodes): where each would fit by itself."""
        fits = within(self.limits.needs_each(groups), self.limits.free())
        for row in np.flatnonzero(fits.any(axis=1)).tolist():
            costly = any(each.costly for each in self.asked_about(groups[row]))
            fits[row] &= (self.reasons if costly else self.restrictions)(groups[row]) == 0
        return fits

    def first(self, group: Group, nodes: Ints) -> int:
        """The first of these nodes that takes the group, or NOWHERE. Costly constraints are asked no further."""
        nodes = nodes[self.reasons(group, nodes, costly=False) == 0]
        for constraint in (each for each in self.asked_about(group) if each.costly):
            while len(nodes) and (rejected := constraint.reject(group, nodes[:_BATCH])) is not None and rejected[0]:
                nodes = np.append(nodes[:_BATCH][rejected == 0], nodes[_BATCH:])
        return NOWHERE if not len(nodes) else nodes.item(0)

    def restrictions(self, group: Group, nodes: Among = ALL) -> Reasons:
        """The reasons that do not depend on amounts, and are quick to find."""
        state, bits = self.state, self._bits(group)
        if not bits:
            return self._away(group, nodes, self.closed[nodes].copy())
        if len(group) > 1 or nodes is not ALL:
            return self._ask(group, nodes, bits)
        # Thousands of a large rule's members may be asked about in a row.
        if self._restrictions[0] != state.version:
            self._restrictions = state.version, {}
        known, key = self._restrictions[1], (self.kind(group[0]), state.at.item(group[0]), state.also_at.item(group[0]))
        if key not in known:
            known[key] = self._ask(group, nodes, bits)
        return known[key].copy()

    def possible(self, group: Group, nodes: Ints) -> Mask:
        """The nodes that might take the group if other workloads left them."""
        bits, needs = self._bits(group), self.limits.needs(group)
        possible = ((needs <= self.limits.free(nodes)) | self.limits.adds_up).all(axis=1)
        possible &= self._away(group, nodes, np.zeros(len(nodes), np.int8)) == 0
        for bit, (constraint, closed) in enumerate(zip(self.constraints, self._closed, strict=True)):
            rest = nodes[possible]
            reasons = constraint.reject_always(group, rest) if bits >> bit & 1 else _of(closed, rest)
            possible[possible] = True if reasons is None else reasons == 0
        return possible

    def quotas(self, workloads: Ints, nodes: Ints, certain: bool = False) -> list[Quota]:
        """With `certain`, only those that no move of other workloads can raise."""
        own = (quota for each in self.asked_about(workloads.tolist()) for quota in each.quotas(workloads, nodes))
        return [*self.limits.quotas(workloads, certain), *(quota for quota in own if quota.conserved or not certain)]

    def is_linear(self, movers: Group, bystanders: Group) -> bool:
        """Whether `possible` and `quotas` allow all that moves of these could reach, so that a "no" is certain."""
        return all(each.is_linear(movers, bystanders) for each in self.asked_about([*movers, *bystanders]))

    def most_rejected(self, nodes: Ints) -> Floats:
        """(workloads,): of these nodes, with those that other workloads may yet close to it. Amounts aside."""
        total = np.zeros(len(self._concerns))
        for bit, constraint in enumerate(self.constraints):
            if (concerned := self._concerns & 1 << bit != 0).any():
                np.add(total, constraint.most_rejected(nodes), out=total, where=concerned)
        return total

    def check(self, step: Step) -> Reason:
        """Why a step cannot be taken now, if it cannot."""
        by_target = defaultdict[int, list[int]](list)
        for workload, _, target in step.moves():
            by_target[target].append(workload)
        if len(by_target) == 1:
            return self._check(step.workloads, step.targets[0])
        # A group that moves to another rack is apart while it is checked node by node, so that is checked at the end.
        state, parts = self.state, self.splitting
        ties = {rule: rule.cost(state) for rule in self.rules.required.touching(step.workloads) if rule.ties}
        with state.savepoint():
            for target, group in by_target.items():
                if reason := parts._check(group, target):
                    return reason
                for workload in group:
                    state.arrive(workload, target)
            return Reason.RULE if any(rule.cost(state) > before for rule, before in ties.items()) else Reason.NONE

    def copies(
        self, group: Group, nodes: Ints, at_most: Floats | None = None, lot: int = 0
    ) -> tuple[Floats, list[tuple[Floats, str]]]:
        """How many copies of a group each node takes, such that all can be had together, and the bounds behind that.

        `at_most` is a set's own limit for each node, and `lot` how many it wants on a node if it wants any there.
        """
        times = self.limits.times(self.limits.needs(group), self.limits.free(nodes))
        bounds = [
            (times[:, n], limit.reason.word if limit.reason is Reason.SETTLING else _RESOURCES[limit.resource])
            for n, limit in enumerate(self.limits.all)
        ]
        copies = np.where(self.restrictions(group, nodes), 0, times.min(axis=1))
        # Rules come last, since they share out among a domain's nodes what the others leave.
        for constraint in [*sorted(self.asked_about(group), key=lambda each: not each.costly), None]:
            if at_most is not None and not (constraint and constraint.costly):
                bounds.append((at_most, "nodeLimit"))
                copies, at_most = np.minimum(copies, at_most), None
            for bound, cause in constraint.copies(group, nodes, copies, lot) if constraint else ():
                # Of an allocator and a limit that allow as many, the allocator says more.
                bounds.insert(0 if constraint and constraint.costly else len(bounds), (bound, cause))
                copies = np.minimum(copies, bound)
        return copies, bounds

    def rejections(self, group: Group, reasons: Reasons | None = None) -> Rejections:
        reasons, rank = self.reasons(group) if reasons is None else reasons, self.state.once(ranks, ranks)
        tally = np.bincount(reasons, minlength=len(Reason))
        found = sorted({Reason.of(each) for each in tally.nonzero()[0].tolist()} & rank.keys(), key=rank.__getitem__)
        rule_names = [
            name
            for constraint in self.asked_about(group)
            for reason in found
            if reason in constraint.remedies
            for name in constraint.rule_names(group, np.flatnonzero(reasons == reason))
        ]
        counts = sorted(((reason, tally.item(reason)) for reason in found), key=lambda entry: -entry[1])
        asked = len(reasons) - tally.item(Reason.SAME_NODE)
        nearest, is_move = found[-1] if found else Reason.NO_NODES, asked < len(reasons)
        result = Rejections(tuple(counts), asked, nearest, tuple(sorted(rule_names)), is_move)
        if tally[Reason.NONE]:
            return result
        needs = tuple((reason, self.shortage(group, reason, np.flatnonzero(reasons == reason))) for reason in found)
        names = map(self.state.nodes.names.__getitem__, np.flatnonzero(reasons == nearest).tolist())
        advice = remedy(nearest, self.purpose, nodes=listed(names, 3)) if found else "Add a node."
        return replace(result, needs=needs, remedy=advice)

    def shortage(self, group: Group, reason: Reason, nodes: Ints) -> str:
        return next(each for each in self.constraints if reason in each.remedies).shortage(group, reason, nodes)

    def _check(self, group: Group, node: int) -> Reason:
        only = slice(node, node + 1)
        # Rebuilding a plan asks thousands of times, nearly always about a move that plainly fits.
        plain = len(group) == 1 and not (
            self._concerns[group[0]] or self.closed[node] or self.state.at[group[0]] == node
        )
        if plain and not np.count_nonzero(self.limits.needs(group) > self.limits.free(only)):
            return Reason.NONE
        return Reason.of(self.reasons(group, only).item())

    def _ask(self, group: Group, nodes: Among, bits: int) -> Reasons:
        answers = [
            constraint.reject(group, nodes) if bits >> bit & 1 else _of(closed, nodes)
            for bit, (constraint, closed) in enumerate(zip(self.constraints, self._closed, strict=True))
            if (bits >> bit & 1 or closed is not None) and not constraint.costly
        ]
        return self._away(group, nodes, _first(answers, len(self.closed[nodes])))

    def _away(self, group: Group, nodes: Among, reasons: Reasons) -> Reasons:
        """A move needs another node."""
        for source in set(map(self.state.at.item, group)) - {NOWHERE} if self.purpose.is_move else ():
            reasons[source if nodes is ALL else self._indices(nodes) == source] = Reason.SAME_NODE
        return reasons

    def _bits(self, workloads: Iterable[int]) -> int:
        bits = 0
        for workload in workloads:
            bits |= self._concerns.item(workload)
        return bits

    def _indices(self, nodes: Among) -> Ints:
        return np.arange(*nodes.indices(len(self.closed))) if isinstance(nodes, slice) else nodes


def _of(reasons: Reasons | None, nodes: Among) -> Reasons | None:
    return None if reasons is None else reasons[nodes]


def _first(answers: list[Reasons | None], count: int) -> Reasons:
    reasons = np.zeros(count, np.int8)
    for answer in answers:
        if answer is not None:
            np.copyto(reasons, answer, where=reasons == 0)
    return reasons
