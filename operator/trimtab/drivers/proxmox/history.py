"""The usage that Proxmox has recorded of each guest, on one grid of times."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from trimtab.api.quantities import MAX_BYTES, MAX_CORES
from trimtab.api.usage_report import ReportSpec, UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.platform import Inventory, PlatformError
from trimtab.drivers.proxmox.api import Api, ProxmoxError
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.model.arrays import Floats
from trimtab.simulation.trace import Trace
from trimtab.wording import listed

# Version 8 gives 70 rows of any timeframe, which is more than its name says.
DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}

_THREADS = 3  # as many as pvedaemon has workers
_MOST_UNANSWERED = 5
_FIELDS = ("time", "cpu", "maxcpu", "mem", "memhost", "maxmem")


@dataclass(frozen=True)
class _Record:
    times: Floats  # (rows,) rising; a row is the mean of the time since the one before
    used: Floats  # (rows, 2) cores and bytes; NaN where nothing was recorded
    partly_own_figure: bool  # its older rows lack memhost


def guests_of(inventory: Inventory, listing: Listing) -> list[Guest]:
    names = (found.name for found in inventory.found if found.model is ComputeWorkload)
    return [listing.guests[name] for name in names if name in listing.guests]


def read_history(
    connect: Callable[[], Api],
    guests: Sequence[Guest],
    inventory: Inventory,
    timeframe: str,
    on_guest: Callable[[], object] = lambda: None,
) -> tuple[Trace, list[str]]:
    """The trace, and warnings. A guest that is stopped, or does not exist yet, uses nothing."""
    records, errors = dict[str, _Record](), dict[str, str]()
    for guest, result in _fetch_all(connect, guests, timeframe):
        if isinstance(result, _Record):
            records[guest.workload] = result
        else:
            errors[guest.workload] = result
        on_guest()
    causes = listed([f"{name} ({error})" for name, error in errors.items()], 3)
    times = _grid(list(records.values()), DAYS[timeframe] * 86400)
    if len(times) < 2:
        cause = f"cannot read {causes}" if errors and not records else "ask for a shorter time, or another --address"
        raise PlatformError("NoHistory", f"Proxmox has no history of any guest for the last {timeframe}: {cause}")
    present, gaps, blank = _present_usage(inventory), list[str](), list[str]()
    used = np.empty((len(times), len(guests), 2))
    for column, guest in enumerate(guests):
        own, now = records.get(guest.workload), present.get(guest.workload, (0, 0))
        values = _on_grid(own, times) if own else np.full((len(times), 2), np.nan)
        known = ~np.isnan(values[:, 0])
        if not known.any():
            used[:, column] = 0 if own else now
            blank += [guest.workload] * bool(own and guest.running)
            continue
        last = np.maximum.accumulate(np.where(known, np.arange(len(times)), -1))
        used[:, column] = np.where(last[:, None] >= 0, values[last], 0)
        if (~known & (last >= 0)).mean() >= 0.01:
            gaps.append(guest.workload)
        if now[1] == guest.maxmem and (guest.memhost or guest.mem or 0) < now[1]:
            # The inventory knows that it holds all its memory, as with huge pages, which the records leave out.
            used[used[:, column, 1] > 0, column, 1] = now[1]
    older = [name for name, record in records.items() if record.partly_own_figure]
    warnings = [
        errors and f"Cannot read the history of {causes}. The trace has their present usage throughout.",
        blank and f"Nothing is recorded of {listed(blank)}, so the trace has them stopped throughout.",
        gaps and f"The history of {listed(gaps)} has gaps, as when a host was down. The last value fills them.",
        older
        and f"Before version 9, the memory of {listed(older)} is the guest's own figure, which may be less than it "
        "took of its host.",
    ]
    names = tuple(guest.workload for guest in guests)
    return Trace(names, times, used[..., 0], used[..., 1]), [warning for warning in warnings if warning]


def _fetch_all(
    connect: Callable[[], Api], guests: Sequence[Guest], timeframe: str
) -> Iterator[tuple[Guest, _Record | str]]:
    """Each guest's record, or why it has none. The host that is asked has all records, also of hosts that are down."""
    local, unanswered = threading.local(), 0

    def fetch(guest: Guest) -> _Record:
        if not hasattr(local, "api"):
            local.api = connect()
        path = "nodes", guest.node, guest.type, guest.vmid, "rrddata"
        return _record(local.api.get(*path, timeframe=timeframe, cf="AVERAGE"))

    threads = ThreadPoolExecutor(_THREADS)
    try:
        for guest, future in [(guest, threads.submit(fetch, guest)) for guest in guests]:
            try:
                yield guest, future.result()
            except ProxmoxError as error:
                unanswered += error.status in (0, 401)
                if unanswered > _MOST_UNANSWERED or not (error.sent or error.status):  # The cluster itself is lost.
                    raise
                yield guest, str(error)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _record(rows: Any) -> _Record:
    try:
        table = np.array([[row.get(field) for field in _FIELDS] for row in rows], float).reshape(-1, len(_FIELDS))
    except (AttributeError, TypeError, ValueError):
        raise ProxmoxError("BadReply", "the reply is not a list of rows with numbers", 200) from None
    table[~np.isfinite(table) | (table < 0)] = np.nan
    time, cpu, maxcpu, mem, memhost, maxmem = table[~np.isnan(table[:, 0])].T
    used = np.column_stack([cpu * maxcpu, np.where(memhost > 0, memhost, mem)])
    used[np.isnan(cpu) & np.isnan(mem) & ~np.isnan(maxmem)] = 0  # Of a stopped guest, only the sizes are recorded.
    used[~(used <= (MAX_CORES, MAX_BYTES)).all(axis=1)] = np.nan
    # After an upgrade, the old file's rows overlap those of the new one. Of two with one time, the filled one counts.
    order = np.lexsort((np.isnan(used[:, 0]), time))
    times, first = np.unique(time[order], return_index=True)
    if len(times) < 2:
        raise ProxmoxError("BadReply", "the reply has too few rows", 200)
    return _Record(times, used[order[first]], bool((memhost > 0).any() and ((mem > 0) & np.isnan(memhost)).any()))


def _grid(records: Sequence[_Record], seconds: float) -> Floats:
    """When each step begins: at the finest resolution, and from the first to the last that has anything recorded."""
    if not records:
        return np.empty(0)
    step = float(np.median([np.diff(record.times).min() for record in records]))
    end = float(np.median([record.times[-1] for record in records])) // step * step
    recorded = end - np.median([2 * record.times[0] - record.times[1] for record in records])
    times = end - step * np.arange(min(seconds, recorded) // step, 0, -1)
    filled = np.flatnonzero(np.any([~np.isnan(_on_grid(record, times)[:, 0]) for record in records], axis=0))
    return times[filled[0] : filled[-1] + 1] if len(filled) else np.empty(0)


def _on_grid(record: _Record, times: Floats) -> Floats:
    """The first row also stands for one step before its own, since a guest that is read later has a later one."""
    rows = np.searchsorted(record.times, times, side="right")
    covered = (rows < len(record.times)) & (times >= record.times[0] - 2 * (record.times[1] - record.times[0]))
    return np.where(covered[:, None], record.used[np.minimum(rows, len(record.times) - 1)], np.nan)


def _present_usage(inventory: Inventory) -> Mapping[str, tuple[float, float]]:
    reports = (ReportSpec.model_validate(found.spec) for found in inventory.found if found.model is UsageReport)
    return {entry.name: (entry.cpu or 0, entry.memory or 0) for report in reports for entry in report.workloads}
