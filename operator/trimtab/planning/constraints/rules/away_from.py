"""Apart with awayFrom: no member shares a domain with a workload of awayFrom.

That binds both sides alike, so `members` has both here. A workload on both sides shares a domain with no other.
"""

from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from trimtab.model.arrays import NOWHERE, Floats, Ints, Mask, count_by_node
from trimtab.model.rules import RuleScope
from trimtab.planning.constraints.base import ALL, Among, Group, Quota
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.state.state import State
from trimtab.wording import counted, listed

N = TypeVar("N", int, Ints)

_SIDES = _OWN, _AWAY, _BOTH = range(3)  # selected only by spec.workloads, only by spec.awayFrom, or by both
_OPPONENTS = {_OWN: (_AWAY, _BOTH), _AWAY: (_OWN, _BOTH), _BOTH: (_OWN, _AWAY, _BOTH)}


def _pairs(own: N, away: N, both: N) -> N:
    """How many pairs must not share a domain, among so many of each side."""
    return own * away + both * (own + away) + both * (both - 1) // 2


class AwayFrom(Rule):
    relates = True

    def __init__(self, scope: RuleScope) -> None:
        super().__init__(scope)
        own, away = scope.members.tolist(), scope.away.tolist()
        self._side = dict.fromkeys(own, _OWN) | dict.fromkeys(away, _AWAY) | dict.fromkeys({*own} & {*away}, _BOTH)
        self.members = np.array(sorted(self._side), np.intp)

    def kind(self, member: int) -> Hashable:
        return self, self._side[member]

    def never(self, movers: Group, nodes: Among) -> Mask:
        """Only the rule's own members need a node with the topology label."""
        return ~self.allowed[nodes] & any(self._side[mover] != _AWAY for mover in movers)

    def violations(self, state: State) -> int:
        return sum(own + away + both - max(own, away, 1) for own, away, both in self._mixed(state).values())

    def violators(self, state: State) -> Ints:
        placed = self.placed(state)
        return placed[np.isin(self.domain[state.at[placed]], list(self._mixed(state)))]

    def to_blame(self, state: State, immobile: Mask) -> Ints:
        """One side may stay in each domain: one that cannot move, the more important, the larger, or awayFrom."""
        parties: dict[int, dict[tuple[int, int], list[int]]] = {}
        for workload in self.violators(state).tolist():
            side, here = self._side[workload], parties.setdefault(self.domain.item(state.at.item(workload)), {})
            here.setdefault((side, workload if side == _BOTH else 0), []).append(workload)

        def claim(party: list[int]) -> tuple[bool, int, int, bool]:
            importance = max(map(state.workloads.importance.item, party))
            return any(map(immobile.item, party)), importance, len(party), self._side[party[0]] == _AWAY

        leaving = (party for here in parties.values() for party in sorted(here.values(), key=claim)[:-1])
        return np.array(sorted(workload for party in leaving for workload in party), np.intp)

    def last_to_move(self, state: State, immobile: Mask) -> Container[int]:
        return set(self.violators(state).tolist()).difference(self.to_blame(state, immobile).tolist())

    def cost(self, state: State) -> int:
        """Pairs, so that each move of a repair gains, also when the larger side has to leave."""
        return sum(_pairs(*counts) for counts in self._mixed(state).values())

    def cost_change(self, state: State, movers: Group, nodes: Among = ALL) -> Ints:
        placed, leaving = [state.tally(part).placed for part in self._parts], dict[int, list[int]]()
        for mover in (mover for mover in movers if state.at[mover] != NOWHERE):
            leaving.setdefault(self.domain.item(state.at.item(mover)), []).append(mover)
        relief = 0
        for domain, gone in leaving.items():
            before = [counts.get(domain, 0) for counts in placed]
            relief += _pairs(*before) - _pairs(*map(int.__sub__, before, self._count(gone)))
        return self._conflicts(state, movers, nodes, passing=False) - relief

    def bars(self, state: State, movers: Group, nodes: Among = ALL) -> Mask:
        """A move within a domain adds nothing to it."""
        barred, homes = self._conflicts(state, movers, nodes) > 0, state.tally_of(self.scope, movers).placed
        for domain in (domain for domain, count in homes.items() if count == len(movers)):
            barred &= self.domain[nodes] != domain
        return barred | self.never(movers, nodes)

    def copies(self, state: State, movers: Group, nodes: Ints, copies: Floats, lot: int, slack: int) -> Floats:
        left = np.maximum(slack + 1 - self._conflicts(state, movers, nodes), 0)
        if self.interferes([*movers, *movers]):  # The copies have to keep away from each other too.
            return self.share_out(state, left, nodes, copies, lot)
        return np.where(left, copies, 0)

    def interferes(self, members: Group) -> bool:
        return _pairs(*self._count(members)) > 0

    def most_barred(self, state: State, nodes: Ints, bundled: Mask) -> Floats | float:
        if not self.by_node or bundled[self.members].any():
            return np.inf
        own, away, both = (len(part.members) for part in self._parts)
        return np.array([away + both, own + both, own + away + both - 1], float)[self._sides]

    def quotas(self, state: State, workloads: Ints) -> Iterator[Quota]:
        sides, size = np.array([self._side.get(w, -1) for w in workloads.tolist()]), len(self.domain)
        homes = np.append(self.domain, NOWHERE)[state.at[workloads]]

        def quota(amounts: Ints, most: Ints | int) -> Quota:
            taken = np.bincount(homes[homes != NOWHERE], amounts[homes != NOWHERE], size)
            return Quota(amounts.astype(float), most - taken.astype(float), self.domain, conserved=False)

        # No side enters a domain that has an opponent whose place is not in question.
        fixed = [
            self._present(state, side, np.arange(size), True) - count_by_node(homes[sides == side], size)
            for side in _SIDES
        ]
        for side in (side for side in _SIDES if (sides == side).any()):
            closed = np.any([fixed[other] for other in _OPPONENTS[side]], axis=0)
            yield quota((sides == side).astype(np.intp), len(workloads) * ~closed)
        # Among those in question, each of the smaller side takes up as much of a domain as all of its opponents.
        smaller = min(_OWN, _AWAY, key=lambda side: np.count_nonzero(sides == side))
        for row in np.flatnonzero(np.isin(sides, (smaller, _BOTH))).tolist():
            amounts = np.isin(sides, _OPPONENTS[sides.item(row)]).astype(np.intp)
            amounts[row] = 0
            if opponents := int(amounts.sum()):
                amounts[row] = opponents
                yield quota(amounts, opponents)

    def impossible(self, state: State, bundles: Iterable[Group]) -> str | None:
        (domains, _), (own, away, both) = self.reach(state), (len(part.members) for part in self._parts)
        needed = both + bool(own) + bool(away and self.allowed.all())
        if 0 < domains < needed:
            return f"it needs {counted(needed, 'node' if self.by_node else 'domain')}, but the pool has {domains}"
        if domains and (bundle := next(filter(self.interferes, bundles), None)):
            return f"a required Together rule keeps {listed(state.workloads.names[w] for w in bundle)} on one node"
        return super().impossible(state, bundles)

    @cached_property
    def _sides(self) -> Ints:
        """(members,)"""
        return np.array([self._side[member] for member in self.members.tolist()], np.intp)

    @cached_property
    def _parts(self) -> list[RuleScope]:
        """A scope for each side, so that the state keeps a tally of each."""
        return [replace(self.scope, members=self.members[self._sides == side]) for side in _SIDES]

    def _count(self, members: Group) -> list[int]:
        sides = [self._side[member] for member in members]
        return [sides.count(side) for side in _SIDES]

    def _mixed(self, state: State) -> dict[int, tuple[int, int, int]]:
        """The domains in which the rule is broken, with how many of each side are there."""
        own, away, both = (state.tally(part).placed for part in self._parts)
        counts = {d: (own.get(d, 0), away.get(d, 0), both.get(d, 0)) for d in own.keys() & away.keys() | both.keys()}
        return {domain: each for domain, each in counts.items() if sum(each) > 1}

    def _present(self, state: State, side: int, domains: Ints, passing: bool, without: Group = ()) -> Ints:
        """With `passing`, one that is still leaving a domain counts there too, so that moves cannot meet."""
        count, size = np.zeros(len(domains), np.intp), len(self.domain)
        left_out = state.tally_of(self.scope, (w for w in without if self._side[w] == side))
        for sign, tally in ((1, state.tally(self._parts[side])), (-1, left_out)):
            for counts in filter(None, (tally.placed, tally.passing if passing else None)):
                count += sign * counts.of(domains, size)
        return count

    def _conflicts(self, state: State, movers: Group, nodes: Among, passing: bool = True) -> Ints:
        """For each node: the pairs that the movers would be part of there."""
        arriving, domains = self._count(movers), self.domain[nodes]
        pairs = np.full(len(domains), _pairs(*arriving), np.intp)
        for side in _SIDES:
            if opponents := sum(arriving[other] for other in _OPPONENTS[side]):
                pairs += opponents * self._present(state, side, domains, passing, movers)
        return pairs
