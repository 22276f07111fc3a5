"""Kubernetes Events for the transitions that the operator writes. No decision depends on one."""

import asyncio
import logging
import time
from collections.abc import Iterator

from trimtab.api.base import Json, Resource
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.cluster.events import event_about
from trimtab.controller.threads import Call

logger = logging.getLogger(__name__)

# Beyond _BURST waiting Events, posting slows down. Beyond _MAX_QUEUED, they are only logged.
_MAX_QUEUED, _BURST, _PER_SECOND_IN_A_BURST = 1000, 100, 10
# Reasons of a condition that is False without anything being wrong.
_ROUTINE = {
    *("Admitting", "Admitted", "Running", "AwaitingApproval", "WaitingForSlot", "WaitingForMigration"),
    *("WaitingForBundle", "Locked", "Paused", "Cancelled", "Expired", "BulkDeletion"),
    *("Holding", "MovesPlanned", "MovesUnderWay", "Settling", "BudgetSpent", "OutsideWindow"),
    *("InProgress", "RepairPlanned", "Scaling", "Blackout", "MaintenanceUnderWay"),
    *("Queued", "Planning", "Draining", "ReadyForWork", "ComingBack", "Returning", "Refilling"),
}
_WARNINGS = {("Movable", "GaveUp"), ("Ready", "MatchesNothing")}

Transition = tuple[bool, str, str]  # whether it is a warning, reason, message


def transitions(
    before: Resource | None, after: Resource, maintenance: RollingMaintenance | None = None
) -> Iterator[Transition]:
    """`maintenance` is the one that is under way."""
    if isinstance(after, Migration) and before is None:
        yield (
            False,
            "Proposed",
            f"Move {after.spec.workload} from {after.source} to {after.target} ({after.spec.reason}).",
        )
    if isinstance(after, ComputeWorkload) and isinstance(before, ComputeWorkload):
        source, target = before.status.node_name, after.status.node_name
        if source is None and target is not None and after.spec.node_name is None:
            yield False, "Scheduled", f"Placed on {target}."
        elif source not in (None, target):
            yield False, "Moved", f"Moved from {source} to {target}."
    for condition in after.status.conditions:
        old = before.status.condition(condition.type) if before else None
        if (old and old.reason == condition.reason) or condition.reason == "Admitting":
            continue
        is_true = condition.status == "True"
        # Only the policy reports balance, or every node would say the same.
        reported = condition.type in ("Ready", "Drained", "SurvivesNodeLoss", "Consistent", "WithinLimits") or (
            condition.type == "Balanced" and after.kind == "SchedulingPolicy"
        )
        if condition.type in ("Halted", "Degraded") or (condition.type, condition.reason) in _WARNINGS:
            yield True, condition.reason, condition.message
        elif reported and (not is_true or (old and condition.reason != "Scheduled")):  # A healthy start needs no Event.
            routine = condition.reason in _ROUTINE or (
                maintenance and _is_expected(maintenance, after, condition.reason)
            )
            yield not (is_true or routine), condition.reason, condition.message


def _is_expected(maintenance: RollingMaintenance, about: Resource, reason: str) -> bool:
    """A maintenance takes the spare node, and a node that is worked on may be down."""
    node = about.node_name if isinstance(about, ComputeWorkload) else about.name
    down = reason in ("Offline", "StaleUsage", "NodeOffline") and about.kind != maintenance.kind
    return reason == "NoHeadroom" or (down and node in maintenance.status.worked_on)


class EventPoster:
    """Posts one Event at a time, so that a burst of them takes little from the writes that decide."""

    def __init__(self, cluster: Cluster, call: Call) -> None:
        self._cluster, self._call = cluster, call
        self._queue: asyncio.Queue[tuple[str, Json]] = asyncio.Queue(_MAX_QUEUED)

    def note(self, before: Resource | None, after: Resource, maintenance: RollingMaintenance | None) -> None:
        for transition in transitions(before, after, maintenance):
            self.post(after, *transition)

    def post(self, about: Resource, warning: bool, reason: str, message: str) -> None:
        level = logging.WARNING if warning else logging.INFO
        logger.log(level, "%s: %s %s: %s: %r", about.metadata.namespace, about.kind, about.name, reason, message)
        if not self._queue.full():
            self._queue.put_nowait(event_about(about, warning, reason, message, time.time()))

    async def run(self) -> None:
        while True:
            path, event = await self._queue.get()
            try:
                await self._call(self._cluster.request, "POST", path, event)
            except ApiError as error:
                logger.debug("An Event was not posted: %s", error)
                await asyncio.sleep(error.retry_after)
            if self._queue.qsize() > _BURST:
                await asyncio.sleep(1 / _PER_SECOND_IN_A_BURST)
