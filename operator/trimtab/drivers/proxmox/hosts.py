"""Asking Proxmox about single hosts: their CPU, their bridges and ZFS's cache. The answers are kept for a while."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from trimtab.api.quantities import MAX_BYTES
from trimtab.drivers.proxmox.api import Api, ProxmoxError
from trimtab.drivers.proxmox.cpus import Cpu
from trimtab.drivers.proxmox.listing import Listing

_KEEP_SECONDS = 600
# Proxmox records the cache's size once a minute. An older figure than a few minutes says little.
_CACHE_SECONDS, _CACHE_VALID_SECONDS, _CACHE_VALID_ROWS = 60, 300, 3


@dataclass(frozen=True)
class Hardware:
    cpu: Cpu
    bridges: frozenset[str]


@dataclass
class _Answers:
    hardware: Hardware | None = None
    hardware_time: float = -math.inf
    cache: int | None = None
    cache_time: float = -math.inf
    asked_time: float = -math.inf
    error: str | None = None


class HostInspector:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._answers: dict[str, _Answers] = {}

    @property
    def hardware(self) -> Mapping[str, Hardware]:
        return {name: answers.hardware for name, answers in self._answers.items() if answers.hardware}

    @property
    def caches(self) -> Mapping[str, int]:
        """The bytes in ZFS's cache, where Proxmox has lately said so."""
        oldest = time.monotonic() - _CACHE_VALID_SECONDS
        return {name: a.cache for name, a in self._answers.items() if a.cache is not None and a.cache_time > oldest}

    def refresh(self, listing: Listing, seconds: float) -> list[str]:
        """Ask for up to `seconds`, stalest hosts first, and return the errors.

        A new host is asked in any case. Until then it is no target, and that would rewrite nearly every workload.
        """
        self._answers = {name: self._answers.get(name) or _Answers() for name in listing.hosts}
        deadline = time.monotonic() + seconds
        for name, answers in sorted(self._answers.items(), key=lambda entry: (entry[1].asked_time, entry[0])):
            now = time.monotonic()
            if not listing.hosts[name].online:  # It may come back with other hardware.
                answers.hardware_time, answers.error = -math.inf, None
            elif now <= deadline or answers.asked_time == -math.inf:
                self._refresh(name, answers, now)
        return [f"{name} ({answers.error})" for name, answers in sorted(self._answers.items()) if answers.error]

    def inspect(self, *hosts: str) -> Mapping[str, Hardware]:
        """All hosts' hardware, with that of these read afresh."""
        for name in hosts:
            self._answers.setdefault(name, _Answers()).hardware = self._read_hardware(name)
        return self.hardware

    def _refresh(self, name: str, answers: _Answers, now: float) -> None:
        hardware_due = now - answers.hardware_time >= _KEEP_SECONDS
        if not hardware_due and not (answers.cache and now - answers.cache_time >= _CACHE_SECONDS):
            return
        answers.asked_time = now
        if hardware_due:
            try:
                answers.hardware, answers.hardware_time, answers.error = self._read_hardware(name), now, None
            except ProxmoxError as error:
                answers.error = str(error)
                return
        with suppress(ProxmoxError):  # The cache is then estimated, with a warning of its own.
            if (cache := self._read_cache(name)) is not None:
                answers.cache, answers.cache_time = cache, now

    def _read_hardware(self, name: str) -> Hardware:
        status = self._api.get("nodes", name, "status")
        rows = self._api.get("nodes", name, "network", type="any_bridge")  # With those of SDN.
        try:
            cpu = Cpu(str(status["cpuinfo"]["model"]), frozenset(status["cpuinfo"].get("flags", "").split()))
            # The list shows changes that are not applied yet. A bridge of Open vSwitch works without being up.
            return Hardware(cpu, frozenset(r["iface"] for r in rows if r.get("active") or r["type"] == "OVSBridge"))
        except (KeyError, TypeError, AttributeError):
            raise ProxmoxError("BadReply", "its CPU or bridges cannot be read", 200) from None

    def _read_cache(self, name: str) -> int | None:
        """Version 8 does not record it."""
        rows = self._api.get("nodes", name, "rrddata", timeframe="hour", cf="AVERAGE")
        latest = reversed(rows[-_CACHE_VALID_ROWS:] if isinstance(rows, list) else [])
        sizes = (row.get("arcsize") for row in latest if isinstance(row, dict))
        return next((int(size) for size in sizes if isinstance(size, int | float) and 0 <= size <= MAX_BYTES), None)
