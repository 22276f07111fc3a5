"""What is remembered of each workload's load: its usual level, and its peak in each of the last intervals."""

from base64 import b64decode, b64encode
from collections.abc import Sequence

import numpy as np

from trimtab.api.node import MOST_IN_HISTORY, LoadHistory
from trimtab.api.policy import UsagePolicy
from trimtab.api.quantities import GIB
from trimtab.model.arrays import NANOCORES, Floats, Ints
from trimtab.model.table import Rows

# Six times as many predicted overload no better on real traces.
INTERVALS = 12
# Along the last axis of a history. The peaks are a ring: an interval's number modulo INTERVALS is its place.
USUAL, PEAKS = 0, slice(1, None)
# `lowest` is of the samples since `lowest_time`, and `observed` is the seconds that the usual load is the average of.
COLUMNS = {"history": (2, 1 + INTERVALS), "history_time": (), "observed": (), "lowest": (2,), "lowest_time": ()}

_USUAL_SMOOTHINGS = 100  # The usual load is averaged over this many times smoothingSeconds.
_HOUR = 3600
_GAP_HOURS = 2  # More than a stored history is behind, or the samples of a replay are apart.
# A stored row, in half-precision numbers: the hours observed, and the history in cores and GiB.
_STORED, _UNITS = np.dtype("<f2"), np.repeat([_HOUR, NANOCORES, GIB], [1, 1 + INTERVALS, 1 + INTERVALS])
ROUNDING = float(np.finfo(_STORED).eps)  # as a share of a stored figure

Saved = tuple[float, Floats]  # a time and a row


def usual_seconds(usage: UsagePolicy) -> int:
    """The time constant of the usual load."""
    return min(_USUAL_SMOOTHINGS * usage.smoothing_seconds, usage.peak_seconds)


def is_kept(usage: UsagePolicy) -> bool:
    return usage.peak_seconds > 0 and usage.basis == "Dynamic"


def learn(rows: Rows, slots: Ints, usage: UsagePolicy, hold_seconds: int) -> bool:
    """Take in these workloads' samples, where they are dated and new. Return whether any is dated."""
    time = rows["time"][slots]
    if not is_kept(usage) or np.isnan(time).all():
        return False
    # After a clock was set back, it goes on from the new time.
    slots = slots[~np.isnan(time) & (time != rows["history_time"][slots])]
    time, used, history = rows["time"][slots], rows["used"][slots], rows["history"][slots]
    last = np.fmin(rows["history_time"][slots], time)

    # Until a workload has been observed for long enough, its usual load is the plain average of what there is.
    span, age = usual_seconds(usage), time - last
    earlier = np.nan_to_num(rows["observed"][slots]) * (age <= usage.peak_seconds)
    # The sample after a gap, often of a guest that boots, says nothing about the gap.
    age[age > _GAP_HOURS * _HOUR + usage.max_age_seconds] = usage.max_age_seconds
    observed = np.minimum(earlier + age, span or 1)
    weight = np.divide(age, observed, out=np.ones_like(age), where=age < observed)[:, None]
    usual = history[:, :, USUAL]
    usual[:] = np.where(np.isnan(usual), used, usual + weight * np.nan_to_num(used - usual)) if span else np.nan

    # A level counts as a peak once it has lasted for the stabilisation window, so a short spike leaves no trace.
    peaks, lowest, since = history[:, :, PEAKS], rows["lowest"][slots], np.minimum(rows["lowest_time"][slots], time)
    lasted = ~(time - since < hold_seconds)
    before, interval = (np.array([last, time]) // (usage.peak_seconds / INTERVALS)).astype(np.intp)
    place = np.flatnonzero(lasted), slice(None), before[lasted] % INTERVALS
    peaks[place] = np.fmax(peaks[place], lowest[lasted])
    begun = (interval[:, None] - np.arange(INTERVALS)) % INTERVALS < (interval - before)[:, None]
    np.copyto(peaks, np.nan, where=begun[:, None])

    rows["lowest"][slots] = np.where(lasted[:, None], used, np.minimum(lowest, used))
    rows["lowest_time"][slots] = np.where(lasted, time, since)
    rows["history"][slots], rows["history_time"][slots], rows["observed"][slots] = history, time, observed
    return True


def shrink(rows: Rows, slot: int, size: Floats) -> None:
    """A workload that was made smaller cannot use as much again. A size of 0 is no limit."""
    most = np.where(size > 0, size, np.inf)
    rows["history"][slot] = np.minimum(rows["history"][slot], most[:, None])
    rows["lowest"][slot] = np.minimum(rows["lowest"][slot], most)


def save(rows: Rows, slots: Ints, names: Sequence[str]) -> LoadHistory | None:
    """Of these workloads, those that have a history. Of too many, those with the highest CPU load."""
    known = np.flatnonzero(~np.isnan(rows["history_time"][slots]))
    if not len(known):
        return None
    table = np.column_stack([rows["observed"][slots[known]], rows["history"][slots[known]].reshape(len(known), -1)])
    busiest = np.sort(np.argsort(-np.fmax.reduce(table[:, 1 : 2 + INTERVALS], axis=1), kind="stable")[:MOST_IN_HISTORY])
    stored = np.minimum(table[busiest] / _UNITS, np.finfo(_STORED).max).astype(_STORED)
    return LoadHistory(
        time=float(rows["history_time"][slots[known]].max()),
        workloads=tuple(names[each] for each in known[busiest]),
        values=b64encode(stored.tobytes()).decode(),
    )


def read(history: LoadHistory) -> dict[str, Saved]:
    """By workload. A damaged record is as good as none: the next one replaces it."""
    try:
        table = np.frombuffer(b64decode(history.values), _STORED).reshape(len(history.workloads), len(_UNITS))
    except ValueError:
        return {}
    table = np.where(np.isfinite(table) & (table >= 0), table, np.nan) * _UNITS
    return {name: (history.time, row) for name, row in zip(history.workloads, table, strict=True)}


def restore(rows: Rows, slot: int, saved: Saved) -> None:
    """Unless as much has been learnt here, give or take the rounding of what is stored."""
    time, row = saved
    if not rows["observed"][slot] >= row[0] * (1 - ROUNDING):
        rows["history_time"][slot], rows["observed"][slot], rows["history"][slot] = time, row[0], row[1:].reshape(2, -1)
