"""Volumes on a node's devices, with their backends and images."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from trimtab.allocation.allocator import FreeCapacity, Host, Owner, Part, Request
from trimtab.allocation.demand import Demand
from trimtab.allocation.stepwise import Stepwise
from trimtab.api.allocation import Allocation, PlacedVolume
from trimtab.api.inventory import Backend, Storage
from trimtab.api.names import digest, generated_name
from trimtab.api.needs import Needs, Volume
from trimtab.api.quantities import format_bytes
from trimtab.api.reasons import Reason

_NO_IMAGE = FreeCapacity(0, "an active image", Reason.IMAGE)
_NO_BACKEND = FreeCapacity(0, "a storage backend", Reason.BACKEND)
_NO_SPACE = FreeCapacity(0, "storage", Reason.STORAGE)
VOLUME_FIXED = FreeCapacity(
    0, "spec.volumes: one that exists cannot shrink, or change its device, image or encryption", Reason.VOLUME_FIXED
)


def _natural(version: str) -> list[tuple[int, str]]:
    """So that 1.10 is newer than 1.9."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"[0-9]+|[^0-9]+", version)]


def _image(volume: Volume, needs: Needs) -> str:
    return needs.image if volume.boot else volume.image


class VolumeAllocator(Stepwise):
    def __init__(self, host: Host) -> None:
        storage = host.spec.storage or Storage()
        self._devices = {device.name: device for device in storage.devices}
        self._backends = sorted(storage.backends, key=lambda backend: backend.name)
        active = sorted(
            (image for image in host.spec.images if image.active), key=lambda image: _natural(image.version)
        )
        self._newest = {image.name: image.version for image in active}
        self._used, self._volumes = Counter[str](), Counter[str]()

    @property
    def used(self) -> int:
        """Bytes on the enabled devices."""
        return sum(self._used[name] for name, device in self._devices.items() if device.enabled)

    def applies(self, demand: Demand) -> bool:
        return bool(demand.needs.volumes or demand.needs.image)

    def count(self, allocation: Allocation, sign: int) -> None:
        sizes = {volume.name: volume.size for volume in allocation.needs.volumes} if allocation.needs else {}
        for volume in allocation.volumes:
            if volume.device is not None:
                self._used[volume.device] += sign * sizes.get(volume.name, 0)
                self._volumes[volume.device] += sign

    def propose_one(self, request: Request, owner: Owner, current: Allocation | None) -> Part | FreeCapacity:
        needs, kept = request.demand.needs, {volume.name: volume for volume in current.volumes} if current else {}
        before = current.needs if current and current.needs else Needs()
        if needs.image and needs.image != before.image and needs.image not in self._newest:
            return _NO_IMAGE
        old = {volume.name: volume for volume in before.volumes}
        # A read-only volume has no data of its own, so one with another image is simply a new one.
        kept = {
            v.name: kept[v.name]
            for v in needs.volumes
            if v.name in kept
            and v.name in old
            and not (v.read_only and old[v.name].read_only and v.image != old[v.name].image)
        }
        devices_kept = [volume.device for volume in kept.values() if volume.device]
        if needs.distinct_devices and len(set(devices_kept)) < len(devices_kept):
            return VOLUME_FIXED
        for new, was in ((volume, old[volume.name]) for volume in needs.volumes if volume.name in kept):
            if new.size < was.size or (new.encrypted, _image(new, needs)) != (was.encrypted, _image(was, before)):
                return VOLUME_FIXED
        if (devices := self._choose_devices(needs, kept, before)) is None:
            return _NO_SPACE
        placed = [kept.get(v.name) or self._new_volume(v, needs, devices.get(v.name), owner) for v in needs.volumes]
        part: Part = {"volumes": tuple(placed)}
        return next((short for short in placed if isinstance(short, FreeCapacity)), None) or part

    def _choose_devices(self, needs: Needs, kept: dict[str, PlacedVolume], before: Needs) -> dict[str, str] | None:
        """Largest first, each on the device with the least free space that fits it. One that exists never moves."""
        free = {name: device.capacity - self._used[name] for name, device in self._devices.items() if device.enabled}
        order, chosen = sorted(free, key=lambda name: (free[name], name)), dict[str, str]()
        old_sizes = {volume.name: volume.size for volume in before.volumes}
        for volume in sorted((v for v in needs.volumes if v.size), key=lambda v: (v.name not in kept, -v.size)):
            fitting = [
                n for n in order if free[n] >= volume.size and not (needs.distinct_devices and n in chosen.values())
            ]
            device = kept[volume.name].device if volume.name in kept else next(iter(fitting), None)
            if device is None or (device not in fitting and volume.size > old_sizes.get(volume.name, 0)):
                return None
            chosen[volume.name] = device
            if device in free:
                free[device] -= volume.size
        return chosen

    def _new_volume(
        self, volume: Volume, needs: Needs, device: str | None, owner: Owner
    ) -> PlacedVolume | FreeCapacity:
        # A disk that is copied here from another node is whole, and stays the version that it was made from.
        image, copied = _image(volume, needs), None if volume.read_only else dict(owner.versions).get(volume.name)
        if image and image not in self._newest:
            return _NO_IMAGE
        backend = self._draw_backend(owner, volume)
        if self._backends and backend is None:
            return _NO_BACKEND
        key = dict(owner.keys).get(volume.name) or generated_name(f"{owner.name}-{volume.name}", owner.name, owner.uid)
        return PlacedVolume(
            name=volume.name,
            device=device,
            backend=backend.name if backend else None,
            image_version=(self._newest[image] if copied is None else copied) if image else None,
            copy_on_access=volume.boot and copied is None and backend is not None and backend.copy_on_access,
            key_secret=key if volume.encrypted else None,
        )

    def _draw_backend(self, owner: Owner, volume: Volume) -> Backend | None:
        """By weight, from a hash, so that plans repeat."""
        bounds = list(accumulate(backend.weight for backend in self._backends))
        if not bounds or not bounds[-1]:
            return None
        return self._backends[bisect_right(bounds, int(digest(owner.name, volume.name), 16) % bounds[-1])]

    def usage(self, demand: Demand) -> list[tuple[float, float, float]]:
        total = sum(device.capacity for device in self._devices.values() if device.enabled)
        asked = sum(volume.size for volume in demand.needs.volumes)
        return [(1, self.used / total, asked / total)] if total and asked else []

    def audit(self, records: Sequence[tuple[str, Allocation]]) -> list[str]:
        faults = []
        for name in sorted(+self._volumes):
            device = self._devices.get(name)
            if device is None or not device.enabled:
                users = [user for user, record in records if any(volume.device == name for volume in record.volumes)]
                state = "missing" if device is None else "disabled"
                faults.append(f"spec.storage.devices: {name} is {state}, but has volumes of {', '.join(users[:10])}")
            elif self._used[name] > device.capacity:
                given = f"{format_bytes(self._used[name])} of {format_bytes(device.capacity)}"
                faults.append(f"spec.storage.devices: {given} is allocated on {name}")
        return faults
