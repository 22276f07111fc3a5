"""Counting the balancing moves of the last hour, for maxMovesPerHour."""

from collections import Counter

from trimtab.api.policy import SchedulingPolicy
from trimtab.api.workload import ComputeWorkload
from trimtab.model.migrations import MigrationIndex

HOUR = 3600


class HourlyMoves:
    def __init__(self, migrations: MigrationIndex) -> None:
        self._migrations = migrations
        self._times: dict[str, tuple[float, ...]] = {}  # by workload

    def note_workload(self, name: str, workload: ComputeWorkload | None) -> None:
        if workload and (times := workload.last_move.balancing_times):
            self._times[name] = times
        else:  # The write that added one may have been refused.
            self._times.pop(name, None)

    def count(self, policy: SchedulingPolicy | None, now: float) -> int:
        """Workloads and Migrations may be deleted, the policy's list lacks the newest, and there may be no policy.

        So a move counts, once, if any of the three has a record of it.
        """
        since = now - HOUR
        self._times = {name: times for name, times in self._times.items() if max(times) > since}
        moves = {(name, time) for name, times in self._times.items() for time in times}
        if policy:
            moves.update((move.workload, move.time) for move in policy.status.balancing_moves)
        by_workload = Counter(name for name, time in moves if time > since)
        by_migration = Counter(
            m.spec.workload
            for m in self._migrations.since(since)
            if m.balancing and (m.status.admission_time or m.status.observed_start_time or 0) > since
        )
        return (by_workload | by_migration).total()
