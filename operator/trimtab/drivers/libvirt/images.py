"""Creating and deleting disk images around a move that copies them."""

import logging
import posixpath
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pydantic import BaseModel

from trimtab.drivers.libvirt.connections import Connection, or_none
from trimtab.drivers.libvirt.hosts import Host

logger = logging.getLogger(__name__)


class Copy(BaseModel):
    """Of one disk, into a storage pool of the target."""

    original: str
    pool: str
    path: str
    format: str
    capacity: int


def create_images(connection: Connection, copies: Sequence[Copy]) -> None:
    """All or none. libvirt's migration would overwrite a file that exists, but this fails, whatever a pool lists."""
    created = []
    try:
        for copy in copies:
            volume = Element("volume")
            SubElement(volume, "name").text = posixpath.basename(copy.path)
            SubElement(volume, "capacity").text = str(copy.capacity)
            SubElement(volume, "allocation").text = "0"
            SubElement(target := SubElement(volume, "target"), "format", type=copy.format)
            if copy.format == "qcow2":
                SubElement(target, "compat").text = "1.1"
            pool = connection.storagePoolLookupByName(copy.pool)
            created.append(pool.createXML(ElementTree.tostring(volume, "unicode")))
    except Exception:
        for handle in created:
            or_none(handle.delete)
        raise


def delete_images(connection: Connection, host: Host, paths: Sequence[str]) -> None:
    """Those that no domain on the host uses, and no image in its pools is based on."""
    pools = (connection.storagePoolLookupByName(pool.name) for pool in host.storage.pools or ())
    volumes = {volume.path(): volume for pool in pools for volume in pool.listAllVolumes()}
    bases = {ElementTree.fromstring(volume.XMLDesc()).findtext("backingStore/path") for volume in volumes.values()}
    for path in paths:
        if path in host.image_users or path in bases:
            logger.warning("%r stays on %s, since something there uses it.", path, host.name)
        elif path in volumes:
            volumes[path].delete()
            logger.info("Deleted the outdated disk image %r on %s.", path, host.name)
