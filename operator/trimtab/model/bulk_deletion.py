"""Noticing `kubectl delete trimtab --all`, during which what is left of the pool is no reason to move anything.

Nothing announces it: kubectl lists each kind and deletes its objects one by one, in the order of their names. That
order gives it away from the first deletion on. Pausing after every deletion instead would starve a busy pool.
Numbered jobs that are replaced oldest first go in that order too, but among them new names appear.
"""

from collections.abc import Mapping

from trimtab.api.base import Resource
from trimtab.api.migration import Migration
from trimtab.api.workload import ComputeWorkload

# A bulk deletion is over once it has made no progress for this long.
QUIET_SECONDS = 5
# Once a new name has shown that a kind's deletions are routine, they are ignored for this long.
ROUTINE_SECONDS = 60

_Key = tuple[str, str]  # kind and name


class BulkDeletion:
    def __init__(self, objects: Mapping[str, Mapping[str, Resource]]) -> None:
        """`objects` is the pool's own mapping, by kind and name."""
        self._objects = objects
        # For each object that was there when it began, the one of its kind before it. Objects that a set or a driver
        # creates again meanwhile are not in kubectl's list.
        self._previous: dict[_Key, _Key | None] = {}
        self._deleted: set[_Key] = set()
        # By kind, until when. None starts at the next call of `under_way`, which knows the time.
        self._pausing: dict[str, float | None] = {}
        self._routine: dict[str, float | None] = {}

    def note(self, deleted: Resource) -> None:
        """An object is gone, or has begun to wait for its finalizers."""
        if not deleted.metadata.resource_version:
            return  # It was never on an API server.
        if deleted.kind in self._routine:
            return
        if not self._deleted:
            if not self._may_be_first(deleted):
                return
            self._pausing[deleted.kind] = None
            for kind, objects in self._objects.items():
                keys = [(kind, name) for name in sorted(objects) if not objects[name].metadata.deletion_timestamp]
                self._previous.update(zip(keys, [None, *keys], strict=False))
        if deleted.key in self._previous:
            previous = self._previous.pop(deleted.key)
            if previous is None or previous in self._deleted:
                self._pausing[deleted.kind] = None
        self._deleted.add(deleted.key)

    def note_created(self, created: Resource) -> None:
        if created.kind not in self._pausing or created.key in self._previous or created.key in self._deleted:
            return
        # The operator's own objects prove nothing: a set may grow into the capacity that the deletions free.
        is_replica = isinstance(created, ComputeWorkload) and created.owner
        if not (is_replica or (isinstance(created, Migration) and created.planned)):
            del self._pausing[created.kind]
            self._routine[created.kind] = None

    def why_paused(self, now: float) -> str | None:
        if not self.under_way(now):
            return None
        return (
            f"moves are paused while {min(self._pausing)} objects are being deleted in the order of their names,"
            f" as by `kubectl delete --all`, and go on {QUIET_SECONDS} seconds after the last"
        )

    def under_way(self, now: float) -> bool:
        for timers, seconds in ((self._pausing, QUIET_SECONDS), (self._routine, ROUTINE_SECONDS)):
            for kind, until in list(timers.items()):
                if until is None:
                    timers[kind] = now + seconds
                elif now >= until:
                    del timers[kind]
        if not self._pausing:
            self._previous.clear()
            self._deleted.clear()
        return bool(self._pausing)

    def _may_be_first(self, deleted: Resource) -> bool:
        if isinstance(deleted, Migration) and deleted.ended and not deleted.failed:
            return False  # The operator deletes these all the time, and no move follows from that.
        others = self._objects[deleted.kind].items()
        return not any(name < deleted.name and not other.metadata.deletion_timestamp for name, other in others)
