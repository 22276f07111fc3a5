"""Ended Migrations: when their failures halt the pool, and when they can be deleted."""

from trimtab.api.migration import RECORDED, Migration
from trimtab.model.pool import Pool


def failure_streak(pool: Pool) -> list[Migration]:
    """The moves that failed since the last success, newest first, up to haltAfterFailures."""
    ended = [m for m in pool.migrations.values() if m.phase == "Succeeded" or m.failed]
    ended.sort(key=lambda m: (m.end_time or float("inf"), m.phase == "Succeeded", m.name), reverse=True)
    length = next((i for i, migration in enumerate(ended) if migration.phase == "Succeeded"), len(ended))
    return ended[: min(length, pool.policy.migrations.halt_after_failures)]


def is_halted(pool: Pool) -> bool:
    return len(failure_streak(pool)) >= pool.policy.migrations.halt_after_failures


def due_for_removal(pool: Pool, now: float) -> list[Migration]:
    """The operator's own Migrations that ended long enough ago, and that no decision depends on any more."""
    deadline = now - pool.policy.migrations.keep_seconds
    old = [
        migration
        for migration in pool.migrations.values()
        if (migration.end_time or now) <= deadline and migration.planned and migration.status.condition(RECORDED)
    ]
    if not old:
        return []
    live = [migration for migration in pool.migrations.values() if not migration.ended]
    needed = {name for migration in live for name in migration.spec.after}
    needed.update(migration.name for migration in failure_streak(pool))
    # A person's failed moves are never cleaned up. The success that followed them has to stay as well.
    successes = [m for m in pool.migrations.values() if m.phase == "Succeeded"]
    if successes and any(m.failed and not m.planned for m in pool.migrations.values()):
        needed.add(max(successes, key=lambda m: m.end_time or now).name)
    bundles = {migration.spec.bundle for migration in live} - {None}
    return [migration for migration in old if migration.name not in needed and migration.spec.bundle not in bundles]
