"""A host's storage: which images the other hosts share, and which it has."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree import ElementTree

import libvirt

from trimtab.drivers.libvirt.connections import Connection, or_none
from trimtab.drivers.libvirt.definition import Image

_SHARED_TYPES = {"netfs", "iscsi", "iscsi-direct", "rbd", "gluster"}


@dataclass(frozen=True)
class StoragePool:
    name: str
    type: str
    path: str
    free: int
    volumes: frozenset[str]  # their paths


@dataclass(frozen=True)
class Storage:
    pools: tuple[StoragePool, ...] | None  # the active ones; None if the host's libvirt has no storage driver
    shared_paths: Sequence[str]

    def pool_of(self, image: Image) -> StoragePool | None:
        def contains(pool: StoragePool) -> bool:
            if image.pool:
                return pool.name == image.pool
            if image.block:  # Local and remote devices can be in one folder, as in /dev/disk/by-path.
                return image.path in pool.volumes
            folder = posixpath.dirname(image.path)
            return folder == pool.path or (pool.type == "netfs" and _is_under(folder, [pool.path]))

        return next(filter(contains, self.pools or ()), None)

    def path_of(self, image: Image) -> str:
        if not image.pool:
            return image.path
        pool = self.pool_of(image)
        return posixpath.join(pool.path if pool else image.pool, image.path)

    def is_declared_shared(self, image: Image) -> bool:
        return _is_under(self.path_of(image), self.shared_paths)

    def is_shared(self, image: Image) -> bool:
        """libvirt cannot be asked whether a folder is on NFS, unless it mounted that itself."""
        pool = self.pool_of(image)
        return self.is_declared_shared(image) or (pool is not None and pool.type in _SHARED_TYPES)

    def has(self, image: Image) -> bool | None:
        """None if no pool could tell."""
        pool = self.pool_of(image)
        return self.path_of(image) in pool.volumes if pool else None


def read_storage(connection: Connection, shared_paths: Sequence[str], refresh: bool) -> Storage:
    """With `refresh`, the local pools first look for files that came or went without libvirt."""
    handles = or_none(lambda: connection.listAllStoragePools(libvirt.VIR_CONNECT_LIST_STORAGE_POOLS_ACTIVE))
    if handles is None:
        return Storage(None, shared_paths)
    return Storage(tuple(_read_pool(handle, shared_paths, refresh) for handle in handles), shared_paths)


def _read_pool(handle: libvirt.virStoragePool, shared_paths: Sequence[str], refresh: bool) -> StoragePool:
    root = ElementTree.fromstring(handle.XMLDesc())
    kind, path = root.get("type", ""), posixpath.normpath(root.findtext("target/path") or handle.name())
    if refresh and kind not in _SHARED_TYPES and not _is_under(path, shared_paths):
        or_none(handle.refresh)
    if kind == "iscsi":
        volumes = [volume.path() for volume in handle.listAllVolumes()]
    else:
        volumes = [posixpath.join(path, name) for name in handle.listVolumes()]
    return StoragePool(handle.name(), kind, path, handle.info()[3], frozenset(volumes))


def _is_under(path: str, folders: Sequence[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(folder) for folder in folders)
