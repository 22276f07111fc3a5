"""ProxLB's tags, as its version 2.3 reads them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from trimtab.api.rule import PlacementRule
from trimtab.drivers.naming import distinct_name, object_name
from trimtab.drivers.platform import Found, Inventory
from trimtab.drivers.proxmox import tags
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.wording import listed

# ProxLB matches these as prefixes, in this case, and names a group by its whole tag.
_AFFINITY, _ANTI_AFFINITY, _PIN, _IGNORE = _PREFIXES = "plb_affinity", "plb_anti_affinity", "plb_pin", "plb_ignore"

_Unused = defaultdict[tuple[str, str], list[str]]  # workloads, by a tag and why it has no effect on them


def ignore_note(guest: Guest) -> str | None:
    """ProxLB leaves such a guest even on a host in maintenance."""
    found = _tags(guest, _IGNORE)
    return f"It has ProxLB's tag {found[0]}. To let it move, remove the tag." if found else None


def add_rules(inventory: Inventory, guests: Iterable[Guest], listing: Listing) -> None:
    groups, pinned = defaultdict[tuple[str, str], list[str]](list), defaultdict[tuple[str, ...], list[str]](list)
    unused: _Unused = defaultdict(list)
    for guest in sorted(guests, key=lambda guest: guest.workload):
        together = _tags(guest, _AFFINITY)
        if guest.running:  # ProxLB does not see the others, so they bar no host and hold no group back.
            for tag in together[-1:]:
                groups["Together", tag].append(guest.workload)
            for tag in _tags(guest, _ANTI_AFFINITY):
                groups["Apart", tag].append(guest.workload)
        if hosts := _pins(guest, listing, unused):
            pinned[hosts].append(guest.workload)
        for tag in together[:-1]:
            unused[tag, "only a guest's last affinity tag counts"].append(guest.workload)
        for tag in tags.of(guest):
            if tag.lower().startswith("plb_") and not tag.startswith(_PREFIXES):
                unused[tag, "ProxLB has no such tag"].append(guest.workload)
    for (type_, tag), names in sorted(groups.items()):
        inventory.found += [_rule(tag, type_, names)] if len(names) > 1 else []
    for hosts, names in sorted(pinned.items()):
        nodes = {"names": sorted(map(object_name, hosts))}
        inventory.found.append(_rule("_".join([_PIN, *hosts]), "OnNodes", names, nodes=nodes))
    for message in _messages(unused):
        inventory.warn("ProxlbTagUnused", message)


def _pins(guest: Guest, listing: Listing, unused: _Unused) -> tuple[str, ...]:
    """The hosts that it may be on, or none for any."""
    pins = {}
    for tag in _tags(guest, _PIN):
        wanted = tag.replace(f"{_PIN}_", "").lower()
        if host := next((name for name in listing.hosts if name.lower() == wanted), None):
            pins[tag] = host
        else:
            unused[tag, "no node has that name"].append(guest.workload)
    # ProxLB knows only the hosts that are online. A guest that is down with its host keeps the rule for later.
    if any(listing.hosts[host].online or host == guest.node for host in pins.values()):
        return tuple(sorted(set(pins.values())))
    for tag in pins:
        unused[tag, "that node is offline"].append(guest.workload)
    return ()


def _messages(unused: _Unused) -> Iterator[str]:
    """One for each cause."""
    for cause in sorted({why for _, why in unused}):
        found = [f"{tag} on {listed(names, 3)}" for (tag, why), names in sorted(unused.items()) if why == cause]
        yield f"These tags have no effect, since {cause}: {listed(found, 10)}."


def _tags(guest: Guest, prefix: str) -> list[str]:
    return [tag for tag in tags.of(guest) if tag.startswith(prefix)]


def _rule(name: str, type_: str, workloads: list[str], **more: object) -> Found:
    spec = {"workloads": {"names": workloads}, "type": type_, **more, "enforcement": "Required"}
    return Found(PlacementRule, distinct_name(name), spec)
