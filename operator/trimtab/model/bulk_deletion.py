"""Noticing `kubectl delete trimtab --all`, during which what is left of the pool is no reason to move anything.

Nothing announces it: kubectl lists each kind and deletes its objects one by one, in the order of their names. That
order gives it away from the first deletion on. Pausing after every deletion instead would starve a busy pool.
"""

from collections.abc import Mapping

from trimtab.api.base import Resource
from trimtab.api.migration import Migration

# A bulk deletion is over once it has made no progress for this long.
QUIET_SECONDS = 5

_Key = tuple[str, str]  # kind and name


class BulkDeletion:
    def __init__(self, objects: Mapping[str, Mapping[str, Resource]]) -> None:
        """`objects` is the pool's own mapping, by kind and name."""
        self._objects = objects
        # For each object that was there when it began, the one of its kind before it. Objects that a set or a driver
        # creates again meanwhile are not in kubectl's list.
        self._previous: dict[_Key, _Key | None] = {}
        self._deleted: set[_Key] = set()
        self._progressed, self._until = False, 0.0

    def note(self, deleted: Resource) -> None:
        """An object is gone, or has begun to wait for its finalizers."""
        if not deleted.metadata.resource_version:
            return  # It was never on an API server.
        if not self._deleted:
            if not self._may_be_first(deleted):
                return
            self._progressed = True
            for kind, objects in self._objects.items():
                keys = [(kind, name) for name in sorted(objects) if not objects[name].metadata.deletion_timestamp]
                self._previous.update(zip(keys, [None, *keys], strict=False))
        if deleted.key in self._previous:
            previous = self._previous.pop(deleted.key)
            self._progressed |= previous is None or previous in self._deleted
        self._deleted.add(deleted.key)

    def under_way(self, now: float) -> bool:
        if self._progressed:
            self._progressed, self._until = False, now + QUIET_SECONDS
        if now >= self._until:
            self._previous.clear()
            self._deleted.clear()
        return now < self._until

    def _may_be_first(self, deleted: Resource) -> bool:
        if isinstance(deleted, Migration) and deleted.ended and not deleted.failed:
            return False  # The operator deletes these all the time, and no move follows from that.
        others = self._objects[deleted.kind].items()
        return not any(name < deleted.name and not other.metadata.deletion_timestamp for name, other in others)
