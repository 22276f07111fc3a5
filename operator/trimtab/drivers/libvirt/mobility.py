"""What libvirt would refuse, or get wrong, in moving a domain: checked beforehand, with messages for `why`."""

import posixpath
from collections.abc import Iterator

from trimtab.api.cpu_lists import format_cpu_list
from trimtab.drivers.libvirt.definition import Image
from trimtab.drivers.libvirt.domains import Domain
from trimtab.drivers.libvirt.hosts import Host
from trimtab.wording import amount, listed


def local_disks(domain: Domain, host: Host) -> list[Image]:
    """Those that it writes to, and that a move must therefore copy."""
    return [image for image in domain.definition.images if image.disk and not host.storage.is_shared(image)]


def local_disks_note(domain: Domain, host: Host) -> str:
    paths = listed((host.storage.path_of(image) for image in local_disks(domain, host)), 3)
    return f"On local storage: {paths}. If all hosts share that storage, name it with --shared-path."


def huge_page_size(domain: Domain, host: Host) -> int | None:
    size = domain.definition.huge_page_size
    return min(host.hardware.huge_pages, default=None) if size == 0 else size


def blockers(domain: Domain, host: Host) -> Iterator[str]:
    """Why it cannot leave its host at all, as sentences."""
    definition, local = domain.definition, local_disks(domain, host)
    if definition.host_devices:
        yield f"It uses {listed(definition.host_devices)} of its host."
    if domain.records:
        yield f"It has {listed(domain.records)}, which libvirt cannot move to another host."
    for _, name in sorted(need for need in definition.needs if need[0] == "network"):
        if ("local network", name) in host.has:
            yield f"The network {name} is local to its host. If it reaches all hosts, name it in sharedNetworks."
    if any(image.shareable or len(host.image_users[host.storage.path_of(image)]) > 1 for image in local):
        yield "It shares a local disk with other guests, so that disk cannot be copied."
    if domain.state.active:
        if not all(image.attached for image in local):
            yield "It has a local disk that is attached only at its next start, so libvirt cannot copy that yet."
        if definition.has_unpinned_tsc:
            yield "Its CPU has the feature invtsc, so it needs a tsc timer with a frequency."
        if any(image.block for image in local):
            yield "libvirt cannot create a block device on another host."
        return
    # An offline migration takes only the definition. The source then even deletes the TPM's state.
    left = ["disks"] * bool(local) + ["TPM state"] * definition.has_tpm_state
    left += ["UEFI variables"] * bool(definition.nvram and not host.storage.is_shared(definition.nvram))
    if left:
        yield f"libvirt copies its {listed(left)} only while it runs."


def rejections(domain: Domain, source: Host, target: Host, repinned: bool) -> list[str]:
    """Why one host cannot take it, as clauses.

    What its own host seems to lack too is left out: that shows a limit of what libvirt tells, and not of the target.
    """
    unverifiable = set(_lacks(domain, source, source, repinned))
    lacks = (clause for clause in _lacks(domain, source, target, repinned) if clause not in unverifiable)
    return [*lacks, *_conflicts(domain, source, target), *_copy_rejections(domain, source, target)]


def _lacks(domain: Domain, source: Host, target: Host, repinned: bool) -> Iterator[str]:
    definition, hardware = domain.definition, target.hardware
    if hardware.architecture != source.hardware.architecture:
        yield f"its architecture is {source.hardware.architecture}, not {hardware.architecture}"
        return
    if rejection := target.cannot_emulate.get(definition.machine):
        yield rejection
    yield from (f"the {kind} {name} is missing" for kind, name in sorted(definition.needs - target.has))
    if not repinned and (cpus := (definition.named_cpus & source.hardware.cpus) - hardware.cpus):
        yield f"it is pinned to the missing CPUs {format_cpu_list(cpus)}"
    if not repinned and (nodes := definition.named_numa_nodes - hardware.numa.keys()):
        yield f"it is bound to the missing NUMA nodes {format_cpu_list(nodes)}"
    for image in definition.images:
        path, storage = source.storage.path_of(image), target.storage
        if image.pool and not storage.pool_of(image):
            yield f"the storage pool {image.pool} is missing"
        elif source.storage.is_shared(image):
            if not storage.is_shared(image):
                yield f"no shared storage pool has {path}"
        elif not image.disk and storage.has(image) is False:
            yield f"{path} is missing"


def _conflicts(domain: Domain, source: Host, target: Host) -> Iterator[str]:
    memory, size = domain.definition.memory, huge_page_size(domain, source)
    if target.hardware.uuid == source.hardware.uuid:
        yield f"libvirt takes it for {source.name}, since the host UUID is the same; set host_uuid in libvirtd.conf"
    if target.names.get(domain.name, domain.uuid) != domain.uuid:
        yield "another domain there has the same name"
    if domain.uuid in target.domains and not domain.persistent:
        yield "it is transient, and an old definition of it is there"
    for image in domain.definition.images:
        # A live move fails if the target lacks an image in use. Nothing would notice the lack of any other.
        unchecked = not (image.disk or source.storage.is_shared(image) or (domain.state.active and image.attached))
        if unchecked and target.storage.has(image) is None:
            yield f"no storage pool there shows {source.storage.path_of(image)}"
    if size:
        pages = target.free_huge_pages if domain.state.active else target.hardware.huge_pages
        if pages.get(size, 0) < memory:
            yield f"less than {amount(memory, False)} is free in huge pages of {amount(size, False)}"
    # Free huge pages count as free memory in the host's load, but not for this guest.
    elif domain.state.active and any(target.free_huge_pages.values()) and (target.free_memory or memory) < memory:
        yield f"less than {amount(memory, False)} is free outside huge pages"


def _copy_rejections(domain: Domain, source: Host, target: Host) -> Iterator[str]:
    """A copy overwrites whatever is at its path. That may be another guest's disk, or this very one on NFS."""
    for image in local_disks(domain, source):
        path, pool = target.storage.path_of(image), target.storage.pool_of(image)
        size = domain.disk_sizes.get(image.disk or "", 0)  # The copy of a thin image is not thin.
        if others := [user.name for user in target.image_users.get(path, ()) if user.uuid != domain.uuid]:
            yield f"{path} is a disk of {listed(others)}"
        elif target.storage.has(image):
            yield f"{path} exists already. Delete it if it is an old copy"
        elif pool and pool.free < size:
            yield f"the storage pool {pool.name} has too little free space for {path}"
        elif not pool and not image.pool and target.storage.pools is not None:
            yield f"no storage pool is at {posixpath.dirname(path)}, so libvirt cannot create the copy"
