"""All the answers for one pool."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np

from trimtab.api.base import Json
from trimtab.api.instants import format_instant
from trimtab.api.reasons import Reason
from trimtab.forecast.sizes import Finding
from trimtab.model.arrays import CPU, MEASURED, MEASURED_CPU, TO_CORES, Floats, Mask
from trimtab.model.names import display_name
from trimtab.model.pool import Pool
from trimtab.model.snapshot import Nodes
from trimtab.model.warnings import pool_warnings
from trimtab.planning.placement.placer import Placer
from trimtab.planning.search.headroom import nodes_without_headroom
from trimtab.planning.state.measures import overloaded
from trimtab.planning.state.state import State
from trimtab.simulation.baseline import baseline_of
from trimtab.simulation.outcome import Outcome
from trimtab.simulation.replay import pool_at, resources_of
from trimtab.views.dry_run import describe_planned
from trimtab.views.lookup import labeller
from trimtab.views.node_loads import Load
from trimtab.views.report import history as traced
from trimtab.views.report.history import RESOURCES, Forecast, History
from trimtab.views.report.retirement import retire
from trimtab.views.report.shortfalls import shortfalls
from trimtab.views.what_if import WhatIf, what_if


@dataclass(frozen=True)
class Report:
    data: Json
    history: History | None  # These two are for the pictures.
    forecasts: Mapping[str, Forecast]


def report(pool: Pool, now: float, history: History | None = None) -> Report:
    """It changes the pool that it is given."""
    result, overload = what_if(pool, now, most_scores=1), pool.policy.rebalancing.overload_percent
    state, lacking = _placed(pool, now), result.plan.without_headroom
    workloads = state.workloads
    forecasts = traced.forecasts(history, state.snapshot, overload, now) if history else {}
    data = {
        "namespace": pool.namespace,
        "time": format_instant(now),
        "overloadPercent": overload,
        "workloads": {
            "total": len(pool.workloads),
            "stopped": int((~workloads.running).sum()),
            "unmeasuredCpu": int((workloads.load[:, CPU] > workloads.load[:, MEASURED_CPU]).sum()),
        },
        "load": _shares(state, state.nodes.known),
        "nodes": _nodes(state, result, history),
        "headroom": {"survivesNodeLoss": not lacking, "nodesWithoutHeadroom": list(lacking)},
        "rebalancing": _rebalancing(pool, result, history),
        "warnings": [each.message for each in pool_warnings(pool, state.snapshot, stored=False)],
        "displayNames": {name: shown for name in workloads.names if (shown := display_name(pool.workloads[name]))},
        "retirement": _retirement(pool, now, history, forecasts),
        "trend": {resource: forecast.describe() for resource, forecast in forecasts.items()} or None,
        "sizes": history and _sizes(pool, now, history),  # Last, because it resizes the workloads.
    }
    return Report(data, history, forecasts)


def _placed(pool: Pool, now: float) -> State:
    """As the plan has it when it checks headroom."""
    state = State(pool.snapshot(now), pool.policy, now)
    Placer(state, most_scores=1).place_all()
    return state


def _pair(amounts: Floats) -> Json:
    return dict(zip(RESOURCES, amounts.tolist(), strict=True))


def _shares(state: State, nodes: Mask, measured: bool = False) -> Json | None:
    """The load of these nodes together."""
    load = state.totals.trend[nodes][:, MEASURED if measured else slice(2)].sum(axis=0)
    return _pair(load / state.nodes.capacity[nodes].sum(axis=0)) if nodes.any() else None


def _nodes(state: State, result: WhatIf, history: History | None) -> list[Json]:
    nodes, lacks = state.nodes, shortfalls(state, result.plan.without_headroom)
    peaks, over = history.node_peaks() if history else {}, overloaded(State(state.snapshot, state.policy, state.now))
    return [
        {
            "name": (name := change.name),
            "state": change.state if nodes.known[node] or nodes.offline[node] else _why_unknown(nodes, node).word,
            "capacity": _pair(nodes.capacity[node] / TO_CORES) if nodes.valid[node] else None,
            **asdict(change.before or Load(None, None, 0)),
            "overloaded": bool(over[node].any()),
            "peak": peaks.get(name),
            "afterPlan": asdict(change.after),
            "headroom": name not in lacks if nodes.scored[node] else None,
            "lacks": lacks.get(name, []),
        }
        for node, change in enumerate(result.nodes)
    ]


def _why_unknown(nodes: Nodes, node: int) -> Reason:
    return Reason.INVALID_SPEC if not nodes.valid[node] else Reason.STALE if nodes.stale[node] else Reason.UNSIZED


def _retirement(pool: Pool, now: float, history: History | None, forecasts: Mapping[str, Forecast]) -> Json:
    """A node must be spare now, at the trace's peaks, and for as far as the trend looks ahead."""
    state, label = _placed(pool, now), labeller(pool)
    expected = np.array([forecasts[each].trend.highest if forecasts else 0 for each in RESOURCES]) * TO_CORES
    before, found = state.at.copy(), retire(state, label, expected)
    nodes, kept, blocker = found.nodes, found.kept, found.blocker
    if history and nodes:
        resources, peak = resources_of(pool), history.peak(state.snapshot, now)
        state = _placed(pool_at(resources, peak, baseline_of([*resources, *pool.reports.values()])), now)
        found = retire(state, label, expected, nodes)
        if len(found.nodes) < len(nodes):  # The first search's causes took all its nodes for retired.
            kept = {name: f"at the peak, {cause}" for name, cause in found.kept.items()}
        nodes, blocker = found.nodes, found.blocker and f"at the peak, {found.blocker}"
    retired = np.isin(state.nodes.names, nodes)
    return {
        "nodes": nodes,
        "capacity": _pair(state.nodes.capacity[retired].sum(axis=0) / TO_CORES),
        "workloadsToMove": int(np.append(retired, False)[before].sum()),
        "loadAfter": _shares(state, state.nodes.known & ~retired, measured=True) if nodes else None,
        "kept": kept,
        "blocker": blocker,
    }


def _sizes(pool: Pool, now: float, history: History) -> Json:
    sizes = traced.sizes_of(history, pool)
    advice, counts = traced.advised(sizes), Counter(each.finding for each in sizes.advice)
    traced.resize(pool, advice)
    return {
        "findings": {str(finding): counts[finding] for finding in Finding},
        "workloads": [traced.describe_advice(each) for each in advice],
        "unknown": {each.workload: each.reason for each in sizes.advice if each.finding is Finding.UNKNOWN},
        "freed": asdict(sizes.freed),
        "nodesWithoutHeadroomAfter": nodes_without_headroom(_placed(pool, now)),
        "caveats": list(sizes.caveats),
    }


def _rebalancing(pool: Pool, result: WhatIf, history: History | None) -> Json:
    plan, replay = result.plan, None

    def figures(outcome: Outcome) -> Json:
        return {
            "moves": len(outcome.moves),
            "copiedBytes": outcome.copied,
            "overloadedNodeMinutes": round(
                outcome.overloaded_node_minutes(pool.policy.rebalancing.overload_percent), 2
            ),
            "meanImbalance": round(outcome.mean_imbalance(), 4),
        }

    if history and history.rebalanced:
        replay = {"nothing": figures(history.unmoved), "current": figures(history.rebalanced)}
    return {
        "mode": pool.policy.rebalancing.mode,
        "imbalance": {"before": plan.imbalance_before, "after": plan.imbalance_after},
        "summary": plan.balance.summary,
        "moves": [describe_planned(move) for move in plan.moves],
        "lostHeadroom": result.lost_headroom and asdict(result.lost_headroom),
        "replay": replay,
    }
