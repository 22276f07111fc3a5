"""Which workloads get fresh scores in the background, and how fast."""

from trimtab.model.pool import Pool
from trimtab.model.records import NEVER

REFRESHES_PER_SECOND = 4


class ScoreRefresh:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._queue: list[str] = []
        self._queued_for: float | None = None
        self._outdated = NEVER  # scores from before this time are due
        self._inputs: object = None
        self._tokens, self._refilled = 0.0, NEVER

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    def find_outdated(self, now: float) -> None:
        """Notice new and deleted nodes, shifts of load, and changes of the rules and the policy."""
        pool = self._pool
        rules = {name: rule.metadata.generation for name, rule in pool.rules.items()}
        inputs = (frozenset(pool.nodes), rules, pool.policy.overcommit, pool.policy.usage.basis, pool.policy.placement)
        if self._inputs not in (None, inputs):
            self._outdated = now
        self._inputs = inputs
        shifts = (node.status.score_basis.time for node in pool.nodes.values() if node.status.score_basis)
        self._outdated = min(max([self._outdated, *shifts]), now)
        if not self._queue and self._queued_for != self._outdated:
            self._queued_for = self._outdated
            times = {name: time for name in pool.workloads if (time := self._outdated_time(name)) is not None}
            self._queue = sorted(times, key=lambda name: (times[name], name), reverse=True)

    def due(self, now: float) -> set[str]:
        """The next few, oldest scores first."""
        self._tokens = min(self._tokens + (now - self._refilled) * REFRESHES_PER_SECOND, REFRESHES_PER_SECOND)
        self._refilled, names = now, set[str]()
        while self._queue and self._tokens >= 1:
            if self._outdated_time(name := self._queue.pop()) is not None:
                names.add(name)
                self._tokens -= 1
        return names

    def _outdated_time(self, name: str) -> float | None:
        workload = self._pool.workloads.get(name)
        placement = workload.status.placement if workload and workload.node_name else None
        if placement is None or placement.score_time is None:
            return None
        gone = any(score.node not in self._pool.nodes for score in placement.scores)
        return placement.score_time if gone or placement.score_time < self._outdated else None
