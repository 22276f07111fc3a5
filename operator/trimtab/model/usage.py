"""The usage model as a library: the ledger and the scoring that the operator runs on, behind a small API."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from numbers import Real

import numpy as np

from trimtab.api.policy import Basis, UsagePolicy
from trimtab.model import moves, topsis
from trimtab.model.arrays import NANOCORES, Floats, Ints, Mask, rank
from trimtab.model.ledger import Ledger
from trimtab.model.readings import take_snapshot
from trimtab.model.records import NodeRecord, Sample, WorkloadRecord, pair
from trimtab.model.snapshot import Snapshot


class UsageError(ValueError):
    """A request that the model refuses. `reason` says why in a stable word, such as `unknown-resource`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Stats:
    """Use and size, in cores and bytes. A use of None is unknown. A workload's `max_cpu` of 0 means no limit."""

    cpu: float | None = None
    max_cpu: float = 0
    memory: float | None = None
    max_memory: float = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            optional = value is None and field.default is None
            if not optional and not (isinstance(value, Real) and math.isfinite(value) and float(value) >= 0):
                raise UsageError("invalid-stats", f"Stats.{field.name} must be a number of at least 0, not {value!r}")


@dataclass(frozen=True)
class Candidate:
    """Workloads that would move together, reported under their leader, and the nodes that they may go to."""

    leader: str
    workloads: Sequence[str]
    nodes: Sequence[str]


@dataclass(frozen=True)
class ScoredMigration:
    workload: str
    source: str
    target: str
    imbalance: float  # of the pool, after this one move


class UsageModel:
    """Nodes and workloads, and what starting or moving a workload would do to them.

    It scores, and does not check fit. Nodes without capacity are left out of every result.
    """

    def __init__(self, basis: Basis = "Dynamic") -> None:
        if basis not in ("Dynamic", "Static"):
            raise UsageError("invalid-basis", f"basis must be 'Dynamic' or 'Static', not {basis!r}")
        self._ledger = Ledger()
        self._ledger.usage = UsagePolicy(basis=basis)
        self._cached: Snapshot | None = None

    def __contains__(self, name: object) -> bool:
        """Whether a node of this name exists."""
        return name in self._ledger.nodes

    def nodes(self) -> list[str]:
        """The names of the nodes, sorted."""
        return list(self._ledger.nodes.order().names)

    def add_node(self, name: str, stats: Stats) -> None:
        """Under the Dynamic basis, `stats` is the node's own sample, and includes its running workloads."""
        if name in self._ledger.nodes:
            raise UsageError("duplicate-node", f"node {name!r} already exists")
        self._ledger.put_node(NodeRecord(name, _size(stats), sample=Sample(pair(stats.cpu, stats.memory))))
        self._cached = None

    def remove_node(self, name: str) -> None:
        """Remove a node together with the workloads on it. Those on their way to it stay where they are."""
        for workload in self._ledger.workloads_touching(name):
            if workload.node == name:
                self._ledger.remove_workload(workload.name)
            else:
                self._ledger.put_workload(replace(workload, target=None), self._ledger.sample_of(workload.name))
        self._ledger.remove_node(name)
        self._cached = None

    def add_workload(
        self, name: str, stats: Stats, node: str, target: str | None = None, starting: bool = False
    ) -> None:
        """Add a workload on `node`. With a `target` it is moving there. If `starting`, no sample shows it yet."""
        if name in self._ledger.workloads:
            raise UsageError("duplicate-resource", f"workload {name!r} already exists")
        self._require_nodes([node] if target is None else [node, target], f"workload {name!r}")
        if target == node:
            raise UsageError("invalid-target", f"workload {name!r} cannot be moving to its own node {node!r}")
        record = WorkloadRecord(name, _size(stats), node=node, declared_node=node, target=target, starting=starting)
        self._ledger.put_workload(record, Sample(pair(stats.cpu, stats.memory)))
        self._cached = None

    def remove_workload(self, name: str) -> None:
        self._ledger.remove_workload(name)
        self._cached = None

    def node_stats(self, name: str) -> Stats:
        """A node's size, and the use that counts when a workload is placed."""
        self._require_nodes([name], "node_stats")
        nodes = self._snapshot().nodes
        (cpu, memory, _), size = nodes.cautious[nodes.index[name]].tolist(), nodes.records[nodes.index[name]].capacity

        return Stats(cpu / NANOCORES, size[0] / NANOCORES, int(memory), int(size[1]))

    def score_nodes(self, stats: Stats) -> list[tuple[str, float]]:
        """Score each node, from 0 to 1, for starting a workload of this size. Best first, and ties by name."""
        nodes = self._snapshot().nodes
        chosen = np.flatnonzero(nodes.valid)
        scores = topsis.score_start(nodes.cautious[chosen], nodes.capacity[chosen], np.array(_size(stats), float))
        return [(nodes.names[chosen[i]], float(scores[i])) for i in rank(-scores)]

    def imbalance(self) -> float:
        """Proxmox's imbalance: 0 when all nodes carry the same, and 1 when one carries everything."""
        load, capacity = self._balanced_load()
        return moves.imbalance(load / capacity)

    def score_migrations(
        self, candidates: Iterable[Candidate] | None = None, limit: int = 5, method: moves.Method = "Exhaustive"
    ) -> list[ScoredMigration]:
        """The best single moves, best first. They are alternatives, not a sequence.

        Without candidates, each workload that is neither starting nor moving is tried on every other node.
        """
        if method not in ("Exhaustive", "Topsis"):
            raise UsageError("invalid-method", f"method must be 'Exhaustive' or 'Topsis', not {method!r}")
        if limit < 0:
            raise UsageError("invalid-limit", f"limit must be at least 0, not {limit}")
        snapshot = self._snapshot()
        nodes, workloads = snapshot.nodes, snapshot.workloads
        names = list(compress(nodes.names, nodes.valid.tolist()))
        column = np.cumsum(nodes.valid) - 1  # of a node, among those with capacity
        tie_order = None
        if candidates is None:
            leaders = np.flatnonzero(~workloads.starting & ~workloads.moving & nodes.valid[workloads.node])
            bundles = moves.Bundles(
                column[workloads.node[leaders]],
                workloads.load.T[:2].take(leaders, axis=1).T,
                workloads.whole[leaders],
                lambda rows: np.ones((len(rows), len(names)), bool),
            )
        else:
            given = [c for c in candidates if nodes.valid[self._check(c, snapshot)]]
            if method == "Exhaustive":
                given.sort(key=lambda candidate: candidate.leader)
            leaders = np.array([workloads.index[c.leader] for c in given], np.intp)
            members = [[workloads.index[name] for name in set(c.workloads)] for c in given]
            columns = {name: i for i, name in enumerate(names)}
            targets = [[columns[name] for name in c.nodes if name in columns] for c in given]

            def allowed(rows: Ints) -> Mask:
                mask = np.zeros((len(rows), len(names)), bool)
                for allowed, row in zip(mask, rows.tolist(), strict=True):
                    allowed[targets[row]] = True
                return mask

            def tie_order(bundle: int, target: int) -> tuple[int, int]:
                as_given = bundle, targets[bundle].index(target)
                return as_given if method == "Topsis" else (int(leaders[bundle]), target)

            load = np.array([workloads.load[group, :2].sum(axis=0) for group in members]).reshape(-1, 2)
            whole = np.array([workloads.whole[group].sum() for group in members])
            bundles = moves.Bundles(column[workloads.node[leaders]], load, whole, allowed)
        return [
            ScoredMigration(
                workloads.names[leaders[move.bundle]],
                names[bundles.source[move.bundle]],
                names[move.target],
                move.imbalance,
            )
            for move in moves.MoveScorer(*self._balanced_load(), bundles).best(method, limit, tie_order)
        ]

    def _snapshot(self) -> Snapshot:
        if self._cached is None:
            self._cached = take_snapshot(self._ledger, now=0, as_reported=True)  # Nothing here is dated.
        return self._cached

    def _balanced_load(self) -> tuple[Floats, Floats]:
        """What Proxmox balances: all that is booked if Static, and what is seen running if Dynamic."""
        nodes, workloads = self._snapshot().nodes, self._snapshot().workloads
        load = nodes.cautious[:, :2]
        if self._ledger.usage.basis == "Dynamic":
            load = moves.without(nodes.expected, nodes.capacity, workloads, workloads.starting, workloads.destination)
        return load[nodes.valid], nodes.capacity[nodes.valid]

    def _require_nodes(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name not in self._ledger.nodes:
                raise UsageError("unknown-node", f"{user}: unknown node {name!r}")

    def _check(self, candidate: Candidate, snapshot: Snapshot) -> int:
        """Refuse a candidate that makes no sense, or return its node."""
        workloads, label = snapshot.workloads, f"candidate {candidate.leader!r}"

        def node_of(name: str) -> int:
            if name not in workloads.index:
                raise UsageError("unknown-resource", f"{label}: unknown workload {name!r}")
            if workloads.moving[workloads.index[name]]:
                raise UsageError("moving-resource", f"{label}: workload {name!r} is already moving")
            return int(workloads.node[workloads.index[name]])

        source = node_of(candidate.leader)
        if candidate.leader not in candidate.workloads:
            raise UsageError("leader-not-in-bundle", f"{label}: the leader is not among its workloads")
        for name in candidate.workloads:
            if node_of(name) != source:
                raise UsageError("split-bundle", f"{label}: workload {name!r} is on another node than the leader")
        self._require_nodes(candidate.nodes, label)
        return source


def _size(stats: Stats) -> tuple[float, float]:
    return pair(stats.max_cpu, stats.max_memory)
