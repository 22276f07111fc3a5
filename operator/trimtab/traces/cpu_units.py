"""Whether a file's CPU is in cores or a share of each workload's size, and its conversion to cores."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trimtab.model.arrays import Floats
from trimtab.traces.reading import CpuUnit, Reading, Remarks, TraceError
from trimtab.traces.samples import Samples
from trimtab.traces.series_names import PROXMOX_ID
from trimtab.wording import listed

_EXPORTER_METRIC = "pve_cpu_usage_ratio"
_RELATIVE_METRIC = re.compile(r"ratio|percent|pct|utili[sz]ation")
# QEMU's own threads take a busy VM's share a little above 1.
_FULL_SHARE = 1.1
_WORDS = {"cores": "cores", "share": "a share", "percent": "percent"}
_CHOICES = "give --cpu-unit share (1 is all of a workload's CPUs), percent (100 is) or cores"


def in_cores(file: Samples, cores: Mapping[str, float], reading: Reading, remarks: Remarks) -> Samples:
    """`cores` has the size behind each name that is a workload's."""
    sizes = np.array([cores.get(name, np.nan) for name in file.names])[file.name_of]
    if file.sizes is not None:
        sizes = np.where(file.sizes > 0, file.sizes, sizes)
    used = np.array([name in cores for name in file.names])[file.name_of] & ~np.isnan(file.values)
    if not used.any():
        return file
    like_shares = bool((file.values[used] <= _FULL_SHARE).mean() >= 0.99)
    unit = _unit(file, reading.cpu_unit, like_shares, remarks)
    values = file.values * (1 if unit == "cores" else sizes) / (100 if unit == "percent" else 1)
    if excess := sorted(file.names[name] for name in np.unique(file.name_of[used & (values > 2 * sizes)])):
        doubt: str | None = f"that is more than twice the size of {listed(excess)}"
    elif unit == "percent" and like_shares:
        doubt = "it stays within 1%"
    elif unit == "cores" and not (file.unit or reading.cpu_unit):
        doubt = _doubt_of_cores(file, like_shares, sizes[used])
    else:
        doubt = None
    if doubt:
        advice = "" if file.unit == "cores" else f"; {_CHOICES}"
        remarks.warnings.append(f"{file.label}: CPU is read as {_WORDS[unit]}, but {doubt}{advice}")
    return replace(file, values=values)


def _unit(file: Samples, chosen: CpuUnit | None, like_shares: bool, remarks: Remarks) -> CpuUnit:
    """Of the values as they were read: those in `%` are divided by 100 already."""
    if file.unit == "cores":
        return "cores"
    if chosen:
        return "share" if chosen == "percent" and file.unit else chosen
    if evidence := _evidence_of_shares(file, like_shares):
        remarks.notes.append(f"{file.label}: CPU is read as a share of each workload's size, because {evidence}.")
        return "share"
    if file.unit == "percent":
        raise TraceError(
            f"{file.label}: CPU in percent is ambiguous, as 100% may be all of a workload's CPUs or one core; "
            "give --cpu-unit share or --cpu-unit cores"
        )
    return "cores"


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
