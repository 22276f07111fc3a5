"""Each node's load before and after a plan."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from trimtab.api.node import ComputeNode
from trimtab.api.policy import PolicySpec
from trimtab.model.arrays import count_by_node
from trimtab.model.pool import Pool
from trimtab.model.snapshot import Snapshot
from trimtab.planning.results import Move, Plan, Scoring
from trimtab.planning.state.purpose import MANUAL, Step
from trimtab.planning.state.state import State
from trimtab.views.offline import reconcile_offline


@dataclass(frozen=True)
class Load:
    cpu: float | None  # smoothed, as a fraction of capacity; None while it is unknown
    memory: float | None
    workloads: int


@dataclass(frozen=True)
class NodeChange:
    name: str
    state: str
    before: Load | None  # None for a node that is new
    after: Load


@dataclass(frozen=True)
class Baseline:
    """A pool before it is changed, with moves under way counted as done."""

    snapshot: Snapshot
    policy: PolicySpec

    @classmethod
    def of(cls, pool: Pool, now: float) -> "Baseline":
        if pool.migrations or pool.reports:
            reconcile_offline(pool, now)
        return cls(pool.snapshot(now), pool.policy)

    def state(self, now: float) -> State:
        return State(self.snapshot, self.policy, now)

    def undrained(self) -> "Baseline":
        nodes = replace(self.snapshot.nodes, draining=np.zeros(len(self.snapshot.nodes), bool))
        return replace(self, snapshot=replace(self.snapshot, nodes=nodes))


def loads(pool: Pool, now: float) -> dict[str, Load]:
    return loads_in(Baseline.of(pool, now).state(now))


def node_changes(pool: Pool, plan: Plan, before: Mapping[str, Load], now: float) -> tuple[NodeChange, ...]:
    return changes_to(pool, carried_out(pool, plan.placements, plan.moves, now), before)


def changes_to(
    pool: Pool, state: State, before: Mapping[str, Load], lost: Collection[str] = ()
) -> tuple[NodeChange, ...]:
    return tuple(
        NodeChange(name, "Lost" if name in lost else _state(pool, pool.nodes[name]), before.get(name), after)
        for name, after in loads_in(state).items()
    )


def carried_out(pool: Pool, placements: Iterable[Scoring], moves: Iterable[Move], now: float) -> State:
    state = State(pool.snapshot(now), pool.policy, now)
    workloads, nodes = state.workloads.index, state.nodes.index
    for placement in placements:
        state.place(workloads[placement.workload], nodes[placement.node or ""], placement.allocation)
    for _, group in groupby(moves, key=lambda move: move.step):
        rows = [(workloads[move.workload], nodes[move.source], nodes[move.target]) for move in group]
        movers, sources, targets = zip(*rows, strict=True)
        state.apply(Step(movers, sources, targets, MANUAL))
    return state


def loads_in(state: State) -> dict[str, Load]:
    counts, shares = count_by_node(state.at, len(state.nodes)).tolist(), state.utilisation().tolist()
    return {
        name: Load(share[0], share[1], count) if known else Load(None, None, count)
        for name, share, count, known in zip(state.nodes.names, shares, counts, state.nodes.known, strict=True)
    }


def _state(pool: Pool, node: ComputeNode) -> str:
    state = pool.state_of(node.name) or node.spec.state
    return state if node.spec.availability == "Online" else node.spec.availability
