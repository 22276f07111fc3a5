"""Which workload of the pool each name in a trace stands for, and warnings where the two differ."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from trimtab.api.driver import DISPLAY_NAME_ANNOTATION, PLATFORM_NAME_ANNOTATION
from trimtab.api.workload import ComputeWorkload
from trimtab.simulation.trace import Trace
from trimtab.traces.reading import TraceError, quote
from trimtab.traces.series_names import PROXMOX_ID
from trimtab.wording import listed

Workloads = Mapping[str, ComputeWorkload]

# The second is what the Prometheus and exec drivers know a workload by.
_OTHER_NAMES = (DISPLAY_NAME_ANNOTATION, PLATFORM_NAME_ANNOTATION)
# prometheus-pve-exporter has these beside the guests.
_NO_GUEST = re.compile(r"(node|storage|cluster)/.+")
_LEAST_MEMORY_SHARE = 1 / 1000  # of a workload's size. A full one whose KiB are read as bytes stays below it.


def match(names: Collection[str], workloads: Workloads) -> tuple[dict[str, str], list[str]]:
    """The workload for each name that has one, and warnings. An object's name wins over a display name, and the exact
    spelling over another case."""
    shown, folded = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for name, workload in workloads.items():
        for spelling in filter(None, (name, *map(workload.metadata.annotations.get, _OTHER_NAMES))):
            shown[spelling].add(name)
            folded[_folded(spelling)].add(name)
    found = {name: {name} if name in workloads else shown.get(name) or folded[_folded(name)] for name in names}
    found = {name: each or _proxmox_names(name) & workloads.keys() for name, each in found.items()}
    matched = {name: min(candidates) for name, candidates in found.items() if len(candidates) == 1}
    warnings = [
        f"{quote(name)} in the trace is left out, because it may be any of {_some(candidates)}; use those names"
        for name, candidates in sorted(found.items())
        if len(candidates) > 1
    ]
    if not matched:
        raise TraceError(
            f"no name in the trace matches a workload of the pool: the trace has {_some(map(quote, names))}, "
            f"and the pool has {_some(workloads)}; --label chooses another column or label for the names"
        )
    if unknown := [
        quote(name) for name, candidates in found.items() if not candidates and not _NO_GUEST.fullmatch(name)
    ]:
        warnings.append(f"in the trace but not in the pool, and left out: {_some(unknown)}")
    return matched, warnings


def coverage_warnings(trace: Trace, workloads: Workloads, with_memory: bool) -> Iterator[str]:
    """Missing samples and unlikely units, which make a replay's results less reliable."""
    running = {name for name, workload in workloads.items() if workload.spec.state == "Running"}
    if absent := running.difference(trace.workloads):
        yield f"in the pool but not in the trace, and counted at their size: {_some(absent)}"
    names = np.array(trace.workloads)
    for resource, usage in (("CPU", trace.cpu), ("memory", trace.memory))[: 1 + with_memory]:
        unknown = np.isnan(usage)
        if unknown.all():
            yield f"the trace has no {resource}, so each workload counts as using all its {resource}"
        elif unknown.mean() >= 0.01:
            yield (
                f"{resource} is unknown for {unknown.mean():.0%} of the trace, where it counts at the workload's size "
                f"(see --max-gap): {_some(names[unknown.any(axis=0)])}"
            )
    sizes = np.array([workloads[name].spec.resources.memory or np.inf for name in trace.workloads])
    peaks = np.nan_to_num(trace.memory).max(axis=0)
    if peaks.any() and (peaks < np.where(np.isinf(sizes), 1 << 20, sizes * _LEAST_MEMORY_SHARE)).all():
        yield (
            f"memory is read as bytes, and no workload uses more than {np.ceil(peaks.max()):,.0f}; "
            "give it a unit, as in 512Mi or a column `memory (KiB)`"
        )


def _proxmox_names(name: str) -> set[str]:
    """What the Proxmox driver calls `qemu/100`, `lxc/101` or a bare id."""
    if found := PROXMOX_ID.search(name):
        return {f"{'vm' if found[1] == 'qemu' else 'ct'}-{found[2]}"}
    return {f"vm-{name}", f"ct-{name}"} if name.isdecimal() else set()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _some(names: Iterable[str]) -> str:
    return listed(sorted(names))
