"""Workloads with approval Required. A person may take days, so no move that can run by itself counts on theirs."""

import numpy as np

from trimtab.model.arrays import Mask
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.goals.base import Goal
from trimtab.planning.goals.proposals import OpenProposals
from trimtab.planning.goals.tier import Tier
from trimtab.planning.state.state import State
from trimtab.planning.state.unapproved import unapproved, unapproved_staying


def pursue_unattended_first(state: State, tier: Tier, proposals: OpenProposals) -> list[Goal]:
    """Balance as far as possible without them, and with the whole budget. Their moves are for what that leaves undone.

    In that second turn the others stay, or half a swap would run at once, and the other half perhaps never. The goals
    of the first turn are returned: they saw the pool as it is.
    """
    if not (tier.balances and state.workloads.needs_approval.any()):
        return list(tier.pursue(proposals))
    asking, index, migrations = unapproved(state), state.workloads.index, state.snapshot.migrations
    waiting = _waiting_proposals(state, asking)
    second = _with_companions(state, state.workloads.needs_approval)
    second[[index[m.spec.workload] for m in migrations if m.name in waiting]] = True
    with unapproved_staying(state):
        state.set_aside[:] = asking
        goals = list(tier.pursue(proposals, set_aside=waiting))
        state.set_aside[:] = ~second
        tier.pursue(proposals, set_aside={migration.name for migration in migrations} - waiting)
        state.set_aside[:] = False
    return goals


def _waiting_proposals(state: State, asking: Mask) -> set[str]:
    """The balancing proposals of these workloads, and those that cannot run without them."""
    index = state.workloads.index
    rest = [m for m in state.snapshot.migrations if m.balancing and m.spec.workload in index]
    found, names, bundles = [m for m in rest if asking[index[m.spec.workload]]], set[str](), set[str | None]()
    while found:
        names.update(m.name for m in found)
        bundles.update(m.spec.bundle for m in found if m.spec.bundle)
        rest = [m for m in rest if m.name not in names]
        found = [m for m in rest if m.spec.bundle in bundles or not names.isdisjoint(m.spec.after)]
    return names


def _with_companions(state: State, workloads: Mask) -> Mask:
    """With those that would move in one bundle with them: tied by a rule, or on a node that consolidation empties."""
    rules, found = rules_of(state), workloads.copy()
    for ties in (rules.ties, rules.preferred_bundles):
        found[[member for w in np.flatnonzero(workloads).tolist() for member in ties.group(w)]] = True
    return found | (np.isin(state.at, state.at[workloads]) & state.policy.consolidation.enabled)
