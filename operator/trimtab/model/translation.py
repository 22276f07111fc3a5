"""From resources to the model's records. Whatever is wrong in a resource is read cautiously."""

from collections.abc import Sequence

from trimtab.allocation.allocator import Owner
from trimtab.allocation.demand import Demand, demand_problems, needs_of
from trimtab.api.node import ComputeNode, NodeState
from trimtab.api.policy import PlacementPolicy
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.model.records import NEVER, NO_MOVE, NO_SAMPLE, FinishedMove, NodeRecord, Sample, WorkloadRecord, pair
from trimtab.model.samples import RawSample, absurd_problems, from_future, newest


def node_record(
    node: ComputeNode, state: NodeState, has_turn: bool, report: UsageReport | None, clashes: bool, now: float
) -> NodeRecord:
    """A node `has_turn` in a RollingMaintenance, and `clashes` if an older one has some of its addresses."""
    candidates, distrusted = [], False
    if report is not None:
        if report.is_unreadable("spec.usage", "spec.sampleTime") or (
            report.spec.usage and report.spec.usage.overstates_cache()
        ):
            distrusted = True
        elif report.spec.usage:
            candidates.append(RawSample(report.spec.usage, report.spec.sample_time))
    faults = [problem.field for problem in node.problems()]
    if any(field.startswith("spec.usage") for field in faults):
        distrusted = True
    elif node.spec.usage:
        candidates.append(RawSample(node.spec.usage, node.spec.usage.sample_time))
    sane = [raw for raw in candidates if not absurd_problems("", raw.usage, node)]
    distrusted = distrusted or len(sane) < len(candidates) or any(from_future(raw.time, now) for raw in candidates)
    reclaimable = node.override.values.get("reclaimable_memory") if node.override else None
    if reclaimable is not None:
        sane = [RawSample(raw.usage.replace(reclaimable_memory=0), raw.time) for raw in sane]
    sample = newest(sane, now)
    return NodeRecord(
        name=node.name,
        capacity=pair(node.spec.cpu_capacity, node.spec.capacity.memory),
        reserved=pair(node.spec.reserved_cores, node.spec.reserved_memory),
        sample=sample,
        reclaimable=reclaimable,
        # An undated sample cannot replace a bad one, which is probably newer. A dated one goes stale by itself.
        blind=distrusted and not sample.time > NEVER,
        valid=not clashes and all(field.startswith("spec.usage") for field in faults),
        state=state,
        closed_for_maintenance=has_turn or state != node.spec.state,
        availability=node.spec.availability,
        labels=node.metadata.labels,
        spec=node.spec,
    )


def workload_record(
    workload: ComputeWorkload,
    node: str | None,
    host: ComputeNode | None,
    reports: Sequence[UsageReport],
    policy: PlacementPolicy,
    addressed: bool,
    now: float,
) -> tuple[WorkloadRecord, Sample, bool]:
    """What the ledger takes. `node` is where it is, `host` is that node if it exists, and `reports` list it."""
    spec, last, created = workload.spec, workload.last_move, _time(workload.metadata.creation_timestamp)
    if node and (stored := workload.status.node_name) and stored != node:
        last = last.followed_by(stored, node, now)  # Its status is yet to show that move.
    alone, reports = len(reports) == 1 and spec.usage is None, [r for r in reports if is_usable(r, now)]
    reports.sort(key=lambda report: report.name != node)
    candidates = [RawSample(report.entries[workload.name], report.spec.sample_time) for report in reports]
    if spec.usage and not workload.is_unreadable("spec.usage"):
        candidates.append(RawSample(spec.usage, spec.usage.sample_time))
    candidates = [raw for raw in candidates if not absurd_problems("", raw.usage, host)]
    # A report of another node, or an older one, is about an earlier workload of this name.
    reported = any(r.name == node and (r.spec.sample_time is None or r.spec.sample_time >= created) for r in reports)
    declared = spec.node_name if spec.node_name == node else workload.status.observed_node_name
    starting = declared is None and last.time is None and not reported
    # An undated report that lists the workload surely counts it; other undated samples go by its spec.
    declared = next((report.name for report in reports if report.spec.sample_time is None), declared)
    move = NO_MOVE
    if last.time is not None:
        times = _time(last.start_time), last.time, _time(last.previous_time)
        move = FinishedMove(
            last.source,
            last.target,
            *times,
            last.start_time in last.balancing_times,
            last.reason not in ("Drain", "Return"),
        )
    reservation = last.hold if last.hold and last.hold.target != node else None
    # Addresses that it has stay its own, even if no node has a network any more.
    addressed = addressed or bool(workload.status.allocation and workload.status.allocation.addresses)
    allocations = tuple(
        # A record that does not say its size is for the size of the spec.
        record
        if record.resources
        else record.replace(resources=spec.resources, limits=spec.limits, needs=needs_of(spec, addressed))
        for record in (workload.status.allocation, reservation.allocation if reservation else None)
        if record is not None
    )
    wanted, size = Demand.asked_by(spec, addressed), pair(spec.resources.cpu, spec.resources.memory)
    granted = next((Demand.granted_by(record) for record in allocations if record.node_name == node), None)
    keys = tuple((key.volume, key.secret_name) for key in workload.status.volume_keys)
    versions = tuple(
        (v.name, v.image_version) for r in allocations[:1] for v in r.volumes if v.image_version is not None
    )
    # Its node has been given a network since it was allocated.
    unaddressed = bool(host and host.spec.network and allocations and allocations[0].addresses is None)
    problems = [*workload.problems(), *demand_problems("spec", spec, policy)]
    record = WorkloadRecord(
        name=workload.name,
        size=pair(granted.cpu, granted.memory) if granted else size,
        wanted=wanted,
        wanted_size=size,
        demand=granted or wanted,
        allocations=allocations,
        unmet=node is not None and (granted != wanted or unaddressed),
        pinned_cpus=spec.pinned_cpus if spec.node_name == node else (),
        node_choice=spec.nodes,
        owner=Owner(workload.name, workload.metadata.uid, keys, versions),
        node=node,
        declared_node=declared or (node if reported and last.time is None else None),
        target=reservation.target if reservation else None,
        moving_since=reservation.time if reservation else NEVER,
        last_move=move,
        starting=starting,
        running=spec.state == "Running",
        sized=granted is not None or not workload.is_unreadable("spec.resources"),
        valid=all(problem.field.startswith("spec.usage") for problem in problems),
        mobility=workload.mobility,
        mobility_note=spec.mobility_note,
        locked_by=spec.locked_by,
        rebalance=spec.rebalance,
        priority=spec.priority or 0,
        needs_approval=spec.approval == "Required",
        node_selector=spec.node_selector,
        failures=last.failures,
        cancel_time=_time(last.cancel_time),
        creation_time=created,
    )
    return record, newest(candidates, now) if candidates else NO_SAMPLE, alone and reported


def is_usable(report: UsageReport, now: float) -> bool:
    return not report.is_unreadable("spec.sampleTime") and not from_future(report.spec.sample_time, now)


def _time(time: float | None) -> float:
    return NEVER if time is None else time
