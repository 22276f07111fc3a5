"""The domains of one host, and which host a domain is on when several have it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import libvirt

from trimtab.drivers.libvirt.connections import Connection, or_none
from trimtab.drivers.libvirt.definition import KIB, Definition, parse_definition

_STATS = (
    libvirt.VIR_DOMAIN_STATS_STATE
    | libvirt.VIR_DOMAIN_STATS_CPU_TOTAL
    | libvirt.VIR_DOMAIN_STATS_BALLOON
    | libvirt.VIR_DOMAIN_STATS_BLOCK
)
_IN_TRANSIT = {
    libvirt.VIR_DOMAIN_PAUSED_MIGRATION,
    libvirt.VIR_DOMAIN_PAUSED_STARTING_UP,
    libvirt.VIR_DOMAIN_PAUSED_POSTCOPY,
    libvirt.VIR_DOMAIN_PAUSED_POSTCOPY_FAILED,
}
_LOCKING_STATES = {
    libvirt.VIR_DOMAIN_SHUTDOWN: "a shutdown",
    libvirt.VIR_DOMAIN_CRASHED: "a crash",
    libvirt.VIR_DOMAIN_PMSUSPENDED: "a suspend to memory",
}
_LOCKING_PAUSES = {
    libvirt.VIR_DOMAIN_PAUSED_IOERROR: "a disk error",
    libvirt.VIR_DOMAIN_PAUSED_SAVE: "a save",
    libvirt.VIR_DOMAIN_PAUSED_DUMP: "a dump",
    libvirt.VIR_DOMAIN_PAUSED_SNAPSHOT: "a snapshot",
    libvirt.VIR_DOMAIN_PAUSED_CRASHED: "a crash",
}
# libvirt refuses to migrate snapshots, and deletes the other two on the source without taking them along.
_RECORDS = {
    libvirt.VIR_CONNECT_LIST_DOMAINS_HAS_SNAPSHOT: "snapshots",
    libvirt.VIR_CONNECT_LIST_DOMAINS_HAS_CHECKPOINT: "backup checkpoints",
    libvirt.VIR_CONNECT_LIST_DOMAINS_MANAGEDSAVE: "a saved memory image",
}


@dataclass(frozen=True)
class State:
    code: int
    reason: int

    @property
    def active(self) -> bool:
        """It has a QEMU process."""
        return self.code != libvirt.VIR_DOMAIN_SHUTOFF

    @property
    def runs_guest(self) -> bool:
        """That process is the guest, and not one end of a migration that waits for the other."""
        return self.active and not (self.code == libvirt.VIR_DOMAIN_PAUSED and self.reason in _IN_TRANSIT)

    @property
    def lock(self) -> str | None:
        paused = self.code == libvirt.VIR_DOMAIN_PAUSED
        return _LOCKING_PAUSES.get(self.reason) if paused else _LOCKING_STATES.get(self.code)


@dataclass(frozen=True)
class Domain:
    uuid: str
    name: str
    state: State
    definition: Definition
    records: tuple[str, ...] = ()  # what libvirt keeps about it on this host alone
    run: int = -1  # libvirt's id, which is new with each QEMU process
    cpu_seconds: float | None = None  # since that process began
    resident_memory: int | None = None  # without huge pages
    persistent: bool = True
    disk_sizes: Mapping[str, int] = field(default_factory=dict)  # as the guest sees them, by its names


class HasState(Protocol):
    @property
    def state(self) -> State: ...


def host_of(copies: Mapping[str, HasState], last_known: str | None) -> str | None:
    """The host of the copy that counts: one that runs the guest, else an active one, else a definition."""
    return max(
        sorted(copies),
        key=lambda host: (copies[host].state.runs_guest, copies[host].state.active, host == last_known),
        default=None,
    )


def in_transit(copies: Mapping[str, HasState]) -> bool:
    active = [copy.state for copy in copies.values() if copy.state.active]
    return len(active) > 1 or any(not state.runs_guest for state in active)


def read_domains(connection: Connection) -> Iterator[Domain]:
    # Without NOWAIT, the answer would wait for the end of an incoming migration.
    listing = connection.getAllDomainStats(_STATS, libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_NOWAIT)
    holders = {what: _uuids(connection, flag) for flag, what in _RECORDS.items()}
    transient = _uuids(connection, libvirt.VIR_CONNECT_LIST_DOMAINS_TRANSIENT)
    for handle, stats in listing:
        if (definition := _definition_of(handle)) is None:
            continue
        uuid, disks = handle.UUIDString(), (f"block.{number}" for number in range(stats.get("block.count", 0)))
        yield Domain(
            uuid,
            handle.name(),
            State(stats["state.state"], stats["state.reason"]),
            definition,
            records=tuple(what for what, uuids in holders.items() if uuid in uuids),
            run=handle.ID(),
            cpu_seconds=stats["cpu.time"] / 1e9 if "cpu.time" in stats else None,
            resident_memory=stats.get("balloon.rss", 0) * KIB or None,
            persistent=uuid not in transient,
            disk_sizes={stats[f"{disk}.name"]: stats.get(f"{disk}.capacity", 0) for disk in disks},
        )


def is_gone(error: libvirt.libvirtError) -> bool:
    return bool(error.get_error_code() == libvirt.VIR_ERR_NO_DOMAIN)


def _definition_of(handle: libvirt.virDomain) -> Definition | None:
    try:
        definition = parse_definition(handle.XMLDesc())
        if handle.ID() < 0:
            return definition
        return definition.with_next_start(parse_definition(handle.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE)))
    except libvirt.libvirtError as error:
        if not is_gone(error):
            raise
        return None


def _uuids(connection: Connection, flag: int) -> set[str]:
    return {handle.UUIDString() for handle in or_none(lambda: connection.listAllDomains(flag)) or ()}
