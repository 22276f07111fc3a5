"""A workload's scores and conditions."""

import hashlib
import json

from trimtab.allocation.demand import needs_of
from trimtab.api.workload import ComputeWorkload, NodeScore, PlacementStatus, Rejection, WorkloadStatus
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.planning.constraints.mobility import Mobility, describe_blocker
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.results import Blocked, Scoring
from trimtab.planning.state.state import State
from trimtab.reconcile.conditions import Fact, overridden, problem_facts, with_facts
from trimtab.reconcile.tracking import abandoned_reservation

MOST_SCORES = 5


def fingerprint(workload: ComputeWorkload) -> str:
    """Changes when a workload is placed, resized or moved, which is when its scores are written at once."""
    spec = workload.spec
    parts = [part and part.to_json() for part in (spec.resources, needs_of(spec, False), spec.nodes)]
    identity = [*parts, spec.state, spec.node_selector, workload.status.node_name]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]


def with_scores(workload: ComputeWorkload, scoring: Scoring, now: float) -> WorkloadStatus:
    placement = PlacementStatus(
        scores=tuple(NodeScore(node=node, score=f"{score:.4f}") for node, score in scoring.scores),
        rejected=tuple(Rejection(reason=reason, nodes=nodes) for reason, nodes in scoring.rejections.by_reason()),
        score_time=now,
        fingerprint=fingerprint(workload),
    )
    old = workload.status.placement
    # One that fits nowhere is scored on every pass. Finding the same again is no change.
    if workload.node_name is None and old and old.replace(score_time=placement.score_time) == placement:
        return workload.status
    return workload.status.replace(placement=placement)


def with_conditions(
    pool: Pool, state: State, workload: ComputeWorkload, blocked: Blocked | None, unallocated: Blocked | None
) -> WorkloadStatus:
    """`blocked` says why it gets no place or no move, and `unallocated` why not what it asks for on its node."""
    node, now = workload.node_name, state.now
    problems = problems_of(pool, workload, now)
    if node is not None and workload.status.node_name is None:
        scheduled = Fact("Scheduled", False, "UnknownNode", f"There is no ComputeNode {node}.")
    elif node is not None:
        scheduled = Fact("Scheduled", True, "Scheduled", f"It is on {node}.")
    elif blocked is not None:
        scheduled = Fact("Scheduled", False, "Unschedulable", blocked.message)
    else:
        scheduled = Fact(
            "Scheduled", False, "InvalidSpec", f"{workload.name} is not placed until its spec is corrected."
        )

    if problems:
        facts = problem_facts(problems)
    elif blocked is not None and node is None:
        facts = [Fact("Ready", False, blocked.reason, blocked.message)]
    elif node is not None and pool.nodes[node].spec.availability == "Offline":
        message = f"Stranded: {node} is offline. {workload.name} may still run there, so it is not restarted elsewhere."
        facts = [Fact("Ready", False, "NodeOffline", message)]
    elif unallocated is not None:
        facts = [Fact(type_, False, unallocated.reason, unallocated.message) for type_ in ("Ready", "Allocated")]
    else:
        facts = [scheduled._replace(type="Ready")]
    if node is not None:
        facts += _limitations(pool, state, workload, blocked)
    return with_facts(workload.status, workload, [scheduled, *facts, *overridden(workload)], now)


def _limitations(pool: Pool, state: State, workload: ComputeWorkload, blocked: Blocked | None) -> list[Fact]:
    """Conditions that are present only while they are False."""
    index, facts = state.workloads.index[workload.name], []
    blocker = Mobility(state, Evenness.purpose(pool.policy)).of_record(state.workloads.records[index])
    if reservation := abandoned_reservation(pool, workload):
        message = (
            f"{reservation.migration_name} was deleted while it may have been running,"
            f" so its reservation on {reservation.target} stays."
            " Set spec.nodeName to where the workload is now, or remove status.lastMove.hold if it has not moved."
        )
        facts.append(Fact("Movable", False, "MigrationDeleted", message))
    elif blocked is not None:
        facts.append(Fact("Movable", False, blocked.reason, blocked.message))
    elif blocker:
        facts.append(Fact("Movable", False, blocker.word, f"{workload.name} {describe_blocker(state, index, blocker)}"))
    workloads = state.workloads
    seen = workloads.running[index] and not workloads.starting[index]
    if pool.policy.usage.basis == "Dynamic" and seen and not workloads.sampled[index]:
        facts.append(
            Fact(
                "Measured",
                False,
                "NoSample",
                f"{workload.name} has no recent usage sample, so its full size counts as load.",
            )
        )
    return facts
