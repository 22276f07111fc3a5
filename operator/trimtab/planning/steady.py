"""Steady: relieve overloaded nodes, then even the pool out, and come to rest well below the threshold."""

import numpy as np

from trimtab.model.arrays import CPU, MEASURED_CPU, MEMORY, TOLERANCE, Floats, Ints, Mask
from trimtab.planning import measures
from trimtab.planning.fit import Fit, Purpose
from trimtab.planning.hold import HoldTimers
from trimtab.planning.objective import Objective
from trimtab.planning.search import Choice, Search
from trimtab.planning.trial import Step, Trial
from trimtab.planning.units import Units

# A plan goes on until the gap is this share of the threshold, so that small drifts do not set off the next one.
REST_SHARE = 0.5
# A point of overload that a move removes counts this much against the objective, whose gains stay below 1.
_RELIEF_WEIGHT = 4
# A move for overload must take off at least this many points for each point of memory that it copies.
_LEAST_RELIEF = 0.05
_LEAST_GAIN = 1e-10


class SteadyBalancer:
    def __init__(self, trial: Trial, timers: HoldTimers) -> None:
        self._trial, self._policy = trial, trial.policy.rebalancing
        self._threshold, self._floor = self._policy.threshold, self._policy.floor_percent / 100
        nodes = trial.nodes
        self._steady = nodes.open & ~nodes.unsettled

        self._overloaded = (measures.excess(trial) > 0).any(axis=1) & ~nodes.draining
        self._ripe_overloaded = np.zeros(len(nodes), bool)
        for node in np.flatnonzero(self._overloaded):
            self._ripe_overloaded[node] = timers.ripe(f"Overload/{nodes.names[node]}")
        self._uneven = measures.uneven(trial, nodes.open, self._threshold, self._floor)
        self._ripe_uneven = [column for column in self._uneven if timers.ripe(f"Imbalance/{column}")]
        self.triggered = bool(self._uneven) or bool(self._overloaded.any())
        self.ripe = bool(self._ripe_uneven) or bool(self._ripe_overloaded.any())

    def hot_nodes(self) -> Mask:
        trial = self._trial
        lowest, _ = measures.extremes(trial, trial.nodes.open)
        high = trial.utilisation()[:, :2] > np.maximum(lowest + self._threshold, self._floor) + TOLERANCE
        hot: Mask = self._overloaded | (trial.nodes.open & high[:, self._uneven].any(axis=1))
        return hot

    def worthwhile(self, steps: list[Step]) -> list[Step]:
        """Those of the trial's last steps, all standing proposals, that still make sense.

        The bar is lower than for planning them, so that a plan is carried through and proposals do not flicker.
        """
        trial = self._trial
        objective = Objective(trial, trial.nodes.open)
        after = objective.value()
        trial.rewind(len(trial.steps) - len(steps))
        restless = measures.uneven(trial, trial.nodes.open, self._threshold * REST_SHARE / 2, self._floor / 2)
        evens_out = bool(restless) and after < objective.value()
        line = self._policy.overload_percent / 100 - self._threshold * REST_SHARE / 2
        hot = trial.utilisation()[:, [MEASURED_CPU, MEMORY]][:, measures.balanced_columns(trial)] > line
        for step in steps:
            trial.apply(step)
        return [step for step in steps if evens_out or (step.reason == "Overload" and hot[list(step.sources)].any())]

    def extend(self, budget: int) -> None:
        """Add steps to the trial, of `budget` moves at most."""
        trial = self._trial
        if not self.ripe:
            return
        sources = self._steady | (self._ripe_overloaded & ~trial.nodes.unsettled)
        units = Units(Fit(trial, Purpose.BALANCE), sources)
        search = Search(units, Objective(trial, self._steady), self._steady)
        # Moves that even the pool out follow only if the gap among the nodes that can take part calls for them.
        columns = {*self._ripe_uneven} & {*measures.uneven(trial, self._steady, self._threshold, self._floor)}
        while choice := self._relieve(search, budget):
            trial.apply(trial.step(units.members(choice.unit), choice.target, "Overload"))
            budget -= int(units.count[choice.unit])
        while columns and (choice := self._even_out(search, budget, columns)):
            trial.apply(trial.step(units.members(choice.unit), choice.target, "Imbalance"))
            budget -= int(units.count[choice.unit])

    def _relieve(self, search: Search, budget: int) -> Choice | None:
        excess = measures.excess(self._trial) * self._ripe_overloaded[:, None]
        if not excess.any():
            return None
        source = search.units.source
        shares = search.load[:, [MEASURED_CPU, MEMORY]] / self._trial.nodes.capacity[source]
        taken_off = (shares * (excess[source] > 0)).max(axis=1)
        useful = (taken_off > 0) & (taken_off >= _LEAST_RELIEF * shares[:, MEMORY]) & (search.units.count <= budget)
        relief = np.minimum(shares, excess[source]).sum(axis=1)
        return search.best(useful, np.full(len(source), -np.inf), _RELIEF_WEIGHT * relief)

    def _even_out(self, search: Search, budget: int, columns: set[int]) -> Choice | None:
        """`columns` are the resources being evened out. One that the plan itself pushes past the threshold joins."""
        trial, rest = self._trial, self._threshold * REST_SHARE
        columns.update(measures.uneven(trial, self._steady, self._threshold, self._floor))
        restless = [column for column in measures.uneven(trial, self._steady, rest, 0) if column in columns]
        if not restless:
            return None
        utilisation, source = trial.utilisation()[:, restless], search.units.source

        def downhill(units: Ints) -> Mask:
            """Moves between nodes that are already close would add to the plan, and not to the result."""
            return np.asarray((utilisation[source[units], None] - utilisation[search.targets] > rest).any(axis=2))

        among = self._steady[source] & (search.units.count <= budget)
        return search.best(among, self._least_gain(search), allowed=downhill if rest else None)

    def _least_gain(self, search: Search) -> Floats:
        """Moving a share `a` across a gap `g` gains 2a(g - a). That `g - a` must be a quarter of the threshold.

        So a large workload is not copied for a sliver, and noise in the samples cannot send one back.
        """
        typical = self._trial.nodes.capacity[self._steady].mean(axis=0)
        shares = np.maximum(search.load[:, CPU] / typical[CPU] + search.whole, search.copied / typical[MEMORY])
        least: Floats = np.maximum(shares * self._threshold / 2, _LEAST_GAIN)
        return least
