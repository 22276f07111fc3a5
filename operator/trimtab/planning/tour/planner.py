"""The entry point for tours. The operator and `trimtab maintain` both come through here."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import COLUMNS, count_by_node
from trimtab.model.records import NEVER
from trimtab.model.snapshot import Snapshot
from trimtab.planning.constraints.mobility import disrupted
from trimtab.planning.goals.tier import Faults
from trimtab.planning.placement.placer import Placer
from trimtab.planning.reports.balance import imbalance
from trimtab.planning.reports.moves import carry_out
from trimtab.planning.results import Move, Peak, Tour, TourRequest, TourStep
from trimtab.planning.search.priorities import moved_by
from trimtab.planning.state.outcome import outcome, with_records
from trimtab.planning.state.state import State
from trimtab.planning.tour.orders import orders
from trimtab.planning.tour.rehearsal import Rehearsal

# Orders are tried until this many workloads have been rehearsed. These are counts, so equal pools get equal tours.
_EFFORT, _FEWEST_ORDERS, _MOST_ORDERS = 4000, 2, 12
_MOST_PROBES = 10_000  # pairs of a node and a workload with an allocation, above which one order has to do
_MOVES_EACH = 1.1  # A tour aims to move each workload this often, and those of two nodes once more.
_HOPELESS = 100  # If more workloads fit nowhere, the pool is too full for any order.


def plan_tour(snapshot: Snapshot, policy: PolicySpec, now: float, request: TourRequest) -> Tour:
    """For a pool in which no maintenance has a node just now. It changes nothing."""
    start = State(_starting_point(snapshot, policy, now, request), policy, now)
    best = _best_rehearsal(start, request)
    steps, peaks = [], list[Peak]()
    for visit in best.visits:
        moves = list[Move]()
        for wave in visit.waves:
            state, first = State(wave.before, policy, now), moves[-1].step + 1 if moves else 0
            moves += [replace(move, step=first + move.step) for move in carry_out(state, wave.steps, Faults())]
            peaks += _peak(state)
        steps.append(TourStep(tuple(start.nodes.names[node] for node in visit.nodes), tuple(moves)))
    end = State(best.end, policy, now)
    loads = zip(
        end.nodes.names, end.utilisation().tolist(), count_by_node(end.at, len(end.nodes)).tolist(), strict=True
    )
    return Tour(
        steps=tuple(steps),
        blockers=tuple(best.blockers),
        not_returned=tuple(best.not_returned),
        peak=max(peaks, key=lambda peak: peak.load, default=None),
        imbalance_before=imbalance(start),
        imbalance_after=imbalance(end),
        loads_after={name: (load[0], load[1], count) for name, load, count in loads},
    )


def _starting_point(snapshot: Snapshot, policy: PolicySpec, now: float, request: TourRequest) -> Snapshot:
    """Pending workloads are placed, and what keeps a workload from moving only for a while is over."""
    state = State(snapshot, policy, now)
    Placer(state, 1).place_all()
    snapshot = outcome(state)
    workloads = snapshot.workloads
    records = {
        workload: replace(workloads.records[workload], locked_by=None, failures=(), cancel_time=NEVER)
        for workload in np.flatnonzero(~workloads.ordinary).tolist()
    }
    left = snapshot.left.union(workloads.index[name] for name in request.leave)
    return replace(snapshot, workloads=with_records(workloads, records), left=left)


def _best_rehearsal(start: State, request: TourRequest) -> Rehearsal:
    given, costly = tuple(start.nodes.index[name] for name in request.nodes), disrupted(start)
    most_moves = len(start.workloads) * (_MOVES_EACH + 2 / max(len(start.nodes), 1))  # Evenness is not worth more.

    def rehearse(order: tuple[int, ...]) -> Rehearsal:
        return Rehearsal(start.snapshot, start.policy, start.now, request, order)

    def cost(rehearsal: Rehearsal) -> tuple[float, ...]:
        """Blockers, then restarts and disk copies, moves beyond the aim, unevenness, and all moves."""
        moved = moved_by(step for visit in rehearsal.visits for wave in visit.waves for step in wave.steps)
        gap = imbalance(State(rehearsal.end, start.policy, start.now)) - start.policy.rebalancing.threshold
        uneven = round(max(gap, 0), 2) * (not start.policy.packs)
        return len(rehearsal.blockers), costly[moved].sum(), max(len(moved) - most_moves, 0), uneven, len(moved)

    tried = []
    if request.keep_order or request.return_workloads or not given:
        tried = [rehearse(given)]
        # With returns, every step begins with the same pool, whatever the order.
        if request.return_workloads or not tried[0].without_capacity:
            return tried[0]
    most = min(max(_EFFORT // max(len(start.workloads), 1), _FEWEST_ORDERS), _MOST_ORDERS)
    most = 1 if start.workloads.allocating.sum() * len(start.nodes) > _MOST_PROBES else most
    for order in islice(_distinct(orders(start, sorted(given))), most):
        if tried and tried[-1].without_capacity > _HOPELESS:
            break
        tried.append(rehearse(order))
    return min(tried, key=cost)


def _distinct(candidates: Iterator[tuple[int, ...]]) -> Iterator[tuple[int, ...]]:
    seen = set()
    for order in candidates:
        if order not in seen:
            seen.add(order)
            yield order


def _peak(state: State) -> list[Peak]:
    load = state.utilisation()[:, :2] * state.nodes.known[:, None]
    node, column = np.unravel_index(load.argmax(), load.shape)
    return [Peak(state.nodes.names[node], list(COLUMNS)[column], float(load[node, column]))] if load.any() else []
