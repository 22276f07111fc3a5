"""Moving domains, peer to peer: the source's libvirt carries a move out, so it goes on if the driver dies."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import libvirt
from pydantic import BaseModel, ValidationError

from trimtab.api.base import Json
from trimtab.api.migration import Progress
from trimtab.drivers.health import notice_of
from trimtab.drivers.libvirt import mobility
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connection, Connections, in_background, message_of, or_none
from trimtab.drivers.libvirt.domains import Domain, State, find_domain, host_of, in_transit, is_gone
from trimtab.drivers.libvirt.hosts import Host, HostReader, read_host
from trimtab.drivers.libvirt.inventory import UUID_LABEL
from trimtab.drivers.libvirt.pinning import repinned
from trimtab.drivers.platform import Move, MoveState, NotNowError, PlatformError, RefusedError

logger = logging.getLogger(__name__)


class _Marker(BaseModel):
    """What to do about a move, kept in its Migration for whichever process sees it end."""

    live: bool
    persistent: bool
    autostart: bool  # libvirt drops this setting in a migration
    disks: list[str] = []  # to copy, by the guest's names
    # The paths on both hosts of those whose copy is surely a new file. Only these are ever deleted.
    originals: list[str] = []
    copies: list[str] = []


@dataclass(frozen=True)
class _Presence:
    """A domain on one host."""

    state: State
    persistent: bool
    autostart: bool
    job: Json  # libvirt's statistics; empty if there is none

    @property
    def leaving(self) -> bool:
        return bool(self.job.get("operation") == libvirt.VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT)


class LibvirtMover:
    def __init__(self, connections: Connections, config: LibvirtConfig) -> None:
        self._connections, self._config = connections, config
        self._requests: dict[str, Future[object]] = {}  # those that this process sent, by move

    def locate(self, move: Move) -> str | None:
        copies, errors = self._look(move, [move.source])
        if not (move.source in copies and copies[move.source].state.active):
            copies, errors = self._look(move, self._config.hosts)
        return None if move.source in errors or in_transit(copies) else host_of(copies, move.source)

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        self._requests = {other.uid: self._requests[other.uid] for other in running if other.uid in self._requests}
        if move.target not in self._config.hosts:
            raise RefusedError(f"{move.target} is not one of the driver's hosts.")
        hosts, errors = HostReader(self._connections, self._config).read((move.source, move.target), refresh=True)
        copies, more_errors = self._look(move, hosts)
        for name, error in (errors | more_errors).items():
            raise NotNowError(f"{name} is unreachable: {error}")
        source, target = hosts[move.source], hosts[move.target]
        domain, presence = source.domains.get(_uuid(move)), copies.get(move.source)
        if domain is None or presence is None:
            raise NotNowError(f"{move.source} does not have {move.workload.name}")
        if busy := domain.state.lock or ((presence.job or in_transit(copies)) and "another job of libvirt's"):
            raise NotNowError(f"{domain.name} is locked by {busy}")

        marker = _Marker(live=domain.state.active, persistent=presence.persistent, autostart=presence.autostart)
        # Live, which the driver never writes, is a person's word. It leaves the checks to libvirt, which has none
        # for an offline move.
        if move.workload.spec.mobility != "Live" or not marker.live:
            _check(move, domain, source, target)
            for image in mobility.local_disks(domain, source):
                marker.disks.append(image.disk or "")
                if target.storage.has(image) is False:
                    marker.originals.append(source.storage.path_of(image))
                    marker.copies.append(target.storage.path_of(image))
        return marker.model_dump_json(exclude_defaults=True)

    def start(self, move: Move) -> None:
        try:
            connection = self._connections.detach(move.source)
        except PlatformError as error:
            raise NotNowError(error) from None
        self._requests[move.uid] = in_background(partial(self._migrate, connection, move, _marker(move)))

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
        request = self._requests.get(move.uid)
        requested = request is not None and not request.done()
        copies, errors = self._look(move, [move.source])
        if (source := copies.get(move.source)) and source.leaving:
            return MoveState(
                move.source, busy=True, task=f"migration-out/{_uuid(move)}", progress=_progress(source.job)
            )
        if requested:
            return MoveState(move.source, busy=True)
        for names in ([move.target], self._config.hosts.keys() - {move.source, move.target}):
            more, more_errors = self._look(move, names)
            copies, errors = copies | more, errors | more_errors
            if any(copy.state.active for copy in copies.values()):
                break

        host, in_charge = host_of(copies, move.source), [name for name, c in copies.items() if c.state.in_charge]
        # A running guest may be on either silent host. A stopped one has not left a source that still has it.
        marker = _marker(move)
        silent = sorted(errors.keys() & {move.source, move.target}) if marker.live or not source else []
        if len(in_charge) > 1:
            return MoveState(None, failure=f"It runs on both {in_charge[0]} and {in_charge[1]}. Stop one.")
        if not in_charge and (host is None or silent or in_transit(copies)):
            cause = f"{silent[0]} is unreachable" if silent else "It is paused" if host else "No host has it"
            return MoveState(None, failure=f"{cause}.")
        if host == move.target:
            self._finish(move, marker, copies, errors)
        if host != move.source:
            return MoveState(host)
        error = request.exception() if request else None
        if error is None and move.task is None:
            return MoveState(host)  # Another process may be about to send the request.
        if in_charge:
            self._delete_images(move.target, marker.copies)
        if isinstance(error, libvirt.libvirtError):
            return MoveState(host, failure=f"libvirt: {message_of(error)}.")
        if error:
            return MoveState(host, failure=notice_of(error).message)
        return MoveState(host, failure=f"The migration ended, and left it on {host}. libvirt's log there says why.")

    def cancel(self, move: Move) -> None:
        def abort(connection: Connection) -> None:
            presence, domain = _presence(connection, _uuid(move)), find_domain(connection, _uuid(move))
            if domain and presence and presence.leaving:  # and not, say, a backup
                or_none(domain.abortJob)

        self._connections.call(move.source, abort)

    def _look(self, move: Move, names: Iterable[str]) -> tuple[dict[str, _Presence], dict[str, str]]:
        """The domain on each of those hosts that has it, and the errors of those that do not answer."""
        if unknown := set(names) - self._config.hosts.keys():
            raise PlatformError("BadConfiguration", f"{min(unknown)} is not one of the driver's hosts")
        answers, errors = self._connections.ask(names, lambda _, connection: _presence(connection, _uuid(move)))
        return {name: presence for name, presence in answers.items() if presence}, errors

    def _finish(self, move: Move, marker: _Marker, copies: Mapping[str, _Presence], errors: Mapping[str, str]) -> None:
        """Each step can be repeated."""
        uuid, arrived, left = _uuid(move), copies[move.target], copies.get(move.source)
        if marker.autostart and arrived.persistent and not arrived.autostart:
            self._connections.call(move.target, lambda connection: connection.lookupByUUIDString(uuid).setAutostart(1))
        if left and not left.state.active and arrived.persistent:  # The source's libvirt died in its last step.
            keep = libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM
            self._connections.call(
                move.source, lambda c: or_none(lambda: c.lookupByUUIDString(uuid).undefineFlags(keep))
            )
        if not self._config.keep_source_disks and move.source not in errors:
            self._delete_images(move.source, marker.originals)

    def _delete_images(self, name: str, paths: Sequence[str]) -> None:
        """Those that no domain there uses. One that stays would keep the guest from ever moving to that host."""

        def delete(connection: Connection) -> None:
            host = read_host(name, connection, self._config, refresh=True)
            for path in paths:
                if path not in host.image_users and any(path in pool.volumes for pool in host.storage.pools or ()):
                    connection.storageVolLookupByPath(path).delete()
                    logger.info("Deleted the outdated disk image %r on %s.", path, name)

        if paths and (errors := self._connections.ask([name], lambda _, connection: delete(connection))[1]):
            logger.warning("Outdated disk images stay on %s (%r): %r", name, errors[name], paths)


def _check(move: Move, domain: Domain, source: Host, target: Host) -> None:
    """The domain or the target may have changed since the move was planned."""
    notes = list(mobility.blockers(domain, source))
    if mobility.local_disks(domain, source) and not (move.workload.spec.mobility or "").endswith("DiskCopy"):
        notes.append(mobility.local_disks_note(domain, source))
    repins = bool(move.allocation and move.allocation.runtime and move.allocation.runtime.cpuset)
    notes += [f"On {target.name}, {clause}." for clause in mobility.refusals(domain, source, target, repins)]
    if notes:
        raise RefusedError(f"{domain.name} cannot move to {target.name} as planned. {' '.join(notes)}")


def _uuid(move: Move) -> str:
    if not (uuid := move.workload.metadata.labels.get(UUID_LABEL)):
        raise PlatformError("UnknownMove", f"{move.workload.name} lacks the label {UUID_LABEL}")
    return uuid


def _marker(move: Move) -> _Marker:
    try:
        return _Marker.model_validate_json(move.marker)
    except ValidationError:
        raise PlatformError("BadMarker", "status.execution.marker is not this driver's") from None


def _presence(connection: Connection, uuid: str) -> _Presence | None:
    try:
        domain = connection.lookupByUUIDString(uuid)
        # The job first: if it ends in between, the state shows how. There is none to read on a migration's target.
        job = or_none(domain.jobStats) or {}
        job = job if job.get("type") != libvirt.VIR_DOMAIN_JOB_NONE else {}
        return _Presence(State(*domain.state()), bool(domain.isPersistent()), bool(domain.autostart()), job)
    except libvirt.libvirtError as error:
        if not is_gone(error):
            raise
        return None


def _progress(job: Json) -> Progress | None:
    if not (total := job.get("data_total")):
        return None
    remaining = min(job["data_remaining"], total)
    return Progress(
        percent=100 * (total - remaining) // total,
        copied=job["data_processed"],
        remaining=remaining,
        throttle_percent=job.get("auto_converge_throttle", 0),
    )
