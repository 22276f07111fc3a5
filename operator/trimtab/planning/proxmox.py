"""Rebalancing as Proxmox does it: the best single move, if the imbalance passes a threshold."""

import numpy as np

from trimtab.model.arrays import TOLERANCE, Mask
from trimtab.model.moves import Bundles, Method, MoveScorer
from trimtab.planning import measures
from trimtab.planning.fit import Fit
from trimtab.planning.hold import HoldTimers
from trimtab.planning.trial import Step, Trial
from trimtab.planning.units import Units


class ProxmoxBalancer:
    def __init__(self, trial: Trial, timers: HoldTimers, method: Method) -> None:
        self._trial, self._method = trial, method
        self.triggered = self._exceeded()
        self.ripe = self.triggered and timers.ripe("Imbalance")

    def hot_nodes(self) -> Mask:
        trial = self._trial
        loads = (measures.proxmox_load(trial) / trial.nodes.capacity).mean(axis=1)
        hot: Mask = trial.nodes.open & (loads > loads[trial.nodes.open].mean() + TOLERANCE)
        return hot

    def worthwhile(self, steps: list[Step]) -> list[Step]:
        """Those of some standing proposals on the trial that still make sense."""
        after = measures.imbalance(self._trial)
        with self._trial.without(steps):
            return steps if self._exceeded() and self._gains_enough(after) else []

    def relieve(self, budget: int) -> None:
        """These methods know no overload."""

    def even_out(self, budget: int, barred: Mask) -> None:
        """Apply one move, unless another is planned or under way, and none of the `barred` workloads."""
        trial = self._trial
        if not self.ripe or trial.steps or trial.workloads.moving.any():
            return
        among, steady = np.flatnonzero(trial.nodes.open), trial.nodes.open & ~trial.nodes.unsettled
        units = Units(Fit(trial, "Imbalance"), steady)
        chosen = np.flatnonzero((units.count <= budget) & (units.total(barred) == 0))
        bundles = Bundles(
            source=np.searchsorted(among, units.source[chosen]),
            load=units.total(trial.workloads.load)[chosen, :2],
            whole=units.total(trial.workloads.whole)[chosen],
            targets=lambda rows: (units.targets(chosen[rows]) & steady)[:, among],
        )
        scorer = MoveScorer(measures.proxmox_load(trial)[among], trial.nodes.capacity[among], bundles)
        for move in scorer.best(self._method, limit=1):
            if self._gains_enough(move.imbalance):
                trial.apply(trial.step(units.members(chosen[move.bundle]), int(among[move.target]), "Imbalance"))

    def _exceeded(self) -> bool:
        policy = self._trial.policy.rebalancing
        return (
            bool(policy.resources)
            and not self._trial.policy.packs
            and measures.imbalance(self._trial) > policy.threshold + TOLERANCE
        )

    def _gains_enough(self, after: float) -> bool:
        before = measures.imbalance(self._trial)
        margin = self._trial.policy.rebalancing.margin_percent / 100
        return before - after > TOLERANCE and before - after >= margin * before - TOLERANCE
