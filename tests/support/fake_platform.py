"""A platform for the drivers' loops, whose answers a test scripts."""

from trimtab.api.kinds import KINDS
from trimtab.drivers.platform import Found, Inventory, MoveState


class Platform:
    """Lists `objects`. `before[NAME]` runs once at the start of that method, and is raised if it is an exception."""

    keeps, consults = [KINDS[kind] for kind in ("ComputeNode", "ComputeWorkload", "UsageReport")], ()

    def __init__(self, *objects):
        self.objects, self.settings, self.before = list(objects), {}, {}
        self.started, self.cancelled, self.move_state, self.place, self.now = [], [], MoveState("a"), "a", 1e9

    def read(self, stored, now):
        objects = self.objects
        self._script("read")
        found = [
            Found(KINDS[o["kind"]], o["metadata"]["name"], o["spec"], o["metadata"].get("labels", {})) for o in objects
        ]
        return Inventory(found, **self.settings)

    def locate(self, move):
        self._script("locate")
        return self.place

    def prepare(self, move, running):
        self._script("prepare")
        return "marker"

    def start(self, move):
        self._script("start")
        self.started.append(move.name)
        self.move_state = MoveState("a", busy=True, task="task-1")
        self._script("reply")

    def follow(self, move):
        assert move.marker == "marker"
        return self.move_state

    def cancel(self, move):
        self.cancelled.append(move.name)

    def _script(self, name):
        if isinstance(action := self.before.pop(name, lambda: None), BaseException):
            raise action
        action()
