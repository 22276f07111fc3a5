"""Scaling sets: which workloads to make and which to delete, and what a set's status says.

New replicas are made as pending workloads, and only when all of them fit. The placer then divides them by the set's
strategy. So a restart at any point finds either capacity to make the rest, or pending replicas to place.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from itertools import count, islice

import numpy as np

from trimtab.api.base import API_VERSION, Metadata, OwnerReference
from trimtab.api.names import generated_name
from trimtab.api.workload import ComputeWorkload, WorkloadSpec
from trimtab.api.workload_set import SET_LABEL, TEMPLATE_LABEL, ComputeWorkloadSet, SetNode, SetStatus
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.model.snapshot import ReplicaSet
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.placement.replicas import Replicas
from trimtab.planning.placement.strategies import RefusedError
from trimtab.planning.results import Blocked
from trimtab.reconcile.conditions import Fact, problem_facts, with_facts
from trimtab.reconcile.writes import Writes
from trimtab.wording import counted

_MOST_LISTED_NODES = 500
_LONGEST_PREFIX = 56  # so that it still fits a label value with the number
# A child with one of these would be pruned by the GitOps tool that owns its set.
_TRACKING_KEY = re.compile(
    r"app\.kubernetes\.io/instance|argocd\.argoproj\.io/.*|.*\.toolkit\.fluxcd\.io/.*|kubectl\.kubernetes\.io/last-applied.*"
)


def prefix_of(workload_set: ComputeWorkloadSet) -> str:
    """What its replicas' names begin with, and the value of their label."""
    name = workload_set.name
    return name if len(name) <= _LONGEST_PREFIX else generated_name(name[:40], name)


def replica_labels(workload_set: ComputeWorkloadSet) -> dict[str, str]:
    template = workload_set.spec.template
    template_hash = hashlib.sha256(template.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:10]
    return _inheritable(template.metadata.labels) | {SET_LABEL: prefix_of(workload_set), TEMPLATE_LABEL: template_hash}


def replica_spec(pool: Pool, workload_set: ComputeWorkloadSet) -> WorkloadSpec:
    """The template, with the override that a replica's labels would get."""
    metadata = Metadata(name="", labels=replica_labels(workload_set))
    replica = pool.overrides.applied_to(ComputeWorkload(metadata=metadata, spec=workload_set.spec.template.spec))
    assert isinstance(replica, ComputeWorkload)
    return replica.spec


def remove_orphans(pool: Pool, writes: Writes) -> None:
    """Delete the replicas of sets that were seen being deleted, without waiting for Kubernetes' collector.

    A deletion that went through finalizers, as `--cascade=orphan` does, is left to the collector.
    """
    for name, uid in list(pool.deleted_sets):
        orphans = [w for w in pool.replicas_named(name) if w.owner and w.owner.uid == uid]
        for workload in orphans:
            writes.delete(workload)
        if not orphans:
            pool.deleted_sets.discard((name, uid))


def scale(pool: Pool, fit: Fit, group: ReplicaSet, model: int, writes: Writes) -> Blocked | None:
    """Bring one set to its size, and write its status. Return why it cannot grow, if it cannot."""
    state, workload_set = fit.state, pool.sets[group.name]
    members = {index: pool.workloads[state.workloads.names[index]] for index in group.members.tolist()}
    if any(member.key in pool.unconfirmed for member in members.values()) or workload_set.metadata.deletion_timestamp:
        return None
    replicas, pending = Replicas(fit, group, model), [i for i in members if state.workloads.pending[i]]
    unplaced, blocked, wanted = [index for index in pending if state.at[index] < 0], None, 0
    spec, at = workload_set.spec, state.at[group.members]
    # While replicas of Each or Fill move, their counts on the nodes say nothing about what is wanted.
    moving = replicas.per_node and spec.replicas > 0 and bool((state.also_at[group.members] >= 0).any())
    draining = replicas.per_node and spec.node_limit > 0 and bool(state.nodes.draining[at[at >= 0]].any())
    try:
        wanted = 0 if (moving or draining) and not pending else sum(replicas.growth().values())
    except RefusedError as error:
        cause = None if replicas.per_node else replicas.capacity.mostly_limited_by
        message = f"{group.name} cannot grow: {error}." + (f" Limited by: {cause}." if cause else "")
        blocked = Blocked(group.name, "InsufficientCapacity", message)

    # Pending replicas that the placer has passed over are no longer wanted, or no longer fit.
    to_delete = unplaced if not wanted else []
    if not pending and not moving:
        # A replica on a node that is not among the chosen goes only once the chosen ones have all of theirs.
        to_delete = _surplus(workload_set, replicas, members, fit, whole_nodes=not (blocked or wanted or draining))
    for index in to_delete:
        writes.delete(members[index])
    for workload in islice(_new_replicas(pool, workload_set), 0 if to_delete else max(wanted - len(unplaced), 0)):
        writes.create(workload)

    if blocked:
        ready = Fact("Ready", False, blocked.reason, blocked.message)
    elif unplaced and not to_delete and fit.reasons(unplaced[:1]).all():
        stuck = fit.rejections(unplaced[:1])
        ready = Fact("Ready", False, stuck.reason, f"{members[unplaced[0]].name} is not placed: {stuck}.")
    elif replicas.astray and not to_delete:
        ready = Fact(
            "Ready",
            False,
            "UnknownNode",
            f"{counted(replicas.astray, 'replica is', 'replicas are')} on a node that does not exist.",
        )
    elif wanted or to_delete or pending:
        ready = Fact("Ready", False, "Scaling", "Replicas are being made, placed or deleted.")
    else:
        ready = Fact("Ready", True, "Scaled", f"{counted(len(members), 'replica is', 'replicas are')} placed.")
    status = _with_counts(workload_set, replicas, members, fit, placed=len(members) - len(pending))
    writes.set_status(workload_set, with_facts(status, workload_set, [ready], state.now))
    return blocked


def flag_invalid(pool: Pool, writes: Writes, now: float) -> None:
    """An invalid set keeps the replicas that it has."""
    for workload_set in pool.sets.values():
        if problems := problems_of(pool, workload_set, now):
            writes.set_status(workload_set, with_facts(workload_set.status, workload_set, problem_facts(problems), now))


def _surplus(
    workload_set: ComputeWorkloadSet,
    replicas: Replicas,
    members: Mapping[int, ComputeWorkload],
    fit: Fit,
    whole_nodes: bool,
) -> list[int]:
    """First those whose node is gone. Then, on each node: older templates, late arrivals, and the highest numbers."""
    state, excess, spec = fit.state, replicas.surplus(whole_nodes), workload_set.spec
    current = replica_labels(workload_set)[TEMPLATE_LABEL]

    def deletion_order(index: int) -> tuple[bool, float, int, str]:
        member = members[index]
        arrival = (member.last_move.time or 0) if replicas.per_node else 0
        return member.metadata.labels.get(TEMPLATE_LABEL) != current, arrival, len(member.name), member.name

    astray = [index for index in members if state.at[index] < 0]
    too_many = len(astray) * (not spec.replicas) if replicas.per_node else len(members) - spec.replicas
    to_delete = astray[::-1][: max(too_many, 0)]
    for index in sorted(members.keys() - astray, key=deletion_order, reverse=True):
        if excess.get(node := state.nodes.names[state.at[index]]):
            excess[node] -= 1
            to_delete.append(index)
    return to_delete


def _new_replicas(pool: Pool, workload_set: ComputeWorkloadSet) -> Iterator[ComputeWorkload]:
    """Under the lowest free numbers, so that a repeated create finds its own earlier try."""
    spec, prefix = workload_set.spec, prefix_of(workload_set)
    owner = OwnerReference(
        api_version=API_VERSION,
        kind=workload_set.kind,
        name=workload_set.name,
        uid=workload_set.metadata.uid,
        controller=True,
    )
    metadata = Metadata(
        name="",
        namespace=pool.namespace,
        owner_references=(owner,),
        labels=replica_labels(workload_set),
        annotations=_inheritable(spec.template.metadata.annotations),
    )
    # Balancing would undo a strategy that is about counts on nodes, or about filling them.
    spreads = spec.strategy == "Global" or (spec.strategy == "Auto" and not spec.node_limit)
    own_spec = spec.template.spec if spreads else spec.template.spec.replace(rebalance=False)
    for name in (f"{prefix}-{number}" for number in count()):
        if name not in pool.workloads and (ComputeWorkload.kind, name) not in pool.unconfirmed:
            yield ComputeWorkload(metadata=metadata.replace(name=name), spec=own_spec)


def _inheritable(pairs: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in pairs.items() if not _TRACKING_KEY.fullmatch(key)}


def _with_counts(
    workload_set: ComputeWorkloadSet, replicas: Replicas, members: Mapping[int, ComputeWorkload], fit: Fit, placed: int
) -> SetStatus:
    capacity, names = replicas.capacity, fit.state.nodes.names
    template = replica_labels(workload_set)[TEMPLATE_LABEL]
    listed = np.sort(np.lexsort((-capacity.copies, -replicas.counts))[:_MOST_LISTED_NODES]).tolist()
    return workload_set.status.replace(
        replicas=len(members),
        placed_replicas=placed,
        updated_replicas=sum(member.metadata.labels.get(TEMPLATE_LABEL) == template for member in members.values()),
        selector=f"{SET_LABEL}={prefix_of(workload_set)}",
        capacity=capacity.total,
        limited_by=capacity.mostly_limited_by,
        nodes=tuple(
            SetNode(
                name=names[n],
                replicas=int(replicas.counts[n]),
                capacity=capacity.of(n),
                limited_by=capacity.limited_by[n],
            )
            for n in listed
        ),
    )
