"""Choosing among an object's samples, and finding implausible ones."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trimtab.api.amounts import HostUsage, Usage
from trimtab.api.base import Problem
from trimtab.api.instants import format_instant
from trimtab.api.node import ComputeNode
from trimtab.model.arrays import Floats, Mask
from trimtab.model.records import NO_SAMPLE, UNDATED, Sample, pair

# How far ahead of ours a sender's clock may run.
CLOCK_SKEW_SECONDS = 60
# A host's CPU may be reported as demand, which can be several times its capacity.
_HOST_FACTOR, _WORKLOAD_FACTOR = 10, 2


@dataclass(frozen=True)
class RawSample:
    """A sample as a resource states it."""

    usage: Usage
    time: float | None


def from_future(time: float | None, now: float) -> bool:
    return time is not None and time > now + CLOCK_SKEW_SECONDS


def future_problems(field: str, time: float | None, now: float) -> list[Problem]:
    if time is None or not from_future(time, now):
        return []
    return [Problem(field, f"{format_instant(time)} is in the future; check the sender's clock", "SampleFromFuture")]


def absurd_problems(field: str, usage: Usage | None, host: ComputeNode | None) -> list[Problem]:
    """Amounts that no such host can have measured. Nearly always a missing unit: 500 for 500m."""
    if usage is None or host is None:
        return []
    factor, capacity = _HOST_FACTOR if isinstance(usage, HostUsage) else _WORKLOAD_FACTOR, host.spec.capacity
    if (usage.cpu or 0) <= capacity.cpu and (usage.memory or 0) <= capacity.memory:
        return []
    return [
        Problem(
            f"{field}.{name}", f"is over {factor} times the capacity of {host.name}; check its unit", "AbsurdSample"
        )
        for name, used, size in (("cpu", usage.cpu, capacity.cpu), ("memory", usage.memory, capacity.memory))
        if used and size and used > factor * size
    ]


def plausible(used: Floats, capacity: Floats) -> Mask:
    """(workloads,): the samples that say something, and of which `absurd_problems` would find none."""
    return np.asarray(~np.isnan(used).all(axis=1) & ~(used > _WORKLOAD_FACTOR * capacity).any(axis=1))


def newest(samples: Iterable[RawSample], now: float) -> Sample:
    """The newest sample that is not from the future. Undated ones are oldest, and of equals the first wins."""
    usable = [
        sample
        for sample in samples
        if not from_future(sample.time, now) and (sample.usage.cpu is not None or sample.usage.memory is not None)
    ]
    if not usable:
        return NO_SAMPLE
    best = max(usable, key=lambda sample: -math.inf if sample.time is None else sample.time)
    memory = best.usage.memory
    if memory is not None and isinstance(best.usage, HostUsage):
        memory -= best.usage.reclaimable_memory
    return Sample(pair(best.usage.cpu, memory), UNDATED if best.time is None else best.time)
