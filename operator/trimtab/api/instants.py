"""Points in time: RFC 3339 on the wire, seconds since the epoch in the code."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.IGNORECASE)


def parse_instant(text: object) -> float:
    """Seconds since the epoch, to the millisecond, so that writing and reading again gives an equal value."""
    if not isinstance(text, str) or not _RFC_3339.fullmatch(text):
        raise ValueError("must be an RFC 3339 time with a zone, such as 2026-03-01T12:00:00Z")
    moment = datetime.fromisoformat(text.upper())
    if not 1 < moment.year < 9999:
        raise ValueError(f"the year {moment.year} is out of range")
    return round(moment.timestamp(), 3)


def format_instant(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds").replace("+00:00", "Z")


def _validate(value: object, info: ValidationInfo) -> float:
    from_code = info.context is None  # Objects from outside are parsed with a context, and must spell times out.
    return round(float(value), 3) if from_code and isinstance(value, int | float) else parse_instant(value)


Instant = Annotated[
    float,
    PlainValidator(_validate),
    PlainSerializer(format_instant),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
