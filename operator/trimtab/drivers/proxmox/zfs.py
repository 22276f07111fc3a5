"""ZFS's cache. Proxmox counts it as memory in use, and its listing does not say how large it is."""

from collections.abc import Iterable, Mapping

from trimtab.api.driver import DriverMessage
from trimtab.api.quantities import GIB
from trimtab.drivers.proxmox.listing import Guest, Host, Listing
from trimtab.wording import listed

# What Proxmox itself is taken to need, at least and as a share of the host.
_OWN_BYTES, _OWN_SHARE = 2 * GIB, 0.02
_MOST_SHARE = 0.5
# Less than this is not worth a warning.
_NOTABLE_SHARE = 0.1
_CEPH = ("rbd", "cephfs")
_OVERRIDE = "Give its size in the policy's overrides.nodes[].reclaimableMemory, or import with --reclaimable-memory."


def cache_of(host: Host, guests: Iterable[Guest], listing: Listing) -> int:
    """An estimate from below, in whole GiB: what neither the running guests nor Proxmox can account for.

    A VM counts at its full size unless Proxmox says what it takes of the host. Ceph's daemons would pass for cache.
    """
    if not _has_zfs(listing, host) or _has_ceph(listing, host):
        return 0
    taken = (guest.memhost or (guest.mem if guest.type == "lxc" else None) or guest.maxmem or 0 for guest in guests)
    return _unexplained(host, sum(taken))


def warnings(listing: Listing, running: Mapping[str, list[Guest]]) -> list[DriverMessage]:
    estimated, hidden = [], []
    for name, host in sorted(listing.hosts.items()):
        if host.online and _has_zfs(listing, host):
            guests = running.get(name, [])
            cache, at_most = cache_of(host, guests, listing), _unexplained(host, sum(g.mem or 0 for g in guests))
            exact = all(guest.memhost or guest.type == "lxc" for guest in guests) and not _has_ceph(listing, host)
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


def _has_zfs(listing: Listing, host: Host) -> bool:
    """Storage that is defined for the whole cluster is also listed on the hosts that lack it."""
    return any(
        (row.node, row.plugintype, row.status) == (host.node, "zfspool", "available") for row in listing.storages
    )


def _has_ceph(listing: Listing, host: Host) -> bool:
    return any(row.node == host.node and row.plugintype in _CEPH for row in listing.storages)


def _unexplained(host: Host, guests: int) -> int:
    size = host.maxmem or 0
    rest = (host.mem or 0) - guests - max(_OWN_BYTES, _OWN_SHARE * size)
    return int(max(min(rest, _MOST_SHARE * size), 0) // GIB) * GIB
