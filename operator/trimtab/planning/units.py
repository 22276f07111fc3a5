"""What balancing may move, as arrays: single workloads, and bundles that stay together."""

from collections.abc import Sequence

import numpy as np

from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.fit import Fit, within
from trimtab.planning.mobility import failed_targets, obstacles


class Units:
    """Sorted by the name of their first member. A unit is free until the trial claims it for a step."""

    def __init__(self, fit: Fit, sources: Mask) -> None:
        self.fit, trial = fit, fit.trial
        movable = (obstacles(trial, "Imbalance") == 0) & np.append(sources, False)[trial.at]
        self._members = np.flatnonzero(movable)
        self._starts = np.arange(len(self._members))
        self.leader: Ints = self._members[self._starts]
        self.source: Ints = trial.at[self.leader]
        self.count: Ints = np.diff(self._starts, append=len(self._members))
        self.needs = fit.needs(self._members, self._starts)
        # Only these have to be asked one by one where they may go.
        self.restricted: Mask = self.total(~trial.workloads.ordinary) > 0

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
        """Where a unit may go, room aside."""
        members = self.members(unit)
        permitted: Mask = self.fit.restrictions(members) == 0
        for member in members:
            permitted[failed_targets(self.fit.trial, member)] = False
        return permitted

    def targets(self, units: Ints) -> Mask:
        """(units, nodes): where each may go and has room."""
        allowed = within(self.needs[units], self.fit.room()) & (self.fit.closed == 0)
        allowed[np.arange(len(units)), self.source[units]] = False
        for row in np.flatnonzero(self.restricted[units] & allowed.any(axis=1)):
            allowed[row] &= self.permitted(units[row])
        return allowed
