"""The times of a CSV file. They are read together, because one date can show the order of day and month for all."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from dateutil import parser

from trimtab.traces.reading import LATEST_TIME, Reading, TraceError, quote

_NUMBER = re.compile(r"[0-9]{1,20}([.,][0-9]+)?")
_COMPACT = re.compile(r"20[0-9]{2}[01][0-9][0-3][0-9]([0-2][0-9][0-5][0-9]([0-5][0-9])?)?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_CLOCK = re.compile(
    r"(?:T|:|\bat )?(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"\s*(?:[ap]\.?m\b\.?)?)\s*(?P<utc>Z|UTC|GMT)?\s*"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?:\s*\(.*\)|\s+[A-Z]{3,5}$)?)?",
    re.IGNORECASE,
)
_SHORTENED = re.compile(r"[0-9][.,][0-9]{1,6}E\+[0-9]+|[0-9]{2}:[0-9]{2}[.,][0-9]")
_SPREADSHEET_DAYS = (30_000, 70_000)  # 1982 to 2091


def read_times(label: str, lines: Mapping[str, int], reading: Reading) -> list[float]:
    """Seconds since the epoch for each spelling in `lines`, which gives the line of its first occurrence."""
    day_first, in_days = _day_first(label, lines, reading), _in_days(label, lines, reading)
    times = []
    for text, line in lines.items():
        if _SHORTENED.fullmatch(text.strip()):
            raise TraceError(
                f"{label}:{line}: time: {quote(text)} has lost digits, as when a spreadsheet saves what it shows; "
                "give the original file"
            )
        try:
            seconds = _seconds(text.strip(), day_first, in_days, reading)
        except (ValueError, OverflowError) as error:
            raise TraceError(
                f"{label}:{line}: time: {quote(text)} is not a time that can be read; "
                "write it like 2026-03-01T12:00:00Z or 2026-03-01 13:00 +01:00, or as seconds since 1970"
            ) from error
        if not 0 <= seconds < LATEST_TIME:
            raise TraceError(f"{label}:{line}: time: {quote(text)} is not between the years 1970 and 2200")
        times.append(round(seconds, 3))
    return times


def _day_first(label: str, lines: Mapping[str, int], reading: Reading) -> bool:
    if reading.dates in ("day-first", "month-first"):
        return reading.dates == "day-first"
    evidence, ambiguous, dotted = dict[bool, str](), None, False
    for text in lines:
        if not text[:4].isdigit() and (match := _YEAR_LAST.search(text)):
            first, second = int(match[1]), int(match[3])
            if (first > 12) != (second > 12):
                evidence.setdefault(first > 12, text)
            elif first != second and first <= 12:
                ambiguous, dotted = ambiguous or text, match[2] == "."
    if len(evidence) == 2:
        early, late = evidence.values()
        raise TraceError(
            f"{label}:{lines[late]}: time: {quote(late)} has day and month the other way round "
            f"from {quote(early)} on line {lines[early]}"
        )
    if ambiguous and not evidence and not dotted:  # Nobody writes the month first with dots.
        raise TraceError(
            f"{label}:{lines[ambiguous]}: time: {quote(ambiguous)} is ambiguous, as day or month may come first; "
            "give --dates day-first or --dates month-first"
        )
    return next(iter(evidence), True)


def _in_days(label: str, lines: Mapping[str, int], reading: Reading) -> bool:
    """Whether numbers are what a spreadsheet makes of dates: days since 1900."""
    if reading.dates in ("seconds", "spreadsheet"):
        return reading.dates == "spreadsheet"
    low, high = _SPREADSHEET_DAYS
    if lines and all(_NUMBER.fullmatch(t.strip()) and low < float(t.replace(",", ".")) < high for t in lines):
        text, line = next(iter(lines.items()))
        raise TraceError(
            f"{label}:{line}: time: {quote(text)} is ambiguous, as it may count seconds or a spreadsheet's days; "
            "give --dates seconds or --dates spreadsheet"
        )
    return False


def _seconds(text: str, day_first: bool, in_days: bool, reading: Reading) -> float:
    if not _NUMBER.fullmatch(text):
        moment = _moment(text, day_first)
    elif in_days:
        moment = datetime.fromisoformat("1899-12-30") + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    elif _COMPACT.fullmatch(text) and reading.dates != "seconds":
        moment = datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    else:
        number = float(text.replace(",", "."))
        while number > 1e11:  # Milli-, micro- or nanoseconds.
            number /= 1000
        return number
    return (moment if moment.tzinfo else moment.replace(tzinfo=reading.zone)).timestamp()


def _moment(text: str, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # dateutil gets the date and the clock apart, so that each is parsed once: whole times take ten times as long.
    # It does not get the zone, since it takes `UTC+1` for -01:00 and skips names that it does not know.
    text = re.sub(r"(?<=/\d{4}):", " ", text)
    clock = _CLOCK.search(text)
    if clock is None:
        return datetime.combine(_date(text, day_first), time())
    zone: tzinfo | None = UTC if clock["utc"] else None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    day = _date(f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,"), day_first)
    return datetime.combine(day, _time(clock["time"].lower()), zone)


@lru_cache(maxsize=86400)
def _time(text: str) -> time:
    return parser.parse(text).time()


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool) -> date:
    # dateutil would swap day and month in a date that does not fit the file's order.
    if match := _YEAR_LAST.search(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        day = date(year + 2000 * (year < 100), *((second, first) if day_first else (first, second)))
        text = text.replace(match[0], day.isoformat())
    if not re.match(r"\d{4}\D", text) and not re.search("[A-Za-z]{3}", text):
        raise ValueError("the order of its parts is not known")
    # dateutil fills in what is missing, which shows when two defaults give two answers.
    one, other = (parser.parse(text, default=datetime(2000 + 4 * n, n, n)) for n in (1, 3))  # noqa: DTZ001
    if one != other or one.time() != time():
        raise ValueError("not a whole date")
    return one.date()
