"""What a type of rule has to say. By default a rule only limits its members to the `allowed` nodes."""

from collections.abc import Container, Hashable, Iterable
from typing import ClassVar

import numpy as np

from trimtab.model.arrays import MEMORY, NOWHERE, Floats, Ints, Mask, count_by_node
from trimtab.model.rules import RuleScope, rule_title
from trimtab.planning.constraints.base import ALL, Among, Group, Quota
from trimtab.planning.state.state import State


class Rule:
    """Moves under way count as done. `movers` are members that would all go to one node."""

    relates: ClassVar[bool] = False  # Where a member may be depends on where the others are.
    ties: ClassVar[bool] = False  # The members move as one group.

    def __init__(self, scope: RuleScope) -> None:
        self.scope, self.name, self.members, self.domain = scope, scope.name, scope.members, scope.domain
        self.required, self.by_node = scope.spec.enforcement == "Required", not scope.spec.topology_key
        self.allowed = self.allowed_nodes(scope)

    @property
    def title(self) -> str:
        return rule_title(self.name, self.scope.spec, self.scope.value)

    @staticmethod
    def allowed_nodes(scope: RuleScope) -> Mask:
        """(nodes,): where a member may be, wherever the others are."""
        return scope.labelled

    def kind(self, member: int) -> Hashable:
        """Members of one kind get the same answers."""
        return self

    def never(self, movers: Group, nodes: Among) -> Mask:
        """Where these members may not go, wherever the others are."""
        return ~self.allowed[nodes]

    def violations(self, state: State) -> int:
        """The fewest members that would have to move."""
        return sum(count for node, count in state.tally(self.scope).placed.items() if not self.allowed[node])

    def violators(self, state: State) -> Ints:
        """The members whose move could lower the violations."""
        placed = self.placed(state)
        return placed[~self.allowed[state.at[placed]]]

    def to_blame(self, state: State, immobile: Mask) -> Ints:
        """The violators to report, as many as there are violations."""
        return self.violators(state)

    def last_to_move(self, state: State, immobile: Mask) -> Container[int]:
        """The violators whose move would make a repair longer."""
        return ()

    def cost(self, state: State) -> int:
        """What repairs lower."""
        return self.violations(state)

    def cost_change(self, state: State, movers: Group, nodes: Among = ALL) -> Ints:
        """How the cost changes if these members go to each of the nodes."""
        astray = sum(node != NOWHERE and not self.allowed[node] for node in map(state.at.item, movers))
        return len(movers) * ~self.allowed[nodes] - astray

    def bars(self, state: State, movers: Group, nodes: Among = ALL) -> Mask:
        """Where these members may not go, if the rule is required."""
        return ~self.allowed[nodes]

    def copies(self, state: State, movers: Group, nodes: Ints, copies: Floats, lot: int, slack: int) -> Floats:
        """`copies`, cut down so that all of them together satisfy the rule, or break it by no more than `slack`."""
        return copies

    def share_out(self, state: State, left: Ints, nodes: Ints, copies: Floats, lot: int) -> Floats:
        """The copies that each node's domain has `left`, shared among its nodes as evenly as they allow, or in lots."""
        if self.by_node:
            return np.minimum(copies, np.minimum(left, lot) if lot else left)
        domains, allowed = self.domain[nodes], np.zeros_like(copies)
        remaining, waiting = dict(zip(domains.tolist(), left.tolist(), strict=True)), np.bincount(domains, copies > 0)
        here = count_by_node(state.at[self.members], len(self.domain))[nodes]
        for row in (np.lexsort((-copies, -here)) if lot else np.argsort(copies, kind="stable")).tolist():
            if copies[row]:
                domain = domains.item(row)
                allowed[row] = min(copies[row], remaining[domain], lot or remaining[domain] // waiting[domain])
                remaining[domain] -= allowed[row]
                waiting[domain] -= 1
        return allowed

    def interferes(self, members: Group) -> bool:
        """Whether placing one of these can cost another more than one of its `copies`."""
        return False

    def most_barred(self, state: State, nodes: Ints, bundled: Mask) -> Floats | float:
        """Of these nodes, to any member and wherever the others go. The `bundled` workloads may move with others."""
        return np.inf if self.relates else int((~self.allowed[nodes]).sum())

    def quotas(self, state: State, workloads: Ints) -> Iterable[Quota]:
        """What `bars` says beyond `allowed`, for the solver."""
        return ()

    def impossible(self, state: State, bundles: Iterable[Group]) -> str | None:
        """Why no placement could satisfy it, as far as that shows without a search. `bundles` must share a node."""
        if len(self.scope.members) and not self.reach(state)[0]:
            return "it allows none of the pool's nodes" if self.by_node else "no node has the label of its topologyKey"
        return None

    def placed(self, state: State) -> Ints:
        return self.members[state.at[self.members] != NOWHERE]

    def reach(self, state: State) -> tuple[int, float]:
        """In how many domains its members may be, and the most memory of a node there."""

        def measure() -> tuple[int, float]:
            usable = self.allowed & (state.nodes.valid | state.nodes.offline)
            return len(np.unique(self.domain[usable])), float(state.nodes.allocatable[usable, MEMORY].max(initial=0))

        return state.once(("reach", id(self.allowed)), measure)  # Rules of one topologyKey share that array.
