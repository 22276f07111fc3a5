"""Reading hosts: their hardware, load, domains and storage, and whether each could emulate the others' guests."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import libvirt

from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connection, Connections, message_of, or_none
from trimtab.drivers.libvirt.definition import KIB, Machine, attribute, cpu_model, parse_cpuset
from trimtab.drivers.libvirt.domains import Domain, read_domains
from trimtab.drivers.libvirt.storage import Storage, read_storage

# What a host has by name, for each kind that a definition can need.
_LISTINGS: dict[str, Callable[[Connection], Iterable[str]]] = {
    "network": lambda c: [each.name() for each in c.listAllNetworks(libvirt.VIR_CONNECT_LIST_NETWORKS_ACTIVE)],
    "interface": lambda c: [each.name() for each in c.listAllInterfaces()],
    "network filter": lambda c: [each.name() for each in c.listAllNWFilters()],
    "secret": lambda c: [name for each in c.listAllSecrets() for name in (each.UUIDString(), each.usageID())],
}


@dataclass(frozen=True)
class Hardware:
    uuid: str
    architecture: str
    memory: int
    cores: frozenset[frozenset[int]]  # the threads of each
    cpus: frozenset[int]  # those that are online
    numa: Mapping[int, tuple[frozenset[int], int]]  # the CPUs and the memory of each NUMA node
    huge_pages: Mapping[int, int]  # the bytes set aside, by page size


@dataclass(frozen=True)
class Host:
    name: str
    hardware: Hardware
    domains: Mapping[str, Domain]  # by UUID
    storage: Storage
    has: frozenset[tuple[str, str]] = frozenset()  # kinds and names, as in Definition.needs
    time: float = 0  # of the counters, on the monotonic clock
    cpu_seconds: float | None = None  # that its CPUs have been busy
    free_memory: int | None = None  # with the page cache, and without free huge pages
    free_huge_pages: Mapping[int, int] = field(default_factory=dict)  # bytes, by page size
    cannot_emulate: Mapping[Machine, str | None] = field(default_factory=dict)  # why, in libvirt's words

    @cached_property
    def names(self) -> Mapping[str, str]:
        """The UUID of each domain."""
        return {domain.name: uuid for uuid, domain in self.domains.items()}

    @cached_property
    def image_users(self) -> Mapping[str, list[Domain]]:
        users = dict[str, list[Domain]]()
        for domain in self.domains.values():
            for image in domain.definition.images:
                users.setdefault(self.storage.path_of(image), []).append(domain)
        return users


class HostReader:
    def __init__(self, connections: Connections, config: LibvirtConfig) -> None:
        self._connections, self._config = connections, config
        # What a host cannot emulate is asked only at a refresh, since libvirt logs each refusal as an error.
        self._last: Mapping[str, Host] = {}

    def read(self, names: Iterable[str], refresh: bool) -> tuple[dict[str, Host], dict[str, str]]:
        """The hosts that answer, and the errors of the others. `refresh` also scans their storage pools."""
        hosts, errors = self._connections.ask(names, partial(read_host, config=self._config, refresh=refresh))
        definitions = [domain.definition for host in hosts.values() for domain in host.domains.values()]
        machines = {definition.machine for definition in definitions}
        kinds = {kind for definition in definitions for kind, _ in definition.needs} & _LISTINGS.keys()

        def compare(name: str, connection: Connection) -> Host:
            known = self._last[name].cannot_emulate if name in self._last and not refresh else {}
            rejections = {m: known[m] if m in known else _cannot_emulate(connection, m) for m in machines}
            has = {(kind, each) for kind in kinds for each in or_none(partial(_LISTINGS[kind], connection)) or ()}
            if "network" in kinds:
                local = or_none(partial(_local_networks, connection)) or ()
                has |= {("local network", each) for each in local if each not in self._config.shared_networks}
            return replace(hosts[name], has=hosts[name].has | has, cannot_emulate=rejections)

        compared, more_errors = self._connections.ask(hosts, compare)
        self._last = compared
        return compared, errors | more_errors


def read_host(name: str, connection: Connection, config: LibvirtConfig, refresh: bool) -> Host:
    capabilities = ElementTree.fromstring(connection.getCapabilities())
    hardware, model = _hardware(connection, capabilities), capabilities.findtext("host/cpu/model", "")
    host_cpu = cache(partial(_host_cpu, connection))
    cpu, now = or_none(lambda: connection.getCPUStats(libvirt.VIR_NODE_CPU_STATS_ALL_CPUS)), time.monotonic()
    domains = {domain.uuid: _with_host_cpu(domain, host_cpu, model) for domain in read_domains(connection)}
    memory = or_none(lambda: connection.getMemoryStats(libvirt.VIR_NODE_MEMORY_STATS_ALL_CELLS))
    has = {("security model", each.text or "") for each in capabilities.findall("host/secmodel/model")}
    return Host(
        name,
        hardware,
        domains,
        read_storage(connection, config.shared_paths, refresh),
        has=frozenset({*has, ("CPU model", model)}),
        time=now,
        cpu_seconds=(cpu["user"] + cpu["kernel"]) / 1e9 if cpu else None,
        free_memory=sum(memory.get(key, 0) for key in ("free", "buffers", "cached")) * KIB if memory else None,
        free_huge_pages=_free_huge_pages(connection, hardware),
    )


def _local_networks(connection: Connection) -> list[str]:
    """NAT, routed and isolated ones. Another host's network of the same name is another network."""
    roots = (ElementTree.fromstring(network.XMLDesc()) for network in connection.listAllNetworks())
    local = (root for root in roots if attribute(root, "forward", "mode") in (None, "nat", "route", "open"))
    return [root.findtext("name", "") for root in local]


def _hardware(connection: Connection, capabilities: Element) -> Hardware:
    cells = capabilities.findall("host/topology/cells/cell")
    # An offline CPU has only its id.
    threads = {cell: [cpu for cpu in cell.findall("cpus/cpu") if "siblings" in cpu.attrib] for cell in cells}
    numa = {
        int(cell.get("id", 0)): (
            frozenset(int(cpu.get("id", 0)) for cpu in cpus),
            int(cell.findtext("memory") or 0) * KIB,
        )
        for cell, cpus in threads.items()
    }
    pages = Counter[int]()
    for element in capabilities.findall("host/topology/cells/cell/pages"):
        size = int(element.get("size", 0)) * KIB
        pages[size] += size * int(element.text or 0)
    _, mebibytes, count, *_ = connection.getInfo()
    return Hardware(
        uuid=capabilities.findtext("host/uuid", ""),
        architecture=capabilities.findtext("host/cpu/arch", ""),
        memory=mebibytes << 20,
        cores=frozenset(frozenset(parse_cpuset(cpu.attrib["siblings"])) for cpus in threads.values() for cpu in cpus),
        cpus=frozenset([cpu for cpus, _ in numa.values() for cpu in cpus] or range(count)),
        numa=numa,
        huge_pages={size: pages[size] for size in sorted(pages)[1:]},  # The smallest are the ordinary ones.
    )


def _free_huge_pages(connection: Connection, hardware: Hardware) -> dict[int, int]:
    free = Counter[int]()
    if sizes := [size // KIB for size, total in hardware.huge_pages.items() if total]:
        for cell in hardware.numa:
            for size, pages in connection.getFreePages(sizes, cell, 1)[cell].items():
                free[size * KIB] += size * KIB * pages
    return free


def _with_host_cpu(domain: Domain, host_cpu: Callable[[Machine], str | None], model: str) -> Domain:
    """A running guest that was given the host's own CPU needs all of it again."""
    definition = domain.definition
    if not (definition.passes_host_cpu and domain.state.active):
        return domain
    if cpu := host_cpu(definition.machine):
        return replace(domain, definition=replace(definition, machine=replace(definition.machine, cpu=cpu)))
    # On Arm, libvirt can neither list nor compare a CPU's features.
    return replace(domain, definition=replace(definition, needs=definition.needs | {("CPU model", model)}))


def _host_cpu(connection: Connection, machine: Machine) -> str | None:
    xml = or_none(lambda: connection.getDomainCapabilities(*_arguments(machine)))
    return cpu_model(ElementTree.fromstring(xml).find("cpu/mode[@name='host-model']")) if xml else None


def _cannot_emulate(connection: Connection, machine: Machine) -> str | None:
    try:
        connection.getDomainCapabilities(*_arguments(machine))
        if machine.cpu:
            flags = libvirt.VIR_CONNECT_COMPARE_CPU_FAIL_INCOMPATIBLE
            connection.compareHypervisorCPU(*_arguments(machine), machine.cpu, flags)
    except libvirt.libvirtError as error:
        return message_of(error)
    return None


def _arguments(machine: Machine) -> tuple[str | None, ...]:
    return machine.emulator, machine.architecture, machine.type, machine.accelerator
