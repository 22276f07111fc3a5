"""Ended Migrations: when their failures halt the pool, and when they can be deleted."""

from bisect import bisect_right
from heapq import merge
from itertools import islice, takewhile

from trimtab.api.migration import Migration
from trimtab.model.hourly_moves import HOUR
from trimtab.model.migrations import by_end, end_of
from trimtab.model.pool import Pool


def failure_streak(pool: Pool) -> list[Migration]:
    """The moves that failed since the last success, newest first, up to haltAfterFailures."""
    index = pool.migration_index
    latest = sorted((m for m in index.open.values() if m.phase == "Succeeded" or m.failed), key=by_end, reverse=True)
    outcomes = merge(latest, reversed(index.outcomes), key=by_end, reverse=True)
    return list(islice(takewhile(lambda m: m.failed, outcomes), pool.policy.migrations.halt_after_failures))


def is_halted(pool: Pool) -> bool:
    return len(failure_streak(pool)) >= pool.policy.migrations.halt_after_failures


def due_for_removal(pool: Pool, now: float) -> list[Migration]:
    """The operator's own Migrations that are too old or too many, and that no decision depends on any more."""
    index, limits = pool.migration_index, pool.policy.migrations
    old = []
    for own, most in ((index.own_moves, limits.most_moves_kept), (index.own_proposals, limits.most_proposals_kept)):
        # The hourly budget counts those of the last hour, and a command may still be following them.
        surplus = min(len(own) - most, bisect_right(own, now - HOUR, key=end_of))
        old += own[: max(surplus, bisect_right(own, now - limits.keep_seconds, key=end_of))]
    if not old:
        return []
    live = [migration for migration in index.open.values() if not migration.ended]
    needed = {name for migration in live for name in migration.spec.after}
    needed.update(migration.name for migration in failure_streak(pool))  # They may yet halt the pool.
    # A person's failed moves are never cleaned up. The success that followed them has to stay as well.
    success = next((m for m in reversed(index.outcomes) if m.phase == "Succeeded"), None)
    if success and any(m is success for m in old) and any(m.failed and not m.planned for m in pool.migrations.values()):
        needed.add(success.name)
    bundles = {migration.spec.bundle for migration in live} - {None}
    return [migration for migration in old if migration.name not in needed and migration.spec.bundle not in bundles]
