"""A pool's RollingMaintenances: whose turn it is, which nodes it closes, and what it asks of the planner."""

from collections.abc import Mapping

import numpy as np

from trimtab.api.maintenance import UNAVAILABLE, RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.node import NodeState
from trimtab.api.selectors import LabelSelector, Selection
from trimtab.api.workload import PARKED_LABEL, ComputeWorkload, Home
from trimtab.model.membership import RuleIndex
from trimtab.model.snapshot import Snapshot, Stage

_PARKED = "/parked"  # the name of a selection, which no rule can have


class Maintenances:
    def __init__(self, resources: Mapping[str, RollingMaintenance], index: RuleIndex) -> None:
        """`resources` is the pool's own mapping."""
        self.all, self._index = resources, index
        self.current: RollingMaintenance | None = None  # the one that has started, or is next to
        self.closed: dict[str, NodeState] = {}
        self.homes: dict[str, Home] = {}  # of the workloads that any drain has moved
        index.workloads.set_selection(_PARKED, Selection(selector=LabelSelector(match_labels={PARKED_LABEL: "true"})))

    @property
    def started(self) -> RollingMaintenance | None:
        return self.current if self.current and self.current.started else None

    def changed(self, resource: RollingMaintenance, present: bool) -> set[str]:
        """Return the nodes whose state this changes."""
        wanted = present and not resource.ended
        self._index.nodes.set_selection(_key(resource), resource.spec.nodes if wanted else None)
        self._index.workloads.set_selection(_key(resource), resource.spec.leave if wanted else None)
        in_line = filter(_is_in_line, self.all.values())
        self.current = min(
            in_line, key=lambda m: (not m.started, m.metadata.creation_timestamp or 0, m.name), default=None
        )
        before, self.closed = self.closed, {}
        if started := self.started:
            for node in started.status.nodes:
                if node.phase in UNAVAILABLE:
                    draining = started.may_move and node.phase != "ComingBack"
                    self.closed[node.name] = "Draining" if draining else "Cordoned"
        return {name for name, _ in before.items() ^ self.closed.items()}

    def note_home(self, name: str, workload: ComputeWorkload | None) -> None:
        if workload and (home := workload.last_move.home):
            self.homes[name] = home
        else:
            self.homes.pop(name, None)

    def nodes_of(self, maintenance: RollingMaintenance) -> list[str]:
        return self._index.nodes.members(_key(maintenance))

    def left_by(self, maintenance: RollingMaintenance | None) -> list[str]:
        members = self._index.workloads.members
        return sorted({*members(_key(maintenance)), *members(_PARKED)}) if maintenance else []

    def returns_to(self, home: Home) -> bool:
        """Whether the maintenance has taken a workload from this home, and is going to bring it back."""
        started = self.started
        return bool(started and started.spec.return_workloads and home.time >= (started.status.start_time or 0))

    def owns(self, migration: Migration) -> bool:
        """A node may have had the proposals of a drain before its turn came."""
        if not (self.started and migration.planned):
            return False
        drains = migration.goal == "Drain" and migration.source in self.closed
        return drains or migration.spec.maintenance_name == self.started.name

    def approves(self, migration: Migration) -> bool:
        return bool(self.started and self.started.spec.approved and self.owns(migration))

    def away(self) -> dict[str, Home]:
        """The workloads that it is going to bring back."""
        return {name: home for name, home in sorted(self.homes.items()) if self.returns_to(home)}

    def returning(self) -> dict[str, Home]:
        """Those that it wants back now."""
        return self.away() if self._is_between_steps else {}

    def stage(self, snapshot: Snapshot) -> Stage | None:
        if (started := self.started) is None:
            return None
        nodes = snapshot.nodes
        due = np.isin(nodes.names, started.status.nodes_in("Pending"))
        done = [
            node for node in started.status.nodes if node.phase == "Done" and node.step and node.name in nodes.index
        ]
        last = tuple(nodes.index[node.name] for node in done if node.step == done[-1].step)
        return Stage(started.name, due, started.status.refill_time if self._is_between_steps else None, last)

    @property
    def _is_between_steps(self) -> bool:
        return bool(self.started and self.started.may_move and not self.closed)


def _is_in_line(maintenance: RollingMaintenance) -> bool:
    """One that cannot start as it is holds no other up."""
    ready = maintenance.status.condition("Ready")
    lacks_nodes = ready is not None and ready.reason in ("UnknownNode", "AmbiguousName", "MatchesNothing")
    may_start = not (maintenance.spec.paused or maintenance.problems() or lacks_nodes)
    return not maintenance.ended and (maintenance.started or may_start)


def _key(maintenance: RollingMaintenance) -> str:
    """Of its selections. No rule has such a name."""
    return "/".join(maintenance.key)
