"""What binds a guest to its host: disks, devices and storage, and the mobility that follows from them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from trimtab.api.base import Json
from trimtab.api.workload import Mobility
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.wording import listed


@dataclass(frozen=True)
class HostDependencies:
    blocker: str | None = None  # why it cannot move at all
    local_disks: tuple[str, ...] = ()
    replicable: bool = True  # whether a replication job would cover all of those
    hosts: frozenset[str] | None = None  # where its storage and devices are; None if nothing says


@dataclass(frozen=True)
class MoveLimits:
    mobility: Mobility
    hosts: frozenset[str] | None = None
    notes: tuple[str, ...] = ()


# A container whose configuration cannot be read.
UNKNOWN_VOLUMES = HostDependencies(local_disks=("possibly its volumes, which cannot be read",))


def vm_dependencies(guest: Guest, reply: Json, listing: Listing) -> HostDependencies:
    """From the migration preconditions."""
    mapped = reply.get("mapped-resource-info") or dict.fromkeys(reply.get("mapped-resources") or (), None)
    stuck = [name for name, info in mapped.items() if guest.running and not (info or {}).get("live-migration")]
    disks = [disk for disk in reply.get("local_disks") or () if "cloudinit" not in disk["volid"]]
    blocker = None
    if devices := sorted({*(reply.get("local_resources") or ()), *stuck}):
        blocker = f"It uses local devices: {listed(devices)}."
    elif images := sorted(disk["volid"] for disk in disks if disk.get("cdrom")):
        blocker = f"It has the local CD image {listed(images)}. Eject that."
    volumes = tuple(sorted(disk["volid"] for disk in disks))
    if "allowed_nodes" in reply:
        # HA's rejections change with every move of another guest, and are known from its rules.
        only_ha = (n for n, why in (reply.get("not_allowed_nodes") or {}).items() if _causes(why) == {_HA_CAUSE})
        hosts: frozenset[str] | None = frozenset([guest.node, *reply["allowed_nodes"], *only_ha])
    else:
        hosts = _hosts_with({volume.partition(":")[0] for volume in volumes}, listing)
    return HostDependencies(blocker, volumes, all(disk.get("replicate", 1) for disk in disks), hosts)


_HA_CAUSE = "blocking-ha-resources"


def _causes(rejections: Json) -> set[str]:
    return {cause for cause, details in rejections.items() if details}


def ha_conflicts(reply: Json, host: str) -> list[str]:
    """The guests that an HA rule keeps this one away from on a host."""
    rejections = reply.get("not_allowed_nodes") or reply.get("not-allowed-nodes") or {}
    return sorted(str(entry.get("sid")) for entry in (rejections.get(host) or {}).get(_HA_CAUSE) or ())


def container_dependencies(config: Json, listing: Listing) -> HostDependencies:
    """From its configuration, since the preconditions of containers know only HA's rules."""
    shared = {row.storage for row in listing.storages if row.shared}
    blockers, local, storages, replicable = list[str](), list[str](), set[str](), True
    for key, value in sorted(config.items()):
        if re.fullmatch(r"dev\d+", key):
            blockers.append(f"the device {key}")
        elif re.fullmatch(r"rootfs|(mp|unused)\d+", key):
            parts = (part.partition("=") for part in str(value).split(","))
            options = {name if equals else "volume": setting if equals else name for name, equals, setting in parts}
            volume = options.get("volume", "")
            if not volume.startswith("/"):
                storages.add(storage := volume.partition(":")[0])
                local += [volume] if storage not in shared else []
                replicable &= storage in shared or options.get("replicate") != "0"
            elif options.get("shared") != "1":
                blockers.append(f"the bind mount {key}")
    blocker = f"It uses {listed(blockers)} of its host." if blockers else None
    return HostDependencies(blocker, tuple(local), replicable, _hosts_with(storages, listing))


def _hosts_with(storages: Collection[str], listing: Listing) -> frozenset[str] | None:
    """Storage that the token cannot see limits nothing."""
    known = [hosts for storage in storages if (hosts := listing.hosts_with(storage))]
    return frozenset(set.intersection(*known)) if known else None


def move_limits(
    guest: Guest, dependencies: HostDependencies, replicas: Collection[str], listing: Listing
) -> MoveLimits:
    """`replicas` are the hosts that it is replicated to."""
    if dependencies.blocker:
        return MoveLimits("Never", notes=(dependencies.blocker,))
    hosts, notes = dependencies.hosts, list[str]()
    if hosts is not None and (lacking := listing.hosts.keys() - hosts):
        notes.append(f"Its storage or devices are missing on {listed(sorted(lacking))}.")
    if replicas:  # Proxmox refuses other targets for a running VM, and would copy everything for any other guest.
        copies = frozenset([guest.node, *replicas])
        hosts = copies if hosts is None else copies & hosts
        notes.append(f"It moves only between the hosts that it is replicated on: {listed(sorted(copies))}.")
    copied = bool(dependencies.local_disks) and not (replicas and dependencies.replicable)
    if copied:
        notes.append(f"On local storage: {listed(dependencies.local_disks, 3)}.")
    if guest.type == "lxc":
        return MoveLimits("RestartAndDiskCopy" if copied else "Restart", hosts, tuple(notes))
    return MoveLimits("DiskCopy" if copied else "Live", hosts, tuple(notes))
