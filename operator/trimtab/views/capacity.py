"""How many more copies of a template fit into a pool, and how many with headroom for the loss of a node."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.api.workload import WorkloadSpec
from trimtab.api.workload_set import MAX_REPLICAS
from trimtab.model.arrays import Ints
from trimtab.model.pool import Pool
from trimtab.model.snapshot import ReplicaSet, Snapshot
from trimtab.model.templates import with_templates
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.capacity import Capacity, capacity_for
from trimtab.planning.placement.placer import Placer
from trimtab.planning.placement.replicas import Replicas
from trimtab.planning.placement.strategies import RefusedError
from trimtab.planning.search.growth import UNBOUNDED, Growth, in_turn, most_copies
from trimtab.planning.search.headroom import nodes_without_headroom
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.views.offline import reconcile_offline

Template = tuple[WorkloadSpec, Mapping[str, str]]  # with its labels

_MOST_SCORINGS = 1000  # More copies than this are placed several at a time.


@dataclass(frozen=True)
class TemplateCapacity:
    capacity: Capacity
    with_headroom: Capacity  # at the best spread that was found
    as_placed: Capacity  # with headroom, where the operator would put them
    tried: int | None  # for headroom, if those are fewer than fit


class CapacityCounter:
    def __init__(self, pool: Pool, templates: Mapping[str, Template], now: float) -> None:
        """A template with the name of a set is that set's. Sets scale and pending workloads are placed first."""
        reconcile_offline(pool, now, scale=True)
        self._snapshot, self._templates = pool.snapshot(now), templates
        snapshot, models = with_templates(self._snapshot, list(templates.values()), pool.policy)
        self.state, self._models = State(snapshot, pool.policy, now), dict(zip(templates, models, strict=True))
        self._placed = [each for group in Placer(self.state, 1).place_pending() for each in group if each.node]
        self._fit = fit_for(self.state, PLACEMENT)
        self.without_headroom = tuple(nodes_without_headroom(self._with_placements(self._snapshot)))

    def count(self, name: str) -> TemplateCapacity:
        model, group = self._models[name], next((each for each in self._snapshot.sets if each.name == name), None)
        capacity = Replicas(self._fit, group, model).capacity if group else capacity_for(self._fit, model)
        best = placed = np.zeros(len(self.state.nodes), np.intp)
        tried = None
        if not self.without_headroom and capacity.total != 0:
            growth = self._growth(name, group)
            best, most = growth.best(), int(growth.most.sum())
            tried = most if most < (capacity.total or 0) else None
            placed = self._as_replicas(growth, group, model, best) if group else _as_workloads(growth, best)
            if placed.any():  # On a tie, the operator's spread is the one to show.
                best = max(growth.topped_up(placed), best, key=lambda counts: int(counts.sum()))
        with_headroom, as_placed = (
            Capacity(np.where(counts > UNBOUNDED / 2, capacity.copies, counts), capacity.limited_by)
            for counts in (best, placed)
        )
        return TemplateCapacity(capacity, with_headroom, as_placed, tried)

    def _growth(self, name: str, group: ReplicaSet | None) -> Growth:
        policy, model = self.state.policy, self._models[name]
        at_most = Replicas(self._fit, group, model).at_most if group else None
        most, batches = most_copies(self._fit, model, at_most)
        snapshot, copies = with_templates(self._snapshot, [self._templates[name]] * (1 + batches.sum()), policy)
        return Growth(self._with_placements(snapshot), copies[0], most, batches)

    def _with_placements(self, snapshot: Snapshot) -> State:
        """The places that are kept for a drain bound the copies, but are left out of headroom, as in a plan."""
        state = State(snapshot, self.state.policy, self.state.now)
        for each in self._placed:
            state.place(state.workloads.index[each.workload], state.nodes.index[each.node or ""], each.allocation)
        return state

    def _as_replicas(self, growth: Growth, group: ReplicaSet, model: int, best: Ints) -> Ints:
        """By the set's strategy, as spec.replicas rises."""
        present = Replicas(self._fit, group, model)
        start = int(present.counts.min()) if present.per_node else present.existing

        def spread(more: int) -> Ints:
            grown = replace(group, spec=group.spec.replace(replicas=start + more))
            try:
                division = Replicas(self._fit, grown, model).growth() if more else {}
            except RefusedError:
                return growth.most + 1
            return np.array([division.get(name, 0) for name in self.state.nodes.names])

        return growth.furthest(spread, MAX_REPLICAS - start, int(best.sum()))


def _as_workloads(growth: Growth, best: Ints) -> Ints:
    """By the policy's method, one after another."""
    none, placer = np.zeros_like(best), Placer(growth.state, 1)
    several, turns = 1 + int(growth.most.sum()) // _MOST_SCORINGS, list[tuple[int, int]]()
    growth.put(none)
    while (left := growth.most - growth.counts).any():
        reasons = np.where(left > 0, growth.fit.reasons([growth.model], costly=False), Reason.MEMORY).astype(np.int8)
        if reasons.all():
            break
        node = growth.state.nodes.index[placer.score([growth.model], growth.fit, reasons).node or ""]
        turns.append((node, min(several, left.item(node))))
        growth.put(growth.counts + turns[-1][1] * (np.arange(len(left)) == node))
    nodes, amounts = np.array(turns, np.intp).reshape(-1, 2).T
    return growth.furthest(partial(in_turn, none, nodes, amounts), int(amounts.sum()), int(best.sum()))
