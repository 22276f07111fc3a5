"""From what Proxmox says to a pool's objects."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from trimtab.api.base import GROUP, Json
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION
from trimtab.api.node import ComputeNode
from trimtab.api.quantities import format_bytes
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import MAX_MOBILITY_NOTE, ComputeWorkload
from trimtab.drivers import specs
from trimtab.drivers.naming import label_text, object_name
from trimtab.drivers.platform import Found, Inventory
from trimtab.drivers.proxmox import gaps, proxlb, returns, tags, zfs
from trimtab.drivers.proxmox.dependencies import HostDependencies
from trimtab.drivers.proxmox.ha import HighAvailability
from trimtab.drivers.proxmox.hosts import Hardware
from trimtab.drivers.proxmox.listing import Guest, Host, Listing
from trimtab.drivers.proxmox.mobility import MoveLimits, move_limits
from trimtab.wording import counted

_PREFIX = f"proxmox.{GROUP}"
_HA_PRIORITY = 100  # It leaves numbers free for people to rank guests in between.
_UNINSPECTED = MoveLimits("Never", notes=("Its disks and devices have not been inspected yet.",))


@dataclass(frozen=True)
class ClusterState:
    """All that is known of a cluster. A saved listing has only the first."""

    listing: Listing
    ha: HighAvailability = field(default_factory=HighAvailability)
    # By workload. None is for one that is yet to be inspected; one that is left out is taken to have no dependencies.
    dependencies: Mapping[str, HostDependencies | None] = field(default_factory=dict)
    replicas: Mapping[int, Collection[str]] = field(default_factory=dict)  # by id
    returning: Mapping[str, str] = field(default_factory=dict)  # the host that HA sends a workload back to
    proxlb_tags: bool = True
    hardware: Mapping[str, Hardware] = field(default_factory=dict)  # by host
    caches: Mapping[str, int] = field(default_factory=dict)  # the bytes in ZFS's, by host
    hides_guests: bool = False  # whether the token's permissions keep some out of the listing


def describe(state: ClusterState, stored: Mapping[str, str | None], now: float | None) -> Inventory:
    """`stored` has the node of each workload that exists already. Without `now`, the samples have no date."""
    listing, inventory = state.listing, Inventory(complete=not state.listing.faults)
    gaps.require_hosts(listing)
    incomplete, unknown = set(listing.incomplete), list[str]()
    running, workloads = defaultdict[str, list[Guest]](list), set[str]()
    for name, guest in sorted(listing.guests.items(), key=lambda entry: entry[1].vmid):
        if guest.template:
            continue
        if guest.described and guest.node in listing.hosts:
            inventory.found.append(_workload(guest, state))
            workloads.add(name)
            running[guest.node] += [_with_huge_pages(guest, state)] if guest.running else []
            continue
        if name in stored:
            inventory.kept.add((ComputeWorkload.kind, name))
            workloads.add(name)
        if stored.get(name) != object_name(guest.node):  # No stored workload accounts for it on that node.
            incomplete.add(guest.node)
            unknown.append(name)
    undescribed = listing.incomplete | {g.node for g in listing.guests.values() if not (g.described or g.template)}
    caches = zfs.Caches(listing, running, state.caches, listing.hosts if state.hides_guests else undescribed)
    for name, host in sorted(listing.hosts.items()):
        inventory.found.append(_node(host, state, name in incomplete or name in state.returning.values()))
        if report := _report(host, running[name], caches.reclaimable(host), now):
            inventory.found.append(report)
        else:
            inventory.kept.add((UsageReport.kind, object_name(name)))
    inventory.found += state.ha.placement_rules(listing, workloads)
    guests = [listing.guests[name] for name in workloads]
    if state.proxlb_tags:
        proxlb.add_rules(inventory, guests, listing)
    inventory.warnings += [*returns.warnings(state.returning), *state.ha.rule_warnings(), *tags.warnings(guests)]
    inventory.warnings += [*gaps.warnings(listing, unknown), *caches.warnings()]
    _warn_of_rebalancer(inventory, state)
    return inventory


def _with_huge_pages(guest: Guest, state: ClusterState) -> Guest:
    """They are all taken when a VM starts, and Proxmox's figures leave them out."""
    dependencies = state.dependencies.get(guest.workload)
    return guest.model_copy(update={"memhost": guest.maxmem}) if dependencies and dependencies.huge_pages else guest


def _node(host: Host, state: ClusterState, incomplete: bool) -> Found:
    """A host with a guest of unknown size accepts no new workloads."""
    availability = "Online" if host.available and not incomplete else "Maintenance" if host.online else "Offline"
    spec: Json = {"capacity": specs.size(host.maxcpu or 0, host.maxmem or 0), "availability": availability}
    if host.online and not host.available and not incomplete:
        # HA goes first: it chooses its targets itself, so no capacity could be reserved for its guests.
        guests = (guest for guest in state.listing.guests.values() if guest.node == host.node)
        if not any(state.ha.evacuates(guest, state.listing) for guest in guests):
            spec["drainRequested"] = True
    unsure = frozenset([] if host.maxcpu and host.maxmem else ["capacity"])
    if not (arch := host.arch or ("x86_64" if host.status == "online" else None)):
        return Found(ComputeNode, object_name(host.node), spec, unsure=unsure | {"labels"})
    return Found(ComputeNode, object_name(host.node), spec, specs.architecture_label(arch), unsure=unsure)


def _report(host: Host, guests: Iterable[Guest], reclaimable: int, now: float | None) -> Found | None:
    """With each figure that there is. Where the host's is missing, the operator adds up its guests'."""
    usage = specs.usage(host.cores_used, host.mem)
    if reclaimable:
        usage["reclaimableMemory"] = format_bytes(reclaimable)
    samples = {guest.workload: specs.usage(guest.cores_used, guest.memhost or guest.mem) for guest in guests}
    if not host.online or not (usage or any(samples.values())):
        return None
    spec = specs.sample_time(now) | ({"usage": usage} if usage else {})
    spec["workloads"] = [{"name": name} | sample for name, sample in samples.items()]
    return Found(UsageReport, object_name(host.node), spec)


def _workload(guest: Guest, state: ClusterState) -> Found:
    listing, dependencies = state.listing, state.dependencies.get(guest.workload, HostDependencies())
    replicas = state.replicas.get(guest.vmid, ())
    limits = move_limits(guest, dependencies, replicas, listing, state.hardware) if dependencies else _UNINSPECTED
    mobility, hosts, notes = limits.mobility, limits.hosts, limits.notes
    unsure = {"mobility", "nodes", "mobilityNote"} if dependencies is None else set()
    ignored = proxlb.ignore_note(guest) if state.proxlb_tags else None
    if note := ignored or state.ha.rebalancer_note(guest) or state.ha.unknown_rule_note(guest):
        mobility, notes, unsure = "Never", (note,), set()
    elif (limit := state.ha.failback_limit(guest, listing)) and listing.hosts.keys() - limit[0]:
        hosts, notes = frozenset(limit[0] if hosts is None else limit[0] & hosts), (limit[1], *notes)
    # A container without a limit is listed with all cores of its host, wherever it is.
    unlimited = guest.type == "lxc" and guest.maxcpu == listing.hosts[guest.node].maxcpu
    spec: Json = {
        "nodeName": object_name(guest.node),
        "resources": specs.size(0 if unlimited else guest.maxcpu or 0, guest.maxmem or 0),
        "state": "Running" if guest.running else "Stopped",
    }
    if guest.managed:
        spec["priority"] = _HA_PRIORITY
    if mobility != "Live":
        spec["mobility"] = mobility
    if hosts is not None and listing.hosts.keys() - hosts:
        # An empty list would allow every node.
        spec["nodes"] = {"only": sorted(map(object_name, hosts & listing.hosts.keys() or [guest.node]))}
    if notes:
        spec["mobilityNote"] = " ".join(notes)[:MAX_MOBILITY_NOTE]
    if guest.locked_by:
        spec["lockedBy"] = guest.locked_by[:253]
    elif home := state.returning.get(guest.workload):
        spec["lockedBy"] = f"HA (returning to {home})"[:253]
    if guest.in_transit:  # Its configuration and its disks reach the target before the move is over.
        unsure |= {"nodeName", "nodes", "mobilityNote"}
    annotations = {DISPLAY_NAME_ANNOTATION: guest.name[:253]} if guest.name else {}
    return Found(ComputeWorkload, guest.workload, spec, _labels(guest), annotations, frozenset(unsure))


def _labels(guest: Guest) -> dict[str, str]:
    named = {"type": guest.type, "name": guest.name, "pool": guest.pool, "ha": "true" if guest.managed else ""}
    labels = {f"{_PREFIX}/{key}": label_text(value) for key, value in named.items() if label_text(value)}
    return labels | tags.labels(guest)


def _warn_of_rebalancer(inventory: Inventory, state: ClusterState) -> None:
    if state.ha.rebalances:
        taken = sum(state.ha.rebalancer_note(guest) is not None for guest in state.listing.guests.values())
        inventory.warn(
            "RebalancerOn",
            f"Proxmox's own rebalancer is on, so Trimtab leaves {counted(taken, 'HA guest')} alone. "
            "To hand them over, turn ha-auto-rebalance off in the datacenter's options.",
        )
    if state.ha.places_on_start:
        inventory.warn(
            "RebalanceOnStart", "ha-rebalance-on-start is on: Proxmox chooses a node when it starts a guest."
        )
