"""What binds a guest to its host, as its configuration and its migration preconditions tell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trimtab.api.base import Json
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.wording import listed

_HA_CAUSE = "blocking-ha-resources"
_CLOUD_INIT = r"[:/]vm-\d+-cloudinit(\.(raw|qcow2|vmdk))?$"
_DRIVE = r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused)\d+"
# What the kernel gives every host, by path and by device number. Containers are often given these for a VPN or Docker.
_COMMON_PATHS = r"/dev/(net|net/tun|fuse|kmsg|null|zero|full|u?random)|/proc(/.*)?|/sys|/sys/fs/.*|/(usr/)?lib/modules"
_COMMON_DEVICES = r"a\b.*|[bc] \*:\*.*|c (1:\S+|10:200|10:229)( .*)?"


@dataclass(frozen=True)
class Volume:
    id: str
    size: int = 0  # in bytes; Proxmox gives none for an unused disk
    replicate: bool = True
    snapshots: tuple[str, ...] = ()

    @property
    def storage(self) -> str:
        return self.id.partition(":")[0]


@dataclass(frozen=True)
class HostDependencies:
    blocker: str | None = None  # why it cannot move at all
    local_disks: tuple[Volume, ...] = ()
    hosts: frozenset[str] | None = None  # where Proxmox says that its storage and mapped devices are configured
    storages: frozenset[str] = frozenset()
    bridges: frozenset[str] = frozenset()
    cpu_type: str | None = None  # of a VM; empty for the default
    huge_pages: bool = False
    unchecked: bool = False  # an old version leaves it open where its storage or devices are


# A container whose configuration cannot be read.
UNKNOWN_VOLUMES = HostDependencies(local_disks=(Volume("possibly its volumes, which cannot be read"),))


def vm_dependencies(config: Json) -> HostDependencies:
    volumes = [_options(value, "file").get("file", "") for key, value in config.items() if re.fullmatch(_DRIVE, key)]
    return HostDependencies(
        storages=frozenset(Volume(volume).storage for volume in volumes if ":" in volume and volume[0] != "/"),
        bridges=_bridges(config),
        cpu_type=_options(config.get("cpu", ""), "cputype").get("cputype", ""),
        huge_pages=bool(config.get("hugepages")),
    )


def with_preconditions(vm: HostDependencies, guest: Guest, reply: Json, listing: Listing) -> HostDependencies:
    """Only these tell of snapshots and mapped devices."""
    mapped = reply.get("mapped-resource-info") or dict.fromkeys(reply.get("mapped-resources") or (), None)
    stuck = [name for name, info in mapped.items() if guest.running and not (info or {}).get("live-migration")]
    # By name, as the migration itself goes: `is_cloudinit` is missing on version 8.
    disks = [disk for disk in reply["local_disks"] or () if not re.search(_CLOUD_INIT, disk["volid"])]
    disks.sort(key=lambda disk: disk["volid"])
    images = [disk for disk in disks if disk.get("cdrom")]
    blocker = None
    if devices := sorted({*(reply.get("local_resources") or ()), *stuck}):
        blocker = f"It uses local devices: {listed(devices)}."
    elif paths := [disk["volid"] for disk in disks if disk["volid"].startswith("/")]:
        blocker = f"It uses {listed(paths, 3)} of its host. If every host has that, mark the drive `shared=1`."
    elif images:
        snapshots = sorted({name for disk in images for name in disk.get("referenced_in_snapshot") or ()})
        remedy = f"Eject that, and delete the snapshot {listed(snapshots)}." if snapshots else "Eject that."
        blocker = f"It has the local CD image {listed(disk['volid'] for disk in images)}. {remedy}"
    volumes = tuple(map(_vm_volume, disks))
    storages, hosts = vm.storages | {volume.storage for volume in volumes}, None
    if "allowed_nodes" in reply:
        # HA's rejections change with every move of another guest, and are known from its rules.
        only_ha = (n for n, why in (reply.get("not_allowed_nodes") or {}).items() if _causes(why) == {_HA_CAUSE})
        hosts = frozenset([guest.node, *reply["allowed_nodes"], *only_ha])
    unchecked = hosts is None and not blocker and bool(mapped or storages - listing.storages.keys())
    return replace(vm, blocker=blocker, local_disks=volumes, hosts=hosts, storages=storages, unchecked=unchecked)


def _vm_volume(disk: Json) -> Volume:
    """A snapshot's saved memory is copied as a plain file."""
    snapshots = () if disk.get("is_vmstate") else tuple(sorted(disk.get("referenced_in_snapshot") or ()))
    return Volume(disk["volid"], int(disk.get("size") or 0), bool(disk.get("replicate", 1)), snapshots)


def _causes(rejections: Json) -> set[str]:
    return {cause for cause, details in rejections.items() if details}


def ha_refusal(guest: Guest, reply: Json, host: str) -> str | None:
    """Why HA would not move a guest to a host, by its preconditions."""
    rejections = reply.get("not_allowed_nodes") or reply.get("not-allowed-nodes") or {}
    entries = (rejections.get(host) or {}).get(_HA_CAUSE) or ()
    # Early versions give no cause, and know only this one.
    if others := sorted(str(e.get("sid")) for e in entries if e.get("cause") in (None, "resource-affinity")):
        return f"An HA rule keeps {guest.sid} apart from {listed(others)} on {host}."
    causes = sorted({str(entry["cause"]) for entry in entries})
    return f"An HA rule ({listed(causes)}) does not allow {guest.sid} on {host}." if causes else None


def container_dependencies(guest: Guest, config: Json, listing: Listing) -> HostDependencies:
    """From its configuration, since the preconditions of containers know only HA's rules."""
    blockers, local, storages = list[str](), list[Volume](), set[str]()
    for key, value in sorted(config.items()):
        if re.fullmatch(r"dev\d+", key) and not re.fullmatch(_COMMON_PATHS, _options(value, "path").get("path", "")):
            blockers.append(f"the device {key}")
        elif re.fullmatch(r"rootfs|(mp|unused)\d+", key):
            options = _options(value, "volume")
            name, size = options.get("volume", ""), _bytes(options.get("size", ""))
            if name.startswith("/"):
                blockers += [f"the bind mount {key}"] * (options.get("shared") != "1")
                continue
            if key == "rootfs" and guest.disk and re.search(r"subvol-|\.subvol$", name):
                size = guest.disk  # A dataset's size is only a quota.
            snapshots = (str(config["parent"]),) if config.get("parent") and not key.startswith("unused") else ()
            volume = Volume(name, size, options.get("replicate") != "0", snapshots)
            storages.add(volume.storage)
            local += [volume] * (not listing.is_shared(volume.storage))
    blockers += _raw_devices(config)
    blocker = f"It uses {listed(blockers)} of its host." if blockers else None
    return HostDependencies(blocker, tuple(local), storages=frozenset(storages), bridges=_bridges(config))


def _raw_devices(config: Json) -> Iterator[str]:
    """Proxmox does not check `lxc.*` entries. The container would move, and then not start or lack its device."""
    for key, value in config.get("lxc") or ():
        words = value.split() or [""]
        if key == "lxc.mount.entry" and words[0].startswith("/") and not re.fullmatch(_COMMON_PATHS, words[0]):
            yield f"{words[0]} ({key})"
        elif re.fullmatch(r"lxc\.cgroup2?\.devices\.allow", key) and not re.fullmatch(_COMMON_DEVICES, " ".join(words)):
            yield f"the device {' '.join(words[:2])} ({key})"
        elif re.fullmatch(r"lxc\.net\.\d+\.link|lxc\.mount\.fstab", key):
            yield f"{words[0]} ({key})"


def _bridges(config: Json) -> frozenset[str]:
    cards = (_options(value, "model") for key, value in config.items() if re.fullmatch(r"net\d+", key))
    return frozenset(card["bridge"] for card in cards if card.get("bridge"))


def _options(value: object, unnamed: str) -> dict[str, str]:
    """From `local:disk,size=8G`, where one option may go without its name."""
    parts = (part.partition("=") for part in str(value).split(","))
    return {name if equals else unnamed: setting if equals else name for name, equals, setting in parts}


def _bytes(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", size)
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
