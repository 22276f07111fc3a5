"""Small, nearly full pools, and the people who keep changing them."""

from collections import Counter
from itertools import count
from random import Random

from tests.faults.checker import ENDED, UNDER_WAY, amount, field, phase
from tests.faults.maintenances import PEOPLE, is_over
from tests.support import builders as build
from trimtab.api.kinds import KINDS
from trimtab.cluster.client import path_of
from trimtab.cluster.errors import ApiError

NODES = [f"n{number}" for number in range(1, 7)]
_GPU_NODES = NODES[:3]
_BANDWIDTH = "example.com/bandwidth"
_MOST_WORKLOADS, _MOST_UNSEEN = 26, 8


def _node(name):
    gpus = [{"address": f"0000:0{n}:00.0", "model": "a100"} for n in range(2)] if name in _GPU_NODES else None
    labels = {"rack": f"r{NODES.index(name) % 3}"}
    return build.with_counted(build.numa_node(name, 8, 34, reserved={"memory": "2Gi"}, gpus=gpus, labels=labels), 10)


def _policy(number):
    """Even pools have wide limits and go by samples. Odd ones have narrow limits and go by sizes."""
    narrow = number % 2
    most = dict(zip(("", "PerSource", "PerTarget"), (3, 2, 1) if narrow else (6, 3, 3), strict=True))
    migrations = {f"maxConcurrent{per}": limit for per, limit in most.items()}
    migrations |= {"timeoutSeconds": 12, "keepSeconds": 5, "haltAfterFailures": 1000}
    usage = {"basis": "Static" if narrow else "Dynamic", "smoothingSeconds": 0, "peakSeconds": 0, "settleSeconds": 1}
    calm = {"thresholdPercent": 15, "floorPercent": 0, "cooldownSeconds": 2}
    return build.policy(usage, {"cpuPercent": 200}, None, migrations, maxMovesPerHour=10 if narrow else 10_000, **calm)


def _is_on_its_way(migration):
    reasons = {c["reason"] for c in field(migration, "status.conditions", ()) if c["type"] == "Ready"}
    return phase(migration) not in ENDED and reasons <= {"Admitting", "WaitingForSlot", "Moving", *UNDER_WAY}


class Churn:
    """Changes one pool as the administrator. The seed fixes the dice; what they fall on depends on timing."""

    def __init__(self, pool, number, recorder, seed):
        self._pool, self._recorder, self._dice = pool, recorder, Random(f"{seed}/{pool.name}")
        self._numbers, self.done = count(1), Counter()
        policy = _policy(number)
        self._most_open = policy["spec"]["migrations"]["maxConcurrent"] + 2  # Enough to press on the limit.
        # These stay, and come first by name, so that deleting the others does not look like `kubectl delete --all`.
        lasting = [build.rule("0-apart", "Apart", {"group": "d"}), build.workload_set("0-empty", 0)]
        lasting.append(build.maintenance(name="0-cancelled", cancel=True))
        self._tours = count(number)
        for body in [policy, *map(_node, NODES), *lasting]:
            self._create(body)
        for _ in range(20):
            self.place()
        self.maintain()

    def step(self):
        # On a slow machine, changes would otherwise crowd out the moves.
        objects = [*self._all("ComputeWorkload").values(), *self._all("Migration").values()]
        if sum(field(o, "status.observedGeneration") != o["metadata"]["generation"] for o in objects) >= _MOST_UNSEEN:
            return
        weights = {self.move: 40, self.place: 10, self.delete: 5, self.resize: 8, self.drain: 3, self.rule: 3}
        weights |= {self.scale: 3, self.delete_replica: 2, self.cancel: 1, self.delete_move: 1, self.delete_node: 0.3}
        weights |= {self.maintain: 12, self.pause: 1, self.cancel_maintenance: 0.5, self.delete_maintenance: 0.5}
        self.attempt(self.move, *self._dice.choices(list(weights), list(weights.values())), self.work, self.tidy)

    def attempt(self, *changes):
        for change in changes:
            try:
                self.done[change.__name__] += bool(change())
            except ApiError as error:
                if not error.in_doubt and error.status not in (403, 404, 409):  # 403 while the API server starts
                    raise

    def calm(self, keep):
        """Put back what is missing, lift the drains and `keep` so many maintenances. False means try again."""
        try:
            self.tidy()
            for name in NODES:
                self._patch("ComputeNode", name, {"state": "Active"})
            if len(names := list(self._open_maintenances())) < keep:
                self.maintain()
            for name in names[keep:]:
                self._patch("RollingMaintenance", name, {"cancel": True})
        except ApiError:
            return False
        return True

    def finish_maintenances(self):
        """Return whether all have ended."""
        self._recorder.catch_up()
        self.attempt(self.work)
        return not self._open_maintenances()

    def place(self):
        if len(self._all("ComputeWorkload")) >= _MOST_WORKLOADS:
            return self.delete()
        dice, name = self._dice, f"w{next(self._numbers)}"
        plain = build.workload(name, None, dice.choice([2, 4, 6, 8]), 1, labels={"group": dice.choice("abcdefgh")})
        extra = dice.choice(
            [
                {},
                {},
                {"cpuPolicy": "Pinned", "resources": self._size()},
                {"cpuPolicy": "Pinned", "resources": self._size()},
                {"resources": self._size() | {_BANDWIDTH: dice.randint(2, 5)}},
                {"gpus": {"count": 1}, "mobility": "Live"},
            ]
        )
        return self._create(plain | {"spec": plain["spec"] | extra})

    def delete(self):
        return self._delete("ComputeWorkload", self._pick("ComputeWorkload"))

    def delete_replica(self):
        """It comes back under the same name."""
        return self._delete(
            "ComputeWorkload", self._pick("ComputeWorkload", lambda w: "ownerReferences" in w["metadata"])
        )

    def resize(self):
        if not (name := self._pick("ComputeWorkload", lambda w: "ownerReferences" not in w["metadata"])):
            return None
        spec = field(self._all("ComputeWorkload").get(name), "spec", {})
        if spec.get("cpuPolicy") == "Pinned" or _BANDWIDTH in spec.get("resources", ()):
            return self._patch("ComputeWorkload", name, {"resources": self._size()})
        # A workload without an allocation has whatever size its spec says, so growing it could overfill its node.
        if amount(field(spec, "resources.memory", 0)) > 2 << 30:
            return self._patch("ComputeWorkload", name, {"resources": {"memory": "2Gi"}})
        return None

    def move(self):
        # People's moves go first, and would leave a maintenance no slot.
        if any(m["spec"].get("maintenanceName") and _is_on_its_way(m) for m in self._all("Migration").values()):
            return None
        if sum(map(_is_on_its_way, self._all("Migration").values())) >= self._most_open:
            return None
        # The scores name its own node too. Few requests should be hopeless, since each waits until its timeout.
        name = self._pick("ComputeWorkload", lambda workload: len(field(workload, "status.placement.scores", ())) > 1)
        target = self._dice.choice(NODES) if self._dice.random() < 0.15 else None
        return name and self._create(build.migration(f"asked-{next(self._numbers)}", name, target=target))

    def cancel(self):
        name = self._pick("Migration", lambda migration: phase(migration) not in ENDED)
        return name and self._patch("Migration", name, {"cancel": True})

    def delete_move(self):
        return self._delete("Migration", self._pick("Migration", lambda migration: phase(migration) not in ENDED))

    def drain(self):
        if closed := self._pick("ComputeNode", lambda node: node["spec"]["state"] != "Active"):
            return self._patch("ComputeNode", closed, {"state": "Active"})
        return self._patch("ComputeNode", self._dice.choice(NODES), {"state": "Draining"})

    def maintain(self):
        """A second one has to wait. Each four in a row go both ways, with one node out and with two."""
        if len(self._open_maintenances()) >= 2:
            return None
        number = next(self._tours)
        spec = {"returnWorkloads": number % 4 in (1, 2), "maxUnavailable": 1 + number % 2}
        # The emptiest, so that some are offered for work between two faults.
        known = self._all("ComputeNode")
        nodes = sorted(NODES, key=lambda name: field(known.get(name), "status.workloads", 0))
        nodes = nodes[: spec["maxUnavailable"] + (self._dice.random() < 0.4)]
        return self._create(build.maintenance(*nodes, name=f"tour-{number}", **spec))

    def work(self):
        """Report ready nodes as done, leave the blockers, and resume."""
        for name, body in self._open_maintenances().items():
            spec, status = body["spec"], body["status"]
            blockers = {each["workload"] for each in status.get("blockers", ()) if each["reason"] != "Moving"}
            if ready := set(status.get("readyNodes", ())) - set(spec.get("done", ())):
                change = {"done": [*spec.get("done", ()), min(ready)]}
            elif status.get("phase") == "Paused" and spec.get("paused"):
                change = {"paused": False}
            elif not blockers <= (left := set(field(spec, "leave.names", ()))):
                change = {"leave": {"names": sorted(blockers | left)}}
            else:
                continue
            # What is left must never become less, as it would by a patch of an older version.
            version = {"resourceVersion": body["metadata"]["resourceVersion"]}
            path = path_of(KINDS["RollingMaintenance"], self._pool.name, name)
            return self._pool.api.merge(path, {"metadata": version, "spec": change}, PEOPLE)
        return None

    def pause(self):
        name = self._pick("RollingMaintenance", lambda each: not is_over(each))
        return name and self._patch("RollingMaintenance", name, {"paused": True})

    def cancel_maintenance(self):
        name = self._pick("RollingMaintenance", lambda each: not is_over(each))
        return name and self._patch("RollingMaintenance", name, {"cancel": True})

    def delete_maintenance(self):
        name = self._pick("RollingMaintenance", lambda each: not is_over(each))
        return self._delete("RollingMaintenance", name)

    def _open_maintenances(self):
        return {name: body for name, body in self._all("RollingMaintenance").items() if not is_over(body)}

    def delete_node(self):
        return self._delete("ComputeNode", self._pick("ComputeNode"))

    def rule(self):
        dice, group = self._dice, self._dice.choice("abc")
        if group in self._all("PlacementRule"):
            return self._delete("PlacementRule", group)
        kind = dice.choice(["Apart", "Together", "OnNodes", "OffNodes"])
        nodes = {"rack": f"r{dice.randrange(3)}"} if kind.endswith("Nodes") else None
        return self._create(build.rule(group, kind, {"group": group}, nodes, preferred=dice.random() < 0.25))

    def scale(self):
        dice, name = self._dice, self._dice.choice(["pinned", "plain"])
        if name not in self._all("ComputeWorkloadSet"):
            like = build.pinned("like", 0.5, 2) if name == "pinned" else build.workload("like", None, 4, 1)
            return self._create(build.workload_set(name, 3, like, dice.choice(["Auto", "Global"])))
        if dice.random() < 0.2:
            return self._delete("ComputeWorkloadSet", name)
        return self._patch("ComputeWorkloadSet", name, {"replicas": dice.randint(1, 5)})

    def tidy(self):
        """The operator never deletes a person's Migration, and never brings a node back."""
        self._delete(
            "Migration", self._pick("Migration", lambda m: m["spec"]["reason"] == "Manual" and phase(m) in ENDED)
        )
        for name in sorted(set(NODES) - self._all("ComputeNode").keys()):
            self._create(_node(name))

    def _size(self):
        return build.amounts(self._dice.choice([0.5, 1, 1.5, 2]), self._dice.choice([2, 4, 8, 12]))

    def _all(self, kind):
        return self._recorder.objects(kind, self._pool.name)

    def _pick(self, kind, wanted=lambda _: True):
        names = sorted(name for name, body in self._all(kind).items() if wanted(body))
        return self._dice.choice(names) if names else None

    def _create(self, body):
        return self._pool.api.request(
            "POST", path_of(KINDS[body["kind"]], self._pool.name), body, [("fieldManager", PEOPLE)]
        )

    def _patch(self, kind, name, spec):
        return self._pool.api.merge(path_of(KINDS[kind], self._pool.name, name), {"spec": spec}, PEOPLE)

    def _delete(self, kind, name):
        return name and self._pool.api.request("DELETE", path_of(KINDS[kind], self._pool.name, name))
