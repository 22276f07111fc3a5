"""What the API server is known to hold of one pool. Whatever order events arrive in, the newest version wins."""

from collections import Counter
from collections.abc import Callable, Container

from trimtab.api.base import Json, Resource
from trimtab.api.kinds import KINDS
from trimtab.api.parsing import parse
from trimtab.model.pool import Key, Pool

# Given an object's key, and the object before and after.
OnChange = Callable[[Key, Resource | None, Resource | None], None]


def version_of(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


class Store:
    def __init__(self, pool: Pool, on_change: OnChange) -> None:
        self._pool, self._on_change = pool, on_change
        self._stored: dict[Key, Resource] = {}
        self._versions: dict[Key, int] = {}
        self._counts = Counter[str]()
        # Kept for a while, so that a late reply cannot bring a deleted object back.
        self._deletions: dict[Key, int] = {}
        self._old_deletions: dict[Key, int] = {}

    @property
    def remembers_deletions(self) -> bool:
        return bool(self._deletions)

    def keys(self) -> list[Key]:
        return list(self._stored)

    def get(self, key: Key) -> Resource | None:
        return self._stored.get(key)

    def count(self, kind: str) -> int:
        return self._counts[kind]

    def is_new(self, kind: str, body: Json) -> bool:
        """Safe to ask from any thread: a race can only make it say yes too often."""
        return version_of(body) > self._known_version((kind, body["metadata"]["name"]))

    def observe(self, kind: str, body: Json, parsed: Resource | None = None) -> None:
        key, version = (kind, body["metadata"]["name"]), version_of(body)
        if self.is_new(kind, body):
            before = self._stored.get(key)
            self._counts[kind] += before is None
            self._versions[key] = version
            self._stored[key] = parsed or parse(KINDS[kind], body)
            self.restore(key)
            self._on_change(key, before, self._stored[key])

    def observe_deletion(self, kind: str, body: Json) -> None:
        key, version = (kind, body["metadata"]["name"]), version_of(body)
        if version >= self._known_version(key):
            self._forget(key, version, parse(KINDS[kind], body))

    def observe_absence(self, resource: Resource) -> None:
        """The server said that this object does not exist."""
        stored = self._stored.get(resource.key)
        if stored is not None and stored.metadata.uid == resource.metadata.uid:
            self._forget(resource.key, self._versions[resource.key], None)

    def prune(self, kind: str, listed: Container[str], version: int) -> None:
        """Forget what a listing at `version` lacks: a watch that was broken never reports a deletion."""
        for key in [k for k, v in self._versions.items() if k[0] == kind and v <= version and k[1] not in listed]:
            self._forget(key, version, None)

    def age_deletions(self) -> None:
        self._old_deletions, self._deletions = self._deletions, {}

    def restore(self, key: Key) -> None:
        """Make the pool show what the server has stored, and not a write of ours."""
        if stored := self._stored.get(key):
            self._pool.put(stored)
        else:
            self._pool.remove(key)

    def _known_version(self, key: Key) -> int:
        return self._versions.get(key) or self._deletions.get(key) or self._old_deletions.get(key, 0)

    def _forget(self, key: Key, version: int, last_state: Resource | None) -> None:
        before = self._stored.pop(key, None)
        self._counts[key[0]] -= before is not None
        self._versions.pop(key, None)
        self._deletions[key] = version
        self._pool.remove(key, last_state)
        self._on_change(key, before, None)
