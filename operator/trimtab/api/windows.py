"""Windows, in which balancing moves start by themselves, and blackouts, in which no move does."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ConfigDict, Field, StringConstraints

from trimtab.api.base import Model, cel
from trimtab.api.instants import Instant

Day = Literal[
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
    "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun",
]  # fmt: skip
CLOCK_PATTERN = r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$"
ClockTime = Annotated[str, StringConstraints(pattern=CLOCK_PATTERN)]

_WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
ENDS_TOO_EARLY = "must be after startTime"


class Window(Model):
    days: tuple[Day, ...] = Field((), max_length=14)
    """The days on which it begins. If omitted, every day."""
    start: ClockTime = "00:00"
    """When it begins, in local time, such as 22:00."""
    end: ClockTime = "24:00"
    """When it ends. A time at or before the start is on the next day."""
    time_zone: str = Field("UTC", max_length=64)
    """An IANA zone, such as Europe/Berlin."""

    def zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return None

    def is_open(self, now: float) -> bool:
        """By the local clock, so daylight saving shortens or lengthens a window. An unknown zone never opens."""
        if (zone := self.zone()) is None:
            return False
        local = datetime.fromtimestamp(now, zone)
        minute, start, end = 60 * local.hour + local.minute, _minutes(self.start), _minutes(self.end)
        days = {day[:3] for day in self.days} or set(_WEEK)
        today, yesterday = _WEEK[local.weekday()] in days, _WEEK[local.weekday() - 1] in days
        if start < end:
            return today and start <= minute < end
        return (today and minute >= start) or (yesterday and minute < end)


class Blackout(Window):
    model_config = ConfigDict(
        json_schema_extra=cel(
            ("!has(self.startTime) || !has(self.endTime) || self.startTime < self.endTime", f"endTime {ENDS_TOO_EARLY}")
        )
    )

    name: str | None = Field(None, max_length=63)
    """What messages call it, such as backup."""
    start_time: Instant | None = None
    """It applies only from this time on, such as 2026-12-20T00:00:00+01:00. Without endTime, until it is removed."""
    end_time: Instant | None = None
    """It applies only before this time. Between the two it applies throughout, unless days, start or end are set."""

    @property
    def ends_too_early(self) -> bool:
        return self.start_time is not None and self.end_time is not None and self.end_time <= self.start_time

    def is_open(self, now: float) -> bool:
        """Whether it is in effect. A mistake in it must not let moves start."""
        begun, ended = (
            self.start_time is None or now >= self.start_time,
            self.end_time is not None and now >= self.end_time,
        )
        return self.ends_too_early or (begun and not ended and (self.zone() is None or super().is_open(now)))


def first_opening(windows: Sequence[Window], blackouts: Sequence[Blackout], now: float) -> float | None:
    """The first time from `now` on that is in no blackout, and in a window if there are any."""

    def is_free(at: float) -> bool:
        return not any(each.is_open(at) for each in blackouts) and (not windows or any(w.is_open(at) for w in windows))

    if is_free(now):
        return now
    clocks = {(zone, at) for each in (*windows, *blackouts) if (zone := each.zone()) for at in (each.start, each.end)}
    dates = {at for each in blackouts for at in (each.start_time, each.end_time) if at is not None and at > now}
    for since, until in pairwise([now, *sorted(dates), math.inf]):  # Between two dates, the weeks repeat.
        edges = {at for zone, clock in clocks for at in _edges(zone, clock, datetime.fromtimestamp(since, zone).date())}
        for at in sorted({since, *edges}):
            if since <= at < until and is_free(at):
                return at
    return None


@lru_cache(maxsize=1024)
def _edges(zone: ZoneInfo, clock: str, first: date) -> frozenset[float]:
    """When a clock time may be passed, in two weeks, since daylight saving can skip it in one.

    That happens on the full hour, and an hour that is repeated has two folds.
    """
    minutes, midnight = _minutes(clock), datetime.combine(first, time(), zone)
    times = (midnight + timedelta(day, minutes=at) for day in range(15) for at in (minutes, minutes - minutes % 60))
    return frozenset(each.replace(fold=fold).timestamp() for each in times for fold in (0, 1))


def _minutes(clock: str) -> int:
    hours, minutes = clock.split(":")
    return 60 * int(hours) + int(minutes)
