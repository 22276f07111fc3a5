"""The order in which a drain or a repair tries the nodes that fit."""

from functools import cached_property

import numpy as np

from trimtab.model.arrays import CPU, MEMORY, Floats, Ints, Mask
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.constraints.mobility import failed_targets
from trimtab.planning.constraints.preferences import node_penalties
from trimtab.planning.search.objective import Objective
from trimtab.planning.state.purpose import Step


class Targets:
    def __init__(self, fit: Fit, among: Mask | None = None, balancing_limits: bool = False) -> None:
        """With `balancing_limits`, it stays below overloadPercent and the ordinary overcommit limit, and away
        from the nodes that a move failed to reach."""
        self.state, self.purpose, self.balancing_limits = fit.state, fit.purpose, balancing_limits
        self._limited = fit_for(self.state, fit.purpose.with_balancing_limits(self.state.policy))
        self.fit = self._limited if balancing_limits else fit
        self.among = self.state.nodes.open if among is None else among & self.state.nodes.open

    @cached_property
    def _objective(self) -> Objective:
        return Objective(self.state, self.state.nodes.open, [CPU, MEMORY])

    @cached_property
    def _at_once(self) -> Fit:
        return fit_for(self.state, self.purpose.at_once())

    def step(self, bundle: Group, node: int) -> Step:
        return self.state.step(bundle, node, self.purpose)

    def is_last_resort(self, step: Step) -> bool:
        """Whether a step goes past the limits of balancing, or to a node that a member failed to reach."""
        failed = any(target in failed_targets(self.state, workload) for workload, _, target in step.moves())
        return failed or bool(self._limited.check(step))

    def failures(self, bundle: Group) -> Floats:
        """(nodes,): above 0 where a member failed to arrive, and highest for the latest failure."""
        failures = np.zeros(len(self.among))
        for workload in bundle:
            for recency, node in enumerate(failed_targets(self.state, workload), 1):
                failures[node] = recency
        return failures

    def ranked(self, bundle: Group, where: Mask | bool = True, splitting: bool = False) -> Ints:
        """The nodes that take a bundle, best first. With `splitting`, the rest of its group is going to follow.

        Best is: not failed before, repairing most required rules, not overloaded, not due for maintenance, breaking
        fewest preferred rules, the lowest `node_penalties`, not waiting for samples, and then the most even pool or,
        where the policy packs, the least memory left over. Ties go to the node with the least memory allocated.
        """
        state, fit = self.state, self.fit.splitting if splitting else self.fit
        failures = self.failures(bundle)
        nodes = np.flatnonzero(self.among & where & ((failures == 0) | (not self.balancing_limits)))
        if len(nodes := nodes[fit.reasons(bundle, nodes) == 0] if len(nodes) else nodes) < 2:
            return nodes
        booked, limited = state.given_out(nodes)[:, MEMORY], self._limited.limits
        overloaded = (limited.needs(bundle) > limited.free(nodes)).any(axis=1)
        keys = [
            booked / state.nodes.capacity[nodes, MEMORY],  # for stopped workloads, which add no load
            state.nodes.allocatable[nodes, MEMORY] - booked
            if state.policy.packs
            else np.round(self._objective.arrival_costs(bundle)[nodes], 12),
            self._settling(bundle, nodes) & ~overloaded,
            node_penalties(state, bundle)[nodes],
            fit.rules.preferred.cost_change(state, bundle, nodes),
            *([stage.due[nodes]] if (stage := state.snapshot.maintenance) else []),
            overloaded,
            fit.rules.required.cost_change(state, bundle, nodes),
            failures[nodes],
        ]
        return nodes[np.lexsort(keys)]

    def _settling(self, bundle: Group, nodes: Ints) -> Mask:
        """Where its move would have to wait for samples."""
        if not self.state.nodes.overcount.any():
            return np.zeros(len(nodes), bool)
        return np.logical_or.reduce(self._at_once.limits.needs(bundle) > self._at_once.limits.free(nodes), axis=1)
