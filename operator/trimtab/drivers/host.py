"""A ComputeNode for the Linux machine that this runs on, read from sysfs and procfs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from trimtab.api.base import API_VERSION, Json
from trimtab.api.cpu_lists import format_cpu_list, parse_cpu_list
from trimtab.api.node import ComputeNode
from trimtab.api.quantities import format_bytes
from trimtab.api.topology import Core
from trimtab.drivers.specs import architecture_label

RESERVED_MEMORY_PERCENT = 20
_MIB = 1 << 20


def describe_host(name: str, machine: str, root: Path = Path("/")) -> Json:
    """Raises OSError or ValueError where the files are not Linux's."""
    system = root / "sys/devices/system"
    online = set(_cpus(system / "cpu/online"))
    memory = _memory(root / "proc/meminfo")
    siblings = (system / f"cpu/cpu{cpu}/topology/thread_siblings_list" for cpu in online)
    cores = [_cpus(path) for path in siblings if path.exists()]
    folders = (system / "node").glob("node[0-9]*")
    numa = {int(path.name[4:]): (_cpus(path / "cpulist"), _memory(path / "meminfo")) for path in folders}
    return {
        "apiVersion": API_VERSION,
        "kind": ComputeNode.kind,
        "metadata": {"name": name, "labels": architecture_label(machine)},
        "spec": {
            "capacity": {"cpu": len(online), "memory": format_bytes(memory)},
            "reserved": {"memoryPercent": RESERVED_MEMORY_PERCENT},
            "topology": describe_topology(online, cores, numa, memory),
        },
    }


def describe_topology(
    online: set[int], cores: Iterable[Collection[int]], numa: Mapping[int, tuple[Collection[int], int]], memory: int
) -> Json:
    """`cores` has the threads of each core, and `numa` the CPUs and the memory of each NUMA node, by its number."""
    threaded = sorted({core for each in cores if len(core := tuple(sorted(online.intersection(each)))) > 1})
    threads = max(map(len, threaded), default=1)
    topology: Json = {} if max(online) < len(online) else {"cpus": format_cpu_list(online)}
    topology["threadsPerCore"] = threads
    if threaded:
        topology["siblings"] = _siblings(threaded, threads)
    # The list's positions are the NUMA numbers that an engine is given, so gaps get an empty entry.
    for number in range(max(numa, default=-1) + 1):
        cpus, size = numa.get(number, ((), 0))
        entry = {"cpus": format_cpu_list(online.intersection(cpus)), "memory": format_bytes(min(size, memory))}
        topology.setdefault("numa", []).append(entry)
        memory -= min(size, memory)
    return topology


def _siblings(cores: Iterable[Core], threads: int) -> list[Json]:
    """One entry for all cores that are numbered alike, and one for each core that follows no pattern."""
    by_stride, entries = defaultdict[int, list[Core]](list), list[Json]()
    for core in cores:
        stride = core[1] - core[0]
        if core == tuple(core[0] + thread * stride for thread in range(threads)):
            by_stride[stride].append(core)
        else:
            entries.append({"cpus": format_cpu_list(core)})
    alike: list[Json] = [
        {"cpus": format_cpu_list(cpu for core in group for cpu in core)} | ({"stride": stride} if stride > 1 else {})
        for stride, group in by_stride.items()
    ]
    return alike + entries


def _cpus(path: Path) -> tuple[int, ...]:
    return parse_cpu_list(path.read_text().strip())


def _memory(meminfo: Path) -> int:
    """Rounded down to a MiB."""
    if not (match := re.search(r"MemTotal:\s+(\d+) kB", meminfo.read_text())):
        raise ValueError(f"{meminfo} has no MemTotal")
    return int(match[1]) * 1024 // _MIB * _MIB
