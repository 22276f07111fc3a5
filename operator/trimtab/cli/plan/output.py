"""Plans as tables, Markdown, JSON and YAML."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import starmap
from typing import Any

import click

from trimtab.api.base import Json
from trimtab.cli.common.plans import Table, blocked_json, blocked_table, loads_table, move_json
from trimtab.cli.common.printing import print_data, print_table
from trimtab.cli.plan import markdown
from trimtab.cli.plan.changes import change_tables, summary
from trimtab.model.pool import Pool
from trimtab.planning.results import Scoring
from trimtab.views.changes import Changes
from trimtab.views.lookup import labeller
from trimtab.views.what_if import WhatIf
from trimtab.wording import counted, listed, percent, plain

TABLE_SCORES = 5
_MOST_ROWS = 100  # One rule can block thousands, and one override can change as many.


def print_plans(
    results: Mapping[str, WhatIf],
    changes: Mapping[str, Changes],
    pools: Mapping[str, Pool],
    output: str,
    check: bool,
    problems: Sequence[str],
    with_flags: Callable[[Any, str], Any],
) -> None:
    """`changes` has the pools in which files are laid over the cluster.

    `with_flags` points the commands in messages at a pool. Markdown and data go without: they are read elsewhere.
    """
    if output == "table":
        for number, (namespace, result) in enumerate(results.items()):
            if change := changes.get(namespace):
                click.secho("\n" * bool(number) + f"Pool {namespace}: {summary(change)}", bold=True)
                for line in change.consequences:
                    click.secho(line, fg="yellow", bold=True)
                _print_tables(change_tables(change, labeller(pools[namespace]), "->"))
            click.secho("\n" * bool(number or change) + _heading(namespace, result), bold=True)
            balance = result.plan.balance
            causes = (f"- {each}" for each in balance.causes)
            for line in filter(None, (result.plan.figures, balance.summary, *causes, *result.plan.notes)):
                click.echo(plain(with_flags(line, namespace)))
            if result.lost_headroom:
                click.secho(result.lost_headroom.message, fg="yellow", bold=True)
            _print_tables(with_flags(_tables(result, pools[namespace], "->"), namespace))
    elif output == "markdown":
        blocks = [f"**{check_result(results)}**"] if check and not problems else []
        blocks += [markdown.table(["ERROR"], [[problem] for problem in problems])] if problems else []
        for namespace, result in results.items():
            if change := changes.get(namespace):
                blocks += [f"### Pool {namespace}: {summary(change)}", *map(markdown.bold, change.consequences)]
                blocks += starmap(markdown.table, change_tables(change, labeller(pools[namespace]), "→"))
            blocks += [f"### {_heading(namespace, result)}", markdown.text(result.plan.message)]
            blocks += [markdown.bold(result.lost_headroom.message)] if result.lost_headroom else []
            blocks += [markdown.table(headers, rows) for headers, rows in _tables(result, pools[namespace], "→")]
        click.echo("\n\n".join(blocks))
    else:
        more = {namespace: {"changes": _changes_json(change)} for namespace, change in changes.items()}
        print_data({"pools": [_as_json(name, each) | more.get(name, {}) for name, each in results.items()]}, output)


def _print_tables(tables: Iterable[Table]) -> None:
    for headers, rows in tables:
        click.echo()
        shown = rows[:_MOST_ROWS] if headers[0] in ("BLOCKED", "OBJECT") else rows
        print_table(headers, shown)
        if len(shown) < len(rows):
            click.echo(f"And {len(rows) - len(shown)} more. `-o json` lists all.")


def _changes_json(changes: Changes) -> Json:
    return {
        "settings": list(map(asdict, changes.settings)),
        "consequences": list(changes.consequences),
        "objects": list(map(asdict, changes.objects)),
        "migrations": {
            "new": list(map(move_json, changes.new_moves)),
            "gone": list(map(move_json, changes.gone_moves)),
            "same": changes.same_moves,
        },
    }


def check_result(results: Mapping[str, WhatIf]) -> str:
    blocked = sum(len(result.plan.blocked) for result in results.values())
    broken = sum(len(result.broken_rules) for result in results.values())
    faults = [f"{counted(blocked, 'workload')} would be blocked"] * bool(blocked)
    faults += [f"{counted(broken, 'required rule')} would stay broken"] * bool(broken)
    if faults:
        return f"Check failed: {', and '.join(faults)}."
    return "Check passed: no workload would be blocked, and no required rule would stay broken."


def _as_json(namespace: str, result: WhatIf) -> Json:
    plan = result.plan
    overcommitted = [{"node": node, "message": message} for node, message in plan.overcommitted.items()]
    lost = asdict(result.lost_headroom) if result.lost_headroom else None
    return {
        "namespace": namespace,
        "imbalance": {"before": plan.imbalance_before, "after": plan.imbalance_after},
        "message": plan.message,
        "placements": [
            {
                "workload": placement.workload,
                "node": placement.node,
                "scores": ({"node": node, "score": score} for node, score in placement.scores),
                "allocation": placement.allocation.to_json() if placement.allocation else {},
            }
            for placement in plan.placements
        ],
        "migrations": list(map(move_json, plan.moves)),
        "survivesNodeLoss": not plan.without_headroom,
        "nodesWithoutHeadroom": list(plan.without_headroom),
        "freeToSwitchOff": list(plan.free_nodes),
        "blocked": list(map(blocked_json, plan.blocked)),
        "brokenRules": [{"rule": rule, "message": message} for rule, message in result.broken_rules.items()],
        "restarts": [asdict(restart) for restart in result.restarts],
        "nodes": [asdict(node) for node in result.nodes],
    } | {key: value for key, value in {"overcommitted": overcommitted, "lostHeadroom": lost}.items() if value}


def _heading(namespace: str, result: WhatIf) -> str:
    """The figure is for the pool before the moves, but after whatever else the table of nodes shows."""
    plan = result.plan
    counted_in = listed(["restarts"] * bool(result.restarts) + ["placements"] * bool(plan.placements))
    change = f", {percent(plan.imbalance_after)}% after these moves" if plan.moves else ""
    return (
        f"Pool {namespace}: imbalance {percent(plan.imbalance_before)}%{counted_in and f' after {counted_in}'}{change}"
    )


def _scores(placement: Scoring) -> str:
    """Topsis scores are relative: they are all 0 if no node is better than another."""
    if any(score for _, score in placement.scores):
        return ", ".join(f"{node} {score:.4f}" for node, score in placement.scores)
    fitting = placement.rejections.nodes - sum(count for _, count in placement.rejections.counts)
    return "the only node that fits" if fitting == 1 else f"equal on {listed(node for node, _ in placement.scores)}"


def _tables(result: WhatIf, pool: Pool, arrow: str) -> list[Table]:
    plan, label = result.plan, labeller(pool)
    placements = [(label(p.workload), p.node, _scores(p)) for p in plan.placements]
    moves = [
        (
            label(m.workload),
            m.source,
            m.target,
            f"{m.reason} {m.rule or ''}".strip(),
            f"{m.expected.imbalance_after_percent}%",
            ", ".join((*["approval"] * m.needs_approval, *m.after)),
        )
        for m in plan.moves
    ]
    restarts = [
        (
            label(r.workload),
            r.source,
            r.target,
            ""
            if r.mobility in ("Live", "Restart")
            else f"mobility {r.mobility}: it may need local disks or devices of {r.source}",
        )
        for r in result.restarts
    ]
    tables: list[Table] = [
        (("RESTART", "FROM", "ON", "CAUTION"), restarts),
        (("PLACE", "ON", "SCORES"), placements),
        (("MOVE", "FROM", "TO", "REASON", "IMBALANCE", "WAITS FOR"), moves),
        loads_table(result.nodes, pool, arrow),
        blocked_table(plan.blocked, label),
        (("BROKEN RULE", "MESSAGE"), list(result.broken_rules.items())),
    ]
    return [
        (headers, rows) if any(row[-1] for row in rows) else (headers[:-1], [row[:-1] for row in rows])
        for headers, rows in tables
        if rows
    ]
