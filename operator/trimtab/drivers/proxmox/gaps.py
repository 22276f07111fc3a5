"""What a listing lacks, and what follows from that, in words."""

from collections.abc import Iterator, Sequence

from trimtab.api.driver import DriverMessage
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.proxmox.listing import Listing
from trimtab.wording import listed


def require_hosts(listing: Listing) -> None:
    """A pool in which every node seems offline would pass any check, since nothing can be planned in it."""
    if not listing.hosts:
        cause = f" ({listing.faults[0]})" if listing.faults else ""
        raise PlatformError("EmptyReply", f"the listing has no node{cause}: it must be all of /cluster/resources")
    if listing.faults and not any(host.has_status for host in listing.hosts.values()):
        raise PlatformError(
            "BadReply",
            f"no node has a status, so none is known to be online: {_by_fault(listing.faults)}. The listing must be "
            "all of /cluster/resources, from Proxmox VE 8 or 9",
        )


def warnings(listing: Listing, unknown_guests: Sequence[str]) -> Iterator[DriverMessage]:
    hosts = sorted(listing.hosts.items())
    if listing.faults:
        message = f"These rows cannot be read, so their nodes accept no new workloads: {_by_fault(listing.faults)}."
        yield DriverMessage(reason="UnreadableRows", message=message)
    if listing.ignored:
        message = (
            "A figure that cannot be read is left out, and such a storage counts as not available on its node: "
            f"{_by_fault(listing.ignored)}."
        )
        yield DriverMessage(reason="UnreadableRows", message=message)
    if unknown_guests:
        message = (
            f"Proxmox gives no status, size or node for {listed(unknown_guests)}. Their nodes accept no new workloads."
        )
        yield DriverMessage(reason="UnknownGuests", message=message)
    if blank := [name for name, host in hosts if host.status == "online" and not host.online]:
        message = f"These nodes count as offline, since they are being fenced or report no capacity: {listed(blank)}."
        yield DriverMessage(reason="UnknownNodes", message=message)
    for figure in ("cpu", "mem"):
        if names := [name for name, host in hosts if host.online and getattr(host, figure) is None]:
            message = f"Proxmox gives no usable {figure} for {listed(names)}, so the sum of the guests' counts there."
            yield DriverMessage(reason="UnknownNodes", message=message)


def _by_fault(faults: Sequence[str]) -> str:
    """One row with each fault comes first, so that many with the same do not hide another."""
    first = {fault.partition("): ")[2]: fault for fault in reversed(faults)}.values()
    ordered = sorted(faults, key=set(faults).difference(first).__contains__)
    return "; ".join(ordered[:3]) + (f"; and {len(ordered) - 3} more" if len(ordered) > 3 else "")
