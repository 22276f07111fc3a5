"""The decisions that use up capacity, in their order: resizes, admissions, placements, and then the scaling of sets.

A set grows before any workload of lower priority is placed.
"""

import math
from collections import deque
from collections.abc import Container, Iterator, Mapping

from trimtab.api.workload import ComputeWorkload
from trimtab.model.pool import Pool
from trimtab.model.templates import with_templates
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.placer import Placer, unplaced
from trimtab.planning.results import Blocked, Scoring
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.reconcile import sets, workload_status
from trimtab.reconcile.admission import Admission
from trimtab.reconcile.allocating import allocate
from trimtab.reconcile.writes import Vacated, Writes

# A limit, so that a large import does not delay the next decision.
_PLACEMENTS_PER_PASS = 200


class QuickPass:
    def __init__(self, pool: Pool, writes: Writes, vacated: dict[str, Vacated], now: float) -> None:
        """`vacated` is the capacity that unconfirmed writes are freeing. This pass adds to it."""
        self._pool, self._writes, self._vacated, self._now = pool, writes, vacated, now
        self.unfinished = False  # whether another pass has more to do without anything changing
        self.unallocated: dict[str, Blocked] = {}
        self.unplaced: dict[str, Blocked] = {}
        self.newly_unplaced: set[str] = set()
        self.state, self._templates = self._new_state(presume=False)
        if (self.state.workloads.unmet & ~self.state.workloads.pending).any():
            self.unallocated, self.unfinished = allocate(pool, self.state, writes)
            self.state, self._templates = self._new_state(presume=True)
        self.placer = Placer(self.state, workload_status.MOST_SCORES)
        self._fit = fit_for(self.state, PLACEMENT)
        unscaled = zip(self.state.snapshot.sets, self._templates, strict=True)
        self._unscaled = deque(sorted(unscaled, key=lambda each: -self.state.workloads.priority.item(each[1])))
        self._blocked_sets: list[Blocked] = []

    def admit(self, still_planned: Container[str], slot_kept_since: Mapping[str, float]) -> dict[str, float]:
        if not self.state.snapshot.migrations:
            return {}
        return Admission(self._pool, self.state, self._writes, still_planned).run(slot_kept_since)

    def place(self, unplaced_before: Mapping[str, Blocked]) -> None:
        """A workload that fits nowhere for the same reasons as before has its status already."""
        pool, writes, placed = self._pool, self._writes, 0
        deferred = {name for kind, name in pool.unconfirmed if kind == ComputeWorkload.kind}
        deferred |= pool.keys.unchecked
        for group in self.placements(deferred):
            # A set's replicas keep their capacity from pass to pass, but are written only once all of them exist.
            for scoring in group if deferred.isdisjoint(scoring.workload for scoring in group) else ():
                workload = pool.workloads[scoring.workload]
                if scoring.node is None:
                    blocked = self.unplaced[workload.name] = unplaced(self.state, scoring)
                    described = workload.status.observed_generation == workload.metadata.generation
                    if described and blocked == unplaced_before.get(workload.name):
                        continue
                    self.newly_unplaced.add(workload.name)
                else:
                    status = workload.status.replace(node_name=scoring.node).allocated(scoring.allocation)
                    workload, placed = writes.revise(workload, status), placed + 1
                writes.revise(workload, workload_status.with_scores(workload, scoring, self._now))
            if placed + len(self.newly_unplaced) >= _PLACEMENTS_PER_PASS:
                self.unfinished = True
                break

    def placements(self, deferred: Container[str] = ()) -> Iterator[list[Scoring]]:
        """They end where a set of higher priority has grown, or is yet to. The next pass goes on."""
        for priority, place in self.placer.turns(deferred):
            if not self._scale_above(priority):
                return
            yield place()

    def scale(self) -> list[Blocked]:
        """Return the sets that cannot grow."""
        sets.remove_orphans(self._pool, self._writes)
        sets.flag_invalid(self._pool, self._writes, self._now)
        self._scale_above(-math.inf)
        return self._blocked_sets

    def _scale_above(self, priority: float) -> bool:
        """Return whether that is done. One set grows in each pass, so that two do not count on the same capacity."""
        pool, size = self._pool, len(self._pool.workloads)
        if pool.keys.unchecked:
            return True
        while self._unscaled and self.state.workloads.priority[self._unscaled[0][1]] > priority:
            if self.unfinished:
                return False
            blocked = sets.scale(pool, self._fit, *self._unscaled.popleft(), self._writes)
            self._blocked_sets += filter(None, [blocked])
            if len(pool.workloads) > size:
                self.unfinished = True
                return False
        return True

    def _new_state(self, presume: bool) -> tuple[State, range]:
        pool = self._pool
        snapshot, templates = pool.snapshot(self._now), range(0)
        if snapshot.sets:
            own = (pool.sets[group.name] for group in snapshot.sets)
            specs = [(sets.replica_spec(pool, each), sets.replica_labels(each)) for each in own]
            snapshot, templates = with_templates(snapshot, specs, pool.policy)
        state = State(snapshot, pool.policy, self._now, presume)
        # Capacity is reused only once the write that frees it is stored, so the stored state is never overfull.
        self._vacated.update(self._writes.vacated())
        for name, (nodes, allocations) in self._vacated.items():
            workload = state.workloads.index[name]
            for node in (state.nodes.index[node] for node in sorted(nodes) if node in state.nodes.index):
                state.reserve(workload, node, allocate=False)
            for allocation in allocations:
                state.allocations.count(allocation)
                state.book_as_recorded(workload, allocation)  # It may be shrinking.
        return state, templates
