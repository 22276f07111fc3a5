"""What makes a pool's advice worse than it could be, and the setting that helps."""

import json
import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from trimtab.api.base import API_VERSION
from trimtab.api.policy import POLICY_NAME, SchedulingPolicy
from trimtab.model.arrays import MEMORY, TOLERANCE, sum_by_node
from trimtab.model.pool import Pool
from trimtab.model.snapshot import Nodes, Snapshot
from trimtab.wording import listed

OVERCOMMITTED = "Overcommitted"
_STEP_PERCENT, _MOST_PERCENT = 5, 100_000


class PoolWarning(NamedTuple):
    reason: str
    message: str
    command: str | None = None  # one that makes the setting, for a pool in a cluster

    def __str__(self) -> str:
        return f"{self.message} Run: {self.command}" if self.command else self.message


class Overcommit(NamedTuple):
    node: str  # the fullest
    percent: int
    overall_percent: float  # of all nodes together, also those that take no workload now

    @property
    def limit(self) -> int:
        """The memoryPercent that allows it."""
        return min(max(100, _STEP_PERCENT * math.ceil(self.percent / _STEP_PERCENT)), _MOST_PERCENT)


def highest_overcommit(snapshot: Snapshot) -> Overcommit:
    """Moves under way count only on their targets."""
    nodes, workloads = snapshot.nodes, snapshot.workloads
    booked = sum_by_node(workloads.destination, workloads.booking, len(nodes))[:, MEMORY]
    shares = np.append(nodes.scored * booked / np.maximum(nodes.allocatable[:, MEMORY], 1), 0)
    overall = 100 * booked.sum() / max(nodes.allocatable[:, MEMORY].sum(), 1)
    return Overcommit([*nodes.names, ""][shares.argmax()], math.ceil(100 * shares.max() - TOLERANCE), overall)


def overcommit_warning(pool: Pool, snapshot: Snapshot, stored: bool = True) -> PoolWarning | None:
    """A pool that is `stored` in a cluster, and not read from files, also gets the command."""
    found, allowed = highest_overcommit(snapshot), pool.policy.overcommit
    if found.percent <= allowed.memory_percent:
        return None
    finding = (
        f"Memory is overcommitted, up to {found.percent}% on {found.node}, but the limit is {allowed.memory_percent}%, "
        "and a node above it takes no workload."
    )
    # The limit for drains explains only what ends once all nodes are back.
    if found.overall_percent <= allowed.memory_percent and found.percent <= (allowed.drain_memory_percent or 0):
        advice = f"A drain may go that far. See `trimtab why node/{found.node}` for the moves that bring it back."
        return PoolWarning(OVERCOMMITTED, f"{finding} {advice}")
    message = f"{finding} To allow it, set overcommit.memoryPercent: {found.limit} in the SchedulingPolicy."
    return PoolWarning(OVERCOMMITTED, message, _command(pool, found.limit) if stored else None)


def _command(pool: Pool, limit: int) -> str:
    body: dict[str, object] = {"spec": {"overcommit": {"memoryPercent": limit}}}
    if pool.policy_resource is not None:
        patch = json.dumps(body, separators=(",", ":"))
        return f"kubectl patch spol {POLICY_NAME} -n {pool.namespace} --type=merge -p '{patch}'"
    body = {"apiVersion": API_VERSION, "kind": SchedulingPolicy.kind, "metadata": {"name": POLICY_NAME}} | body
    return f"echo '{json.dumps(body, separators=(',', ':'))}' | kubectl create -n {pool.namespace} -f -"


def memory_warnings(nodes: Nodes, among: slice = slice(None)) -> list[PoolWarning]:
    """They have no figure, so that a node's condition does not change with each sample."""
    remedy = (
        "If it is cache, set overrides.nodes[].reclaimableMemory in the SchedulingPolicy. If the host itself needs it, "
        "set the node's reserved.memory."
    )
    findings = {
        "WorkloadsUnderreport": (
            nodes.hides_workload_memory,
            "more memory is in use than the workloads report. The difference counts as theirs, so a move needs free "
            "memory for the most that the workload may be using.",
        ),
        "UnexplainedMemory": (
            nodes.unexplained_memory,
            "more memory is in use than the workloads can hold. The difference stays on the node when they leave.",
        ),
    }
    return [
        PoolWarning(reason, f"On {listed(names)}, {finding} {remedy}")
        for reason, (found, finding) in findings.items()
        if (names := list(compress(nodes.names[among], found[among] & nodes.known[among])))
    ]


def pool_warnings(pool: Pool, snapshot: Snapshot, stored: bool) -> list[PoolWarning]:
    return [*filter(None, [overcommit_warning(pool, snapshot, stored)]), *memory_warnings(snapshot.nodes)]
