"""Apart: no domain has more than maxPerDomain members."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.constraints.base import ALL, Among, Group, Quota
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.state.state import State
from trimtab.wording import counted, listed

N = TypeVar("N", int, Ints)


class Apart(Rule):
    relates = True

    @property
    def most(self) -> int:
        return self.scope.spec.max_per_domain

    def violations(self, state: State) -> int:
        most = self.most
        return sum([count - most for count in state.tally(self.scope).placed.values() if count > most])

    def violators(self, state: State) -> Ints:
        placed = self.placed(state)
        return placed[state.tally(self.scope).placed.of(self.domain[state.at[placed]], len(self.domain)) > self.most]

    def to_blame(self, state: State, immobile: Mask) -> Ints:
        """As many as it allows may stay in each domain: first those that cannot move anyway."""
        violators = self.violators(state)
        violators = violators[np.lexsort((~immobile[violators], self.domain[state.at[violators]]))]
        domains = self.domain[state.at[violators]]
        return np.sort(violators[np.arange(len(domains)) - np.searchsorted(domains, domains) >= self.most])

    def cost(self, state: State) -> int:
        """It grows with crowding, so that too many members still spread evenly."""
        most = self.most
        return sum([self._crowding(count) for count in state.tally(self.scope).placed.values() if count > most])

    def cost_change(self, state: State, movers: Group, nodes: Among = ALL) -> Ints:
        placed, own, domains = (
            state.tally(self.scope).placed,
            state.tally_of(self.scope, movers).placed,
            self.domain[nodes],
        )
        others = placed.of(domains, len(self.domain)) - own.of(domains, len(self.domain))
        relief = sum(self._crowding(placed[d]) - self._crowding(placed[d] - count) for d, count in own.items())
        return self._crowding(others + len(movers)) - self._crowding(others) - relief

    def bars(self, state: State, movers: Group, nodes: Among = ALL) -> Mask:
        """A move within a domain adds nothing to it."""
        own, domains = state.tally_of(self.scope, movers), self.domain[nodes]
        free = self._free(state, domains)
        for counts in filter(None, (own.placed, own.passing)):
            free += counts.of(domains, len(self.domain))
        full = free < len(movers)
        for domain in (domain for domain, count in own.placed.items() if count == len(movers)):
            full &= domains != domain
        return full | ~self.allowed[nodes]

    def copies(self, state: State, movers: Group, nodes: Ints, copies: Floats, lot: int, slack: int) -> Floats:
        left = np.maximum(self._free(state, self.domain[nodes]) + slack, 0) // len(movers)
        return self.share_out(state, left, nodes, copies, lot)

    def most_barred(self, state: State, nodes: Ints, bundled: Mask) -> float:
        return (
            (len(self.members) - 1) // self.most
            if self.by_node and not any(map(bundled.item, self.members))
            else np.inf
        )

    def quotas(self, state: State, workloads: Ints) -> Iterable[Quota]:
        free = self._free(state, np.arange(len(self.domain)))
        return [Quota(np.isin(workloads, self.members).astype(float), free.astype(float), self.domain)]

    def impossible(self, state: State, bundles: Iterable[Group]) -> str | None:
        domains, _ = self.reach(state)
        if domains and len(self.members) > domains * self.most:
            places = counted(domains, "node" if self.by_node else "domain")
            return f"it has {len(self.members)} members, but only {places} with at most {self.most} in each"
        if domains and (bundle := next((b for b in bundles if len(b) > self.most), None)):
            return f"a required Together rule keeps {listed(state.workloads.names[w] for w in bundle)} on one node"
        return super().impossible(state, bundles)

    def _free(self, state: State, domains: Ints) -> Ints:
        """A member that is still leaving a domain counts there too, so that moves that run at once cannot meet."""
        tally, size = state.tally(self.scope), len(self.domain)
        free = self.most - tally.placed.of(domains, size)
        return free - tally.passing.of(domains, size) if tally.passing else free

    def _crowding(self, counts: N) -> N:
        """With one member for each domain, this is the number of pairs that share one."""
        over = (counts - self.most) * (counts > self.most)
        return over * (over + 1) // 2
