"""How and where a guest may move. Proxmox checks most of this only in the task, or when the guest starts again."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from trimtab.api.workload import Mobility
from trimtab.drivers.proxmox.cpus import cpu_mismatch, needs_cpu
from trimtab.drivers.proxmox.dependencies import HostDependencies, Volume
from trimtab.drivers.proxmox.hosts import Hardware
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.wording import amount, listed

# Types of storage. The empty one is of storage that the token cannot see.
_COPIED = ("", "dir", "btrfs", "zfspool", "lvmthin", "lvm")
_COPIED_WITH_SNAPSHOTS = ("", "btrfs", "zfspool")
_REPLICATED = ("", "zfspool")

Rejections = Iterator[tuple[str, str]]  # a host, and what is wrong there


@dataclass(frozen=True)
class MoveLimits:
    mobility: Mobility
    hosts: frozenset[str] | None = None
    notes: tuple[str, ...] = ()


def move_limits(
    guest: Guest,
    dependencies: HostDependencies,
    replicas: Collection[str],
    listing: Listing,
    hardware: Mapping[str, Hardware],
) -> MoveLimits:
    """`replicas` are the hosts that it is replicated to."""
    disks = dependencies.local_disks
    copied = [d for d in disks if not (replicas and d.replicate and listing.type_of(d.storage) in _REPLICATED)]
    refusals = (_refusal(guest, disk, disk in copied, listing) for disk in disks)
    if blocker := dependencies.blocker or next(filter(None, refusals), None):
        return MoveLimits("Never", notes=(blocker,))
    rejected, by_cause = set[str](), defaultdict[str, list[str]](list)
    for host, cause in (
        *_storage_rejections(dependencies, copied, listing),
        *_hardware_rejections(guest, dependencies, listing, hardware),
    ):
        if host != guest.node and host not in rejected:
            rejected.add(host)
            by_cause[cause].append(host)
    notes = [f"{cause} on {listed(sorted(hosts))}." for cause, hosts in sorted(by_cause.items())]
    hosts = frozenset(listing.hosts.keys() - rejected) if rejected else None
    if replicas:  # Proxmox refuses other targets for a running VM, and would copy everything for any other guest.
        copies = frozenset([guest.node, *replicas])
        hosts = copies - rejected
        notes.append(f"It moves only between the hosts that it is replicated on: {listed(sorted(copies))}.")
    if copied:
        notes.append(f"On local storage: {listed((disk.id for disk in copied), 3)}.")
    if guest.type == "lxc":
        return MoveLimits("RestartAndDiskCopy" if copied else "Restart", hosts, tuple(notes))
    return MoveLimits("DiskCopy" if copied else "Live", hosts, tuple(notes))


def _refusal(guest: Guest, disk: Volume, copied: bool, listing: Listing) -> str | None:
    """Why Proxmox would not take a local disk along."""
    type_, name = listing.type_of(disk.storage), disk.id.partition(":")[2]
    if guest.type == "lxc" and not type_:  # It may well be shared.
        return None
    if type_ not in _COPIED:
        return f"Proxmox cannot copy {disk.id} from local storage of the type {type_}. Move it to other storage."
    if re.search(r"(^|/)base(vol)?-\d+-[^/]+/", name):
        return f"Its local disk {disk.id} is a linked clone. Moving that disk to other storage makes it a full one."
    if (owner := re.match(r"(?:(?:vm|subvol)-)?(\d+)[-/]", name)) and int(owner[1]) != guest.vmid:
        return f"Its local disk {disk.id} belongs to guest {owner[1]}. Reassign or detach it."
    live = guest.type == "qemu" and guest.running
    portable = type_ in _COPIED_WITH_SNAPSHOTS or (type_ == "dir" and name.endswith(".qcow2"))
    if disk.snapshots and ((live and copied) or not portable):
        remedy = "Delete that, or replicate the VM" if type_ == "zfspool" else "Delete that"
        return f"Proxmox cannot copy its local disk {disk.id} with the snapshot {listed(disk.snapshots, 3)}. {remedy}."
    return None


def _storage_rejections(dependencies: HostDependencies, copied: Sequence[Volume], listing: Listing) -> Rejections:
    """Storage that the token cannot see limits nothing. Nor does its state on an offline host, which is unknown."""
    if dependencies.hosts is not None:
        yield from ((host, "Its storage or devices are missing") for host in listing.hosts.keys() - dependencies.hosts)
    needed = Counter[str]()
    for disk in copied:
        needed[disk.storage] += disk.size
    for storage in sorted(dependencies.storages & listing.storages.keys()):
        for name, host in listing.hosts.items():
            row = listing.storages[storage].get(name)
            if row is None or (host.online and not row.available):
                yield name, f"The storage {storage} is not available"
            elif host.online and row.free < needed[storage]:
                # Without the free space itself, or each reading would rewrite the workload.
                yield name, f"The storage {storage} has less than {amount(needed[storage], False)} free"


def _hardware_rejections(
    guest: Guest, dependencies: HostDependencies, listing: Listing, hardware: Mapping[str, Hardware]
) -> Rejections:
    """A bridge that no host lists is hidden from the token, and limits nothing."""
    cpu_type = needs_cpu(guest, dependencies.cpu_type, listing.hosts[guest.node])
    if not (cpu_type or dependencies.bridges):
        return
    bridges = sorted(name for name in dependencies.bridges if any(name in each.bridges for each in hardware.values()))
    own = hardware[guest.node].cpu if guest.node in hardware else None
    for name, host in listing.hosts.items():
        if (theirs := hardware.get(name)) is None:
            yield from [(name, "Bridges and CPU have not been inspected")] * host.online
        elif missing := [bridge for bridge in bridges if bridge not in theirs.bridges]:
            yield name, f"The bridge {missing[0]} is missing"
        elif cpu_type and (mismatch := cpu_mismatch(cpu_type, own, theirs.cpu)):
            yield name, mismatch
