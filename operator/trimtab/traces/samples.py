"""Samples as a file gives them: in any order, at any times, under any names."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trimtab.api.policy import ResourceName
from trimtab.model.arrays import Floats
from trimtab.traces.reading import CpuUnit


@dataclass(frozen=True)
class Samples:
    """Of one resource, from one file."""

    label: str  # what to call the file
    resource: ResourceName
    names: tuple[str, ...]
    name_of: NDArray[np.int64]  # (samples,) an index into the names
    times: Floats  # (samples,) seconds since the epoch
    values: Floats  # (samples,) cores or bytes; NaN is no sample
    origin: Callable[[int], str]  # the file and line of a sample, for messages
    # What tells whether CPU is in cores. A percentage is divided by 100 already.
    unit: CpuUnit | None = None  # as the header or the values state it
    metrics: frozenset[str] = frozenset()
    sizes: Floats | None = None  # (samples,) the column maxcpu
    warnings: tuple[str, ...] = ()  # those that the file was saved with
