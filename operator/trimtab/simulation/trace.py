"""What each workload used, over time."""

from dataclasses import dataclass

from trimtab.model.arrays import Floats

# How long a step lasts in a trace that has only one.
LONE_STEP_SECONDS = 300


@dataclass(frozen=True)
class Trace:
    """A sample applies until the next step. NaN is unknown, and a workload then counts at its size."""

    workloads: tuple[str, ...]
    times: Floats  # (steps,) seconds since the epoch, rising
    cpu: Floats  # (steps, workloads) cores
    memory: Floats  # (steps, workloads) bytes
