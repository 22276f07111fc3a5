"""The nodes that count in the imbalance. One that no workload can use would keep the gap open for ever."""

from collections.abc import Hashable

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Ints, Mask
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.constraints.limits import within
from trimtab.planning.constraints.mobility import BY_SPEC, Mobility
from trimtab.planning.search.groups import MigrationGroups

_LASTING = (*BY_SPEC, Reason.REBALANCE_OFF, Reason.INVALID_SPEC)
_FIRST_ASKED = 32  # In most pools, any workload may go anywhere.


def usable_nodes(fit: Fit) -> Mask:
    """The open nodes that a workload runs on, or that `fit` would let one move to, overload aside."""
    state, nodes = fit.state, fit.state.nodes
    in_use = np.append(nodes.unsettled, False)  # A move has just come or gone. The last entry is for NOWHERE.
    for places in (state.at, state.also_at):
        in_use[places[state.workloads.running]] = True
    # Each node is asked about once in a plan, when it is first seen idle.
    asked, takes = state.once(usable_nodes, lambda: np.zeros((2, len(nodes)), bool))
    if len(idle := np.flatnonzero(nodes.open & ~in_use[:-1] & ~asked)):
        asked[idle], takes[idle] = True, _take_any(fit.changed(load_percent=None), idle)
    return np.asarray(nodes.open & (in_use[:-1] | takes))


def _take_any(fit: Fit, nodes: Ints) -> Mask:
    """Only workloads that may move are asked, unless there are none: then their mobility is what to report."""
    running = fit.state.workloads.running
    mobile, mobility = running.copy(), Mobility(fit.state, fit.purpose)
    for workload in np.flatnonzero(running & ~fit.state.workloads.ordinary).tolist():
        mobile[workload] = mobility.of_record(fit.state.workloads.records[workload]) not in _LASTING
    for movable in (mobile, running):
        if len(groups := MigrationGroups(fit, fit.state.nodes.scored, movable)):
            takes = np.zeros(len(nodes), bool)
            for some in np.split(np.arange(len(groups)), [_FIRST_ASKED]):
                if not takes.all():
                    takes[~takes] = _fitting(groups, some, nodes[~takes]).any(axis=0)
            return takes
    return np.ones(len(nodes), bool)


def _fitting(groups: MigrationGroups, chosen: Ints, nodes: Ints) -> Mask:
    """(chosen, nodes). Each constraint is asked once for each of its own kinds, which are far fewer than `Fit`'s."""
    fit = groups.fit
    fits = within(groups.needs[chosen], fit.limits.free(nodes))
    for constraint in fit.constraints:
        rows = np.flatnonzero(fits.any(axis=1))
        rows = rows[groups.total(np.broadcast_to(constraint.concerns(), len(fit.concerned)))[chosen[rows]] > 0]
        alike: dict[Hashable, list[int]] = {}
        columns = (rows, *(each[chosen[rows]] for each in (groups.leader, groups.source, groups.count)))
        for row, leader, source, count in zip(*(column.tolist() for column in columns), strict=True):
            key = row if count > 1 else (constraint.kind(leader), constraint.static or source)
            alike.setdefault(key, []).append(row)
        for own in alike.values():
            if (reasons := constraint.reject(groups.members(chosen[own[0]]), nodes)) is not None:
                fits[own] &= reasons == 0
    return fits
