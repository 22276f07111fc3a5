"""Parts of a node, a workload or a report that several platforms write in the same way."""

from trimtab.api.base import Json
from trimtab.api.instants import format_instant
from trimtab.api.quantities import format_bytes, format_cores
from trimtab.drivers.naming import label_text

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def architecture_label(machine: str) -> dict[str, str]:
    """`machine` is as `uname -m` prints it."""
    return {"kubernetes.io/arch": _ARCHITECTURES.get(machine, label_text(machine))}


def size(cores: float, memory: int) -> Json:
    return {"cpu": int(cores) if cores == int(cores) else format_cores(cores), "memory": format_bytes(memory)}


def usage(cores: float | None, memory: int | None) -> Json:
    """What is unknown is left out, and never given as 0."""
    cpu = {} if cores is None else {"cpu": format_cores(round(cores, 3))}
    return cpu | ({} if memory is None else {"memory": format_bytes(memory)})


def sample_time(now: float | None) -> Json:
    """An import has no `now`. Its samples have no date, so that they never go stale."""
    return {} if now is None else {"sampleTime": format_instant(now)}
