"""Two workloads that trade places, where neither move is any good alone."""

import numpy as np

from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.constraints.limits import within
from trimtab.planning.search.best_move import DIGITS, MoveSearch
from trimtab.planning.state.purpose import Step

# Pairs grow with the square, so in a large pool only this many groups of the most uneven nodes are paired.
_MOST_GROUPS = 192
_MOST_CHECKED = 16  # of the best pairs, against all constraints


def best_swap(search: MoveSearch, among: Mask, least_gain: Floats) -> tuple[Step, Step] | None:
    """The pair with the highest gain for its cost, in an order in which each move fits."""
    groups, state = search.groups, search.groups.state
    chosen: Ints = np.flatnonzero(among & groups.free() & np.isin(groups.source, search.targets))
    if len(chosen) > _MOST_GROUPS:
        unevenness = np.round(search.objective.node_values(), DIGITS)[groups.source[chosen]]
        chosen = np.sort(chosen[np.argsort(-unevenness, kind="stable")[:_MOST_GROUPS]])
    if len(chosen) < 2:
        return None
    source, needs = groups.source[chosen], groups.needs[chosen]
    alone = search.gains(chosen, source)  # of moving the row's group to the column's node
    shared = search.objective.overlap(search.load[chosen], search.whole[chosen], source)
    gains = alone + alone.T + shared + shared.T

    free = groups.fit.limits.free(source)
    possible = (
        within(needs, free) & within(needs, free + needs * groups.fit.limits.adds_up).T & (source[:, None] != source)
    )
    returning = search.origin[chosen, None] == source
    possible &= ~returning & ~returning.T
    possible &= gains >= (least_gain[chosen, None] + least_gain[chosen]) / 2
    cost = search.cost[chosen]
    possible &= ~(possible.T & (cost[:, None] > cost))  # Where either order works, the smaller goes first.
    scores = np.where(possible, np.round(gains / (cost[:, None] + cost), DIGITS), -np.inf)
    for _ in range(_MOST_CHECKED):
        row, column = divmod(int(scores.argmax()), len(chosen))
        if scores[row, column] == -np.inf:
            break
        scores[row, column] = -np.inf
        first, second = groups.step(chosen[row], source[column]), groups.step(chosen[column], source[row])
        if not groups.fit.check(first):
            with state.savepoint():
                state.apply(first)
                if not groups.fit.check(second):
                    return first, second
    return None
