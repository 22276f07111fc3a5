"""Times of the week at which balancing moves may start."""

from datetime import datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, StringConstraints

from trimtab.api.base import Model

Day = Literal[
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
    "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun",
]  # fmt: skip
ClockTime = Annotated[str, StringConstraints(pattern=r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$")]

_WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Window(Model):
    days: tuple[Day, ...] = Field((), max_length=14)
    """The days on which the window opens. If omitted, every day."""
    start: ClockTime = "00:00"
    """When it opens, in local time, such as 22:00."""
    end: ClockTime = "24:00"
    """When it closes. A time at or before the start is on the next day."""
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


def _minutes(clock: str) -> int:
    hours, minutes = clock.split(":")
    return 60 * int(hours) + int(minutes)
