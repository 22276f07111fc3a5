"""The order in which a drain or a repair tries the nodes that fit."""

from collections.abc import Container, Sequence

import numpy as np

from trimtab.model.arrays import MEMORY, Ints, Mask
from trimtab.model.rules import Rule
from trimtab.planning.fit import Fit, within
from trimtab.planning.mobility import failed_targets
from trimtab.planning.objective import Objective
from trimtab.planning.trial import Step


class Targets:
    def __init__(self, fit: Fit, among: Mask | None = None) -> None:
        self.fit, self.trial = fit, fit.trial
        self._among = fit.trial.nodes.open if among is None else among
        self._objective = Objective(self.trial, self.trial.nodes.open, [0, 1])
        self._gentle = Fit(self.trial, fit.purpose, gentle=True)

    def strains(self, step: Step) -> bool:
        """Whether a step goes past the limits of balancing, or to a node that a member failed to reach."""
        failed = any(target in failed_targets(self.trial, workload) for workload, _, target in step.moves())
        return failed or bool(self._gentle.refusal(step))

    def ranked(self, bundle: Sequence[int], tightest: bool = False, ignoring: Container[Rule] = ()) -> Ints:
        """The nodes that take a bundle, best first.

        Best is: not failed before, mending most required rules, not overloaded, breaking fewest preferred rules, and
        then the most even pool or, with `tightest`, the least memory left over.
        """
        trial, fit = self.trial, self.fit
        failures = np.zeros(len(trial.nodes))
        for workload in bundle:
            for recency, node in enumerate(failed_targets(trial, workload), 1):
                failures[node] = recency
        fits = (fit.verdicts(bundle, ignoring) == 0) & self._among
        nodes = np.flatnonzero(fits & (failures == 0) if fit.gentle else fits)
        if len(nodes) < 2:
            return nodes
        booked, allocatable = trial.given_out()[:, MEMORY], trial.nodes.allocatable[:, MEMORY]
        keys = [
            booked / trial.nodes.capacity[:, MEMORY],  # for stopped workloads, which add no load
            allocatable - booked
            if tightest or trial.policy.packs
            else np.round(self._objective.arrival_costs(bundle), 12),
            trial.filters.reluctance([trial.workloads.records[workload] for workload in bundle]),
            fit.rule_costs(bundle, required=False),
            ~within(self._gentle.needs(bundle), self._gentle.room())[0],
            fit.rule_costs(bundle, required=True),
            failures,
        ]
        return nodes[np.lexsort([key[nodes] for key in keys])]
