"""Reading a live cluster."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from trimtab.api.base import Json, Resource
from trimtab.api.node import ComputeNode
from trimtab.api.rule import PlacementRule
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.naming import object_name
from trimtab.drivers.ownership import driver_of
from trimtab.drivers.platform import Inventory, PlatformError, Stored
from trimtab.drivers.proxmox import failover
from trimtab.drivers.proxmox.api import Api, ProxmoxError
from trimtab.drivers.proxmox.ha import HighAvailability
from trimtab.drivers.proxmox.inspector import Inspector
from trimtab.drivers.proxmox.inventory import ClusterState, describe
from trimtab.drivers.proxmox.listing import Host, Listing, guest_of, read_listing
from trimtab.drivers.proxmox.privileges import Privileges
from trimtab.drivers.proxmox.returns import returning_guests
from trimtab.wording import listed


def listing_with_quorum(api: Api) -> tuple[Listing, set[str]]:
    """The listing and the cluster's nodes, from a node that has quorum."""
    reply, members = api.get_with_quorum("cluster", "resources")
    return read_listing(reply), members


def replication_targets(api: Api) -> dict[int, set[str]]:
    targets = defaultdict[int, set[str]](set)
    for job in _rows(api, "cluster", "replication", absent=(501,)):
        vmid = str(job.get("guest") or job.get("id")).partition("-")[0]
        if vmid.isdecimal() and job.get("target") and not job.get("remove_job"):
            targets[int(vmid)].add(job["target"])
    return targets


class ProxmoxReader:
    keeps: Sequence[type[Resource]] = (ComputeNode, ComputeWorkload, PlacementRule, UsageReport)
    consults: Sequence[type[Resource]] = ()

    def __init__(
        self, api: Api, inspector: Inspector, inspection_seconds: float = 10, proxlb_tags: bool = True
    ) -> None:
        self._api, self._inspector, self._inspection_seconds = api, inspector, inspection_seconds
        self._proxlb_tags = proxlb_tags
        self._uptimes: dict[str, int | None] = {}

    def read(self, stored: Stored, now: float | None) -> Inventory:
        api, workloads = self._api, stored.get(ComputeWorkload.kind, {})
        privileges = Privileges(api.get("access", "permissions"), _rows(api, "access", "acl", key="path"))
        privileges.require_audit()
        listing, members = listing_with_quorum(api)
        # Left out, a host would stay open, and the limits that keep guests off it would be lifted.
        missing = sorted(members - listing.hosts.keys()) if listing.hosts else []
        listing.hosts |= {name: Host(node=name) for name in missing}
        _count_restarts_as_running(listing, workloads)
        guests = [guest for guest in listing.guests.values() if guest.described and not guest.template]
        fixed = {guest.workload for guest in guests if not privileges.has("VM.Migrate", f"/vms/{guest.vmid}")}
        ha, replicas = self._high_availability(), replication_targets(api)
        returning = returning_guests(api, ha, listing, stored.get(ComputeNode.kind, {}))
        asked = [guest for guest in guests if (host := listing.hosts.get(guest.node)) and host.online]
        hosts = self._inspector.hosts
        host_errors = hosts.refresh(listing, self._inspection_seconds)
        dependencies, errors = self._inspector.dependencies(asked, listing, self._inspection_seconds, fixed)
        state = ClusterState(
            listing,
            ha,
            dict.fromkeys(guest.workload for guest in guests) | dependencies,
            replicas,
            returning=returning,
            proxlb_tags=self._proxlb_tags,
            hardware=hosts.hardware,
            caches=hosts.caches,
            hides_guests=bool(privileges.hidden_guests()),
        )
        places = {name: body.get("spec", {}).get("nodeName") for name, body in workloads.items()}
        inventory = describe(state, places, now)

        self._keep_unlisted(inventory, listing, missing, workloads)
        self._drop_stuck_reports(inventory, listing)
        for message in privileges.warnings(len(fixed)):
            inventory.warn("MissingPrivileges", message)
        if host_errors:
            message = "Until a host has been inspected, no guest that needs a bridge or CPU flags moves there."
            inventory.warn("NotInspected", f"Cannot inspect {listed(host_errors, 3)}. {message}")
        if errors:
            inventory.warn(
                "NotInspected", f"Cannot inspect {listed(errors, 3)}. A guest is not moved until it is inspected."
            )
        if any(each and each.unchecked for each in dependencies.values()):
            message = "Proxmox does not say which nodes have a running VM's storage. Update qemu-server to 8.3.9."
            inventory.warn("OldVersion", message)
        inventory.warnings += failover.warnings(ha, listing, inventory, stored)
        return inventory

    def _high_availability(self) -> HighAvailability:
        """Version 8 has no rules. Version 9 refuses to list groups once it has made rules of them."""
        api = self._api
        version, options = api.get("version"), api.get("cluster", "options")
        if not isinstance(version, dict) or not isinstance(options, dict):
            raise PlatformError("BadReply", "/version or /cluster/options is not a mapping")
        old = str(version.get("version")).startswith(("7.", "8."))
        rules = [] if old else _rows(api, "cluster", "ha", "rules", key="rule")
        resources = _rows(api, "cluster", "ha", "resources", key="sid")
        try:
            groups = _rows(api, "cluster", "ha", "groups", key="group")
        except ProxmoxError as error:
            in_use = any(entry.get("group") for entry in resources) and "migrated" not in str(error)
            if old or in_use or error.status not in (500, 501):
                raise
            groups = []
        return HighAvailability(resources, rules, groups, options, has_rules=not old)

    def _keep_unlisted(
        self, inventory: Inventory, listing: Listing, missing: list[str], workloads: Mapping[str, Json]
    ) -> None:
        """A listing can be short without saying so. What it lacks is gone only if Proxmox confirms that."""
        if missing:
            inventory.complete = False
            inventory.warn("PartialReply", f"The listing lacks {listed(missing)}, so nothing is deleted.")
        hosts, hidden = {object_name(name): host for name, host in listing.hosts.items()}, list[str]()
        left_over = list[str]()
        for name, body in workloads.items():
            host, guest = hosts.get(body.get("spec", {}).get("nodeName")), guest_of(name)
            if name in listing.guests or not (host and guest):
                continue
            if not host.online or self._inspector.exists(host.node, *guest):
                hidden.append(name)
            elif driver_of(body) is None:  # It was imported, and went before the driver came.
                left_over.append(name)
        if left_over:
            message = f"Proxmox no longer has {listed(sorted(left_over))}, and no driver manages them. Delete them."
            inventory.warn("LeftOver", message)
        if hidden:
            inventory.complete = False  # Their rules stay, too.
            inventory.warn("PartialReply", f"The listing lacks {listed(sorted(hidden))}, so nothing is deleted.")

    def _drop_stuck_reports(self, inventory: Inventory, listing: Listing) -> None:
        """Rows have no time, and are repeated for five minutes after a host has stopped measuring."""
        uptimes = {object_name(name): host.uptime for name, host in listing.hosts.items()}
        stuck = {
            (UsageReport.kind, name) for name, uptime in uptimes.items() if uptime and uptime == self._uptimes.get(name)
        }
        inventory.found = [found for found in inventory.found if found.key not in stuck]
        inventory.kept |= stuck
        self._uptimes = uptimes


def _count_restarts_as_running(listing: Listing, workloads: Mapping[str, Json]) -> None:
    """A guest that a move or HA restarts is listed as stopped meanwhile, and for some seconds on its new host.

    As Stopped, it would give up its capacity there and leave the rules of its ProxLB tags.
    """
    for name, guest in listing.guests.items():
        stored = workloads.get(name, {}).get("spec", {})
        moved = guest.in_transit or stored.get("nodeName") != object_name(guest.node)
        if not guest.running and stored.get("state") == "Running" and (moved or guest.hastate == "started"):
            # Without a figure, all its memory counts. Its CPU keeps one: a container with no limit would fill its host.
            listing.guests[name] = guest.model_copy(update={"status": "running", "mem": None, "memhost": None})


def _rows(api: Api, *path: str, key: str = "id", absent: Sequence[int] = ()) -> list[Json]:
    try:
        rows = api.get(*path)
    except ProxmoxError as error:
        if error.status not in absent:
            raise
        return []
    if not isinstance(rows, list) or not all(isinstance(row, dict) and key in row for row in rows):
        raise PlatformError("BadReply", f"/{'/'.join(path)} is not a list of entries")
    return rows
