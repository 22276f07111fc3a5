"""How many copies of a workload a pool takes and still survives the loss of any node.

Every answer has passed `survives_node_loss` with the copies in place. The rest only chooses what to try.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from trimtab.api.workload_set import MAX_REPLICAS
from trimtab.model.arrays import NOWHERE, Floats, Ints
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.constraints.rules.apart import Apart
from trimtab.planning.search.headroom import bundles_on, survives_node_loss
from trimtab.planning.state.purpose import PLACEMENT, RESTART
from trimtab.planning.state.state import State

Spread = Callable[[int], Ints]  # the copies on each node at some step of a growth

UNBOUNDED = 10**13  # copies on one node: more than it has bytes
# Beyond this many in a pool, and on a node, one workload stands for a batch of copies.
_MOST_BATCHES, _NODE_BATCHES = 1000, 16
# Filling node by node costs a check for each, so it ends once the checks have seen this many workloads.
_MOST_CHECKED = 3000
_PRECISION = 500  # A search for a large number ends within this part of it.


def most_copies(fit: Fit, model: int, at_most: Floats | None) -> tuple[Ints, Ints]:
    """(nodes,) each: the most copies to try there, and how many workloads it takes to stand for them."""
    each = [fit.copies([model], node)[0] for node in np.arange(len(fit.closed))[:, None]]
    most = np.minimum(np.ravel(each), UNBOUNDED if at_most is None else at_most).astype(np.intp)
    # Allocators and Apart rules count workloads, and would take a batch for one.
    if fit.state.workloads.allocating[model] or any(isinstance(r, Apart) for r in fit.rules.required.touching([model])):
        most = most * MAX_REPLICAS // max(most.sum(), MAX_REPLICAS)
        return most, most
    if most.sum() <= _MOST_BATCHES:
        return most, most
    return most, np.minimum(most, max(_MOST_BATCHES // int(np.count_nonzero(most)), _NODE_BATCHES))


class Growth:
    def __init__(self, state: State, model: int, most: Ints, batches: Ints) -> None:
        """`model` is pending, and so are the workloads after it: `batches` more like it for each node in turn."""
        self.state, self.model, self.most, self._batches = state, model, most, batches
        self.fit, self._first = fit_for(state, PLACEMENT), model + 1 + np.cumsum(batches) - batches
        self.counts = np.zeros_like(most)

    def put(self, counts: Ints) -> None:
        """Have this many copies on each node."""
        state, parts, demand = self.state, self.state.parts.table, self.state.workloads.records[self.model].demand
        for node in np.flatnonzero(counts != self.counts).tolist():
            size = -(-self.most[node] // self._batches[node])
            old, new = (
                np.clip(n[node] - size * np.arange(self._batches[node]), 0, size) for n in (self.counts, counts)
            )
            for batch in (self._first[node] + np.flatnonzero((old != new) & (old > 0)))[::-1].tolist():
                state.take_off(batch)
            coming = (self._first[node] + (rows := np.flatnonzero((old != new) & (new > 0)))).tolist()
            parts[coming] = parts[self.model] * new[rows, None]
            records = None
            if demand and coming:
                owners = [state.workloads.records[batch].owner for batch in coming]
                records = state.allocations.inventory(node).propose(state.allocations.request(demand, node), owners)
            for number, batch in enumerate(coming):
                state.place(batch, node, records[number] if records else None)
        self.counts = counts

    def furthest(self, spread: Spread, steps: int, guess: int) -> Ints:
        """The last step up to `steps` at which the pool survives. It must at step 0."""
        low, high, guesses = 0, steps + 1, [min(guess, steps), guess + 1, guess - guess // 100, guess - guess // 10]
        start = int(spread(0).sum())
        while high - low > max(1, (start + low) // _PRECISION) or low < min(guess, steps) < high:
            step = next((each for each in guesses if low < each < high), (low + high) // 2)
            if fits := ((counts := spread(step)) <= self.most).all():
                self.put(counts)
            low, high = (step, high) if fits and survives_node_loss(self.state) else (low, step)
        return spread(low)

    def best(self) -> Ints:
        """The fullest nodes are filled first, which keeps the large gaps whole, and no further than restarts allow."""
        none = np.zeros_like(self.most)
        free = self._more(none, self.most)
        spared, guess = self._after_restarts(free)
        order = self._fullest_first()
        spread = partial(in_turn, none, np.tile(order, 2), np.append(spared[order], (free - spared)[order]))
        return self.topped_up(self.furthest(spread, int(free.sum()), guess))

    def topped_up(self, counts: Ints) -> Ints:
        """With what single nodes still take."""
        free, order = self._more(counts, self.most), self._fullest_first()
        for node in order[free[order] > 0][: _MOST_CHECKED // len(self.state.workloads)].tolist():
            here = np.arange(len(counts)) == node
            free = self._more(counts, np.where(here, self.most, 0))
            counts = self.furthest(partial(in_turn, counts, np.flatnonzero(here), free[here]), free.item(node), 0)
        return counts

    def _more(self, counts: Ints, most: Ints) -> Ints:
        """How many more each node takes, with `counts` in place."""
        self.put(counts)
        return self._copies(np.arange(len(counts)), np.maximum(most - counts, 0.0))

    def _copies(self, nodes: Ints, at_most: Floats) -> Ints:
        return self.fit.copies([self.model], nodes, at_most)[0].astype(np.intp)

    def _fullest_first(self) -> Ints:
        return np.argsort(self.fit.limits.free_memory(), kind="stable")

    def _after_restarts(self, free: Ints) -> tuple[Ints, int]:
        """The free places that each node keeps whichever other is lost, and the least that a loss leaves in the pool.

        All restarts go to the emptiest nodes that take them, so that one gap serves for many losses.
        """
        state, spared, total = self.state, free.copy(), int(free.sum())
        with state.anticipating():
            fit, emptiest = fit_for(state, RESTART), self._fullest_first()[::-1]
            for node in np.flatnonzero(state.nodes.scored).tolist():
                bundles, others = bundles_on(fit, np.arange(len(free)) == node), emptiest[emptiest != node]
                with state.savepoint() as restarts:
                    for bundle in state.largest_first(bundles):
                        if (target := fit.first(bundle, others)) != NOWHERE:
                            state.apply(state.step(bundle, target, RESTART))
                    taken = np.unique([step.targets[0] for step in restarts.steps]).astype(np.intp)
                    left = self._copies(taken, free[taken].astype(float))
                spared[taken] = np.minimum(spared[taken], left)
                total = min(total, int(free.sum() - free[node] - (free[taken] - left).sum()))
        return spared, total


def in_turn(start: Ints, nodes: Ints, amounts: Ints, number: int) -> Ints:
    """`start` with the first `number` copies added, if these nodes get these amounts one after another."""
    counts = start.copy()
    np.add.at(counts, nodes, np.clip(number - np.cumsum(amounts) + amounts, 0, amounts))
    return counts
