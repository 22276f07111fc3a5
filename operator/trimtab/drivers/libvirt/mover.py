"""Moving domains, peer to peer: the source's libvirt carries a move out, so it goes on if the driver dies."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import libvirt
from pydantic import BaseModel, ValidationError

from trimtab.api.base import Json
from trimtab.drivers.health import as_driver_message
from trimtab.drivers.libvirt import mobility
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connection, Connections, in_background, message_of, or_none
from trimtab.drivers.libvirt.domains import Domain, host_of, in_transit
from trimtab.drivers.libvirt.hosts import Host, HostReader, read_host
from trimtab.drivers.libvirt.images import Copy, create_images, delete_images
from trimtab.drivers.libvirt.inventory import UUID_LABEL
from trimtab.drivers.libvirt.pinning import repinned
from trimtab.drivers.libvirt.presence import Presence, Repair, read_presence, repair_for
from trimtab.drivers.platform import Move, MoveState, NotNowError, PlatformError, RefusedError
from trimtab.wording import listed

logger = logging.getLogger(__name__)

# An unreachable host that may have a part of the move is waited for, for so many times timeoutSeconds.
_TIMEOUTS_TO_WAIT = 20
# The hosts cannot be read in one instant, so a repair must be called for this long before it is made.
_REPAIR_SECONDS = 3
_KEEP_FILES = libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM | libvirt.VIR_DOMAIN_UNDEFINE_KEEP_TPM


class _Marker(BaseModel):
    """What to do about a move, kept in its Migration for whichever process sees it end."""

    uuid: str = ""  # The workload may be deleted during the move. Earlier versions did not write it.
    live: bool
    persistent: bool
    autostart: bool  # libvirt drops this setting in a migration
    disks: list[str] = []  # to copy, by the guest's names
    copies: list[Copy] = []  # those among them that the driver creates. No other image is ever deleted


@dataclass
class _TrackedMove:
    request: Future[object] | None = None  # if this process sent it
    finding: object = None
    since: float = 0

    def has_lasted(self, finding: object, seconds: float) -> bool:
        if finding != self.finding:
            self.finding, self.since = finding, time.monotonic()
        return time.monotonic() >= self.since + seconds


class LibvirtMover:
    def __init__(self, connections: Connections, config: LibvirtConfig) -> None:
        self._connections, self._config = connections, config
        self._moves = defaultdict[str, _TrackedMove](_TrackedMove)

    def locate(self, move: Move) -> str | None:
        copies, errors = self._find_domain(move, [move.source])
        if not (move.source in copies and copies[move.source].state.active):
            copies, errors = self._find_domain(move, self._config.hosts)
        return None if move.source in errors or in_transit(copies) else host_of(copies, move.source)

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        for uid in self._moves.keys() - {other.uid for other in running}:
            del self._moves[uid]
        if move.target not in self._config.hosts:
            raise RefusedError(f"{move.target} is not one of the driver's hosts.")
        hosts, errors = HostReader(self._connections, self._config).read((move.source, move.target), refresh=True)
        copies, more_errors = self._find_domain(move, hosts)
        for name, error in (errors | more_errors).items():
            raise NotNowError(f"{name} is unreachable: {error}")
        source, target = hosts[move.source], hosts[move.target]
        domain, presence = source.domains.get(_uuid(move)), copies.get(move.source)
        if domain is None or presence is None:
            raise NotNowError(f"{move.source} does not have {move.workload.name}")
        if busy := domain.state.lock or ((presence.job or in_transit(copies)) and "another libvirt job"):
            raise NotNowError(f"{domain.name} is locked by {busy}")

        marker = _Marker(
            uuid=_uuid(move), live=domain.state.active, persistent=presence.persistent, autostart=presence.autostart
        )
        # Live, which the driver never writes, is a person's override. It leaves the checks to libvirt, which has none
        # for an offline move.
        if move.workload.spec.mobility != "Live" or not marker.live:
            _check(move, domain, source, target)
            for image in mobility.local_disks(domain, source):
                marker.disks.append(image.disk or "")
                if pool := target.storage.pool_of(image):
                    paths = {"original": source.storage.path_of(image), "path": target.storage.path_of(image)}
                    size = domain.disk_sizes.get(image.disk or "", 0)
                    marker.copies.append(Copy(pool=pool.name, format=image.format, capacity=size, **paths))
        if marker.copies and any(other.target == move.target and _marker(other).copies for other in running):
            raise NotNowError(f"another disk copy to {move.target} is running, so its free space is not known yet")
        return marker.model_dump_json(exclude_defaults=True)

    def start(self, move: Move) -> None:
        marker = _marker(move)
        try:
            connection = self._connections.detach(move.source)
        except PlatformError as error:
            raise NotNowError(error) from None
        try:
            if marker.copies:
                self._connections.call(move.target, partial(create_images, copies=marker.copies))
        except PlatformError as error:
            raise RefusedError(f"Its disks cannot be created on {error}.") from None
        self._moves[move.uid].request = in_background(partial(self._migrate, connection, move, marker))

    def _migrate(self, connection: Connection, move: Move, marker: _Marker) -> None:
        """Returns when the move is over. The flag UNSAFE is never given."""
        config, target = self._config, self._config.hosts[move.target]
        domain = connection.lookupByUUIDString(_uuid(move))
        flags, parameters = libvirt.VIR_MIGRATE_PEER2PEER, Json()
        if marker.persistent:
            flags |= libvirt.VIR_MIGRATE_PERSIST_DEST | libvirt.VIR_MIGRATE_UNDEFINE_SOURCE
        if marker.live:
            flags |= libvirt.VIR_MIGRATE_LIVE | libvirt.VIR_MIGRATE_ABORT_ON_ERROR
            flags |= libvirt.VIR_MIGRATE_AUTO_CONVERGE * config.auto_converge | libvirt.VIR_MIGRATE_TLS * config.tls
            flags |= libvirt.VIR_MIGRATE_NON_SHARED_DISK * bool(marker.disks)
            parameters[libvirt.VIR_MIGRATE_PARAM_MIGRATE_DISKS] = marker.disks
            parameters[libvirt.VIR_MIGRATE_PARAM_BANDWIDTH] = config.bandwidth_mib
            parameters[libvirt.VIR_MIGRATE_PARAM_URI] = target.migration_uri
        else:
            flags |= libvirt.VIR_MIGRATE_OFFLINE
        if (runtime := move.allocation and move.allocation.runtime) and runtime.cpuset:
            # The definition is edited apart from the running guest, since it may have changes for the next start.
            whole = libvirt.VIR_DOMAIN_XML_SECURE | libvirt.VIR_DOMAIN_XML_MIGRATABLE
            parameters[libvirt.VIR_MIGRATE_PARAM_DEST_XML] = repinned(domain.XMLDesc(whole), runtime)
            if marker.live and marker.persistent:
                saved = domain.XMLDesc(whole | libvirt.VIR_DOMAIN_XML_INACTIVE)
                parameters[libvirt.VIR_MIGRATE_PARAM_PERSIST_XML] = repinned(saved, runtime)
        domain.migrateToURI3(target.peer_uri or target.uri, {k: v for k, v in parameters.items() if v}, flags)

    def follow(self, move: Move) -> MoveState:
        tracked, marker = self._moves[move.uid], _marker(move)
        requested = tracked.request is not None and not tracked.request.done()
        copies, errors = self._find_domain(move, [move.source])
        if (source := copies.get(move.source)) and source.leaving:
            return MoveState(move.source, busy=True, task=f"migration-out/{_uuid(move)}", progress=source.progress)
        if requested:
            return MoveState(move.source, busy=True)
        for names in ([move.target], self._config.hosts.keys() - {move.source, move.target}):
            more, more_errors = self._find_domain(move, names)
            copies, errors = copies | more, errors | more_errors
            if any(copy.state.runs_guest for copy in copies.values()):
                break

        if unresolved := self._unresolved(move, marker, copies, sorted(errors.keys() & {move.source, move.target})):
            return MoveState(None, failure=unresolved, gone=not (copies or errors))
        if (host := host_of(copies, move.source)) == move.target:
            self._finish(move, marker, copies, errors)
        if host and host != move.source and marker.live and not copies[host].state.active:
            failure = f"{move.workload.name} moved to {host}, but is shut off. libvirt's log there says why."
            return MoveState(host, failure=failure, down=True)
        if host != move.source:
            return MoveState(host)
        error = tracked.request.exception() if tracked.request else None
        if error is None and move.task is None:
            return MoveState(host)  # Another process may be about to send the request.
        if move.target not in copies and move.target not in errors:
            self._delete_images(move.target, [copy.path for copy in marker.copies])
        if isinstance(error, libvirt.libvirtError):
            return MoveState(host, failure=f"libvirt: {message_of(error)}.")
        if error:
            return MoveState(host, failure=as_driver_message(error).message)
        return MoveState(host, failure=f"The migration ended, and left it on {host}. libvirt's log there says why.")

    def cancel(self, move: Move) -> None:
        presence = self._find_domain(move, [move.source])[0].get(move.source)
        if presence and presence.leaving:  # Any other job, such as a backup, is left alone.
            self._try(move, move.source, lambda domain: domain.abortJob())

    def _unresolved(
        self, move: Move, marker: _Marker, copies: Mapping[str, Presence], unreachable: list[str]
    ) -> str | None:
        """Why the end of a migration cannot be told yet. It repairs what it safely can."""
        tracked, source = self._moves[move.uid], copies.get(move.source)
        runs_guest = [name for name, copy in copies.items() if copy.state.runs_guest]
        if unreachable:
            if not runs_guest and (marker.live or not source):
                return f"{unreachable[0]} is unreachable, and may have the domain."
            unfinished = source is None or source.was_resumed or marker.copies
            if unfinished and not tracked.has_lasted(unreachable, _TIMEOUTS_TO_WAIT * self._config.timeout_seconds):
                return f"{unreachable[0]} is unreachable, and may have a leftover copy of the domain."
        elif copies.keys() <= {move.source, move.target} and (repair := repair_for(source, copies.get(move.target))):
            if tracked.has_lasted(repair, _REPAIR_SECONDS):
                self._repair(move, repair)
            return "Its migration was interrupted at the switchover, and is being repaired."
        else:
            tracked.finding = None
        if len(runs_guest) > 1:
            return f"It runs on both {runs_guest[0]} and {runs_guest[1]}. Stop one with `virsh destroy`."
        if not runs_guest and in_transit(copies):
            paused = listed(name for name, copy in copies.items() if copy.state.active)
            return (
                f"It is paused on {paused}. Use `virsh resume` if it has not run elsewhere since, or `virsh destroy`."
            )
        return None if copies else "No host has the domain."

    def _repair(self, move: Move, repair: Repair) -> None:
        logger.warning("%s was interrupted at the switchover. The driver will %s.", move.name, repair)
        if repair == "resume the source":
            self._try(move, move.source, lambda domain: domain.resume())
        elif repair == "stop the source":
            self._try(move, move.source, lambda domain: domain.destroy())
        else:
            self._try(move, move.target, lambda domain: domain.destroy())
            self._try(move, move.target, lambda domain: domain.undefineFlags(_KEEP_FILES))

    def _finish(self, move: Move, marker: _Marker, copies: Mapping[str, Presence], errors: Mapping[str, str]) -> None:
        """Each step can be repeated."""
        arrived, left = copies[move.target], copies.get(move.source)
        if marker.autostart and arrived.persistent and not arrived.autostart:
            self._try(move, move.target, lambda domain: domain.setAutostart(1))
        if left and not left.state.active and arrived.persistent:  # The source's libvirt did not get to its last step.
            self._try(move, move.source, lambda domain: domain.undefineFlags(_KEEP_FILES))
        if self._config.delete_source_disks and arrived.state.runs_guest and move.source not in errors:
            self._delete_images(move.source, [copy.original for copy in marker.copies])

    def _find_domain(self, move: Move, names: Iterable[str]) -> tuple[dict[str, Presence], dict[str, str]]:
        """The domain on each of those hosts that has it, and the errors of those that do not answer."""
        if unknown := set(names) - self._config.hosts.keys():
            raise PlatformError("BadConfiguration", f"{min(unknown)} is not one of the driver's hosts")
        answers, errors = self._connections.ask(names, lambda _, connection: read_presence(connection, _uuid(move)))
        return {name: presence for name, presence in answers.items() if presence}, errors

    def _try(self, move: Move, host: str, action: Callable[[libvirt.virDomain], object]) -> None:
        """libvirt may refuse, as when the domain has changed meanwhile. The next look shows what came of it."""
        self._connections.call(host, lambda c: or_none(lambda: action(c.lookupByUUIDString(_uuid(move)))))

    def _delete_images(self, name: str, paths: Sequence[str]) -> None:
        def delete(_: str, connection: Connection) -> None:
            delete_images(connection, read_host(name, connection, self._config, refresh=True), paths)

        if paths and (errors := self._connections.ask([name], delete)[1]):
            logger.warning("Outdated disk images stay on %s (%r): %r", name, errors[name], paths)


def _check(move: Move, domain: Domain, source: Host, target: Host) -> None:
    """The domain or the target may have changed since the move was planned."""
    notes = list(mobility.blockers(domain, source))
    if mobility.local_disks(domain, source) and not (move.workload.spec.mobility or "").endswith("DiskCopy"):
        notes.append(mobility.local_disks_note(domain, source))
    repins = bool(move.allocation and move.allocation.runtime and move.allocation.runtime.cpuset)
    notes += [f"On {target.name}, {clause}." for clause in mobility.rejections(domain, source, target, repins)]
    if notes:
        raise RefusedError(f"{domain.name} cannot move to {target.name} as planned. {' '.join(notes)}")


def _uuid(move: Move) -> str:
    if not (uuid := (move.marker and _marker(move).uuid) or move.workload.metadata.labels.get(UUID_LABEL)):
        raise PlatformError("UnknownMove", f"{move.workload.name} lacks the label {UUID_LABEL}")
    return uuid


def _marker(move: Move) -> _Marker:
    try:
        return _Marker.model_validate_json(move.marker)
    except ValidationError:
        raise PlatformError("BadMarker", "status.execution.marker is not this driver's") from None
