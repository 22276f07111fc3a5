"""What balancing may move, as arrays: single workloads, and bundles that stay together."""

from collections.abc import Sequence

import numpy as np

from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.fit import Fit, within
from trimtab.planning.mobility import failed_targets, obstacles


class Units:
    """Sorted by the name of their first member. A unit is free until the trial claims it for a step."""

    def __init__(self, fit: Fit, sources: Mask, keep_preferences: bool = True) -> None:
        self.fit, trial = fit, fit.trial
        here = np.append(sources, False)[trial.at]
        movable = (obstacles(trial, "Imbalance") == 0) & here
        leader = np.arange(len(movable))
        for group in trial.rules.bundles(
            [workload for workload in trial.rules.of if here[workload]], preferred=keep_preferences
        ):
            for node in set(trial.at[group].tolist()) if len(group) > 1 else ():
                bundle = [workload for workload in group if trial.at[workload] == node]
                leader[bundle], movable[bundle] = bundle[0], movable[bundle].all()
        members = np.flatnonzero(movable)
        self._members = members[np.argsort(leader[members], kind="stable")]
        self._starts = np.flatnonzero(leader[self._members] == self._members)
        self.leader: Ints = self._members[self._starts]
        self.source: Ints = trial.at[self.leader]
        self.count: Ints = np.diff(self._starts, append=len(self._members))
        self.needs = fit.needs(self._members, self._starts)
        # Only these have to be asked one by one where they may go.
        self.restricted: Mask = self.total(trial.restricted) > 0

    def __len__(self) -> int:
        return len(self.leader)

    def members(self, unit: int) -> Sequence[int]:
        first = self._starts[unit]
        members: list[int] = self._members[first : first + self.count[unit]].tolist()
        return members

    def total(self, values: Floats | Mask) -> Floats:
        """Sum a quantity of the workloads over each unit."""
        chosen = values[self._members].astype(float)
        return chosen if len(self._starts) == len(self._members) else np.add.reduceat(chosen, self._starts)

    def free(self) -> Mask:
        return ~self.fit.trial.claimed[self.leader]

    def permitted(self, unit: int) -> Mask:
        """Where a unit may go now, by all checks."""
        return self.fit.verdicts(self.members(unit)) == 0

    def untried(self, unit: int, usable: Mask) -> Mask:
        """The usable nodes without those that a move of the unit failed to reach, as long as one is left."""
        usable = usable.copy()
        for member in self.members(unit):
            for node in reversed(failed_targets(self.fit.trial, member)):
                usable[node] &= usable.sum() == 1
        return usable

    def targets(self, units: Ints) -> Mask:
        """(units, nodes): where each may go and has room."""
        allowed = within(self.needs[units], self.fit.room()) & (self.fit.closed == 0)
        allowed[np.arange(len(units)), self.source[units]] = False
        for row in np.flatnonzero(self.restricted[units] & allowed.any(axis=1)):
            allowed[row] = self.untried(units[row], allowed[row] & self.permitted(units[row]))
        return allowed
