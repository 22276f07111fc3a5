"""Small pieces of English for explanations."""

import re
from collections.abc import Iterable

from trimtab.api.migration import Progress

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def percent(fraction: float) -> int:
    return round(100 * float(fraction))


def load_percent(fraction: float, limit: float) -> str:
    """Rounding must not hide that a node is above the limit that messages name."""
    return f"{'>' * (fraction > limit + 1e-9 and percent(fraction) == percent(limit))}{percent(fraction)}%"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    items = list(names)
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def either(names: Iterable[str], most: int = 5) -> str:
    return listed(names, most).replace(" and ", " or ")


def amount(value: float, is_cpu: bool) -> str:
    """Nanocores or bytes, rounded for reading."""
    if is_cpu:
        return f"{round(value / 1e9, 2):g} {'core' if value == 1e9 else 'cores'}"
    return f"{round(value / 2**30, 2):g} GiB" if value >= 2**30 or not value else f"{round(value / 2**20, 1):g} MiB"


def progress_text(progress: Progress) -> str:
    slowed = f", CPUs slowed by {progress.throttle_percent}%" if progress.throttle_percent else ""
    return f"{progress.percent}% copied, {amount(progress.remaining, False)} left{slowed}"


def duration(seconds: float) -> str:
    """As kubectl words an age: `45s`, `12m`, `5h`, `3d`."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length)}{unit}"
    return f"{max(round(seconds), 0)}s"


def how_to_install(extra: str) -> str:
    """Trimtab is not on PyPI, so its name would install nothing, or another's package."""
    return f"in a clone of Trimtab, run `pip install '.[{extra}]'`, or add that extra to your `pipx install --force`"


def one_line(text: object) -> str:
    """Another program's output, with one space for each run of spaces and control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


def plain(text: object) -> str:
    """With control characters spelt out, so that none reaches the terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))
