"""Lists of CPUs as Linux writes them: `0-3,8,10-11`."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

MAX_CPUS = 8192

_PATTERN = r"^ *([0-9]{1,5}(-[0-9]{1,5})?( *, *[0-9]{1,5}(-[0-9]{1,5})?)*)? *$"
_MAX_LENGTH = 50_000


def parse_cpu_list(text: object) -> tuple[int, ...]:
    """Sorted. A range is checked before it is expanded, so that a huge one costs nothing."""
    if not isinstance(text, str) or len(text) > _MAX_LENGTH or not re.fullmatch(_PATTERN, text):
        raise ValueError(f'must be a list of CPUs from 0 to {MAX_CPUS - 1} in quotes, such as "0-3,8"')
    cpus: set[int] = set()
    for part in filter(None, text.replace(" ", "").split(",")):
        first, _, last = part.partition("-")
        span = range(int(first), int(last or first) + 1)
        if not span:
            raise ValueError(f"the range {part} runs backwards")
        if span.stop > MAX_CPUS:
            raise ValueError(f"{part} is past the limit of {MAX_CPUS} CPUs")
        if not cpus.isdisjoint(span):
            raise ValueError(f"{part} overlaps an earlier part of the list")
        cpus.update(span)
    return tuple(sorted(cpus))


def format_cpu_list(cpus: Iterable[int]) -> str:
    runs = ([cpu for _, cpu in run] for _, run in groupby(enumerate(sorted(cpus)), lambda item: item[1] - item[0]))
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


CpuList = Annotated[
    tuple[int, ...],
    PlainValidator(parse_cpu_list),
    PlainSerializer(format_cpu_list),
    WithJsonSchema({"type": "string", "pattern": _PATTERN, "maxLength": _MAX_LENGTH}),
]
