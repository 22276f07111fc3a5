"""One process's metrics and state of health. The work writes them, and the HTTP thread reads them."""

import time
from collections.abc import Callable
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Pulse:
    """A heartbeat for the liveness probe. Work that is idle calls `rest`, and does not count as hung."""

    def __init__(self, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._timeout, self._clock = timeout, clock
        self._last: float | None = None

    def beat(self) -> None:
        self._last = self._clock()

    def rest(self) -> None:
        self._last = None

    @property
    def stopped(self) -> bool:
        last = self._last
        return last is not None and self._clock() > last + self._timeout


class Monitor:
    def __init__(self, component: str) -> None:
        self.ready = False
        self.pulses: dict[str, Pulse] = {}  # by what each watches over
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        info = Gauge("trimtab_build_info", "Always 1.", ["component", "version"], registry=registry)
        info.labels(component, version("trimtab")).set(1)
        self._requests = Counter(
            "trimtab_api_requests",
            "Requests to the API server. The code is 0 if there was no answer.",
            ["method", "code"],
            registry=registry,
        )
        self._errors = Counter(
            "trimtab_api_errors",
            "Requests with no answer, or with 401, 403, 429 or 5xx. Conflicts are routine, and are not counted.",
            registry=registry,
        )
        self._seconds = Histogram(
            "trimtab_api_request_duration_seconds",
            "How long the API server took to answer, or to start a watch.",
            buckets=SECONDS_BUCKETS,
            registry=registry,
        )

    def hanging(self) -> list[str]:
        return [name for name, pulse in self.pulses.copy().items() if pulse.stopped]

    def note_request(self, method: str, status: int, seconds: float) -> None:
        self._requests.labels(method, status).inc()
        self._seconds.observe(seconds)
        if status in (0, 401, 403, 429) or status >= 500:
            self._errors.inc()
