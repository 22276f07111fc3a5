"""Choosing the moves that take load off hot nodes.

Each node has a cost, which is 0 up to a margin below overloadPercent and rises with the square from there. Of the moves
that lower it most now, the one is made that also lowers it most at the workloads' recent peaks.
"""

import numpy as np

from trimtab.model.arrays import MEASURED, MEMORY, TOLERANCE, Floats, Ints, Mask, sum_by_node
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.best_move import DIGITS, Choice, MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.objective import Objective
from trimtab.planning.search.peaks import Peaks
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State

_MARGIN = 0.1  # of capacity, so that a relieved node does not end just below the limit
# A move off a node that is only at risk must gain this much: the cost of a node 5.5 points into the margin.
_LEAST_GAIN = 0.003
# The peaks choose among the moves that gain this share of the best one's gain, and count this many times as much.
# That parts the workloads that are busy together.
_NEARLY, _PEAK_WEIGHT = 0.7, 5
_EVENNESS_WEIGHT = 0.01  # It decides where the targets stay below the margin.
# A move must take off at least this many points for each point of memory that it copies.
_LEAST_RELIEF = 0.05
# And it must take off this part of the excess, unless it moves as much load as the average workload has.
_LEAST_PART = 0.25
_MOST_FRUITLESS = 20  # nodes in one search whose moves all turn out to gain too little


def risk(state: State) -> Floats:
    """(nodes, 2): how far each is into the margin, where it is not overloaded now, but at its peaks or on average."""
    near = measures.excess(state, _MARGIN) * (measures.excess(state) == 0)
    return near * (_excess_at_peaks(state) > TOLERANCE) if near.any() else near


def is_at_risk(state: State) -> Mask:
    """(nodes, 2). One low sample does not end it."""
    near = _into_margin(state) > TOLERANCE
    return near & (_excess_at_peaks(state) > TOLERANCE) if near.any() else near


def is_worth_relieving(state: State) -> Mask:
    """(nodes, 2): with a risk, and so far into the margin that a move can gain enough."""
    return (risk(state) > 0) & (_into_margin(state) > _LEAST_GAIN**0.5)


def _into_margin(state: State) -> Floats:
    return measures.newest_or_smoothed(state) - (state.policy.rebalancing.overload_percent / 100 - _MARGIN)


def _excess_at_peaks(state: State) -> Floats:
    highest, columns = state.utilisation()[:, MEASURED], measures.balanced_columns(state)
    highest[:, columns] = np.maximum(highest[:, columns], Peaks(state).utilisation().max(axis=2))
    return highest - state.policy.rebalancing.overload_percent / 100


class Relief:
    def __init__(self, fit: Fit, overloaded: Mask, risky: Mask) -> None:
        """It relieves the overload of the first nodes, and the risk of the second."""
        self._state = state = fit.state
        self._overloaded, self._risky, self._columns = overloaded, risky, measures.balanced_columns(state)
        self._groups = groups = MigrationGroups(fit, overloaded | risky)
        self._search = MoveSearch(groups, Objective(state, state.nodes.steady, self._columns), state.nodes.steady)
        self._peaks = Peaks(state)
        self._peak_loads, self._loads = self._peaks.loads(groups), groups.total(state.workloads.load)[:, MEASURED]
        capacity, count = state.nodes.capacity[groups.source], max(state.workloads.running.sum(), 1)
        self._shares = self._loads / capacity
        self._average_share = state.workloads.load[:, MEASURED].sum(axis=0) / count / capacity

    def run(self, budget: int) -> None:
        """Apply steps of `budget` moves at most."""
        state, groups, shares, fruitless = self._state, self._groups, self._shares, list[int]()
        while len(fruitless) < _MOST_FRUITLESS:
            excess = measures.excess(state)
            over = excess.max(axis=1) > 0
            heat = np.where(over[:, None], (excess + _MARGIN) * (excess > 0), risk(state))
            heat[~np.where(over, self._overloaded, self._risky)] = heat[fruitless] = 0
            # To get just below the limit is of no use to a node whose load will soon be higher again.
            aim = np.clip(_excess_at_peaks(state), excess, heat)
            heat, excess, aim = (each[groups.source] for each in (heat, excess, aim))
            least = np.maximum(_LEAST_RELIEF * shares[:, [MEMORY]], np.minimum(_LEAST_PART * aim, self._average_share))
            relief = heat**2 - np.maximum(heat - shares, 0) ** 2
            useful = ((shares >= least) & (relief > _LEAST_GAIN * (excess == 0))).any(axis=1) & (groups.count <= budget)
            # This search is quick in any pool, and finds the node to work on: a hot one with a move that fits.
            if not (found := self._search.best(useful, -np.inf, relief.sum(axis=1) / _EVENNESS_WEIGHT)):
                break
            source = groups.source[found.group]
            chosen = np.flatnonzero(useful & groups.free() & (groups.source == source))
            if step := self._best(chosen, found, excess[found.group], budget):
                state.apply(step)
                budget -= len(step.workloads)
            else:
                fruitless.append(source)

    def _best(self, chosen: Ints, found: Choice, excess: Floats, budget: int) -> Step | None:
        """Of these groups, which are on one node."""
        state, groups, search = self._state, self._groups, self._search
        source, nodes = groups.source[found.group], np.arange(len(state.nodes))
        allowed = groups.targets(chosen) & state.nodes.steady & (search.origin[chosen, None] != nodes)
        allowed[chosen == found.group, found.target] = True
        rows, targets = np.nonzero(allowed)
        movers, now = chosen[rows], measures.newest(state)[:, self._columns, None]
        gains = self._gains(now, self._loads[movers][:, self._columns, None], source, targets)
        each = gains / groups.count[movers]
        kept = (
            np.ones(len(movers), bool) if excess.any() else (each > _LEAST_GAIN) & self._usually_fits(movers, targets)
        )
        if not kept.any():
            return None
        kept &= groups.importance[movers] <= self._enough(np.unique(movers[kept]), excess, budget)
        best = each[kept].max()
        kept &= each >= best - (1 - _NEARLY) * abs(best) - TOLERANCE
        movers, targets = movers[kept], targets[kept]
        total = gains[kept] + _EVENNESS_WEIGHT * search.gains(chosen, nodes)[rows[kept], targets]
        total += _PEAK_WEIGHT * self._gains(self._peaks.utilisation(), self._peak_loads[movers], source, targets)
        winner = np.round(total / search.cost[movers] ** np.sign(total), DIGITS).argmax()
        return groups.step(movers[winner], targets[winner])

    def _usually_fits(self, movers: Ints, targets: Ints) -> Mask:
        """Where all nodes are usually near the limit, one that has a low sample is no better a place."""
        state, to_usual = self._state, self._state.workloads.to_usual
        nodes = state.totals.trend[:, MEASURED] + sum_by_node(state.at, to_usual, len(state.nodes))
        loads = self._search.load[:, MEASURED] + self._groups.total(to_usual)
        after = (nodes[targets] + loads[movers]) / state.nodes.capacity[targets]
        fits = after <= state.policy.rebalancing.overload_percent / 100 - _MARGIN + TOLERANCE
        return np.asarray((fits | (risk(state)[self._groups.source[movers]] == 0)).all(axis=1))

    def _enough(self, movable: Ints, excess: Floats, budget: int) -> int:
        """The lowest importance up to which these groups could end the overload, or else the highest."""
        importance = self._groups.importance[movable]
        for level in np.unique(importance).tolist():
            largest = np.sort(self._shares[movable[importance <= level]], axis=0)[-budget:]
            if (largest.sum(axis=0) >= excess - TOLERANCE).all():
                break
        return int(level)

    def _gains(self, utilisation: Floats, loads: Floats, source: int, targets: Ints) -> Floats:
        """By how much each of some moves lowers the nodes' costs, on average over the last axis."""
        start, capacity = self._state.policy.rebalancing.overload_percent / 100 - _MARGIN, self._peaks.capacity

        def change(nodes: Ints | int, added: Floats) -> Floats:
            over = utilisation[nodes] - start
            return np.maximum(over + added / capacity[nodes], 0) ** 2 - np.maximum(over, 0) ** 2

        return -(change(source, -loads) + change(targets, loads)).sum(axis=1).mean(axis=1)
