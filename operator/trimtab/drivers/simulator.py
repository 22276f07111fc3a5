"""A simulated platform: load that drifts, and moves that take time and sometimes fail.

Both follow from the seed, the clock and what the pool stores, so a restart or a second copy sees the same platform.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from random import Random

from trimtab.api.base import Json, Resource
from trimtab.api.driver import DRIVER_LABEL
from trimtab.api.instants import format_instant
from trimtab.api.migration import RECORDED, Migration
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.platform import Found, Inventory, Move, MoveState, Stored
from trimtab.reconcile.tracking import concerns

# What a workload without spec.usage uses of its size.
_CPU_SHARE, _MEMORY_SHARE = 0.3, 0.7
_MEMORY_DRIFT = 0.25  # of the CPU's
_DURATION_SPREAD = 0.2
_LATE_EVENT_SECONDS = 5  # The operator may learn how a deleted Migration ended this long after it has missed it.

Load = tuple[float, float]  # cores and bytes


def is_simulated(resource: Resource, driver: str) -> bool:
    """What another driver manages is real, and must get neither made-up load nor made-up moves."""
    return resource.metadata.labels.get(DRIVER_LABEL, driver) == driver


class SimulatedLoad:
    keeps: Sequence[type[Resource]] = (UsageReport,)
    # Migrations are listed first, so that the end of one is seen either there or in its workload.
    consults: Sequence[type[Resource]] = (Migration, ComputeNode, ComputeWorkload)

    def __init__(self, driver: str, seed: int = 0, drift_percent: float = 30, period: float = 600) -> None:
        self._driver, self._seed, self._drift, self._period = driver, seed, drift_percent / 100, period

    def read(self, stored: Stored, now: float) -> Inventory:
        nodes = {name: parse(ComputeNode, body) for name, body in stored[ComputeNode.kind].items()}
        migrations = (parse(Migration, body) for body in stored[Migration.kind].values() if not _is_recorded(body))
        unrecorded = [migration for migration in migrations if migration.phase == "Succeeded"]
        guests, declared = defaultdict[str | None, dict[str, Load]](dict), defaultdict[str | None, list[Load]](list)
        for workload in (parse(ComputeWorkload, body) for body in stored[ComputeWorkload.kind].values()):
            if workload.spec.state == "Running":
                unknown = _lost_track(workload, stored[Migration.kind], now)
                place = None if unknown else _current_node(workload, nodes, unrecorded)
                guests[place][workload.name] = self._load(workload, now)
                declared[workload.spec.node_name].append(_usual(workload))
        inventory = Inventory()
        for name, node in nodes.items():
            if is_simulated(node, self._driver) and node.spec.availability != "Offline":
                spec = {
                    "sampleTime": format_instant(now),
                    "usage": _host_usage(node, declared[name], list(guests[name].values())),
                    "workloads": [{"name": guest} | _amounts(load) for guest, load in sorted(guests[name].items())],
                }
                inventory.found.append(Found(UsageReport, name, spec))
        return inventory

    def _load(self, workload: ComputeWorkload, now: float) -> Load:
        (cpu, memory), size = _usual(workload), workload.spec.resources
        return (
            min(cpu * (1 + self._drift * self._noise(f"{workload.name}/cpu", now)), max(size.cpu or math.inf, cpu)),
            min(
                memory * (1 + self._drift * _MEMORY_DRIFT * self._noise(f"{workload.name}/memory", now)),
                max(size.memory, memory),
            ),
        )

    def _noise(self, key: str, now: float) -> float:
        """From -1 to 1. It glides to a new random value once in each period."""
        period, part = divmod(now / self._period + Random(f"{self._seed}/{key}").random(), 1)
        before, after = (Random(f"{self._seed}/{key}/{int(period) + n}").uniform(-1, 1) for n in (0, 1))
        return before + (after - before) * (1 - math.cos(math.pi * part)) / 2


def _is_recorded(migration: Json) -> bool:
    """Without parsing it: most of a pool's history is."""
    return any(condition["type"] == RECORDED for condition in migration.get("status", {}).get("conditions", ()))


def _lost_track(workload: ComputeWorkload, migrations: Container[str], now: float) -> bool:
    """Only the operator may know how a deleted Migration ended. Reporting the source meanwhile could undo the move."""
    if (reservation := workload.last_move.hold) is None or reservation.migration_name in migrations:
        return False
    return now < (reservation.abandoned_time or now) + _LATE_EVENT_SECONDS


def _current_node(workload: ComputeWorkload, nodes: dict[str, ComputeNode], unrecorded: list[Migration]) -> str | None:
    named = workload.spec.node_name
    node = named if named in nodes and named != workload.status.observed_node_name else workload.node_name
    own = (m for m in unrecorded if m.spec.workload == workload.name and concerns(m, workload))
    return next((m.target for m in own if m.source == node), node)


def _usual(workload: ComputeWorkload) -> Load:
    usage, size = workload.spec.usage, workload.spec.resources
    return (
        usage.cpu if usage and usage.cpu is not None else (size.cpu or 1) * _CPU_SHARE,
        usage.memory if usage and usage.memory is not None else size.memory * _MEMORY_SHARE,
    )


def _host_usage(node: ComputeNode, declared: list[Load], guests: list[Load]) -> Json:
    """The host itself uses what its spec.usage has beyond the workloads declared on it, or else its reserve."""
    spec, usage = node.spec, node.spec.usage
    cpu, memory = spec.reserved_cores, float(spec.reserved_memory)
    if usage and usage.cpu is not None:
        cpu = max(usage.cpu - sum(load[0] for load in declared), 0)
    if usage and usage.memory is not None:
        memory = max(usage.memory - usage.reclaimable_memory - sum(load[1] for load in declared), 0)
    cpu, memory = cpu + sum(load[0] for load in guests), memory + sum(load[1] for load in guests)
    return _amounts((min(cpu, spec.capacity.cpu), min(memory, spec.capacity.memory)))


def _amounts(load: Load) -> Json:
    return {"cpu": f"{round(load[0] * 1000)}m", "memory": f"{round(load[1] / 2**20)}Mi"}


class SimulatedMoves:
    """A move's marker is the time at which it began."""

    def __init__(
        self,
        seed: int = 0,
        seconds_per_gib: float = 1,
        failure_percent: float = 0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._seed, self._pace, self._failure_percent, self._clock = seed, seconds_per_gib, failure_percent, clock
        self._cancelled: set[str] = set()  # After a restart, the executor asks again.

    def locate(self, move: Move) -> str | None:
        return None  # Nothing but the pool says where a workload is.

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        self._cancelled &= {other.uid for other in running}
        return repr(self._clock())

    def start(self, move: Move) -> None:
        """The claim has stored all there is to a move."""

    def follow(self, move: Move) -> MoveState:
        if move.uid in self._cancelled:
            return MoveState(move.source, failure="The simulated move was stopped.")
        try:
            began = float(move.marker)
        except ValueError:
            return MoveState(move.source, failure="The simulator did not begin this move.")
        random = Random(f"{self._seed}/{move.workload.name}/{move.marker}")
        seconds = self._pace * move.workload.spec.resources.memory / 2**30
        seconds *= random.uniform(1 - _DURATION_SPREAD, 1 + _DURATION_SPREAD)
        fails = 100 * random.random() < self._failure_percent
        if self._clock() < began + seconds * (random.random() if fails else 1):
            return MoveState(move.source, busy=True)
        return MoveState(move.source, failure="The simulated move failed.") if fails else MoveState(move.target)

    def cancel(self, move: Move) -> None:
        self._cancelled.add(move.uid)
