"""Where a pool's load is heading, and when it reaches a capacity."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import Literal

import numpy as np

from trimtab.forecast.daily import BUSY_PERCENTILE, busy_levels, pool_total
from trimtab.forecast.growth import fit_growth
from trimtab.forecast.history import DAY, HOUR, LEAST_SECONDS, length_text, span_seconds, step_seconds
from trimtab.model.arrays import Floats
from trimtab.simulation.trace import Trace

# A trend needs this many days without long gaps, and uses the last half year at most.
LEAST_DAYS, MOST_SECONDS = 6, 182 * DAY
HORIZON_IN_HISTORIES = 2  # It looks this many times as far ahead of the last sample as the history is long.
# The range, in days' scatters. A quiet history promises no quiet future, so the scatter has a floor.
LEVEL_SCATTERS, SLOPE_SCATTERS, LEAST_SCATTER = 2.0, 3.0, 0.02

_nothing = partial(np.empty, 0)


class State(StrEnum):
    ALREADY = "already"
    EXPECTED = "expected"
    POSSIBLE = "possible"
    NOT_WITHIN_HORIZON = "notWithinHorizon"
    TOO_SHORT = "tooShort"


@dataclass(frozen=True)
class RunOut:
    """Times in seconds since the epoch. None is not within the horizon."""

    state: State
    expected: float | None = None
    earliest: float | None = None
    latest: float | None = None


@dataclass(frozen=True)
class Trend:
    times: Floats = field(default_factory=_nothing)  # (days,)
    values: Floats = field(default_factory=_nothing)  # (days,) each one's busy level
    level: float | None = None  # where `future` begins
    too_short: str | None = None
    per_day: float | None = None
    future: Floats = field(default_factory=_nothing)  # daily times from the history's end to the horizon
    central: Floats = field(default_factory=_nothing)
    low: Floats = field(default_factory=_nothing)
    high: Floats = field(default_factory=_nothing)
    caveats: tuple[str, ...] = ()

    @property
    def horizon_seconds(self) -> float:
        return float(self.future[-1] - self.future[0]) if len(self.future) else 0.0

    def since(self, now: float) -> "Trend":
        """Without the days that have passed. A forecast that has no day left says nothing, not even its level."""
        if not len(self.future) or now <= self.future[0]:
            return self
        if (first := int((now - self.future[0]) // DAY)) >= len(self.future) - 1:
            age = length_text(now - self.future[0])
            return Trend(too_short=f"The trace's samples are {age} old, which is too old for a trend.")
        lines = {name: getattr(self, name)[first:] for name in ("central", "low", "high")}
        future = np.maximum(self.future[first:], now)
        return replace(self, level=self.central.item(first), future=future, **lines)

    @property
    def highest(self) -> float:
        """The highest level that is expected within the horizon."""
        return float(self.central.max(initial=self.level or 0))

    def runs_out(self, capacity: float) -> RunOut:
        if self.level is not None and self.level >= capacity:
            return RunOut(State.ALREADY)
        if self.too_short:
            return RunOut(State.TOO_SHORT)
        expected, earliest, latest = (
            next(iter(self.future[line >= capacity].tolist()), None) for line in (self.central, self.high, self.low)
        )
        if earliest is None:
            return RunOut(State.NOT_WITHIN_HORIZON)
        return RunOut(State.POSSIBLE if expected is None else State.EXPECTED, expected, earliest, latest)


def fit_trend(trace: Trace, resource: Literal["cpu", "memory"], base: float = 0) -> Trend:
    """`base` is constant load beside the trace's."""
    total, step = pool_total(trace.cpu if resource == "cpu" else trace.memory), step_seconds(trace.times)
    if not (known := np.isfinite(total)).any():
        return Trend(too_short=f"The trace has no samples of {'CPU' if resource == 'cpu' else resource}.")
    known &= trace.times > trace.times[known][-1] - MOST_SECONDS
    span, end = span_seconds(trace.times[known], step), trace.times[known][-1] + step
    times, levels = busy_levels(trace.times[known], total[known], step)
    if too_short := _why_too_short(span, len(times)):
        level = _week_level(levels) if len(levels) else float(np.percentile(total[known], BUSY_PERCENTILE))
        return Trend(times, levels + base, level + base, too_short)

    days, history = (times - end) / DAY, span / DAY
    growth = fit_growth(days, levels)
    per_day = growth.per_day
    level = max(_week_level((levels - per_day * days)[days > days[-1] - 7]), 0)

    # Days without samples earn no horizon, unless the steps are longer than a day.
    ahead = np.arange(round(HORIZON_IN_HISTORIES * min(history, len(days) * max(step / DAY, 1))) + 1.0)
    scatter = np.hypot(growth.scatter, LEAST_SCATTER * level)
    width = scatter * np.hypot(LEVEL_SCATTERS, SLOPE_SCATTERS * ahead / history)
    low, high = level + growth.least_per_day * ahead - width, level + growth.most_per_day * ahead + width
    central, low, high = (np.maximum(line, 0) + base for line in (level + per_day * ahead, low, high))
    caveats = _caveats(resource, span, step)
    return Trend(times, levels + base, level + base, None, per_day, end + DAY * ahead, central, low, high, caveats)


def _why_too_short(span: float, days: int) -> str | None:
    if span < LEAST_SECONDS:
        return f"A trend needs 7 days of history, and the trace has {length_text(span)}."
    if days < LEAST_DAYS:
        return f"A trend needs {LEAST_DAYS} days without long gaps, and the trace has {days}."
    return None


def _week_level(levels: Floats) -> float:
    """The second busiest day's, so that one spike does not count."""
    return float(np.sort(levels)[-2 if len(levels) > 2 else -1])


def _caveats(resource: str, span: float, step: float) -> tuple[str, ...]:
    caveats = {
        "Less than two weeks of history can hardly tell growth from the weekly cycle.": span < LEAST_SECONDS + 7 * DAY,
        f"Each sample is the mean of {length_text(step)}, so the real peaks are higher.": step > HOUR,
        "If the samples are the guests' active memory, their nodes fill sooner.": resource == "memory",
        "The range is no guarantee: in tests with real VMs, up to half of the later weeks fell outside it.": True,
        "Deleted workloads are missing from the history, so growth may be overstated.": True,
    }
    return tuple(text for text, applies in caveats.items() if applies)
