"""The decisions that use up capacity, in their order: resizes, admissions, placements, and then the scaling of sets."""

from collections.abc import Container, Mapping

from trimtab.api.workload import ComputeWorkload
from trimtab.model.pool import Pool
from trimtab.model.templates import with_templates
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.placer import Placer, unplaced
from trimtab.planning.results import Blocked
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

    def admit(self, still_planned: Container[str]) -> None:
        if self.state.snapshot.migrations:
            Admission(self._pool, self.state, self._writes, still_planned).run()

    def place(self, unplaced_before: Mapping[str, Blocked]) -> None:
        """A workload that fits nowhere for the same reasons as before has its status already."""
        pool, writes, placed = self._pool, self._writes, 0
        deferred = {name for kind, name in pool.unconfirmed if kind == ComputeWorkload.kind}
        deferred |= pool.with_keys if pool.may_make_keys is None else set()
        for group in self.placer.place_pending(deferred):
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

    def scale(self) -> list[Blocked]:
        """Return the sets that cannot grow. One grows in each pass, so that two do not count on the same capacity."""
        pool, writes, blocked_sets = self._pool, self._writes, list[Blocked]()
        sets.remove_orphans(pool, writes)
        sets.flag_invalid(pool, writes, self._now)
        if self._templates and not self.unfinished and not (pool.with_keys and pool.may_make_keys is None):
            fit, size = fit_for(self.state, PLACEMENT), len(pool.workloads)
            for group, model in zip(self.state.snapshot.sets, self._templates, strict=True):
                blocked_sets += filter(None, [sets.scale(pool, fit, group, model, writes)])
                if len(pool.workloads) > size:
                    self.unfinished = True
                    break
        return blocked_sets

    def _new_state(self, presume: bool) -> tuple[State, range]:
        pool = self._pool
        snapshot, templates = pool.snapshot(self._now), range(0)
        if snapshot.sets:
            specs = [(group.spec.template.spec, sets.replica_labels(pool.sets[group.name])) for group in snapshot.sets]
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
