"""CPU and memory amounts: Kubernetes quantities in, cores and bytes out."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, wraps
from typing import Annotated, TypeVar

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

T = TypeVar("T")

MAX_CORES = 100_000
MAX_BYTES = 1 << 50
GIB = 1 << 30

_MAX_LENGTH = 32
_NUMBER = r"\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_EXPONENT = r"[eE][+-]?[0-9]{1,2}"
_CPU_PATTERN = rf"^{_NUMBER}({_EXPONENT}|[numk])?$"
# No `m`: `512m` is half a byte, and whoever types it means `512Mi`.
_MEMORY_PATTERN = rf"^{_NUMBER}({_EXPONENT}|[kMGTP]|[KMGTP]i)?$"
_UNITS_PATTERN = rf"^{_NUMBER}({_EXPONENT}|[mkMGTP]|[KMGTP]i)?$"

_BINARY = {"Pi": 1 << 50, "Ti": 1 << 40, "Gi": 1 << 30, "Mi": 1 << 20, "Ki": 1 << 10}
_FACTORS = {unit: Decimal(factor) for unit, factor in _BINARY.items()} | {
    unit: Decimal(10) ** power
    for unit, power in {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15}.items()
}


def _read_text(text: str, pattern: str) -> Decimal | None:
    if len(text) > _MAX_LENGTH or not re.fullmatch(pattern, text):
        return None
    number = text.rstrip("numkKMGTPi")
    return Decimal(number) * _FACTORS.get(text[len(number) :], 1)


def _read(value: object, pattern: str, examples: str) -> Decimal:
    amount = None
    if isinstance(value, str):
        if re.match(r"-[0-9.]", value):
            raise ValueError(f"{_quote(value)} is negative")
        amount = _read_text(value, pattern)
    elif type(value) is int or (isinstance(value, float) and math.isfinite(value)):
        amount = Decimal(str(value))
    if amount is None:
        raise ValueError(f"{_quote(value)} is not a quantity; write it like {examples}")
    if amount < 0:
        raise ValueError(f"{_quote(value)} is negative")
    return amount


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 40 else text[:37] + "..."


def _cached(parse: Callable[[object], T]) -> Callable[[object], T]:
    """Sizes repeat all through a pool."""
    lookup = lru_cache(maxsize=4096, typed=True)(parse)

    @wraps(parse)
    def wrapper(value: object) -> T:
        return lookup(value) if type(value) in (str, int, float) else parse(value)

    return wrapper


@_cached
def parse_cores(value: object) -> float:
    """Cores, rounded up to a nanocore as Kubernetes does."""
    amount = _read(value, _CPU_PATTERN, "4, 0.5 or 500m")
    if amount > MAX_CORES:
        raise ValueError(f"{_quote(value)} is above the limit of {MAX_CORES} cores")
    return math.ceil(amount * 10**9) / 10**9


@_cached
def parse_bytes(value: object) -> int:
    """Bytes, rounded up to a whole one as Kubernetes does."""
    if isinstance(value, str) and re.fullmatch(r"[0-9.]{1,20}m", value):
        raise ValueError(f"{value!r} means thousandths of a byte; write {value[:-1]}Mi")
    amount = _read(value, _MEMORY_PATTERN, "8Gi, 512Mi or 8G")
    if amount > MAX_BYTES:
        raise ValueError(f"{_quote(value)} is above the limit of {format_bytes(MAX_BYTES)}")
    if not isinstance(value, str) and amount % 1:
        raise ValueError(f"{value} is not a whole number of bytes; add a unit, as in {value}Gi")
    return math.ceil(amount)


def parse_units(value: object) -> int:
    """Thousandths of a counted resource, rounded up."""
    amount = _read(value, _UNITS_PATTERN, "2, 500m, 10G or 16Gi")
    if amount > MAX_BYTES:
        raise ValueError(f"{_quote(value)} is above the limit of {format_bytes(MAX_BYTES)}")
    return math.ceil(amount * 1000)


def format_units(thousandths: int) -> str:
    """The shortest exact spelling."""
    if thousandths % 1000:
        return f"{thousandths}m"
    whole = thousandths // 1000
    decimal = [
        f"{whole // 1000**power}{unit}" for power, unit in enumerate("kMGTP", 1) if whole and not whole % 1000**power
    ]
    return min([format_bytes(whole), *decimal], key=len)


def format_cores(cores: float) -> str:
    return f"{cores:.9f}".rstrip("0").rstrip(".")


def format_bytes(amount: int) -> str:
    """The shortest exact spelling."""
    for unit, factor in _BINARY.items():
        if amount and amount % factor == 0:
            return f"{amount // factor}{unit}"
    return str(amount)


def _schema(pattern: str, maximum: int) -> WithJsonSchema:
    # Untyped, because int-or-string refuses `cpu: 0.5`. The API server then applies the pattern to strings and the
    # bounds to numbers, and lets anything else through; the operator reports that in a condition.
    return WithJsonSchema(
        {
            "x-kubernetes-preserve-unknown-fields": True,
            "pattern": pattern,
            "maxLength": _MAX_LENGTH,
            "minimum": 0,
            "maximum": maximum,
        }
    )


Cores = Annotated[float, PlainValidator(parse_cores), PlainSerializer(format_cores), _schema(_CPU_PATTERN, MAX_CORES)]
Bytes = Annotated[int, PlainValidator(parse_bytes), PlainSerializer(format_bytes), _schema(_MEMORY_PATTERN, MAX_BYTES)]
Units = Annotated[int, PlainValidator(parse_units), PlainSerializer(format_units), _schema(_UNITS_PATTERN, MAX_BYTES)]
