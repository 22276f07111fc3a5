"""The methods Exhaustive and Topsis, which are Proxmox's: the best single move, if the imbalance passes a threshold."""

from collections.abc import Collection

import numpy as np

from trimtab.model.arrays import TOLERANCE, Mask
from trimtab.model.moves import Bundles, Method, MoveScorer
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step


class ProxmoxMethod:
    def __init__(self, fit: Fit, method: Method) -> None:
        self._fit, self._state, self._method = fit, fit.state, method
        self.triggers = ["Imbalance"] * self._exceeded()

    def hot_nodes(self) -> Mask:
        state = self._state
        loads = (measures.proxmox_load(state) / state.nodes.capacity).mean(axis=1)
        hot: Mask = state.nodes.open & (loads > loads[state.nodes.open].mean() + TOLERANCE)
        return hot

    def worthwhile(self, proposals: list[Step]) -> bool:
        after = measures.imbalance(self._state)
        with self._state.without(proposals):
            return self._exceeded() and self._gains_enough(after)

    def even_out(self, due: Collection[str], budget: int, barred: Mask) -> None:
        """Apply one move, unless another is planned or under way, and none of the `barred` workloads."""
        state = self._state
        if state.steps or state.workloads.moving.any():
            return
        among, groups = np.flatnonzero(state.nodes.open), MigrationGroups(self._fit, state.nodes.steady)
        chosen = np.flatnonzero((groups.count <= budget) & (groups.total(barred) == 0))
        bundles = Bundles(
            source=np.searchsorted(among, groups.source[chosen]),
            load=groups.total(state.workloads.load)[chosen, :2],
            whole=groups.total(state.workloads.whole)[chosen],
            targets=lambda rows: (groups.targets(chosen[rows]) & state.nodes.steady)[:, among],
        )
        scorer = MoveScorer(measures.proxmox_load(state)[among], state.nodes.capacity[among], bundles)
        for move in scorer.best(self._method, limit=1):
            if self._gains_enough(move.imbalance):
                state.apply(groups.step(chosen[move.bundle], among[move.target]))

    def _exceeded(self) -> bool:
        state, policy = self._state, self._state.policy.rebalancing
        return (
            bool(policy.resources)
            and not state.policy.packs
            and measures.imbalance(state) > policy.threshold + TOLERANCE
        )

    def _gains_enough(self, after: float) -> bool:
        before, margin = measures.imbalance(self._state), self._state.policy.rebalancing.margin_percent / 100
        return before - after > TOLERANCE and before - after >= margin * before - TOLERANCE
