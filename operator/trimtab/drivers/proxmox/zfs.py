"""ZFS's cache. Proxmox counts it as memory in use, and only version 9 says how large it is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from trimtab.api.driver import DriverMessage
from trimtab.api.quantities import GIB
from trimtab.drivers.proxmox.listing import Guest, Host, Listing
from trimtab.wording import listed

_MIB = 1 << 20
# ZFS does not shrink below this share of the host, unless zfs_arc_min is set.
_KEPT_SHARE = 1 / 32
# What Proxmox itself is taken to need, at least and as a share of the host.
_OWN_BYTES, _OWN_SHARE = 2 * GIB, 0.02
_MOST_SHARE = 0.5
# A VM that takes less than this share of its size may be on huge pages, which `memhost` leaves out.
_CREDIBLE_SHARE = 0.1
# Less than this is not worth a warning.
_NOTABLE_SHARE = 0.1
_CEPH = ("rbd", "cephfs")
_OVERRIDE = "Give its size in the policy's overrides.nodes[].reclaimableMemory, or import with --reclaimable-memory."


@dataclass(frozen=True)
class Caches:
    listing: Listing
    running: Mapping[str, Sequence[Guest]]  # by host
    measured: Mapping[str, int]
    incomplete: Collection[str]  # the hosts that may have further guests

    def reclaimable(self, host: Host) -> int:
        """Where it is not measured, an estimate from below: what neither guests nor Proxmox can account for."""
        if host.node in self.measured:
            size = min(self.measured[host.node], host.mem or 0) - _KEPT_SHARE * (host.maxmem or 0)
            return int(max(size, 0) // _MIB) * _MIB
        if not self._has_zfs(host) or self._has_others(host):
            return 0
        return _unexplained(host, sum(_taken(g) or g.maxmem or 0 for g in self.running.get(host.node, ())))

    def warnings(self) -> list[DriverMessage]:
        estimated, hidden = [], []
        for name, host in sorted(self.listing.hosts.items()):
            if host.online and name not in self.measured and self._has_zfs(host):
                guests = self.running.get(name, [])
                cache, at_most = self.reclaimable(host), _unexplained(host, sum(g.mem or 0 for g in guests))
                exact = all(map(_taken, guests)) and not self._has_others(host)
                if not exact and at_most - cache > _NOTABLE_SHARE * (host.maxmem or 0):
                    hidden.append(name)
                elif cache > _NOTABLE_SHARE * (host.maxmem or 0):
                    estimated.append(name)
        messages = {
            "ZfsCacheEstimated": estimated
            and f"On {listed(estimated)}, memory that no guest uses is assumed to be ZFS's cache.",
            "ZfsCacheCounted": hidden
            and f"On {listed(hidden)}, ZFS's cache counts as load, so memory looks fuller than it is.",
        }
        return [
            DriverMessage(reason=reason, message=f"{message} {_OVERRIDE}")
            for reason, message in messages.items()
            if message
        ]

    def _has_zfs(self, host: Host) -> bool:
        """Storage that is defined for the whole cluster is also listed on the hosts that lack it."""
        return any(row.plugintype == "zfspool" and row.available for row in self.listing.storages_on(host.node))

    def _has_others(self, host: Host) -> bool:
        """Ceph's daemons would pass for cache, and so would a guest that is not listed."""
        types = (self.listing.type_of(row.storage) for row in self.listing.storages_on(host.node))
        return host.node in self.incomplete or any(type_ in _CEPH for type_ in types)


def _taken(guest: Guest) -> int | None:
    """What it takes of its host, if Proxmox says so."""
    if guest.type == "lxc":
        return guest.mem
    if not guest.memhost or guest.memhost < _CREDIBLE_SHARE * (guest.maxmem or 0):
        return None
    return guest.memhost


def _unexplained(host: Host, guests: int) -> int:
    """In whole GiB."""
    size = host.maxmem or 0
    rest = (host.mem or 0) - guests - max(_OWN_BYTES, _OWN_SHARE * size)
    return int(max(min(rest, _MOST_SHARE * size), 0) // GIB) * GIB
