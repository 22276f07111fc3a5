"""Moves, blockers and loads as data and as tables, for every command that shows a plan."""

from collections.abc import Sequence
from dataclasses import asdict

from trimtab.api.base import Json
from trimtab.model.pool import Pool
from trimtab.planning.results import Blocked, Move
from trimtab.views.lookup import Labeller
from trimtab.views.node_loads import Load, NodeChange
from trimtab.wording import load_percent

Table = tuple[Sequence[str], Sequence[Sequence[object]]]  # its headers and its rows

_MOST_NODES = 20  # A larger pool lists only the nodes that change.


def move_json(move: Move) -> Json:
    return (
        {"workload": move.workload, "source": move.source, "target": move.target, "reason": move.reason}
        | ({"rule": move.rule} if move.rule else {})
        | ({"after": list(move.after)} if move.after else {})
        | ({"delay": asdict(move.delay)} if move.delay else {})
        | ({"needsApproval": True} if move.needs_approval else {})
    )


def move_notes(move: Move, pool: Pool) -> list[str]:
    """What a person should know before agreeing to it."""
    mobility = pool.workloads[move.workload].mobility
    notes = {
        "needs approval": move.needs_approval,
        "restarts": "Restart" in mobility,
        "copies its disks": "DiskCopy" in mobility,
    }
    return [words for words, applies in notes.items() if applies]


def blocked_json(blocked: Blocked) -> Json:
    return {key: value for key, value in asdict(blocked).items() if value is not None}


def loads_table(nodes: Sequence[NodeChange], pool: Pool, arrow: str = "->") -> Table:
    overload = pool.policy.rebalancing.overload_percent / 100
    return ("NODE", "STATE", "CPU", "MEMORY", "WORKLOADS"), _node_rows(nodes, overload, arrow)


def blocked_table(blocked: Sequence[Blocked], label: Labeller) -> Table:
    return ("BLOCKED", "REASON", "MESSAGE"), [(label(b.workload), b.reason, b.message) for b in blocked]


def _node_rows(nodes: Sequence[NodeChange], overload: float, arrow: str) -> list[Sequence[str]]:
    def cells(load: Load | None) -> list[str]:
        shares = (load.cpu, load.memory) if load else (None, None)
        return [
            *("-" if s is None else load_percent(s, overload) for s in shares),
            str(load.workloads) if load else "-",
        ]

    rows: list[Sequence[str]] = []
    for node in nodes:
        before, after = cells(node.before), cells(node.after)
        if len(nodes) <= _MOST_NODES or before != after or node.state != "Active":
            changes = (old if old == new else f"{old} {arrow} {new}" for old, new in zip(before, after, strict=True))
            rows.append((node.name, node.state, *changes))
    unchanged = len(nodes) - len(rows)
    return [*rows, (f"({unchanged} unchanged)", "", "", "", "")] if unchanged and rows else rows
