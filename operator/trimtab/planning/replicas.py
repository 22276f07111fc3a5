"""A set's replicas on a trial: where its strategy puts new ones, and which it takes away."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trimtab.api.workload_set import MAX_REPLICAS
from trimtab.model.arrays import MEMORY, NOWHERE
from trimtab.model.snapshot import ReplicaSet
from trimtab.planning import strategies
from trimtab.planning.capacity import Capacity, capacity_for
from trimtab.planning.fit import Fit
from trimtab.planning.strategies import Division, Offer, RefusedError
from trimtab.planning.trial import BOOKED

_UNBOUNDED = 10**9


class Replicas:
    def __init__(self, fit: Fit, group: ReplicaSet, model: int) -> None:
        """`model` is a pending workload that is like the replicas to come."""
        self._fit, self._trial, self._group, self._model = fit, fit.trial, group, model
        at = self._trial.at[group.members]
        self.counts = np.bincount(at[at != NOWHERE], minlength=len(self._trial.nodes))
        # Replicas on a node that does not exist are not replaced: they may well be running.
        self.existing = int((~self._trial.workloads.pending[group.members] | (at != NOWHERE)).sum())
        self.capacity: Capacity = capacity_for(fit, model)
        self.offers = [self._offer(node) for node in range(len(self.counts))]

    def growth(self) -> Division:
        """The replicas that are still wanted, by node. Raises RefusedError unless all of them fit."""
        spec, trial = self._group.spec, self._trial
        costs = np.zeros(len(self.offers), np.intp)
        for rule, movers in trial.rules.touching([self._model]).items():
            costs += rule.cost_change(trial.at, movers) if not rule.required and rule.type != "Apart" else 0
        # Nodes that break preferred rules are used only if the others cannot meet the request.
        for tier in np.unique(costs[self.capacity.copies > 0])[:-1]:
            offers = [o if cost <= tier else replace(o, capacity=0) for o, cost in zip(self.offers, costs, strict=True)]
            try:
                return self._divide(offers) if spec.node_limit or not self._per_node else self._divide(self.offers)
            except RefusedError:
                continue
        return self._divide(self.offers)

    def surplus(self) -> Division:
        """The replicas that are no longer wanted, by node."""
        spec, astray = self._group.spec, self.existing - int(self.counts.sum())
        wanted = spec.replicas if self._per_node else max(spec.replicas - astray, 0)
        return strategies.surplus(spec.strategy, wanted, spec.node_limit, self.offers)

    def place(self, pending: Sequence[int]) -> list[int]:
        """Put pending replicas where the strategy wants them, and return those. The rest are not wanted."""
        trial, demand, waiting = self._trial, self._trial.workloads.records[self._model].demand, list(pending)[::-1]
        placed = []
        for name, number in sorted(self.growth().items()):
            node, number = trial.nodes.index[name], min(number, len(waiting))
            owners = [trial.workloads.records[index].owner for index in waiting[::-1][:number]]
            records = trial.grants.stock(node).propose(trial.grants.request(demand, node), owners) if demand else None
            for copy in range(number):
                placed.append(waiting.pop())
                trial.arrive(placed[-1], node, records[copy] if records else None)
        return placed

    @property
    def _per_node(self) -> bool:
        return self._group.spec.strategy in ("Each", "Fill")

    def _divide(self, offers: list[Offer]) -> Division:
        spec = self._group.spec
        if not self._per_node:
            need = spec.replicas - self.existing
            return strategies.divide(spec.strategy, need, spec.node_limit, offers) if need > 0 else {}
        division = strategies.top_up(spec.strategy, spec.replicas, spec.node_limit, offers)
        if (total := self.existing + sum(division.values())) > MAX_REPLICAS and division:
            raise RefusedError("too-many", f"that makes {total} replicas, and a set has {MAX_REPLICAS} at most")
        return division

    def _offer(self, node: int) -> Offer:
        """Usage goes by sizes: of pinned CPU, or else of memory, in a weighted mean with counted resources."""
        trial, record = self._trial, self._trial.workloads.records[self._model]
        parts = trial.grants.stock(node).usage(record.demand) if record.demand else []
        if not (record.demand and record.demand.pinned):
            memory = max(float(trial.nodes.allocatable[node, MEMORY]), 1)
            parts.append(
                (
                    1,
                    float(trial.totals[node, BOOKED.start + MEMORY] + trial.grants.sliced[node, MEMORY]) / memory,
                    record.size[MEMORY] / memory,
                )
            )
        weight = sum(part[0] for part in parts)
        usage, rate = (sum(part[0] * part[column] for part in parts) / weight for column in (1, 2))
        capacity = int(min(self.capacity.copies[node], _UNBOUNDED))
        return Offer(trial.nodes.names[node], capacity, int(self.counts[node]), usage, rate)
