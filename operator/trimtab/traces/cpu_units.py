"""Whether a file's CPU is in cores or a share of each workload's size, and its conversion to cores."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trimtab.model.arrays import Floats
from trimtab.traces.reading import Reading, Remarks, TraceError
from trimtab.traces.samples import Samples
from trimtab.traces.series_names import PROXMOX_ID

_EXPORTER_METRIC = "pve_cpu_usage_ratio"
_RELATIVE_METRIC = re.compile(r"ratio|percent|pct|utili[sz]ation")
# QEMU's own threads take a busy VM's share a little above 1.
_FULL_SHARE = 1.1
_CHOICES = "give --cpu-unit share (1 is all of a workload's CPUs), percent (100 is) or cores"


def in_cores(file: Samples, cores: Mapping[str, float], reading: Reading, remarks: Remarks) -> Samples:
    """`cores` has the size behind each name that is a workload's."""
    sizes = np.array([cores.get(name, np.nan) for name in file.names])[file.name_of]
    if file.sizes is not None:
        sizes = np.where(file.sizes > 0, file.sizes, sizes)
    if file.unit == "cores" or reading.cpu_unit == "cores":
        return file
    if reading.cpu_unit:
        return replace(
            file, values=file.values * sizes / (100 if reading.cpu_unit == "percent" and not file.unit else 1)
        )
    used = np.array([name in cores for name in file.names])[file.name_of] & ~np.isnan(file.values)
    if not used.any():
        return file
    like_shares = bool((file.values[used] <= _FULL_SHARE).mean() >= 0.99)
    if evidence := _evidence_of_shares(file, like_shares):
        remarks.notes.append(f"{file.label}: CPU is read as a share of each workload's size, because {evidence}.")
        return replace(file, values=file.values * sizes)
    if file.unit == "percent":
        raise TraceError(
            f"{file.label}: CPU in percent is ambiguous, as 100% may be all of a workload's CPUs or one core; "
            "give --cpu-unit share or --cpu-unit cores"
        )
    if doubt := _doubt_of_cores(file, like_shares, sizes[used]):
        remarks.warnings.append(f"{file.label}: CPU is read as cores, but {doubt}; {_CHOICES}")
    return file


def _evidence_of_shares(file: Samples, like_shares: bool) -> str | None:
    if file.unit == "share":
        return "its header says so"
    if file.metrics == {_EXPORTER_METRIC}:
        return f"it is {_EXPORTER_METRIC}"
    if file.sizes is not None and (like_shares or file.unit == "percent"):
        return "it stands beside maxcpu"
    if file.unit == "percent" and like_shares and any(map(PROXMOX_ID.search, file.names)):
        return "it is Proxmox's, in percent"
    return None


def _doubt_of_cores(file: Samples, like_shares: bool, sizes: Floats) -> str | None:
    if file.sizes is not None:
        return "beside maxcpu it is usually a share of that"
    if relative := sorted(filter(_RELATIVE_METRIC.search, file.metrics)):
        return f"{relative[0]} sounds like a share"
    if like_shares and (sizes != 1).any():
        return "it may be a share of each workload's size, since it stays within 1"
    return None
