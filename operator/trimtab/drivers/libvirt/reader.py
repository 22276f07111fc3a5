"""Reading all hosts into one inventory."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from trimtab.api.base import Resource
from trimtab.api.migration import Migration
from trimtab.api.names import generated_name
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.libvirt import inventory as objects
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connections
from trimtab.drivers.libvirt.domains import Domain, host_of, in_transit
from trimtab.drivers.libvirt.hosts import Host, HostReader
from trimtab.drivers.libvirt.inventory import UUID_LABEL, Guest
from trimtab.drivers.libvirt.usage import WINDOW_SECONDS, Counter, CpuMeter
from trimtab.drivers.naming import object_name
from trimtab.drivers.platform import Inventory, Stored
from trimtab.wording import listed

_REFRESH_SECONDS = 300
_LONG_MIGRATION_SECONDS = 600


class LibvirtReader:
    keeps: Sequence[type[Resource]] = (ComputeNode, ComputeWorkload, UsageReport)
    consults: Sequence[type[Resource]] = (Migration,)

    def __init__(self, connections: Connections, config: LibvirtConfig) -> None:
        self._hosts, self._config, self._meter = HostReader(connections, config), config, CpuMeter()
        self._refreshed = -math.inf
        self._seen_twice: set[str] = set()  # the UUIDs that ran on several hosts in the last reading
        self._in_transit_since: dict[str, float] = {}

    def read(self, stored: Stored, now: float | None) -> Inventory:
        """Without `now`, the samples have no date."""
        hosts, errors = self._measure()
        if self._meter.awaits_reading:
            time.sleep(WINDOW_SECONDS)
            hosts, errors = self._measure()

        inventory, running = Inventory(), defaultdict[str, list[Guest]](list)
        guests = self._guests(hosts, errors, stored, inventory)
        for guest in guests:
            inventory.found.append(objects.workload(guest, hosts))
            running[guest.host.name] += [guest] if guest.domain.state.active else []
        for name, config in self._config.hosts.items():
            if host := hosts.get(name):
                report = objects.report(host, config, running[name], self._meter.cores, now)
                inventory.found += [objects.node(host, config), report]
            else:
                inventory.found.append(objects.offline_node(name))
                inventory.kept.add((UsageReport.kind, name))
                advice = f"Check that `virsh -c {config.uri} list` works for the driver's user."
                inventory.warn("HostUnreachable", f"{name} is Offline: {errors[name]}. {advice}")
        self._warn(guests, inventory)
        self._warn_of_long_migrations(guests, inventory)
        return inventory

    def _measure(self) -> tuple[dict[str, Host], dict[str, str]]:
        if refresh := time.monotonic() > self._refreshed + _REFRESH_SECONDS:
            self._refreshed = time.monotonic()
        hosts, errors = self._hosts.read(self._config.hosts, refresh)
        counters = {name: _counter(name, host, host.cpu_seconds) for name, host in hosts.items()}
        for uuid, copies in _copies(hosts).items():
            for name, domain in copies.items():
                if domain.state.active:
                    # A migration pauses and throttles the guest, and its counter includes the work of copying.
                    seconds = None if in_transit(copies) else domain.cpu_seconds
                    counters[uuid] = _counter((name, domain.run), hosts[name], seconds)
        self._meter.update(counters)
        return hosts, errors

    def _guests(
        self, hosts: Mapping[str, Host], errors: Mapping[str, str], stored: Stored, inventory: Inventory
    ) -> list[Guest]:
        workloads = (parse(ComputeWorkload, body) for body in stored.get(ComputeWorkload.kind, {}).values())
        known = {w.metadata.labels[UUID_LABEL]: w for w in workloads if UUID_LABEL in w.metadata.labels}
        moves = (body for body in stored.get(Migration.kind, {}).values() if "execution" in body.get("status", {}))
        followed = {body["spec"]["workload"] for body in moves if body["status"].get("phase") == "Running"}
        found, guests = _copies(hosts), list[Guest]()
        for uuid in sorted(found.keys() | known.keys()):
            copies, workload = found.get(uuid, {}), known.get(uuid)
            host = host_of(copies, workload.node_name if workload else None)
            # A definition that was left on another host says nothing about a guest whose own host is out of reach.
            if workload and _hosts_of(workload) & errors.keys() and not (host and copies[host].state.active):
                inventory.kept.add((ComputeWorkload.kind, workload.name))
            elif host:
                # The name is found once, so that a renamed domain keeps its settings.
                name = workload.name if workload else generated_name(object_name(copies[host].name, "vm"), uuid)
                guests.append(Guest(name, hosts[host], copies, workload, name in followed))
        return sorted(guests, key=lambda guest: guest.name)

    def _warn(self, guests: list[Guest], inventory: Inventory) -> None:
        seen_twice, idle_copies, off_their_cpus = set[str](), list[str](), list[str]()
        for guest in guests:
            domain, allocation = guest.domain, guest.stored and guest.stored.status.allocation
            if len(hosts := [host for host, copy in guest.copies.items() if copy.state.runs_guest]) > 1:
                seen_twice.add(domain.uuid)
                if domain.uuid in self._seen_twice:  # One reading may have caught both ends of a migration.
                    message = f"{domain.name} runs on {listed(hosts)} at once. Stop all but one, or its disks corrupt."
                    inventory.warn("RunsTwice", message)
            if guest.followed or in_transit(guest.copies):
                continue
            if others := guest.copies.keys() - {guest.host.name}:
                idle_copies.append(f"{domain.name} on {listed(sorted(others))}")
            if allocation and allocation.node_name == guest.host.name:
                allocated = tuple(sorted(map(int, allocation.cpus)))
                if allocated and allocated != domain.definition.pinned_cpus:
                    off_their_cpus.append(f"{domain.name} ({allocation.runtime and allocation.runtime.cpuset})")
        self._seen_twice = seen_twice
        if idle_copies:
            advice = "Remove them with `virsh undefine`, so that nobody starts a guest twice."
            inventory.warn("DefinedTwice", f"Second definitions are ignored: {listed(idle_copies)}. {advice}")
        if off_their_cpus:
            advice = "A move pins them, and so does `virsh vcpupin`."
            inventory.warn("NotPinned", f"Not pinned to the allocated CPUs: {listed(off_their_cpus)}. {advice}")

    def _warn_of_long_migrations(self, guests: list[Guest], inventory: Inventory) -> None:
        now, waiting = time.monotonic(), [guest for guest in guests if in_transit(guest.copies) and not guest.followed]
        self._in_transit_since = {guest.name: self._in_transit_since.get(guest.name, now) for guest in waiting}
        for guest in waiting:
            paused = [host for host, copy in guest.copies.items() if copy.state.active and not copy.state.runs_guest]
            if paused and now >= self._in_transit_since[guest.name] + _LONG_MIGRATION_SECONDS:
                advice = "If no migration is running, `virsh destroy` a leftover, or `virsh resume` the only copy."
                inventory.warn("LeftPaused", f"{guest.domain.name} waits for a migration on {listed(paused)}. {advice}")


def _copies(hosts: Mapping[str, Host]) -> dict[str, dict[str, Domain]]:
    """By UUID and host."""
    copies = dict[str, dict[str, Domain]]()
    for name, host in sorted(hosts.items()):
        for uuid, domain in host.domains.items():
            copies.setdefault(uuid, {})[name] = domain
    return copies


def _counter(series: object, host: Host, cpu_seconds: float | None) -> Counter | None:
    return None if cpu_seconds is None else Counter(series, host.time, cpu_seconds)


def _hosts_of(workload: ComputeWorkload) -> set[str | None]:
    reservation = workload.last_move.hold
    return {workload.node_name, reservation.target if reservation else None}
