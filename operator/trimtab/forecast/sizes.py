"""Which workloads are idle or oversized, and what size would do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from trimtab.api.quantities import GIB
from trimtab.forecast.history import DAY, HOUR, LEAST_SECONDS, length_text, span_seconds, step_seconds
from trimtab.model.arrays import Floats, Mask
from trimtab.simulation.trace import Trace

# A suggestion is this many times the peak, or the present use if that is higher, and never above the present size.
CPU_MARGIN, MEMORY_MARGIN = 1.5, 1.5
# A workload is idle if it stays under both while it runs.
IDLE_MEAN_CORES, IDLE_PEAK_CORES = 0.05, 0.2
# A step's mean hides shorter peaks. They are taken to be higher by this power of its length, so the margin
# comes to 3 times the peak at steps of 30 minutes, and 6 times at 3 hours. Longer steps give no suggestions.
FINE_STEP, COARSEST_STEP, HIDDEN_PEAK_POWER = 300, 3 * HOUR, 0.4
# Of a workload's week of history, its samples must cover this much, and it must have run for this long.
LEAST_SAMPLED, LEAST_RUNNING = 6 * DAY, 2 * DAY


class Finding(StrEnum):
    IDLE = "idle"
    OVERSIZED = "oversized"
    RIGHT_SIZED = "rightSized"
    STOPPED = "stopped"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Size:
    cpu: float  # cores
    memory: float  # bytes


@dataclass(frozen=True)
class Advice:
    workload: str
    finding: Finding
    size: Size
    suggested: Size
    peak_cpu: float | None = None
    peak_memory: float | None = None
    reason: str = ""  # why the finding is unknown

    @property
    def freed(self) -> Size:
        return Size(self.size.cpu - self.suggested.cpu, self.size.memory - self.suggested.memory)


@dataclass(frozen=True)
class Sizes:
    advice: tuple[Advice, ...]
    caveats: tuple[str, ...]

    @property
    def freed(self) -> Size:
        return Size(sum(each.freed.cpu for each in self.advice), sum(each.freed.memory for each in self.advice))


def suggest_sizes(trace: Trace, sizes: Mapping[str, Size], in_use: Mapping[str, Size] | None = None) -> Sizes:
    """`in_use` is what workloads use now, which may be more than the trace shows."""
    step, columns = step_seconds(trace.times), {name: column for column, name in enumerate(trace.workloads)}
    unusable, in_use = _why_unusable(trace.times, step), in_use or {}
    advice = tuple(
        Advice(name, Finding.UNKNOWN, size, size, reason=unusable or "It has no samples.")
        if unusable or name not in columns
        else _advise(name, size, in_use.get(name, Size(0, 0)), trace, step, columns[name])
        for name, size in sorted(sizes.items())
    )
    return Sizes(advice, (unusable,) if unusable else _caveats(advice, span_seconds(trace.times, step), step))


def _why_unusable(times: Floats, step: float) -> str | None:
    if (span := span_seconds(times, step)) < LEAST_SECONDS:
        return f"Suggesting sizes needs 7 days of history, and the trace has {length_text(span)}."
    if step > COARSEST_STEP:
        return (
            f"Suggesting sizes needs steps of {length_text(COARSEST_STEP)} or less, "
            f"and the trace's {length_text(step)} hide the peaks."
        )
    return None


def _advise(name: str, size: Size, in_use: Size, trace: Trace, step: float, column: int) -> Advice:
    times, cpu, memory = trace.times, trace.cpu[:, column], trace.memory[:, column]
    running = (cpu > 0) | (memory > 0)
    if not running.any() and not _why_too_few(times, step, cpu, np.isfinite(cpu)):
        return Advice(name, Finding.STOPPED, size, size)
    if reason := _why_too_few(times, step, cpu, running):
        return Advice(name, Finding.UNKNOWN, size, size, reason=reason)
    hidden = max(step / FINE_STEP, 1) ** HIDDEN_PEAK_POWER
    peak_cpu, peak_memory = float(np.nanmax(cpu)), None
    busiest = max(peak_cpu * hidden, in_use.cpu)
    cores, memory_bytes = min(max(math.ceil(busiest * CPU_MARGIN), 1), size.cpu), size.memory
    # A running guest that shows no memory was not measured.
    if not _why_too_few(times, step, memory, memory > 0):
        peak_memory = float(np.nanmax(memory))
        # The samples may be only the guest's active memory, so it keeps half whatever they say.
        wanted = max(max(peak_memory * hidden, in_use.memory) * MEMORY_MARGIN, size.memory / 2)
        memory_bytes = min(_round_memory(wanted), size.memory)
    suggested = Size(cores, memory_bytes)
    if np.nanmean(cpu[running]) < IDLE_MEAN_CORES and busiest < IDLE_PEAK_CORES:
        finding = Finding.IDLE
    else:
        finding = Finding.RIGHT_SIZED if suggested == size else Finding.OVERSIZED
    return Advice(name, finding, size, suggested, peak_cpu, peak_memory)


def _why_too_few(times: Floats, step: float, samples: Floats, running: Mask) -> str | None:
    """A workload's history begins when it first runs: before that, a platform may show it as stopped."""
    if not np.isfinite(samples).any():
        return "It has no samples of CPU."
    sampled = np.isfinite(samples) & np.logical_or.accumulate(running)
    if (span := span_seconds(times[sampled], step)) < LEAST_SECONDS:
        return f"It has {length_text(span)} of history, and needs 7 days."
    if (covered := sampled.sum() * step) < LEAST_SAMPLED:
        return f"Its samples cover {length_text(covered)}, and must cover {length_text(LEAST_SAMPLED)}."
    if (age := times[-1] - times[sampled][-1]) > DAY:
        return f"It has no sample in the trace's last {length_text(age)}."
    if (ran := (sampled & running).sum() * step) < LEAST_RUNNING:
        return f"It ran for {length_text(ran)}, and must run for {length_text(LEAST_RUNNING)}."
    return None


def _round_memory(wanted: float) -> float:
    """Up to 1, 2, 3, 4, 6, 8, 12, 16, 24... GiB."""
    gib = max(math.ceil(wanted / GIB), 1)
    unit = 1 << max(gib.bit_length() - 2, 0)
    return math.ceil(gib / unit) * unit * GIB


def _caveats(advice: tuple[Advice, ...], span: float, step: float) -> tuple[str, ...]:
    advised = any(each.finding in (Finding.IDLE, Finding.OVERSIZED) for each in advice)
    caveats = {
        f"The sizes rest on {length_text(span)}. Rarer work, such as a month's closing, does not show.": advised,
        f"Each sample is the mean of {length_text(step)}, which hides peaks, so the margins are wider.": (
            advised and step >= 2 * FINE_STEP
        ),
        "Memory samples may leave out a guest's caches, so no suggestion takes more than half. "
        "Check in the guest first.": any(each.freed.memory for each in advice),
        "Memory is not judged where its samples are missing or too few.": any(
            each.peak_cpu is not None and each.peak_memory is None for each in advice
        ),
        "Idle means little CPU. A standby or a name server may be idle and still needed.": any(
            each.finding is Finding.IDLE for each in advice
        ),
    }
    return tuple(text for text, applies in caveats.items() if applies)
