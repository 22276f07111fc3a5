"""A ComputeNode for the Linux machine that this runs on, read from sysfs and procfs."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from trimtab.api.base import API_VERSION, Json
from trimtab.api.cpu_lists import format_cpu_list, parse_cpu_list
from trimtab.api.node import ComputeNode
from trimtab.api.quantities import format_bytes

RESERVED_MEMORY_PERCENT = 20
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_MIB = 1 << 20


def describe_host(name: str, machine: str, root: Path = Path("/")) -> Json:
    """Raises OSError or ValueError where the files are not Linux's."""
    system = root / "sys/devices/system"
    online = set(_cpus(system / "cpu/online"))
    memory = _memory(root / "proc/meminfo")
    siblings = (system / f"cpu/cpu{cpu}/topology/thread_siblings_list" for cpu in online)
    threads = max((len(_cpus(path)) for path in siblings if path.exists()), default=1)
    folders = (system / "node").glob("node[0-9]*")
    numa = {int(path.name[4:]): (_cpus(path / "cpulist"), _memory(path / "meminfo")) for path in folders}
    return {
        "apiVersion": API_VERSION,
        "kind": ComputeNode.kind,
        "metadata": {"name": name, "labels": architecture_label(machine)},
        "spec": {
            "capacity": {"cpu": max(online) + 1, "memory": format_bytes(memory)},
            "reserved": {"memoryPercent": RESERVED_MEMORY_PERCENT},
            "topology": describe_topology(online, threads, numa, memory),
        },
    }


def architecture_label(machine: str) -> dict[str, str]:
    return {"kubernetes.io/arch": _ARCHITECTURES.get(machine, machine)}


def describe_topology(
    online: set[int], threads: int, numa: Mapping[int, tuple[Collection[int], int]], memory: int
) -> Json:
    """`numa` has the CPUs and the memory of each NUMA node, by its number."""
    topology: Json = {"threadsPerCore": threads}
    # CPUs are numbered from 0 up to the capacity, so those that are offline in between are kept from being given out.
    if offline := set(range(max(online))) - online:
        topology["reservedCpus"] = format_cpu_list(offline)
    # The list's positions are the NUMA numbers that an engine is given, so gaps get an empty entry.
    for number in range(max(numa, default=-1) + 1):
        cpus, size = numa.get(number, ((), 0))
        entry = {"cpus": format_cpu_list(online.intersection(cpus)), "memory": format_bytes(min(size, memory))}
        topology.setdefault("numa", []).append(entry)
        memory -= min(size, memory)
    return topology


def _cpus(path: Path) -> tuple[int, ...]:
    return parse_cpu_list(path.read_text().strip())


def _memory(meminfo: Path) -> int:
    """Rounded down to a MiB."""
    if not (match := re.search(r"MemTotal:\s+(\d+) kB", meminfo.read_text())):
        raise ValueError(f"{meminfo} has no MemTotal")
    return int(match[1]) * 1024 // _MIB * _MIB
