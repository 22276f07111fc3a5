"""From samples at any times to one value for each workload and step."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
from dateutil.tz import datetime_ambiguous
from numpy.typing import NDArray

from trimtab.api.instants import format_instant
from trimtab.model.arrays import Floats
from trimtab.simulation.trace import LONE_STEP_SECONDS, Trace
from trimtab.traces.reading import MAX_CELLS, MAX_STEPS, Reading, TraceError
from trimtab.traces.samples import Samples

_MAX_GAP_INTERVALS = 3


class Series:
    """The samples of one resource from all files, sorted by workload and time, with one for each time."""

    def __init__(self, files: Sequence[Samples], columns: Mapping[str, int], reading: Reading) -> None:
        self._files = files
        owners = [np.array([columns.get(name, -1) for name in file.names])[file.name_of] for file in files]
        column = np.concatenate([np.empty(0, int), *owners])
        times = np.concatenate([[], *(file.times for file in files)])
        values = np.concatenate([[], *(file.values for file in files)])
        rows = np.flatnonzero((column >= 0) & ~np.isnan(values))
        rows = rows[np.lexsort((times[rows], column[rows]))]
        column, times, values = column[rows], times[rows], values[rows]
        new = (np.diff(column, prepend=-1) != 0) | (np.diff(times, prepend=-1) != 0)
        starts = np.flatnonzero(new)
        self._rows, self.column, self.times, self.values = rows[new], column[new], times[new], values[new]
        if new.all() or reading.duplicates == "first":
            return
        if reading.duplicates == "last":
            self.values = values[np.append(starts[1:], len(values)) - 1]
        elif reading.duplicates:
            self.values = (np.add if reading.duplicates == "sum" else np.maximum).reduceat(values, starts)
        elif len(clashes := np.flatnonzero(~new[1:] & (np.diff(values) != 0))):
            repeated = datetime_ambiguous(datetime.fromtimestamp(times[clashes[0]], reading.zone))
            cause = ", in the hour that repeats when the clocks go back" if repeated else ""
            raise TraceError(
                f"{self._origin(rows[clashes[0] + 1])}: {files[0].resource}: differs from "
                f"{self._origin(rows[clashes[0]])}, which has the same workload and time "
                f"({format_instant(times[clashes[0]])}){cause}; give --duplicates first, last, max or sum"
            )

    def origin(self, sample: int) -> str:
        return self._origin(self._rows[sample])

    def _origin(self, row: int) -> str:
        for file in self._files:
            if row < len(file.times):
                break
            row -= len(file.times)
        return file.origin(row)

    def interval(self) -> float | None:
        """The usual time between two samples of a workload."""
        gaps = np.sort(np.diff(self.times)[np.diff(self.column) == 0])
        return max(1, round(gaps[(len(gaps) - 1) // 2])) if len(gaps) else None

    def on_grid(self, grid: Floats, step: float, max_gap: float, width: int) -> Floats:
        """(steps, workloads): the mean of a step's samples, or else the last sample if it is young enough."""
        result = np.full((len(grid), width), np.nan)
        bounds = np.searchsorted(self.column, np.arange(width + 1))
        for column in np.flatnonzero(np.diff(bounds)):
            own = slice(bounds[column], bounds[column + 1])
            times, values = self.times[own], self.values[own]
            steps = _steps(times, grid[0], step)
            counts = np.bincount(steps, minlength=len(grid))
            last = np.cumsum(counts) - 1
            carried = np.where((last >= 0) & (grid - times[last] <= max_gap), values[last], np.nan)
            result[:, column] = np.divide(np.bincount(steps, values, len(grid)), counts, out=carried, where=counts > 0)
        return result


def _steps(times: Floats, start: float, step: float) -> NDArray[np.int64]:
    return ((times - start).round(3) // step).astype(np.int64)


def resample(workloads: Sequence[str], cpu: Series, memory: Series, step: float | None, max_gap: float | None) -> Trace:
    """Left out, `step` is the usual time between samples, and `max_gap` three times that."""
    filled = [series for series in (cpu, memory) if len(series.times)]
    if not filled:
        raise TraceError("the trace has no sample of any workload of the pool: all their values are empty or NaN")
    step = step or min(filter(None, (series.interval() for series in filled)), default=LONE_STEP_SECONDS)
    start, first = min((series.times.min(), series.origin(int(series.times.argmin()))) for series in filled)
    end, last = max((series.times.max(), series.origin(int(series.times.argmax()))) for series in filled)
    count = int(_steps(np.array([end]), start, step)[0]) + 1
    if count > (limit := min(MAX_STEPS, MAX_CELLS // len(workloads))):
        raise TraceError(
            f"the trace runs from {format_instant(start)} ({first}) to {format_instant(end)} ({last}), which makes "
            f"{count:,} steps of {step:g} s; the limit for {len(workloads):,} workloads is {limit:,}. "
            "Check those two times, or give a longer --step"
        )
    grid = start + step * np.arange(count, dtype=float)
    usage = (
        series.on_grid(
            grid, step, _MAX_GAP_INTERVALS * (series.interval() or step) if max_gap is None else max_gap, len(workloads)
        )
        for series in (cpu, memory)
    )
    return Trace(tuple(workloads), grid, *usage)
