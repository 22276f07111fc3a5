"""The pools' metrics, worked out at each scrape from what their last searches left."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from prometheus_client import Metric
from prometheus_client.registry import Collector

from trimtab.controller.pool_meter import PoolMeter, Reading, Tally
from trimtab.model.arrays import COLUMNS, CPU, MEMORY, NANOCORES, Mask, count_by_node
from trimtab.planning.state.measures import overloaded
from trimtab.planning.state.state import State


class Family(NamedTuple):
    type: str
    labels: Sequence[str]  # besides `pool`, and `node` in NODE_FAMILIES
    help: str


# By name, without `trimtab_`.
FAMILIES = {
    "pool_leader": Family("gauge", [], "1 while this process holds the pool's Lease."),
    "pool_last_search_timestamp_seconds": Family("gauge", [], "When the last finished search for moves began."),
    "pool_imbalance_ratio": Family("gauge", [], "The imbalance, as the rebalancing method measures it."),
    "pool_balanced": Family("gauge", [], "1 while the condition Balanced is true."),
    "pool_halted": Family("gauge", [], "1 while repeated failures halt automatic moves."),
    "pool_in_maintenance": Family("gauge", [], "1 from the start of a RollingMaintenance to its end."),
    "pool_capacity_cpu_cores": Family("gauge", [], "The cores of the nodes whose load is known."),
    "pool_capacity_memory_bytes": Family("gauge", [], "The memory of the nodes whose load is known."),
    "pool_utilisation_ratio": Family(
        "gauge", ["resource"], "The cpu or memory load as a share of capacity, over the nodes whose load is known."
    ),
    "node_utilisation_min_ratio": Family("gauge", ["resource"], "The load of the emptiest node, as a share."),
    "node_utilisation_max_ratio": Family("gauge", ["resource"], "The load of the fullest node, as a share."),
    "nodes": Family(
        "gauge",
        ["state"],
        "Nodes, each under the first state that applies: RollingMaintenance (ready for work, or coming back), Offline, "
        "Invalid, StaleUsage, UnknownLoad, Draining, Cordoned, Maintenance or Active.",
    ),
    "nodes_without_headroom": Family("gauge", [], "Nodes whose workloads would not fit on the others."),
    "workloads": Family("gauge", [], "All workloads."),
    "workloads_pending": Family("gauge", ["reason"], "Workloads without a node, by the reason of Ready."),
    "workloads_unready": Family(
        "gauge", ["reason"], "Workloads that have a node and are not Ready, unless the node is down for maintenance."
    ),
    "workloads_blocked": Family(
        "gauge", ["reason"], "Workloads that are not Movable, those set never to move included."
    ),
    "rules_violated": Family("gauge", [], "PlacementRules that are broken, whether required or preferred."),
    "migrations": Family("gauge", ["phase", "reason"], "Migrations that have not ended."),
    "migrations_ended": Family(
        "counter", ["phase", "reason"], "Migrations whose end this process recorded before they were deleted."
    ),
    "maintenances": Family("gauge", ["phase"], "RollingMaintenances."),
    "pass_duration_seconds": Family("histogram", [], "How long a pass took to place workloads and admit moves."),
    "search_duration_seconds": Family("histogram", [], "How long a search for moves took."),
    "pass_failures": Family("counter", [], "Passes and searches that ended in a fault of Trimtab's."),
}
NODE_FAMILIES = {
    "node_utilisation_ratio": Family(
        "gauge",
        ["resource"],
        "The node's cpu or memory load, as a share of its capacity. Absent while the node is offline, invalid, stale "
        "or of unknown load.",
    ),
    "node_requested_ratio": Family(
        "gauge",
        ["resource"],
        "The node's status.requested, as a share of its capacity. Overcommit takes it above 1. Absent while the node "
        "or the size of a workload is invalid.",
    ),
    "node_workloads": Family("gauge", [], "The workloads on the node."),
    "node_state": Family("gauge", ["state"], "1, for the state under which trimtab_nodes counts the node."),
    "node_overloaded": Family(
        "gauge",
        [],
        "1 while the node's measured CPU or its memory is above the policy's overloadPercent, whatever is balanced. "
        "Absent whenever trimtab_node_utilisation_ratio is.",
    ),
    "node_without_headroom": Family("gauge", [], "1 if the node's workloads would not fit on the others."),
}
_TALLIES = {
    "pending": "workloads_pending",
    "unready": "workloads_unready",
    "blocked": "workloads_blocked",
    "maintenances": "maintenances",
    "live": "migrations",
    "ended": "migrations_ended",
}
_STRANDED: Tally = ("unready", "NodeOffline")

Figure = tuple[str, dict[str, str], float]  # family, labels and value


class PoolMetrics(Collector):
    def __init__(self, per_node: bool = False) -> None:
        self.meters: dict[str, PoolMeter] = {}
        self._per_node, self._families = per_node, FAMILIES | NODE_FAMILIES if per_node else FAMILIES

    def collect(self) -> Iterator[Metric]:
        families = {name: Metric(f"trimtab_{name}", each.help, each.type) for name, each in self._families.items()}
        for meter in self.meters.copy().values():
            if not meter.objects:
                continue
            pool, leads, reading = {"pool": meter.pool}, meter.leads(), meter.reading
            figures: list[Figure] = [("pool_leader", {}, leads)]
            if leads:  # A standby says nothing more, so that sums over all operators are right.
                figures += [("pass_failures", {}, meter.failures), *(_figures(reading) if reading else ())]
                figures += _node_figures(reading) if reading and self._per_node else ()
                for name, histogram in (("pass", meter.passes), ("search", meter.searches)):
                    family = families[f"{name}_duration_seconds"]
                    for sample in (sample for metric in histogram.collect() for sample in metric.samples):
                        family.add_sample(sample.name.replace("any", family.name), pool | sample.labels, sample.value)
            for name, labels, value in figures:
                family = families[name]
                family.add_sample(family.name + "_total" * (family.type == "counter"), pool | labels, float(value))
        return iter(families.values())


def _figures(reading: Reading) -> Iterator[Figure]:
    nodes, plan = reading.snapshot.nodes, reading.plan
    yield "pool_last_search_timestamp_seconds", {}, reading.time
    yield "pool_imbalance_ratio", {}, plan.imbalance_before
    yield "pool_balanced", {}, plan.balance.balanced
    yield "pool_halted", {}, reading.halted
    yield "pool_in_maintenance", {}, reading.snapshot.maintenance is not None
    yield "nodes_without_headroom", {}, len(plan.without_headroom)
    yield "workloads", {}, len(reading.snapshot.workloads)
    yield "rules_violated", {}, sum(report.violations > 0 for report in plan.rules.values())
    worked_on = np.isin(nodes.names, reading.worked_on)
    shut_down = count_by_node(reading.snapshot.workloads.node, len(nodes))[worked_on & nodes.offline].sum()
    stranded = {_STRANDED: max(reading.tallies[_STRANDED] - int(shut_down), 0)}
    for (what, *values), count in (reading.tallies | stranded).items():
        name = _TALLIES[what]
        yield name, dict(zip(FAMILIES[name].labels, values, strict=True)), count

    for state, mask in _states(reading).items():
        yield "nodes", {"state": state}, mask.sum()

    load, capacity = nodes.expected[nodes.known], nodes.capacity[nodes.known]
    yield "pool_capacity_cpu_cores", {}, capacity[:, CPU].sum() / NANOCORES
    yield "pool_capacity_memory_bytes", {}, capacity[:, MEMORY].sum()
    for resource, column in COLUMNS.items() if len(load) else ():
        shares = load[:, column] / capacity[:, column]
        yield "pool_utilisation_ratio", {"resource": resource}, load[:, column].sum() / capacity[:, column].sum()
        yield "node_utilisation_min_ratio", {"resource": resource}, shares.min()
        yield "node_utilisation_max_ratio", {"resource": resource}, shares.max()


def _states(reading: Reading) -> dict[str, Mask]:
    """Each node is in the first that applies."""
    nodes = reading.snapshot.nodes
    masks = {
        "RollingMaintenance": np.isin(nodes.names, reading.worked_on),
        "Offline": nodes.offline,
        "Invalid": ~nodes.valid,
        "StaleUsage": nodes.stale,
        "UnknownLoad": nodes.unsized,
        "Draining": nodes.draining,
        "Cordoned": nodes.cordoned,
        "Maintenance": nodes.maintenance,
        "Active": nodes.open,
    }
    first = np.argmax(list(masks.values()), axis=0)
    return {state: first == number for number, state in enumerate(masks)}


def _node_figures(reading: Reading) -> Iterator[Figure]:
    nodes, state = reading.snapshot.nodes, State(reading.snapshot, reading.policy, reading.time, presume=False)
    load, requested = nodes.expected[:, :2] / nodes.capacity, state.given_out() / nodes.capacity
    over = overloaded(state)
    workloads = count_by_node(reading.snapshot.workloads.node, len(nodes))
    without_headroom = set(reading.plan.without_headroom)
    for word, mask in _states(reading).items():
        for name in compress(nodes.names, mask):
            yield "node_state", {"node": name, "state": word}, 1
    for index, name in enumerate(nodes.names):
        node = {"node": name}
        yield "node_workloads", node, workloads[index]
        yield "node_without_headroom", node, name in without_headroom
        if nodes.known[index]:
            yield "node_overloaded", node, bool(over[index].any())
        for resource, column in COLUMNS.items():
            if nodes.known[index]:
                yield "node_utilisation_ratio", node | {"resource": resource}, load[index, column]
            if nodes.valid[index] and not nodes.unsized[index]:
                yield "node_requested_ratio", node | {"resource": resource}, requested[index, column]
