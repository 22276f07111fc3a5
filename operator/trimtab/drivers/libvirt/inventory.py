"""From hosts and domains to a pool's objects."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from trimtab.api.base import GROUP, Json
from trimtab.api.cpu_lists import MAX_CPUS, format_cpu_list
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION
from trimtab.api.node import ComputeNode
from trimtab.api.quantities import format_bytes
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import MAX_MOBILITY_NOTE, ComputeWorkload
from trimtab.drivers import specs
from trimtab.drivers.host import describe_topology
from trimtab.drivers.libvirt import mobility
from trimtab.drivers.libvirt.config import HostConfig
from trimtab.drivers.libvirt.domains import Domain, in_transit
from trimtab.drivers.libvirt.hosts import Host
from trimtab.drivers.naming import label_text
from trimtab.drivers.platform import Found
from trimtab.wording import listed

UUID_LABEL, _NAME_LABEL = f"libvirt.{GROUP}/uuid", f"libvirt.{GROUP}/name"
# These depend on the host, so they stay as they are while the domain is between two.
_OF_ITS_HOST = frozenset({"nodeName", "state", "mobility", "mobilityNote", "nodes", "cpuPolicy", "pinnedCpus"})


@dataclass(frozen=True)
class Guest:
    """One workload, with all that the hosts have of it."""

    name: str
    host: Host
    copies: Mapping[str, Domain]  # by host
    stored: ComputeWorkload | None = None
    followed: bool = False  # a driver is carrying out a Migration of it

    @property
    def domain(self) -> Domain:
        return self.copies[self.host.name]


def offline_node(name: str) -> Found:
    spec = {"capacity": {"cpu": 0, "memory": 0}, "availability": "Offline"}
    return Found(ComputeNode, name, spec, unsure=frozenset({"capacity", "topology", "labels"}))


def node(host: Host, config: HostConfig) -> Found:
    hardware, stated = host.hardware, config.capacity
    cores, memory = stated.cpu or len(hardware.cpus), stated.memory or hardware.memory
    pages = {_pages_resource(size): format_bytes(total) for size, total in hardware.huge_pages.items() if total}
    spec: Json = {"capacity": specs.size(cores, memory) | pages, "availability": "Online"}
    if (cpus := set(sorted(hardware.cpus)[: int(cores)])) and cores <= MAX_CPUS:
        numa = {
            number: (own, size * memory // hardware.memory >> 20 << 20) for number, (own, size) in hardware.numa.items()
        }
        made_up = [cpu for cpu in range(int(cores)) if cpu not in cpus][: int(cores) - len(cpus)]
        spec["topology"] = describe_topology(cpus.union(made_up), hardware.cores, numa, memory)
        if made_up:  # A stated capacity adds no CPU that a guest can be pinned to.
            spec["topology"]["shares"] = dict.fromkeys(map(str, made_up), 0)
    return Found(ComputeNode, host.name, spec, specs.architecture_label(hardware.architecture))


def workload(guest: Guest, hosts: Mapping[str, Host]) -> Found:
    domain, definition = guest.domain, guest.domain.definition
    resources = specs.size(definition.vcpus, definition.memory)
    if domain.state.active and (size := mobility.huge_page_size(domain, guest.host)):
        resources[_pages_resource(size)] = format_bytes(definition.memory)
    spec: Json = {
        "nodeName": guest.host.name,
        "resources": resources,
        "state": "Running" if domain.state.active else "Stopped",
    }
    if definition.pinned_cpus:
        spec |= {"cpuPolicy": "Pinned", "pinnedCpus": format_cpu_list(definition.pinned_cpus)}
    moving = in_transit(guest.copies)
    if lock := domain.state.lock or (moving and not guest.followed and "a start or a migration outside Trimtab"):
        spec["lockedBy"] = lock
    labels = {UUID_LABEL: domain.uuid, _NAME_LABEL: label_text(domain.name)}
    return Found(
        ComputeWorkload,
        guest.name,
        spec | _limits(guest, hosts),
        {key: value for key, value in labels.items() if value},
        {DISPLAY_NAME_ANNOTATION: domain.name[:253]},
        # The operator ends a move whose workload it sees on the target, and the driver has work left after the arrival.
        unsure=_OF_ITS_HOST if moving or guest.followed else frozenset(),
    )


def _limits(guest: Guest, hosts: Mapping[str, Host]) -> Json:
    domain, source, spec = guest.domain, guest.host, Json()
    notes = list(mobility.blockers(domain, source))
    if notes:
        spec["mobility"] = "Never"
    if mobility.local_disks(domain, source):
        spec.setdefault("mobility", "DiskCopy")
        notes.append(mobility.local_disks_note(domain, source))
    if spec.get("mobility") != "Never":
        repinned = bool(domain.definition.pinned_cpus or (guest.stored and guest.stored.spec.cpu_policy != "Shared"))
        rejected = defaultdict[str, list[str]](list)
        for name, target in sorted(hosts.items()):
            for clause in mobility.rejections(domain, source, target, repinned) if target is not source else ():
                rejected[clause].append(name)
        if rejected:
            spec["nodes"] = {"except": sorted({name for names in rejected.values() for name in names})}
            notes += [f"It cannot move to {listed(names)}: {clause}." for clause, names in rejected.items()]
    return spec | ({"mobilityNote": " ".join(notes)[:MAX_MOBILITY_NOTE]} if notes else {})


def report(host: Host, config: HostConfig, guests: list[Guest], cores: Mapping[str, float], now: float | None) -> Found:
    """`cores` is by the name of a host or the UUID of a domain."""
    entries, cpu, memory = list[Json](), 0.0, 0
    for guest in guests:
        domain, definition = guest.domain, guest.domain.definition
        resident = domain.resident_memory
        if resident is not None and mobility.huge_page_size(domain, host):
            resident += definition.memory
        entries.append({"name": guest.name} | specs.usage(cores.get(domain.uuid), resident))
        cpu, memory = cpu + cores.get(domain.uuid, definition.vcpus), memory + (resident or definition.memory)
    if config.load == "Host":
        total, cpu = host.hardware.memory, cores.get(host.name, cpu)
        if host.free_memory is not None:
            # Linux counts shared memory, which may back a guest, as cache. So the guests' own sum can be the truer.
            memory = min(max(total - host.free_memory - sum(host.free_huge_pages.values()), memory), total)
    spec = specs.sample_time(now) | {"usage": specs.usage(cpu, memory), "workloads": entries}
    return Found(UsageReport, host.name, spec)


def _pages_resource(size: int) -> str:
    """As Kubernetes names it."""
    return f"hugepages-{format_bytes(size)}"
