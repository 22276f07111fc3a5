"""A driver's metrics, and the liveness of its loop."""

import time

from prometheus_client import Counter, Gauge

from trimtab.monitoring.monitor import Monitor, Pulse

# Reading a large platform through slow nodes takes minutes.
_LIVENESS_TIMEOUT_SECONDS = 900


class DriverMeter:
    def __init__(self, monitor: Monitor, pool: str, driver: str) -> None:
        self._monitor, self._labels = monitor, (pool, driver)
        self.pulse = monitor.pulses["the driver's loop"] = Pulse(_LIVENESS_TIMEOUT_SECONDS)
        labels, registry = ["pool", "driver", "task"], monitor.registry
        self._errors = Counter(
            "trimtab_driver_errors",
            "Rounds that ended in an error. A move that fails on the platform is not one.",
            labels,
            registry=registry,
        )
        self._failing = Gauge(
            "trimtab_driver_failing", "1 if the last round ended in an error.", labels, registry=registry
        )
        self._success = Gauge(
            "trimtab_driver_last_success_timestamp_seconds",
            "When a round last succeeded, or 0.",
            labels,
            registry=registry,
        )

    def note_round(self, task: str, failed: bool) -> None:
        labels = (*self._labels, task)
        self._errors.labels(*labels).inc(failed)
        self._failing.labels(*labels).set(failed)
        success = self._success.labels(*labels)  # 0 until there is one
        if not failed:
            success.set(time.time())

    def note_request(self, method: str, status: int, seconds: float) -> None:
        """A loop that waits for the API server, request after request, does not hang."""
        self.pulse.beat()
        self._monitor.note_request(method, status, seconds)
