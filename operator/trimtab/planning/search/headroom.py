"""Whether the workloads of a lost node would fit on the others.

They are restarted and not moved, so every constraint counts but mobility, and no other workload makes way.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from trimtab.model.arrays import MEMORY, Floats, Ints, Mask
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.search.greedy import best_first, first_fit
from trimtab.planning.search.packing import pack
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import RESTART
from trimtab.planning.state.state import State

# These bound one check. Past them a node counts as without headroom, so "no" is cautious and "yes" is certain.
MOST_PLACEMENTS = 20_000  # of single workloads
_SEARCH = 200  # the placements that one search with the solver counts as
MOST_FAILURES = 8  # nodes for which that search fails
_EMPTIEST = 65  # nodes that the shortcuts look at


def restart(
    state: State, lost: Mask, among: Mask | None = None, balancing_limits: bool = True, thorough: bool = True
) -> list[Group]:
    """Apply a step for each bundle that has to restart once these nodes are lost, and return those that cannot.

    Unless it is `thorough`, it takes the largest first and runs no solver, and so may leave more.
    """
    fit = fit_for(state, RESTART)
    bundles = bundles_on(fit, lost)
    targets = Targets(fit, ~lost if among is None else among & ~lost)
    if thorough:
        return pack(targets, bundles, balancing_limits=balancing_limits)
    return best_first(targets, state.largest_first(bundles), targets.ranked)


def bundles_on(fit: Fit, lost: Mask) -> list[list[int]]:
    """Those that have to restart once these nodes are lost."""
    state = fit.state
    return fit.rules.bundles.split(np.flatnonzero(state.on(lost) & _needs_restart(state)).tolist(), state.at)


def survives_node_loss(state: State, switched_off: Mask | None = None) -> bool:
    with state.anticipating():
        return next(_without_headroom(state, switched_off), None) is None


def nodes_without_headroom(state: State) -> list[str]:
    with state.anticipating():
        return [state.nodes.names[node] for node in sorted(_without_headroom(state))]


def _needs_restart(state: State) -> Mask:
    return state.workloads.running | state.workloads.booking.any(axis=1)


def _without_headroom(state: State, switched_off: Mask | None = None) -> Iterator[int]:
    """`restart` decides. The checks before it are shortcuts to the same answer."""
    fit, placements, failures = fit_for(state, RESTART), MOST_PLACEMENTS, 0
    limits, needed = fit.limits, np.flatnonzero(state.on(state.nodes.scored) & _needs_restart(state))
    if not len(needed):
        return
    needed = needed[np.argsort(state.at[needed], kind="stable")]
    nodes, starts = np.unique(state.at[needed], return_index=True)
    usable = (fit.closed == 0) & (True if switched_off is None else ~switched_off)
    emptiest = np.flatnonzero(usable)[np.argsort(-limits.free_memory()[usable], kind="stable")]
    hosts, needs, counts = emptiest[:_EMPTIEST], limits.needs(needed, needed), np.diff(starts, append=len(needed))
    # (nodes, hosts): how many of the node's workloads a host takes, if each were as large as the largest
    places = limits.places(np.maximum.reduceat(needs, starts), limits.free(hosts))
    places[nodes[:, None] == hosts] = 0
    enough = (places.sum(axis=1) >= counts) & ~state.nodes.unsized[nodes]
    obviously = enough.copy()
    if (special := fit.concerned[needed]).any():  # Each of those needs a host to itself that nothing can close to it.
        wanted = np.add.reduceat(fit.most_rejected(hosts)[needed] + special, starts)
        largest = np.maximum.reduceat(fit.rules.bundles.group_sizes(len(state.at))[needed], starts)
        obviously &= (places >= largest[:, None]).sum(axis=1) >= wanted
    # The fullest nodes come first: they are the likeliest to fail, which is all that some callers want to know.
    order = np.argsort(-state.totals.booked[nodes, MEMORY], kind="stable")
    for row in order[~obviously[order]].tolist():
        node, rows = nodes.item(row), slice(starts[row], starts[row] + counts[row])
        bundles, others = fit.rules.bundles.split(needed[rows].tolist()), emptiest[emptiest != node]
        if enough[row] and _surely_fit(fit, bundles, hosts[places[row] > 0], places[row][places[row] > 0]):
            continue
        if enough[row] and len(others) > _EMPTIEST:  # A rule may bar just the emptiest hosts.
            allowed = others[fit.restrictions(bundles[0])[others] == 0][:_EMPTIEST]
            [there] = limits.places(needs[rows].max(axis=0, keepdims=True), limits.free(allowed))
            if there.sum() >= counts[row] and _surely_fit(fit, bundles, allowed[there > 0], there[there > 0]):
                continue
        if state.nodes.unsized[node] or placements < 0 or not limits.could_fit(needs[rows], others):
            yield node
            continue
        placements -= len(bundles)
        if first_fit(fit, bundles, others) is None:
            placements -= _SEARCH
            with state.savepoint():
                stranded = failures >= MOST_FAILURES or restart(
                    state, np.arange(len(usable)) == node, usable, balancing_limits=False
                )
            if stranded:
                failures += 1
                yield node


def _surely_fit(fit: Fit, bundles: Sequence[Group], hosts: Ints, places: Floats) -> bool:
    """Whether each bundle that some constraint cares about keeps a place, wherever the others of those go first."""
    special = [bundle for bundle in bundles if any(map(fit.concerned.item, bundle))]
    kinds = {tuple(map(fit.kind, bundle)): bundle for bundle in special}
    workloads = [workload for bundle in special for workload in bundle]
    if len(kinds) > 1 and any(each.interferes(workloads) for each in fit.asked_about(workloads)):
        return False
    lots = np.floor(places / max(map(len, special)))
    tries = slice(len(special)), slice(None)  # Allocators are asked host by host, and a few are mostly enough.
    return all(any(fit.copies(b, hosts[t], lots[t])[0].sum() >= len(special) for t in tries) for b in kinds.values())
