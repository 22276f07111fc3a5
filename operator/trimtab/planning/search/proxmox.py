"""The methods Exhaustive and Topsis, which are Proxmox's: the best single move, if the imbalance passes a threshold."""

from collections.abc import Collection

import numpy as np

from trimtab.model.arrays import TOLERANCE, Ints, Mask
from trimtab.model.moves import Bundles, Method, MoveScorer
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.quality import NEARLY
from trimtab.planning.search.usable import usable_nodes
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step


class ProxmoxMethod:
    def __init__(self, fit: Fit, method: Method) -> None:
        self._fit, self._state, self._method, self._usable = fit, fit.state, method, usable_nodes(fit)
        self.triggers = ["Imbalance"] * self._exceeded()

    def confirmed(self, trigger: str) -> bool:
        return True

    def hot_nodes(self) -> Mask:
        state = self._state
        loads = (measures.proxmox_load(state) / state.nodes.capacity).mean(axis=1)
        hot: Mask = self._usable & (loads > loads[self._usable].mean() + TOLERANCE)
        return hot

    def worthwhile(self, proposals: list[Step]) -> bool:
        after = measures.imbalance(self._state, self._usable)
        with self._state.without(proposals):
            return self._exceeded() and self._gains_enough(after)

    def even_out(self, due: Collection[str], budget: int, barred: Mask) -> None:
        """Apply one move, unless another is planned or under way, and none of the `barred` workloads."""
        state = self._state
        if state.steps or state.workloads.moving.any():
            return
        groups, before = MigrationGroups(self._fit, state.nodes.steady), measures.imbalance(state, self._usable)
        allowed, enough, chosen = (groups.count <= budget) & (groups.total(barred) == 0), np.inf, list[Step]()
        # The best move, and then the best of the less important ones, for as long as that does the job too.
        while (best := self._best(groups, np.flatnonzero(allowed))) and self._gains_enough(after := best[2]):
            if not chosen:
                enough = max(before - NEARLY * (before - after), state.policy.rebalancing.threshold)
            if after > enough + TOLERANCE:
                break
            chosen = [groups.step(*best[:2])]
            allowed &= groups.importance < groups.importance[best[0]]
        state.apply(*chosen)

    def _best(self, groups: MigrationGroups, chosen: Ints) -> tuple[int, int, float] | None:
        """Of the moves of the `chosen` groups: its group, its target, and the imbalance after it."""
        if not len(chosen):
            return None
        state, among = self._state, np.flatnonzero(self._usable)
        bundles = Bundles(
            source=np.searchsorted(among, groups.source[chosen]),
            load=groups.total(state.workloads.load)[chosen, :2],
            whole=groups.total(state.workloads.whole)[chosen],
            targets=lambda rows: (groups.targets(chosen[rows]) & state.nodes.steady)[:, among],
        )
        scorer = MoveScorer(measures.proxmox_load(state)[among], state.nodes.capacity[among], bundles)
        moves = scorer.best(self._method, limit=1)
        return next(((chosen.item(move.bundle), among.item(move.target), move.imbalance) for move in moves), None)

    def _exceeded(self) -> bool:
        state, policy = self._state, self._state.policy.rebalancing
        return (
            bool(policy.resources)
            and not state.policy.packs
            and measures.imbalance(state, self._usable) > policy.threshold + TOLERANCE
        )

    def _gains_enough(self, after: float) -> bool:
        before, margin = (
            measures.imbalance(self._state, self._usable),
            self._state.policy.rebalancing.margin_percent / 100,
        )
        return before - after > TOLERANCE and before - after >= margin * before - TOLERANCE
