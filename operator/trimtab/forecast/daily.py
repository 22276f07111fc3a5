"""A pool's busy level on each day."""

import numpy as np

from trimtab.forecast.history import DAY
from trimtab.model.arrays import Floats

BUSY_PERCENTILE = 95  # of the pool's total use in a day
_LEAST_COVERED = 0.75 * DAY


def pool_total(usage: Floats) -> Floats:
    """The sum of (steps, workloads), or NaN at a step that lacks most of them.

    A workload counts as nothing before its first sample, and at its mean in a gap.
    """
    known = np.isfinite(usage)
    missing = np.logical_or.accumulate(known) & ~known
    samples = np.where(known, usage, 0)
    total = samples.sum(axis=1) + missing @ (samples.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
    return np.where(known.sum(axis=1) > missing.sum(axis=1), total, np.nan)


def busy_levels(times: Floats, total: Floats, step: float) -> tuple[Floats, Floats]:
    """The middle and the level of each 24 hours before the end. A day with a long gap may lack its busy hours."""
    end = times[-1] + step
    ages = (times[-1] - times) // DAY
    days = [
        age for age, count in zip(*np.unique(ages, return_counts=True), strict=True) if count * step >= _LEAST_COVERED
    ]
    levels = [np.percentile(total[ages == age], BUSY_PERCENTILE) for age in reversed(days)]
    return end - DAY * (np.array(days[::-1]) + 0.5), np.array(levels)
