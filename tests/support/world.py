"""Drives the pure reconciler with time handed in: every write is stored at once, and an executor is scripted.

It says nothing about watches, conflicts or lost replies. `tests/controller` tests those on a real API server.
"""

from itertools import count

from tests.support.builders import NOW, flatten, resource
from tests.support.referee import Referee
from trimtab.model.pool import Pool
from trimtab.reconcile.reconciler import Reconciler


class World:
    def __init__(self, *manifests, now=NOW):
        self.now, self.objects, self.writes = now, {}, []
        self.history = {}  # the last state of every Migration that there ever was, by uid
        self.before_writes, self.checks = [], []  # called before and after every write
        self._uids = count(1)
        self.restart()
        self.apply(*manifests)
        Referee(self)

    def restart(self):
        self.pool = Pool("default", self.objects.values())
        self.reconciler = Reconciler(self.pool)

    def apply(self, *manifests):
        for new in map(resource, flatten(manifests)):
            if old := self.objects.get(new.key):
                generation = old.metadata.generation + (old.spec != new.spec)
                labels, annotations = new.metadata.labels, old.metadata.annotations | new.metadata.annotations
                metadata = old.metadata.replace(generation=generation, labels=labels, annotations=annotations)
                self._store(new.replace(metadata=metadata, status=old.status))
            else:
                self._create(new)

    def edit(self, kind, name, **changes):
        old = self.objects[kind, name]
        metadata = old.metadata.replace(generation=old.metadata.generation + 1)
        self._store(old.replace(spec=old.spec.replace(**changes), metadata=metadata))

    def delete(self, kind, name):
        self.pool.remove((kind, name), self.objects.pop((kind, name)))

    def set_phase(self, migration, phase, **status):
        stored = self.objects[migration.key]
        self._store(stored.replace(status=stored.status.replace(phase=phase, **status)))

    def passes(self):
        """Yield each pass's writes before they are stored."""
        for _ in range(200):
            quick = self.reconciler.decide(self.now)
            yield quick
            request = self.reconciler.plan_request(self.now)
            slow = self.reconciler.adopt(request, request.run(), self.now)
            yield slow
            if not (quick or slow or self.reconciler.has_backlog):
                yield (last := self.reconciler.decide(self.now))
                if not last:
                    return
        raise AssertionError("the writes do not come to rest")

    def commit(self, write):
        for hook in self.before_writes:
            hook(self)
        self.writes.append(write)
        self.overwritten = self.objects.get(write.resource.key)
        self.pool.unconfirmed.discard(write.resource.key)
        if write.verb == "delete":
            self.delete(*write.resource.key)
        else:
            (self._create if write.verb == "create" else self._store)(write.resource)
        for check in self.checks:
            check(self)

    def tick(self, seconds=0):
        """Let time pass, and then let the operator do all that it can."""
        self.now += seconds
        for writes in self.passes():
            for write in writes:
                self.commit(write)
        return self

    def settle(self, outcome=lambda migration: "Succeeded", rounds=100):
        """Run admitted moves, one second each, until there are none."""
        for _ in range(rounds):
            if not (admitted := self.tick().migrations("Admitted")):
                return self
            for migration in admitted:
                self.set_phase(migration, "Running")
            self.tick(1)
            for migration in admitted:
                self.set_phase(migration, outcome(migration))
        raise AssertionError("the moves do not come to rest")

    def migrations(self, *phases):
        return [m for m in self.of_kind("Migration") if not phases or m.phase in phases]

    def moves(self, *phases):
        """Workload, source and target of the Migrations that ever reached one of these phases, oldest first."""
        return [(m.spec.workload, m.source, m.target) for m in self.history.values() if not phases or m.phase in phases]

    def of_kind(self, kind):
        return [value for key, value in self.objects.items() if key[0] == kind]

    def workload(self, name):
        return self.objects["ComputeWorkload", name]

    def node(self, name):
        return self.objects["ComputeNode", name]

    @property
    def policy(self):
        return self.objects["SchedulingPolicy", "default"]

    def where(self, name):
        return self.workload(name).status.node_name

    def on(self, node):
        return sorted(w.name for w in self.of_kind("ComputeWorkload") if w.status.node_name == node)

    def _create(self, new):
        self._store(
            new.replace(metadata=new.metadata.replace(uid=f"uid-{next(self._uids)}", creation_timestamp=self.now))
        )

    def _store(self, new):
        # Through JSON and back, as on the wire.
        body = {"kind": new.kind, "metadata": new.metadata.to_json(), "spec": {}, "status": new.status.to_json()}
        new = new.replace(status=resource(body).status)
        self.objects[new.key] = new
        self.pool.put(new)
        if new.kind == "Migration":
            self.history[new.metadata.uid] = new


def allocation(world, name):
    return world.workload(name).status.allocation


def allocations_held(workload):
    """Its own, and the one on the target of its move."""
    hold = workload.last_move.hold
    return filter(None, [workload.status.allocation, hold and hold.allocation])


def reason(thing, condition="Ready"):
    found = thing.status.condition(condition)
    return found and found.reason


def message(thing, condition="Ready"):
    return thing.status.condition(condition).message
