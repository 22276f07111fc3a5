"""Each node as a candidate for one workload: its score and what is behind it, or why it is rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model import topsis
from trimtab.model.arrays import CPU, Floats, Ints, Mask
from trimtab.planning.constraints import ranks
from trimtab.planning.constraints.base import Reasons
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.constraints.preferences import node_penalties
from trimtab.planning.placement.pack_cost import PackCost
from trimtab.planning.placement.placer import Placer
from trimtab.planning.state.measures import empty_nodes
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.wording import amount, listed

TOPSIS_WEIGHTS = dict(
    zip(("typicalCpu", "peakCpu", "typicalMemory", "peakMemory"), topsis.WEIGHTS.tolist(), strict=True)
)
_FREE = {Reason.MEMORY_IN_USE: "unused", Reason.OVERLOAD: "left below it"}


@dataclass(frozen=True)
class Candidate:
    node: str
    reason: Reason
    detail: str = ""  # the rules behind a rejection, or the amounts
    score: float | None = None
    criteria: dict[str, float] = field(default_factory=dict)  # Lower is better for each.
    load: tuple[float, float] = (0, 0)  # the node's CPU and memory with the workload at its size, as shares
    lack: float = 0  # the share of the need that is not free, and 1 more if the node is too small

    @property
    def message(self) -> str:
        return self.reason.phrase + (f" ({self.detail})" if self.detail else "")


def for_start(state: State, workload: int) -> list[Candidate]:
    """As if the workload started now, with its own load taken off. Those that fit come first, in the placer's order."""
    with state.savepoint():
        state.take_off(workload)
        fit = fit_for(state, PLACEMENT)
        reasons = fit.reasons([workload])
        scores = Placer(state).score([workload], fit, reasons).scores
        criteria = _criteria(fit, workload, np.array([state.nodes.index[name] for name, _ in scores], np.intp))
        loads = (np.maximum(state.totals.cautious[:, :2], 0) + state.workloads.size[workload]) / state.nodes.capacity
        fitting = []
        for row, (name, score) in enumerate(scores):
            cpu, memory = loads[state.nodes.index[name]].tolist()
            own = {key: float(values[row]) for key, values in criteria.items()}
            fitting.append(Candidate(name, Reason.NONE, score=score, criteria=own, load=(cpu, memory)))
        return fitting + rejected(fit, [workload], reasons)


def rejected(fit: Fit, workloads: Sequence[int], reasons: Reasons) -> list[Candidate]:
    """The rejected nodes, the workloads' own aside. Those that came nearest are first."""
    needs, free, found, rank = fit.limits.needs(workloads)[0], fit.limits.free(), [], ranks()
    for node in np.flatnonzero((reasons != 0) & (reasons != Reason.SAME_NODE)).tolist():
        reason, detail, lack = Reason.of(reasons[node]), "", 0.0
        if reason in (Reason.RULE, Reason.PREFERENCE):
            alone = np.zeros_like(reasons)
            alone[node] = reason
            detail = listed(fit.rejections(workloads, alone).rules, 3)
        elif reason is not Reason.SETTLING and (short := (reason == fit.limits.reasons) & (needs > free[node])).any():
            column = int(short.argmax())
            need, left = (
                amount(value, fit.limits.all[column].resource == CPU) for value in (needs[column], free[node, column])
            )
            too_small = not fit.limits.adds_up[column]  # even if it were empty
            detail = f"needs {need}, has {left} {'in total' if too_small else _FREE.get(reason, 'unallocated')}"
            lack = too_small + float(1 - free[node, column] / needs[column])
        else:
            detail = fit.shortage(workloads, reason, np.array([node]))
        found.append(Candidate(fit.state.nodes.names[node], reason, detail, lack=lack))
    return sorted(found, key=lambda candidate: (-rank[candidate.reason], candidate.lack))


def _criteria(fit: Fit, workload: int, nodes: Ints) -> dict[str, Floats]:
    """The method's own, and then whatever goes before the score and differs among these nodes."""
    state, method = fit.state, fit.state.policy.placement.method
    if not len(nodes):
        return {}
    if method == "Pack":
        terms = PackCost(state).terms([workload], nodes)
        own = dict(zip(("offTarget", "spread", "penalties"), terms, strict=True))
    elif method == "MostIdle":
        shares = state.given_out(nodes) / np.maximum(state.nodes.allocatable[nodes], 1)
        own = dict(zip(("cpuGivenOut", "memoryGivenOut"), shares.T, strict=True))
    else:
        scored = np.flatnonzero(state.nodes.scored)
        load, capacity = np.maximum(state.totals.cautious[scored], 0), state.nodes.capacity[scored]
        costs = topsis.start_costs(load, capacity, state.workloads.size[workload])
        own = dict(zip(TOPSIS_WEIGHTS, costs[:, np.searchsorted(scored, nodes)] - 1, strict=True))
    first: dict[str, Floats | Ints | Mask] = {
        "preferredRules": fit.rules.preferred.cost_change(state, [workload]),
        "reluctance": node_penalties(state, [workload]),
    }
    if state.policy.consolidation.enabled:
        first["emptyNode"] = empty_nodes(state)
    counting = {name: values[nodes].astype(float) for name, values in first.items()}
    return own | {name: values for name, values in counting.items() if values.any()}
