"""Whether a workload may move at all, wherever to."""

from collections.abc import Collection, Iterable

import numpy as np

from trimtab.api.policy import Disruption, PolicySpec
from trimtab.api.reasons import Reason
from trimtab.api.workload import Failure
from trimtab.model.arrays import NOWHERE, Mask
from trimtab.model.records import WorkloadRecord
from trimtab.planning.constraints.base import Constraint, Reasons, first_of
from trimtab.planning.constraints.selectors import Selectors
from trimtab.planning.state.purpose import Purpose
from trimtab.planning.state.state import State

# After a failed move: soon at first, since most failures pass, and then ever more seldom.
FIRST_BACKOFF_SECONDS = 10
BACKOFF_FACTOR = 3
LONGEST_BACKOFF_SECONDS = 600

_DISRUPTIONS: dict[str, set[Disruption]] = {
    "Restart": {"Restart"},
    "DiskCopy": {"DiskCopy"},
    "RestartAndDiskCopy": {"Restart", "DiskCopy"},
}
KEEPS_PLACE = (Reason.LOCKED, Reason.BACKOFF)  # A drain reserves a target for a workload with one of these.
BRIEF = (*KEEPS_PLACE, Reason.MOVING)  # These clear by themselves, and soon.
TEMPORARY = {reason.word for reason in (*BRIEF, Reason.SETTLING)}  # A drain waits for these blockers.
BY_SPEC = (Reason.NEVER, Reason.RESTART, Reason.DISK_COPY)  # These come from spec.mobility.


class Mobility(Constraint):
    remedies = {
        Reason.LEFT: "Shut it down yourself, or take it off the list in spec.leave.",
        Reason.INVALID_SPEC: "Correct the workload's spec.",
        Reason.NEVER: "Change the workload's spec.mobility, or override it in the policy.",
        Reason.RESTART: "Add Restart to the policy's migrations.{allowance}.",
        Reason.DISK_COPY: "Add DiskCopy to the policy's migrations.{allowance}.",
        Reason.REBALANCE_OFF: "Set the workload's spec.rebalance to true. Drains and required rules move it anyway.",
        Reason.STOPPED: "Start the workload. Drains move it even while it is stopped.",
        Reason.STRANDED: "Bring the node back, or set spec.nodeName to where the workload runs now.",
        Reason.GAVE_UP: "Fix the cause of the failed Migrations: see `kubectl get migrations`.",
        Reason.CANCELLED: "Wait, or lower the policy's rebalancing.cooldownSeconds.",
        Reason.BACKOFF: "Wait for the next attempt, and see `kubectl get migrations` for the failure.",
        Reason.STARTING: "Wait for the workload's first usage sample, or set its spec.nodeName once it runs.",
        Reason.COOLDOWN: "Wait, or lower the policy's rebalancing.cooldownSeconds.",
        Reason.MOVING: "Wait for that move to end.",
        # Last, because proposals wait for a lock, and it must not hide what ends them.
        Reason.LOCKED: "Wait for spec.lockedBy to clear.",
    }

    def concerns(self) -> bool:
        return False

    def blockers(self) -> Reasons | None:
        state, workloads, purpose = self.state, self.state.workloads, self.purpose
        placed = workloads.pending & (state.at != NOWHERE)  # in this plan
        in_cooldown = state.now < workloads.cooldown_start + state.policy.rebalancing.cooldown_seconds
        checks = [
            (Reason.STRANDED, np.append(state.nodes.offline, True)[workloads.node] & ~placed),
            (Reason.STOPPED, ~workloads.running & (not purpose.moves_stopped)),
            (Reason.STARTING, placed | (workloads.starting & purpose.optional)),
            (Reason.COOLDOWN, in_cooldown & purpose.cooldown),
            (Reason.MOVING, state.claimed if purpose.planned else workloads.moving),
        ]
        found, order = first_of([check for check in checks if check[1].any()] or checks[:1]), list(self.remedies)
        assert found is not None
        for index in np.flatnonzero(~workloads.ordinary).tolist():
            if own := self.of_record(workloads.records[index]):
                found[index] = min(own, Reason.of(found[index]) or own, key=order.index)
        if purpose.optional:
            found[state.set_aside] = Reason.SET_ASIDE
        if purpose.planned:
            found[list(state.snapshot.left)] = Reason.LEFT
        return found

    def of_record(self, workload: WorkloadRecord) -> Reason:
        """What in a workload's own record keeps it from moving."""
        purpose, policy, now = self.purpose, self.state.policy, self.state.now
        if not workload.valid:
            return Reason.INVALID_SPEC
        if workload.mobility == "Never":
            return Reason.NEVER
        if purpose.planned:
            if forbidden := disruptions(workload).difference(purpose.disruptions):
                return Reason.RESTART if "Restart" in forbidden else Reason.DISK_COPY
            if not workload.rebalance and purpose.optional:
                return Reason.REBALANCE_OFF
            failures = live_failures(workload.failures, policy, now)
            if len(failures) >= policy.migrations.max_attempts:
                return Reason.GAVE_UP
            if now < workload.cancel_time + max(policy.rebalancing.cooldown_seconds, FIRST_BACKOFF_SECONDS):
                return Reason.CANCELLED
            if failures and now < failures[-1].time + backoff_seconds(len(failures)):
                return Reason.BACKOFF
        return Reason.LOCKED if workload.locked_by else Reason.NONE


def disrupted(state: State) -> Mask:
    """(workloads,): those that a move restarts, or whose disks it copies."""
    workloads, found = state.workloads, ~state.workloads.ordinary
    found[found] = [bool(disruptions(workloads.records[each])) for each in np.flatnonzero(found).tolist()]
    return found


def disruptions(workload: WorkloadRecord) -> set[Disruption]:
    return _DISRUPTIONS.get(workload.mobility, set()).difference(() if workload.running else ["Restart"])


def blocker_remedy(blocker: Reason, purpose: Purpose) -> str:
    return Mobility.remedies[blocker].format(allowance="allowForBalance" if purpose.optional else "allowForDrain")


def describe_blocker(state: State, workload: int, blocker: Reason) -> str:
    """Completes "The workload ...", up to the full stop, and adds its mobility note."""
    lock = f" by {state.workloads.records[workload].locked_by}" * (blocker is Reason.LOCKED)
    return f"{blocker.phrase}{lock}.{notes_on(state, [workload], [blocker])}"


def backoff_seconds(failures: int) -> float:
    return min(FIRST_BACKOFF_SECONDS * float(BACKOFF_FACTOR) ** min(failures - 1, 20), LONGEST_BACKOFF_SECONDS)


def live_failures(failures: tuple[Failure, ...], policy: PolicySpec, now: float) -> tuple[Failure, ...]:
    """The failed attempts that still count. Giving up ends after one cooldown, and resets the count."""
    if not failures:
        return ()
    rest = max(policy.rebalancing.cooldown_seconds, backoff_seconds(len(failures)))
    if len(failures) < policy.migrations.max_attempts:
        # The next attempt may have to wait for a slot, and then run to its timeout.
        rest += 2 * policy.migrations.timeout_seconds
    return failures if now < failures[-1].time + rest else ()


def failed_targets(state: State, workload: int) -> list[int]:
    """The nodes that recent moves of a workload failed to reach, oldest failure first."""
    failures = live_failures(state.workloads.records[workload].failures, state.policy, state.now)
    return [state.nodes.index[name] for failure in failures if (name := failure.target or "") in state.nodes.index]


def notes_on(state: State, workloads: Iterable[int], causes: Collection[Reason]) -> str:
    """Their mobility notes, each after a space, if their mobility or their own choice of nodes is among the causes."""
    records = [record for workload in workloads if (record := state.workloads.records[workload]).mobility_note]
    if records and set(causes).isdisjoint(BY_SPEC):
        chosen = not set(causes).isdisjoint(Selectors.remedies)
        records = [record for record in records if chosen and (record.node_choice or record.node_selector)]
    return "".join(f" {note}" for note in dict.fromkeys(record.mobility_note for record in records))
