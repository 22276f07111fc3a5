"""The slope of daily levels, apart from weekends, spikes and one lasting jump."""

from dataclasses import dataclass

import numpy as np

from trimtab.model.arrays import Floats, Ints

# A jump is believed if the fit with it leaves less than this share of the error.
JUMP_ERROR_SHARE = 0.5
MOST_JUMPS_TRIED = 27
# Growth counts half when, over the whole history, it comes to this many scatters. The second figure is for a
# history of less than two weeks, in which only very steady growth counts.
DOUBT_SCATTERS, ONE_WEEK_DOUBT_SCATTERS = 3.0, 10.0


@dataclass(frozen=True)
class Growth:
    per_day: float
    least_per_day: float
    most_per_day: float  # these two allow that it was all noise or all real, and that a jump comes again
    scatter: float  # how far a day typically is from the fit


def fit_growth(days: Floats, levels: Floats) -> Growth:
    # The weekend is whichever two days fit best: a trace has neither a time zone nor a country.
    weekdays = np.round(days - days[0]).astype(np.intp)
    weekends = [((weekdays + first) % 7 < 2).astype(np.intp) for first in range(7)]
    jumps = np.unique(np.linspace(2, len(days) - 2, MOST_JUMPS_TRIED).round().astype(np.intp))
    error, slope = min(_fit(days, levels, weekend) for weekend in weekends)
    jump_error, jump_slope = min(
        _fit(days, levels, weekend + 2 * (days >= days[jump])) for weekend in weekends for jump in jumps
    )
    lasting = float(np.median([0, slope, jump_slope])) if jump_error < JUMP_ERROR_SHARE * error else slope
    # Three figures were fitted, and so as many days say nothing of the scatter.
    scatter, history = error / (len(days) - 3), days[-1] - days[0] + 1
    # Until a weekend has come twice, two odd days may be anything, and count as noise.
    doubt = DOUBT_SCATTERS * scatter
    if history < 14:
        doubt = ONE_WEEK_DOUBT_SCATTERS * _fit(days, levels, np.zeros_like(weekdays))[0] / (len(days) - 3)
    rise = lasting * history
    per_day = float(lasting * rise**2 / (rise**2 + doubt**2)) if rise else 0.0
    return Growth(per_day, min(per_day, slope), max(per_day, slope), scatter)


def _fit(days: Floats, levels: Floats, groups: Ints) -> tuple[float, float]:
    """The summed error and the slope of parallel lines, one for each group: Theil and Sen's median over pairs."""
    later, earlier = np.nonzero((groups[:, None] == groups) & (days[:, None] > days))
    slope = np.median((levels[later] - levels[earlier]) / (days[later] - days[earlier]))
    rests = (np.sort((levels - slope * days)[groups == group]) for group in set(groups.tolist()))
    return float(sum(np.abs(rest - rest[len(rest) // 2]).sum() for rest in rests)), float(slope)
