"""A driver's process: read the platform, carry out moves, report its health, and back off after errors."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from trimtab.api.base import Resource
from trimtab.api.driver import DRIVER_LABEL, Driver, DriverMessage
from trimtab.api.migration import Migration
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster import preflight
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.drivers.executor import IDLE_TIMEOUT_SECONDS, Executor
from trimtab.drivers.health import Health, as_driver_message
from trimtab.drivers.metrics import DriverMeter
from trimtab.drivers.platform import Mover, Reader
from trimtab.drivers.sync import Sync
from trimtab.monitoring.monitor import Monitor

logger = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 120


@dataclass(frozen=True)
class Settings:
    platform: str
    name: str
    namespace: str
    interval: float = 30  # between readings
    poll: float = 2  # between checks on the moves
    idle_timeout: float = IDLE_TIMEOUT_SECONDS
    usage: bool = True
    moves: bool = True


@dataclass
class _PeriodicTask:
    name: str
    work: Callable[[], list[DriverMessage]]
    interval: float
    backs_off: tuple[type[Exception], ...] = (Exception,)
    due: float = 0
    failures: int = 0
    error: DriverMessage | None = None
    warnings: list[DriverMessage] = field(default_factory=list)

    def run(self) -> None:
        retry_after = 0.0
        try:
            self.warnings, self.error, self.failures = self.work(), None, 0
        except Exception as error:  # An odd reply must not end the process.
            self.error, retry_after = as_driver_message(error), _retry_after(error)
            self.failures = self.failures + 1 if isinstance(error, self.backs_off) else 0
        pause = min(self.interval * 2 ** min(self.failures, 20), max(self.interval, _LONGEST_PAUSE_SECONDS))
        self.due = time.monotonic() + max(pause, retry_after)


def _retry_after(error: BaseException) -> float:
    """A platform that lives in the cluster wraps the API server's errors in its own."""
    return next((each.retry_after for each in (error, error.__cause__) if isinstance(each, ApiError)), 0)


class Runner:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        reader: Reader | None = None,
        mover: Mover | None = None,
        handles: Callable[[ComputeWorkload], bool] | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        """`handles` picks the workloads to move. Left out, those that this driver manages."""
        self._cluster, self._settings, self._tasks = cluster, settings, list[_PeriodicTask]()
        namespace, name = settings.namespace, settings.name
        self._monitor = monitor or Monitor(f"driver-{settings.platform}")
        self._meter = DriverMeter(self._monitor, namespace, name)
        cluster.observer = self._meter.note_request
        self._health = Health(cluster, namespace, name, settings.platform)
        self._models: list[type[Resource]] = [Driver, Migration]
        if reader is not None:
            self._models += [*reader.keeps, *reader.consults]
            sync = Sync(cluster, namespace, name, reader, settings.usage)
            self._tasks.append(_PeriodicTask("read", lambda: sync.step(round(time.time(), 3)), settings.interval))
        if mover is not None and settings.moves:
            handles = handles or (lambda workload: workload.metadata.labels.get(DRIVER_LABEL) == name)
            refresh = self._tasks[0].run if reader else lambda: None
            executor = Executor(cluster, namespace, name, mover, handles, refresh, settings.idle_timeout, watches=True)
            # The executor backs off from each move separately, so that one does not delay the others.
            self._tasks.append(_PeriodicTask("move", executor.step, settings.poll, backs_off=(ApiError,)))

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set. Raises ClusterError if the cluster cannot be used from the start."""
        preflight.check(self._cluster, self._models)
        self._monitor.ready = True
        self._meter.pulse.rest()
        logger.info("The driver %s serves %s.", self._settings.name, self._settings.namespace)
        while not stop.wait(max(min((task.due for task in self._tasks), default=0) - time.monotonic(), 0.01)):
            self.step(stop)

    def step(self, stop: threading.Event | None = None) -> None:
        """Do what is due."""
        for task in self._tasks:
            if stop and stop.is_set():
                return  # The process may be killed soon, which is no time to claim a move.
            if time.monotonic() >= task.due:
                self._meter.pulse.beat()
                task.run()
                self._meter.note_round(task.name, task.error is not None)
        error = next((task.error for task in self._tasks if task.error), None)
        self._health.show(error, [warning for task in self._tasks for warning in task.warnings], time.time())
        self._meter.pulse.rest()
