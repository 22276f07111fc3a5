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
        self._setting: object = None
        self._allowance, self._allowance_time = 0.0, NEVER

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    def look(self, now: float) -> None:
        """Notice nodes that have come, gone or shifted, and changes of the rules and the policy."""
        pool = self._pool
        rules = {name: rule.metadata.generation for name, rule in pool.rules.items()}
        setting = (frozenset(pool.nodes), rules, pool.policy.overcommit, pool.policy.usage.basis, pool.policy.placement)
        if self._setting not in (None, setting):
            self._outdated = now
        self._setting = setting
        shifts = (node.status.score_basis.time for node in pool.nodes.values() if node.status.score_basis)
        self._outdated = min(max([self._outdated, *shifts]), now)
        if not self._queue and self._queued_for != self._outdated:
            self._queued_for = self._outdated
            times = {name: time for name in pool.workloads if (time := self._outdated_time(name)) is not None}
            self._queue = sorted(times, key=lambda name: (times[name], name), reverse=True)

    def due(self, now: float) -> set[str]:
        """The next few, oldest scores first."""
        self._allowance = min(
            self._allowance + (now - self._allowance_time) * REFRESHES_PER_SECOND, REFRESHES_PER_SECOND
        )
        self._allowance_time, names = now, set[str]()
        while self._queue and self._allowance >= 1:
            if self._outdated_time(name := self._queue.pop()) is not None:
                names.add(name)
                self._allowance -= 1
        return names

    def _outdated_time(self, name: str) -> float | None:
        workload = self._pool.workloads.get(name)
        placement = workload.status.placement if workload and workload.node_name else None
        if placement is None or placement.score_time is None:
            return None
        gone = any(score.node not in self._pool.nodes for score in placement.scores)
        return placement.score_time if gone or placement.score_time < self._outdated else None
