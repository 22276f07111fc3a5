"""One domain on one host during a move, and what to do about a migration that libvirt left half done."""

from dataclasses import dataclass
from typing import Literal

import libvirt

from trimtab.api.base import Json
from trimtab.api.migration import Progress
from trimtab.drivers.libvirt.connections import Connection, or_none
from trimtab.drivers.libvirt.domains import State, is_gone

Repair = Literal["stop the target", "stop the source", "resume the source"]


@dataclass(frozen=True)
class Presence:
    state: State
    persistent: bool
    autostart: bool
    job: Json  # libvirt's statistics; empty if there is none

    @property
    def leaving(self) -> bool:
        return bool(self.job.get("operation") == libvirt.VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT)

    @property
    def was_resumed(self) -> bool:
        """A migration had paused it for the switch, so the target may have all that it needs to run it too."""
        return self.state == State(libvirt.VIR_DOMAIN_RUNNING, libvirt.VIR_DOMAIN_RUNNING_MIGRATION_CANCELED)

    @property
    def awaits_switch(self) -> bool:
        return self.state == State(libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_MIGRATION)

    @property
    def progress(self) -> Progress | None:
        if not (total := self.job.get("data_total")):
            return None
        remaining = min(self.job["data_remaining"], total)
        return Progress(
            percent=100 * (total - remaining) // total,
            copied=self.job["data_processed"],
            remaining=remaining,
            throttle_percent=self.job.get("auto_converge_throttle", 0),
        )


def read_presence(connection: Connection, uuid: str) -> Presence | None:
    try:
        domain = connection.lookupByUUIDString(uuid)
        # The job first: if it ends in between, the state shows how. There is none to read on a migration's target.
        job = or_none(domain.jobStats) or {}
        job = job if job.get("type") != libvirt.VIR_DOMAIN_JOB_NONE else {}
        return Presence(State(*domain.state()), bool(domain.isPersistent()), bool(domain.autostart()), job)
    except libvirt.libvirtError as error:
        if not is_gone(error):
            raise
        return None


def repair_for(source: Presence | None, target: Presence | None) -> Repair | None:
    """If a daemon dies or hangs at the switch, libvirt leaves it to its client to say which end is the guest."""
    if source is None or source.job or (target and target.job):
        return None
    if source.was_resumed and target and target.state.active:
        return "stop the target"
    if source.awaits_switch and target and target.state.runs_guest:
        return "stop the source"
    # A target defines the guest before it runs it. With no definition there, the disks are as the source left them.
    return "resume the source" if source.awaits_switch and source.persistent and target is None else None
