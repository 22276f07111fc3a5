"""Plans as tables, JSON and YAML."""

from collections.abc import Mapping

import click

from trimtab.api.base import Json
from trimtab.cli.terminal import plain, print_data, print_table
from trimtab.planning.results import Plan
from trimtab.planning.wording import percent


def print_plans(plans: Mapping[str, Plan], output: str) -> None:
    if output == "table":
        for number, (namespace, plan) in enumerate(plans.items()):
            click.echo("\n" * bool(number), nl=False)
            _print_tables(namespace, plan)
        return
    print_data({"pools": [_as_json(namespace, plan) for namespace, plan in plans.items()]}, output)


def _as_json(namespace: str, plan: Plan) -> Json:
    return {
        "namespace": namespace,
        "imbalance": {"before": plan.imbalance_before, "after": plan.imbalance_after},
        "message": plan.message,
        "placements": [
            {
                "workload": placement.workload,
                "node": placement.node,
                "scores": [{"node": node, "score": score} for node, score in placement.scores],
                "allocation": placement.allocation.to_json() if placement.allocation else {},
            }
            for placement in plan.placements
        ],
        "migrations": [
            {"workload": move.workload, "source": move.source, "target": move.target, "reason": move.reason}
            | ({"rule": move.rule} if move.rule else {})
            | ({"after": list(move.after)} if move.after else {})
            for move in plan.moves
        ],
        "survivesNodeLoss": not plan.without_headroom,
        "nodesWithoutHeadroom": list(plan.without_headroom),
        "freeToSwitchOff": list(plan.free_nodes),
        "blocked": [{"workload": b.workload, "reason": b.reason, "message": b.message} for b in plan.blocked],
    }


def _print_tables(namespace: str, plan: Plan) -> None:
    change = f", {percent(plan.imbalance_after)}% after these moves" if plan.moves else ""
    click.secho(f"Pool {namespace}: imbalance {percent(plan.imbalance_before)}%{change}", bold=True)
    click.echo(plain(plan.message))
    placements = [
        (p.workload, p.node, ", ".join(f"{node} {score:.4f}" for node, score in p.scores[:5])) for p in plan.placements
    ]
    moves = [
        (
            m.workload,
            m.source,
            m.target,
            f"{m.reason} {m.rule or ''}",
            f"{m.expected.imbalance_after_percent}%",
            ", ".join(m.after),
        )
        for m in plan.moves
    ]
    for headers, rows in (
        (("PLACE", "ON", "SCORES"), placements),
        (("MOVE", "FROM", "TO", "REASON", "IMBALANCE", "AFTER" * any(move.after for move in plan.moves)), moves),
        (("BLOCKED", "REASON", "MESSAGE"), [(b.workload, b.reason, b.message) for b in plan.blocked]),
    ):
        if rows:
            click.echo()
            print_table(headers, rows)
