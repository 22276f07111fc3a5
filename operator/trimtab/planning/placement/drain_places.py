"""Keeping a new workload from the place that one of higher priority needs in a drain."""

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import NOWHERE
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.mobility import KEEPS_PLACE
from trimtab.planning.state.purpose import drain_purpose
from trimtab.planning.state.state import State


class DrainPlaces:
    def __init__(self, state: State) -> None:
        self._state, self._fit = state, fit_for(state, drain_purpose(state.policy))
        self._proposed = {m.spec.workload: m.target for m in state.snapshot.migrations}

    def bundles(self, above: int) -> list[list[int]]:
        """Those that a drain is going to move, and that outrank this priority. The largest come first."""
        state, workloads = self._state, self._state.workloads
        leaving = state.on(state.nodes.draining) & ~workloads.moving
        if not (higher := np.flatnonzero(leaving & (workloads.priority > above)).tolist()):
            return []
        movable = np.isin(self._fit.blockers(), (Reason.NONE, *KEEPS_PLACE))
        bundles = (bundle for bundle in self._fit.rules.bundles.around(higher, state.at) if movable[bundle].all())
        return state.largest_first(bundles)

    def reserve(self, bundle: Group) -> None:
        """On the target that is proposed for it, or else on the fullest node that takes it."""
        state, proposed = self._state, self._proposed.get(self._state.workloads.names[bundle[0]])
        others = np.arange(len(state.nodes)) != state.nodes.index.get(proposed or "")
        if (node := self._fit.first(bundle, np.lexsort((self._fit.limits.free_memory(), others)))) != NOWHERE:
            for workload in bundle:
                state.reserve(workload, node)
