"""Together: all members are in one domain."""

from collections.abc import Iterable

import numpy as np

from trimtab.model.arrays import MEMORY, Floats, Ints, Mask
from trimtab.planning.constraints.base import ALL, Among, Group
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.state.state import State


class Together(Rule):
    relates = ties = True

    def violations(self, state: State) -> int:
        counts = state.tally(self.scope).placed.values()
        return sum(counts) - max(counts, default=0)

    def violators(self, state: State) -> Ints:
        """Those outside its largest part."""
        placed, counts = self.placed(state), state.tally(self.scope).placed
        return placed[self.domain[state.at[placed]] != max(sorted(counts), key=counts.__getitem__, default=0)]

    def cost_change(self, state: State, movers: Group, nodes: Among = ALL) -> Ints:
        return self._after(state, movers, nodes)[0]

    def bars(self, state: State, movers: Group, nodes: Among = ALL) -> Mask:
        """A group that is split already does not pin its members, but must not split further."""
        cost_change, parts = self._after(state, movers, nodes)
        return (parts > max(len(state.tally(self.scope).placed), 1)) | (cost_change > 0) | ~self.allowed[nodes]

    def copies(self, state: State, movers: Group, nodes: Ints, copies: Floats, lot: int, slack: int) -> Floats:
        """All go to one domain: the one with most members, or else the one that takes most."""
        placed, size = state.tally(self.scope).placed, len(self.domain)
        if len(movers) == len(self.members) > 1 or not copies.any():  # Then there is no other member to join.
            return copies
        takes = np.bincount(self.domain[nodes], copies, size)
        best = np.lexsort((-takes, -placed.of(np.arange(size), size) * (takes > 0)))[0]
        return np.where(self.domain[nodes] == best, copies, 0)

    def most_barred(self, state: State, nodes: Ints, bundled: Mask) -> float:
        return 0 if self.by_node and not self.violations(state) else np.inf

    def impossible(self, state: State, bundles: Iterable[Group]) -> str | None:
        if why := super().impossible(state, bundles):
            return why
        if self.by_node and len(self.members) > 1:
            most = self.reach(state)[1] * state.policy.overcommit.memory_percent / 100
            if state.workloads.booking[self.members, MEMORY].sum() > most:
                return "its members together need more memory than any node has"
        return None

    def _after(self, state: State, movers: Group, nodes: Among) -> tuple[Ints, Ints]:
        """For each node that the movers could go to: the change in cost, and in how many domains the group is then."""
        placed, own, domains = (
            state.tally(self.scope).placed,
            state.tally_of(self.scope, movers).placed,
            self.domain[nodes],
        )
        staying = [left for domain, count in placed.items() if (left := count - own.get(domain, 0))]
        others = placed.of(domains, len(self.domain)) - own.of(domains, len(self.domain))
        after = sum(staying) + len(movers) - np.maximum(max(staying, default=0), others + len(movers))
        return after - self.violations(state), len(staying) + (others == 0)
