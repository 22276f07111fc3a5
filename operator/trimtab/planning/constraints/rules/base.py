"""What a type of rule has to say. By default a rule only limits its members to the `allowed` nodes."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from trimtab.model.arrays import MEMORY, NOWHERE, Floats, Ints, Mask
from trimtab.model.rules import RuleScope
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

    @staticmethod
    def allowed_nodes(scope: RuleScope) -> Mask:
        """(nodes,): where a member may be, wherever the others are."""
        return scope.labelled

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

    def most_barred(self, state: State, nodes: Ints, bundled: Mask) -> float:
        """Of these nodes, to any member and wherever the others go. The `bundled` workloads may move with others."""
        return np.inf if self.relates else int((~self.allowed[nodes]).sum())

    def quotas(self, state: State, workloads: Ints) -> Iterable[Quota]:
        """What `bars` says beyond `allowed`, for the solver."""
        return ()

    def impossible(self, state: State, bundles: Iterable[Group]) -> str | None:
        """Why no placement could satisfy it, as far as that shows without a search. `bundles` must share a node."""
        if len(self.members) and not self.reach(state)[0]:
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
