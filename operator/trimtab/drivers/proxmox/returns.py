"""The guests that HA is sending back to a host. That host stays in Maintenance, which keeps its capacity for them."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel, ValidationError

from trimtab.api.base import Json, value_at
from trimtab.api.driver import DriverMessage
from trimtab.drivers.naming import object_name
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.proxmox.api import Api
from trimtab.drivers.proxmox.ha import HighAvailability
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.wording import listed


class _Service(BaseModel):
    state: str = ""
    node: str | None = None
    target: str | None = None
    maintenance_node: str | None = None


class _Manager(BaseModel):
    service_status: dict[str, _Service] = {}


class _Status(BaseModel):
    manager_status: _Manager


def returning_guests(api: Api, ha: HighAvailability, listing: Listing, nodes: Mapping[str, Json]) -> dict[str, str]:
    """The host of each, by workload. `nodes` are the stored ones.

    Call it after the listing is read: HA ends the maintenance and begins the moves in one write.
    """
    try:
        services = _Status.model_validate(api.get("cluster", "ha", "status", "manager_status")).manager_status
    except ValidationError:
        raise PlatformError("BadReply", "/cluster/ha/status/manager_status is not HA's status") from None
    # HA forgets the maintenance once a move begins, so that move looks like one of Trimtab's. Those go to open nodes.
    closed = {
        name
        for name, host in listing.hosts.items()
        if host.available and value_at(nodes, (object_name(name), "spec", "availability")) != "Online"
    }
    returning = {}
    for name, guest in listing.guests.items():
        if not guest.managed or (service := services.service_status.get(guest.sid)) is None:
            continue
        # The move may have begun, or ended, since the listing.
        bound_for, home = service.target or service.node, service.maintenance_node
        if bound_for in closed and (bound_for != guest.node or guest.moved_by_ha):
            returning[name] = bound_for
        elif home and home != bound_for and _goes_back(guest, service, home, ha, listing):
            returning[name] = home
    return returning


def _goes_back(guest: Guest, service: _Service, home: str, ha: HighAvailability, listing: Listing) -> bool:
    """As HA's select_service_node decides. A guest that stays keeps its maintenance_node for good."""
    if service.state not in ("started", "migrate", "relocate") or home not in ha.best_hosts(guest.sid, listing):
        return False

    def hosts_of(sids: frozenset[str] | set[str]) -> set[str]:
        return {other.node for other in listing.guests.values() if other.sid in sids and other.running}

    partners = hosts_of(ha.together_with(guest.sid) - {guest.sid})
    allowed = home not in hosts_of(ha.apart_from(guest.sid)) and (not partners or home in partners)
    return allowed and listing.hosts[home].available and ha.fails_back(guest.sid)


def warnings(returning: Mapping[str, str]) -> Iterator[DriverMessage]:
    for host in sorted(set(returning.values())):
        guests = listed(sorted(name for name, home in returning.items() if home == host))
        message = f"HA is sending {guests} back to {host}. Until then, {host} accepts no other workloads."
        yield DriverMessage(reason="HaReturnsGuests", message=message)
