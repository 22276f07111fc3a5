"""From the ledger's rows to a snapshot: each node's load, derived afresh from its sample and its workloads."""

import numpy as np

from trimtab.model import load_history
from trimtab.model.arrays import CPU, MEASURED_CPU, MEMORY, NOWHERE, Floats, Ints, sum_by_node
from trimtab.model.hidden_memory import attribute
from trimtab.model.ledger import Ledger
from trimtab.model.locations import Locations
from trimtab.model.snapshot import Nodes, Snapshot, Workloads
from trimtab.model.table import Rows
from trimtab.model.totals import Column, Totals

_LOAD = [CPU, MEMORY, CPU]  # spreads a pair over the three columns of a load


def take_snapshot(ledger: Ledger, now: float, count_stopped: bool = False, as_reported: bool = False) -> Snapshot:
    """`as_reported` takes the workloads' memory as it is given, even where it does not explain their node's."""
    positions = ledger.node_positions()
    workloads, workload_rows = _workloads(ledger, positions, now, count_stopped)
    records, rows = ledger.nodes.copy()
    count, dynamic = len(records), ledger.usage.basis == "Dynamic"
    capacity = np.maximum(rows["capacity"], 1)
    locations = Locations(workloads, workload_rows, positions, capacity, ledger.usage.settle_seconds)

    reserved = rows["reserved"][:, _LOAD] * (1, 1, dynamic)
    used = (rows["used"][:, MEMORY] - reserved[:, MEMORY] - rows["reclaimable"]) * (dynamic and not as_reported)
    hidden = attribute(workloads, used, capacity[:, MEMORY], locations.sampled(rows["time"]))
    parts = Totals.of(workloads.parts)
    parts.cautious[:] = workloads.load
    parts.cautious[:, MEMORY] += workloads.doubt
    cautious, expected = (reserved + total for total in locations.totals(workloads.load))
    trend, stale, unsettled = expected, np.zeros(count, bool), np.zeros(count, bool)
    overcount = np.zeros((count, 2))
    if dynamic:
        stale = rows["blind"] | (rows["time"] < now - ledger.usage.max_age_seconds)
        # A stale sample counts only where it makes the node look busier.
        least = np.where(stale[:, None], cautious, 0)

        def reading(sample: Floats, shift: Floats, otherwise: Floats) -> Floats:
            load = sample[:, _LOAD] + shift
            # A cache that the policy names is a guess. It can only be the memory that the workloads do not explain.
            load[:, MEMORY] -= np.clip((load - otherwise + reserved)[:, MEMORY], 0, rows["reclaimable"])
            return np.where(np.isnan(load), otherwise, np.maximum(load, least))

        shifts = locations.shifts(rows["time"], workloads.load, parts.cautious)
        cautious = reading(rows["used"], shifts.cautious, cautious)
        expected = reading(rows["used"], shifts.expected, expected)
        trend = reading(
            rows["smooth"],
            locations.shifts(rows["smooth_time"], workloads.trend, workloads.trend).expected,
            reserved + locations.totals(workloads.trend)[1],
        )
        if (unsettled := shifts.unsettled).any():
            # A node has at least what its workloads report, so only the rest can be counted twice.
            reported = locations.totals(np.nan_to_num(workload_rows["used"][:, _LOAD]) * workloads.running[:, None])[0]
            overcount = np.clip(cautious - reported, 0, shifts.overcount)[:, :2] * ~np.isnan(rows["used"])

    def on_both_ends(amounts: Floats) -> Floats:
        moving = workloads.moving
        return sum_by_node(workloads.node, amounts, count) + sum_by_node(
            workloads.target[moving], amounts[moving], count
        )

    unsized = np.zeros(count + 1, bool)
    unsized[workloads.node[~workload_rows["sized"]]] = unsized[workloads.target[~workload_rows["sized"]]] = True
    order = ledger.nodes.order()
    nodes = Nodes(
        names=order.names,
        index=order.index,
        records=records,
        capacity=capacity,
        allocatable=np.maximum(rows["capacity"] - rows["reserved"], 0),
        booked=on_both_ends(workloads.booking),
        shared_cpu=on_both_ends(parts.shared_cpu[:, None])[:, 0],
        cautious=cautious,
        expected=expected,
        trend=trend,
        overcount=overcount,
        valid=rows["valid"] & (rows["capacity"] > 0).all(axis=1),
        offline=rows["Offline"],
        maintenance=rows["Maintenance"],
        cordoned=rows["Cordoned"],
        draining=rows["Draining"],
        closed_for_maintenance=rows["closed_for_maintenance"],
        stale=stale,
        unsized=unsized[:count],
        unsettled=unsettled,
        hides_workload_memory=hidden.in_workloads,
        unexplained_memory=hidden.in_node,
        for_slices=rows["for_slices"],
        gpus=rows["gpus"],
    )
    return Snapshot(nodes, workloads)


def next_expiry(ledger: Ledger, now: float) -> float:
    """Until this time, no further sample goes stale."""
    times = np.concatenate([table.by_slot()["time"] for table in (ledger.nodes, ledger.workloads)])
    age = ledger.usage.max_age_seconds
    return float(times.min(where=times >= now - age, initial=np.inf)) + age


def _workloads(ledger: Ledger, positions: Ints, now: float, count_stopped: bool) -> tuple[Workloads, Rows]:
    records, rows = ledger.workload_rows()
    size, running = rows["size"], rows["running"]
    starting = rows["starting"] | rows["pending"]
    usable = ~starting & ~(rows["time"] < now - ledger.usage.max_age_seconds) & (ledger.usage.basis == "Dynamic")
    # Column by column, which is several times quicker than broadcasting over rows of two.
    sampled = [usable & ~np.isnan(rows["used"][:, column]) for column in (CPU, MEMORY)]
    books = (running | count_stopped) & ~rows["sliced"]  # What is in a slice uses the slice's capacity.
    parts, dated = Totals.of(np.empty((len(size), len(Column)), order="F")), ~np.isnan(rows["time"])
    dated &= load_history.is_kept(ledger.usage)  # Else what was learnt earlier is left aside.
    booking, load, trend = parts.booked, parts.expected, parts.trend
    for column in (CPU, MEMORY):
        own, smooth, counts = size[:, column], rows["smooth"][:, column], sampled[column] & running
        np.multiply(own, books, out=booking[:, column])
        unsampled = own * running
        load[:, column] = np.where(counts, rows["used"][:, column], unsampled)
        trend[:, column] = np.where(counts, smooth, unsampled)
        smooth[~(counts & dated)] = np.nan
    parts.shared_cpu[:] = booking[:, CPU] * ~rows["pinned"]
    load[:, MEASURED_CPU], trend[:, MEASURED_CPU] = load[:, CPU] * sampled[CPU], trend[:, CPU] * sampled[CPU]
    order = ledger.workloads.order()
    workloads = Workloads(
        names=order.names,
        index=order.index,
        records=records,
        size=size,
        parts=parts.table,
        booking=booking,
        load=load,
        trend=trend,
        smooth=rows["smooth"],
        history=rows["history"],
        observed=np.where(np.isnan(rows["smooth"][:, CPU]), np.nan, rows["observed"]),
        doubt=np.zeros(len(size)),
        whole=((size[:, CPU] == 0) & ~sampled[CPU] & running & rows["sized"]).astype(float),
        node=positions[rows["node"]],
        target=positions[rows["target"]],
        moved_time=rows["move_end"],
        cooldown_start=rows["cooldown_start"],
        origin=np.where(rows["balanced"], positions[rows["left"]], NOWHERE),
        priority=rows["priority"],
        needs_approval=rows["needs_approval"],
        pending=rows["pending"],
        moving=rows["target"] != NOWHERE,
        starting=starting,
        running=running,
        sampled=sampled[CPU] | sampled[MEMORY],
        ordinary=rows["ordinary"],
        allocating=rows["allocating"],
        unmet=rows["unmet"],
    )
    return workloads, rows
