"""From CPU counters to cores in use."""

from collections.abc import Hashable
from dataclasses import dataclass

# Counters tick a hundred times a second, so a shorter window would be coarse.
WINDOW_SECONDS = 1


@dataclass(frozen=True)
class Counter:
    """One reading of a CPU counter."""

    series: Hashable  # changes when the counter begins anew, as on another host or after a restart
    time: float
    cpu_seconds: float


class CpuMeter:
    """Where two readings cannot be compared, the last rate is kept, so that a guest never looks idle by mistake."""

    def __init__(self) -> None:
        self.cores: dict[str, float] = {}
        self._last: dict[str, Counter] = {}

    def update(self, counters: dict[str, Counter | None]) -> None:
        """None is for a counter that does not show the usual load just now. What is left out is forgotten."""
        last, self._last = self._last, {}
        self.cores = {key: cores for key, cores in self.cores.items() if key in counters}
        for key, counter in counters.items():
            if counter is None:
                continue
            self._last[key], before = counter, last.get(key)
            if before is None or before.series != counter.series or before.cpu_seconds > counter.cpu_seconds:
                continue
            if counter.time - before.time < WINDOW_SECONDS:
                self._last[key] = before
            else:
                self.cores[key] = (counter.cpu_seconds - before.cpu_seconds) / (counter.time - before.time)

    @property
    def awaits_reading(self) -> bool:
        """Whether one more reading would give a first rate."""
        return not self._last.keys() <= self.cores.keys()
