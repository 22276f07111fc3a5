"""Asking Proxmox about single guests. That takes requests for each, so the answers are cached."""

import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from trimtab.api.base import Json
from trimtab.drivers.proxmox.api import Api, ProxmoxError
from trimtab.drivers.proxmox.dependencies import (
    UNKNOWN_VOLUMES,
    HostDependencies,
    container_dependencies,
    vm_dependencies,
    with_preconditions,
)
from trimtab.drivers.proxmox.hosts import HostInspector
from trimtab.drivers.proxmox.listing import Guest, GuestType, Listing

_KEEP_SECONDS = 600
_NOT_THERE = r"Configuration file \S+ does not exist"


@dataclass(frozen=True)
class _CacheEntry:
    dependencies: HostDependencies
    key: object
    time: float


class Inspector:
    def __init__(self, api: Api) -> None:
        self._api, self.hosts = api, HostInspector(api)
        self._cache: dict[str, _CacheEntry] = {}
        self._failed: dict[str, float] = {}  # when, for the guests whose last inspection did

    def dependencies(
        self, guests: Sequence[Guest], listing: Listing, seconds: float, fixed: Collection[str]
    ) -> tuple[dict[str, HostDependencies | None], list[str]]:
        """Each guest's dependencies, and the errors. It asks for up to `seconds`, stalest guests first.

        The token may not migrate the `fixed` workloads, nor ask for their preconditions.
        """
        self._cache = {name: answer for name, answer in self._cache.items() if name in listing.guests}
        self._failed = {name: when for name, when in self._failed.items() if name in listing.guests}
        started, errors, unreachable, layout = time.monotonic(), list[str](), set[str](), _layout(listing)

        def age(guest: Guest) -> float:
            answer = self._cache.get(guest.workload)
            key = _cache_key(guest, layout, guest.workload in fixed)
            return started - answer.time if answer and answer.key == key else float("inf")

        # A failure can take all the time there is. Such guests come last, and others of their hosts just before.
        failing_hosts = {guest.node for guest in guests if guest.workload in self._failed}

        def priority(guest: Guest) -> tuple[float, bool, bool, float]:
            name = guest.workload
            return self._failed.get(name, -float("inf")), guest.node in failing_hosts, name in self._cache, -age(guest)

        for guest in sorted(guests, key=priority):
            if time.monotonic() > started + seconds:
                break
            if age(guest) >= _KEEP_SECONDS and not guest.lock and guest.node not in unreachable:
                try:
                    self._ask(guest, listing, layout, guest.workload in fixed)
                except ProxmoxError as error:
                    if not error.status or error.reason == "NodeUnreachable":
                        unreachable.add(guest.node)
                    if not is_temporary(error):
                        self._failed[guest.workload] = time.monotonic()
                        errors.append(f"{guest.workload} ({error})")
        return {
            g.workload: answer.dependencies if (answer := self._cache.get(g.workload)) else None for g in guests
        }, errors

    def inspect(self, guest: Guest, listing: Listing) -> tuple[HostDependencies, Json]:
        """Afresh, with the reply to the preconditions."""
        dependencies, reply = self._ask(guest, listing, _layout(listing), False)
        if guest.type == "lxc" and guest.managed:
            reply = self._optional("nodes", guest.node, "lxc", guest.vmid, "migrate") or {}
        return dependencies, reply

    def exists(self, host: str, type_: GuestType, vmid: int) -> bool:
        """For a guest that the listing lacks: False only if its host says so."""
        try:
            self._api.get("nodes", host, type_, vmid, "config")
        except ProxmoxError as error:
            return not re.search(_NOT_THERE, str(error))
        return True

    def _ask(self, guest: Guest, listing: Listing, layout: object, fixed: bool) -> tuple[HostDependencies, Json]:
        path, reply = ("nodes", guest.node, guest.type, guest.vmid), dict[str, Any]()
        if guest.type == "lxc":  # With its pending changes, which the restart applies.
            config = self._optional(*path, "config")
        else:
            reply = {} if fixed else self._api.get(*path, "migrate")
            config = self._api.get(*path, "config", current=1)
        try:
            dependencies = _read(guest, config, None if fixed else reply or {}, listing)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ProxmoxError("BadReply", "its configuration or preconditions cannot be read", 200) from None
        self._failed.pop(guest.workload, None)
        self._cache[guest.workload] = _CacheEntry(dependencies, _cache_key(guest, layout, fixed), time.monotonic())
        return dependencies, reply

    def _optional(self, *path: object) -> Json | None:
        try:
            reply = self._api.get(*path)
        except ProxmoxError as error:
            if error.status != 501:
                raise
            return None
        return reply if isinstance(reply, dict) else None


def _read(guest: Guest, config: Any, preconditions: Json | None, listing: Listing) -> HostDependencies:
    if guest.type == "lxc":
        return container_dependencies(guest, config, listing) if config else UNKNOWN_VOLUMES
    vm = vm_dependencies(config)
    return vm if preconditions is None else with_preconditions(vm, guest, preconditions, listing)


def is_temporary(error: ProxmoxError) -> bool:
    """Whether a refusal is temporary: a lock, lost quorum, or a guest that has just left that host."""
    return error.status == 500 and bool(re.search(f"is locked|no quorum|{_NOT_THERE}", str(error)))


def _layout(listing: Listing) -> object:
    storages = ((name, frozenset(rows), listing.is_shared(name)) for name, rows in listing.storages.items())
    return frozenset(listing.hosts), frozenset(storages)


def _cache_key(guest: Guest, layout: object, fixed: bool) -> object:
    """When this changes, an answer is asked for again."""
    return guest.node, guest.running, guest.maxdisk, layout, fixed
