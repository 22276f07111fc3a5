"""What in one pool is worth a message, and its words. Time is handed in."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from trimtab.api.base import Resource
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.policy import SchedulingPolicy
from trimtab.controller.events import transitions
from trimtab.controller.notifications.escaping import as_text
from trimtab.model.names import display_name
from trimtab.model.pool import Pool
from trimtab.planning.results import Plan
from trimtab.views.lookup import labelled
from trimtab.views.related import awaits_approval
from trimtab.wording import counted, listed

APPROVAL_SECONDS = 600  # for which moves of one reason must wait for approval before that is reported
_HEADROOM_SECONDS = 120  # for which a pool must have headroom, or lack it, before that counts
_QUIET_SECONDS = 3600  # for which a trouble must be gone before it is reported again
# The marks, which are kept on the pool's Lease so that a restart or a standby repeats nothing:
_HAS_HEADROOM, _LOST_HEADROOM = "has-headroom", "lost-headroom"
_WAITING = "waiting-"  # and the moves' reason
_MOST_NAMED, _LONGEST_NAME, _LONGEST_MESSAGE = 3, 60, 300


class Topic(IntEnum):
    """In the order in which a message lists them."""

    HALT, MAINTENANCE, HEADROOM, APPROVAL, FAILURE = range(5)


@dataclass(frozen=True)
class Notice:
    topic: Topic
    pool: str
    text: str
    command: str  # to run next


class Notices:
    def __init__(self, pool: Pool, marks: set[str], approval_seconds: float = APPROVAL_SECONDS) -> None:
        """It lasts for one term. `marks` is changed in place, and has all that the next leader needs to know."""
        self._pool, self._marks, self._approval_seconds = pool, marks, approval_seconds
        self._headroom: tuple[bool | None, float] = (None, -math.inf)  # and since when
        self._stalled: dict[tuple[str, str], float] = {}  # when each maintenance was reported, by uid and reason
        self._reviewed = -math.inf
        # By the moves' reason, since single proposals come and go with the load:
        self._waited: dict[str, float] = {}
        self._last_waiting: dict[str, float] = {}
        self._approved: set[str] = set()

    def of_change(self, before: Resource | None, after: Resource | None, now: float) -> Iterator[Notice]:
        if before is None or not isinstance(after, Migration | SchedulingPolicy | RollingMaintenance):
            return
        for warning, reason, message in transitions(before, after):
            if isinstance(after, Migration):
                if reason == "Admitted" and self._pool.is_approved(after):
                    self._approved.add(after.spec.reason)
                # A restore brings back old failures.
                elif after.failed and reason == after.phase and now < (after.end_time or now) + _QUIET_SECONDS:
                    text = f"The move of {self._route(after)} failed: {as_text(message, _LONGEST_MESSAGE)}"
                    yield self._notice(Topic.FAILURE, text, "kubectl get mig -o wide")
            elif isinstance(after, SchedulingPolicy):
                if reason == "RepeatedFailures":
                    yield self._notice(Topic.HALT, message, "trimtab status")
            elif warning:
                yield from self._of_maintenance(after, reason, message, now)

    def of_search(self, plan: Plan, now: float) -> list[Notice]:
        """What is reported only once it has lasted. A pool without a policy has no condition for its headroom."""
        notices = [*self._of_headroom(plan.without_headroom, now), *self._of_proposals(now)]
        self._reviewed = now
        return notices

    def _of_maintenance(
        self, maintenance: RollingMaintenance, reason: str, message: str, now: float
    ) -> Iterator[Notice]:
        status, key = maintenance.status, (maintenance.metadata.uid, reason)
        stalled = status.condition("Stalled")
        self._stalled = {known: time for known, time in self._stalled.items() if now < time + _QUIET_SECONDS}
        if (
            status.phase not in ("Blocked", "Stopped")
            or not stalled
            or stalled.reason != reason
            or key in self._stalled
        ):
            return
        self._stalled[key] = now
        why = as_text(message, _LONGEST_MESSAGE)
        if status.phase == "Blocked" and status.blockers and reason != "PlannerFault":
            names = listed((_name(self._pool.workloads, each.workload) for each in status.blockers), _MOST_NAMED)
            why = f"{names} cannot move. {as_text(status.blockers[0].message, _LONGEST_MESSAGE)}"
        state = "is blocked" if status.phase == "Blocked" else "has stopped"
        text = f"The maintenance {maintenance.name} {state}: {why}"
        yield self._notice(Topic.MAINTENANCE, text, f"trimtab why maintenance/{maintenance.name}")

    def _of_headroom(self, without: Sequence[str], now: float) -> Iterator[Notice]:
        pool, marks = self._pool, self._marks
        # A maintenance takes the spare node, and nodes that are still waiting for their workloads prove nothing.
        has = None if pool.maintenances.started or not pool.workloads else not without
        if has != self._headroom[0]:
            self._headroom = has, now
        lasted = now - self._headroom[1]
        if not pool.workloads:
            marks -= {_HAS_HEADROOM, _LOST_HEADROOM}
        elif has and lasted >= (_QUIET_SECONDS if _LOST_HEADROOM in marks else _HEADROOM_SECONDS):
            marks.discard(_LOST_HEADROOM)
            marks.add(_HAS_HEADROOM)
        elif has is False and lasted >= _HEADROOM_SECONDS and _HAS_HEADROOM in marks:
            marks.discard(_HAS_HEADROOM)
            marks.add(_LOST_HEADROOM)
            nodes = listed((_name(pool.nodes, name) for name in without), _MOST_NAMED)
            text = (
                f"There is no headroom any more for {nodes}: if one such node fails, some workloads cannot "
                "restart elsewhere. Bring a node back, add one, or stop some workloads."
            )
            yield self._notice(Topic.HEADROOM, text, f"trimtab plan --without {without[0]}")

    def _of_proposals(self, now: float) -> Iterator[Notice]:
        waiting = defaultdict[str, list[Migration]](list)
        for move in self._pool.open_migrations.values():
            ready = move.status.condition("Ready") if awaits_approval(move) else None
            if ready and ready.reason == "AwaitingApproval" and not self._pool.is_approved(move):
                waiting[move.spec.reason].append(move)
        reported = {mark.removeprefix(_WAITING) for mark in self._marks if mark.startswith(_WAITING)}
        for reason in {*reported, *self._waited} - waiting.keys():
            if reason in self._approved or now >= self._last_waiting.setdefault(reason, now) + _QUIET_SECONDS:
                self._marks.discard(_WAITING + reason)
                self._waited.pop(reason, None)
        self._approved.intersection_update(waiting)
        for reason, moves in sorted(waiting.items()):
            self._last_waiting[reason] = now
            if reason in self._waited:
                self._waited[reason] += max(now - self._reviewed, 0)
            else:
                self._waited[reason] = now - min(move.first_seen_time or now for move in moves)
            if reason not in reported and self._waited[reason] >= self._approval_seconds:
                self._marks.add(_WAITING + reason)
                routes = listed(map(self._route, sorted(moves, key=lambda move: move.name)), _MOST_NAMED)
                text = (
                    f"{counted(len(moves), 'move waits', 'moves wait')} for approval ({reason}): {routes}. "
                    "Review them with this command, and repeat it without --dry-run to approve them."
                )
                yield self._notice(Topic.APPROVAL, text, "trimtab approve --all --dry-run")

    def _route(self, move: Migration) -> str:
        ends = (f" {w} {_name(self._pool.nodes, n)}" for w, n in (("from", move.source), ("to", move.target)) if n)
        return _name(self._pool.workloads, move.spec.workload) + "".join(ends)

    def _notice(self, topic: Topic, text: str, command: str) -> Notice:
        return Notice(topic, self._pool.namespace, text, f"{command} -n {self._pool.namespace}")


def _name(among: Mapping[str, Resource], name: str) -> str:
    shown = display_name(among[name]) if name in among else None
    return labelled(as_text(name, _LONGEST_NAME), shown and as_text(shown, _LONGEST_NAME))
