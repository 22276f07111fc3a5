"""Whether a host's CPU suits a VM."""

import re
from dataclasses import dataclass
from functools import lru_cache

from trimtab.drivers.proxmox.listing import Guest, Host
from trimtab.wording import listed

_PASSED_ON = ("host", "max")
# The flags of QEMU's portable types, as /proc/cpuinfo names them.
_V2 = frozenset(["pni", "popcnt", "sse4_1", "sse4_2", "ssse3"])
_V3 = _V2 | {"abm", "aes", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}
_LEVELS = {
    "x86-64-v2": _V2,
    "x86-64-v2-AES": _V2 | {"aes"},
    "x86-64-v3": _V3,
    "x86-64-v4": _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
}
# Power management, cache partitioning and the kernel's own notes. Like hosts differ in these. No guest has them.
_HOST_ONLY = re.compile(
    r"hwp.*|hfi|epb|est|tm2?|ida|pln|pts|dtherm|acpi|pbe|xtpr|dca|smx|sdbg|monitor|aperfmperf|cpb|cppc|rapl|hw_pstate"
    r"|(cat|cdp)_l\d|cqm.*|rdt_a|mba|(intel|amd)_ppin|intel_pt|tme|sme|pti|invpcid_single|ibpb_exit_to_user"
    r"|split_lock_detect|cpuid_fault|tsc_known_freq|nonstop_tsc.*|art"
)


@dataclass(frozen=True)
class Cpu:
    model: str
    flags: frozenset[str]  # Arm has none


def needs_cpu(guest: Guest, cpu_type: str | None, host: Host) -> str | None:
    """The VM's type of CPU, if that limits its targets. A stopped VM takes on the CPU of the host where it starts."""
    if cpu_type == "" and host.arch == "aarch64":
        cpu_type = "host"
    return cpu_type if cpu_type in _LEVELS or (cpu_type in _PASSED_ON and guest.running) else None


@lru_cache(4096)
def cpu_mismatch(cpu_type: str, source: Cpu | None, target: Cpu) -> str | None:
    if cpu_type in _LEVELS:
        needed = _LEVELS[cpu_type]
    elif source is None:
        return f"Its CPU type is {cpu_type}, and its own host has not been inspected, so it may not run"
    elif not source.flags and source.model != target.model:
        return f"Its CPU type is {cpu_type}, so it needs the model {source.model}, which is missing"
    else:
        needed = frozenset(flag for flag in source.flags if not _HOST_ONLY.fullmatch(flag))
    missing = sorted(needed - target.flags)
    return f"Its CPU type is {cpu_type}, and it would lack {listed(missing, 3)}" if missing else None
