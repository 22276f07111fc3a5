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
from trimtab.wording import counted, listed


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
        privileges = Privileges(api.get("access", "permissions"))
        privileges.require_audit()
        listing, members = listing_with_quorum(api)
        # Left out, a host would stay open, and the limits that keep guests off it would be lifted.
        missing = sorted(members - listing.hosts.keys()) if listing.hosts else []
        listing.hosts |= {name: Host(node=name) for name in missing}
        guests = [guest for guest in listing.guests.values() if guest.described and not guest.template]
        fixed = [guest for guest in guests if not privileges.has("VM.Migrate", f"/vms/{guest.vmid}")]
        closed = {guest.workload for guest in fixed if guest.type == "qemu"}
        ha, replicas = self._high_availability(), replication_targets(api)
        returning = returning_guests(api, ha, listing, stored.get(ComputeNode.kind, {}))
        asked = [g for g in guests if g.workload not in closed and (h := listing.hosts.get(g.node)) and h.online]
        dependencies, errors = self._inspector.dependencies(asked, listing, self._inspection_seconds)
        dependencies = dict.fromkeys({guest.workload for guest in guests} - closed) | dependencies
        places = {name: body.get("spec", {}).get("nodeName") for name, body in workloads.items()}
        state = ClusterState(listing, ha, dependencies, replicas, returning=returning, proxlb_tags=self._proxlb_tags)
        inventory = describe(state, places, now)

        self._keep_unlisted(inventory, listing, missing, workloads)
        self._drop_stuck_reports(inventory, listing)
        if fixed:
            inventory.warn(
                "MissingPrivileges",
                f"The token lacks VM.Migrate on /vms for {counted(len(fixed), 'guest')}. They cannot be moved, and "
                "advice on VMs takes no account of local disks and devices.",
            )
        if unseen := privileges.hidden_guests():
            message = f"The token lacks VM.Audit on {listed(unseen)}, so those guests' CPU and memory are not counted."
            inventory.warn("MissingPrivileges", message)
        for privilege, path, loss in (("Datastore.Audit", "/storage", "storage"), ("Pool.Audit", "/pool", "pools")):
            if not privileges.has_below(privilege, path):
                inventory.warn("MissingPrivileges", f"The token lacks {privilege} on {path}, and so sees no {loss}.")
        if errors:
            inventory.warn(
                "NotInspected", f"Cannot inspect {listed(errors, 3)}. A guest is not moved until it is inspected."
            )
        if any(t and t.hosts is None and not t.blocker for name, t in dependencies.items() if name.startswith("vm-")):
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
