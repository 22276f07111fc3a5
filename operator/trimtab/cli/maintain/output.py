"""A tour before it begins, and the state of one that has, as text and as data."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from trimtab.api.base import Json
from trimtab.api.maintenance import Blocker, RollingMaintenance
from trimtab.cli.common.plans import Table, blocked_json, loads_table, move_json, move_notes
from trimtab.cli.common.printing import print_table
from trimtab.cli.common.terminal import warn
from trimtab.model.pool import Pool
from trimtab.planning.results import Blocked, Move, Tour
from trimtab.views.estimate import Estimate, estimate
from trimtab.views.lookup import Labeller, labeller
from trimtab.views.node_loads import Load, NodeChange, loads
from trimtab.views.requests import preview_tour
from trimtab.wording import amount, counted, duration, listed, percent, plain

_MOST_MOVES = 150  # A longer tour has only a line for each step.
_MOST_NAMES = 20


def show_tour(pool: Pool, maintenance: RollingMaintenance, now: float, data: Json) -> Tour:
    """The pool handed in is changed."""
    before, history = loads(pool, now), list(pool.migrations.values())
    tour = preview_tour(pool, maintenance, now)
    time, label, moves = estimate(tour, pool.policy, history), labeller(pool), tour.moves
    visited = [name for step in tour.steps for name in step.nodes]
    offline = [n for n in pool.maintenances.nodes_of(maintenance) if pool.nodes[n].spec.availability == "Offline"]
    left = [name for name in pool.maintenances.left_by(maintenance) if pool.node_of(pool.workloads[name]) in visited]
    nodes = [
        NodeChange(name, "Offline", before[name], Load(None, None, after[2]))
        if pool.nodes[name].spec.availability == "Offline"
        else NodeChange(name, pool.nodes[name].spec.state, before[name], Load(*after))
        for name, after in tour.loads_after.items()
    ]
    each = round(len(moves) / max(len(pool.workloads), 1), 2)
    data |= {
        "namespace": pool.namespace,
        "steps": [{"nodes": list(step.nodes), "migrations": list(map(move_json, step.moves))} for step in tour.steps],
        "moves": len(moves),
        "movesPerWorkload": each,
        "copiedMemoryBytes": _copied(moves),
        "estimate": {
            "seconds": round(time.seconds),
            "bytesPerSecond": round(time.bytes_per_second),
            "measuredMoves": time.measured_moves,
        },
        "highestLoad": asdict(tour.peak) if tour.peak else None,
        "imbalance": {"before": tour.imbalance_before, "after": tour.imbalance_after},
        "nodes": list(map(asdict, nodes)),
        "offlineNodes": offline,
        "left": left,
        "blocked": list(map(blocked_json, tour.blockers)),
        "notReturned": list(map(blocked_json, tour.not_returned)),
    }
    blockers = counted(len(tour.blockers), "blocker")
    click.secho(f"Maintenance of {counted(len(visited), 'node')}: {counted(len(moves), 'move')}, {blockers}", bold=True)
    for headers, rows in (_moves_table(tour, pool, label), _steps_table(tour), loads_table(nodes, pool)):
        if rows:
            click.echo()
            print_table(headers, rows)
    click.echo()
    print_table(("", ""), _figures(tour, each, time))
    if left:
        click.echo()
        click.echo(plain(f"Left on their nodes, for you to shut down: {listed(map(label, left), _MOST_NAMES)}."))
    print_blockers("cannot return", tour.not_returned, label)
    print_blockers("cannot move", tour.blockers, label)
    click.echo()
    if offline:
        warn(f"{listed(offline)}: Offline, and so skipped unless back before the maintenance ends.")
    return tour


def show_state(maintenance: RollingMaintenance, label: Labeller, data: Json) -> None:
    status, ready = maintenance.status, maintenance.status.condition("Ready")
    data |= state_json(maintenance)
    progress = f", with {status.progress} nodes done" * bool(status.progress)
    click.secho(plain(f"The RollingMaintenance {maintenance.name} is {status.phase or 'Pending'}{progress}"), bold=True)
    if ready:
        click.echo(plain(ready.message))
    if status.nodes:
        click.echo()
        print_table(("STEP", "NODE", "PHASE"), [(node.step or "-", node.name, node.phase) for node in status.nodes])
    print_blockers("cannot move", status.blockers, label)
    click.echo()


def state_json(maintenance: RollingMaintenance) -> Json:
    return {"maintenance": {"name": maintenance.name} | maintenance.status.to_json()}


def print_blockers(verb: str, blockers: Sequence[Blocked | Blocker], label: Labeller) -> None:
    """Those of one reason have much the same message, so the first stands for all."""
    by_reason = defaultdict[str, list[Blocked | Blocker]](list)
    for blocker in blockers:
        by_reason[blocker.reason].append(blocker)
    for reason, group in by_reason.items():
        names = list(dict.fromkeys(label(each.workload) for each in group))
        click.echo()
        click.secho(plain(f"{counted(len(names), 'workload')} {verb} ({reason}): "), bold=True, nl=False)
        click.echo(plain(listed(names, _MOST_NAMES)))
        click.echo(plain(f"  {'For example, ' * (len(group) > 1)}{group[0].message}"))


def remedies(blockers: Sequence[Blocked | Blocker]) -> str:
    names = list(dict.fromkeys(each.workload for each in blockers))
    flags = shlex.join(word for name in names[:3] for word in ("--leave", name)) + " ..." * (len(names) > 3)
    return f"Remove the cause, or leave a workload on its node and shut it down yourself: {flags}"


def _copied(moves: Sequence[Move]) -> int:
    return sum(move.expected.copied_memory for move in moves)


def _moves_table(tour: Tour, pool: Pool, label: Labeller) -> Table:
    rows, times = list[Sequence[object]](), Counter[str]()
    for number, step in enumerate(tour.steps if len(tour.moves) <= _MOST_MOVES else (), 1):
        for move in step.moves:
            workload = pool.workloads[move.workload]
            times[move.workload] += 1
            notes = {
                "returns": move.goal == "Return",
                "refills": move.goal == "Refill",
                "frees capacity": move.goal == "Drain"
                and any(move.workload in m.after for m in step.moves)
                and move.source not in step.nodes,
                "moves again": times[move.workload] > 1 and move.goal != "Return",
                f"locked by {workload.spec.locked_by}": workload.spec.locked_by,
            }
            note = ", ".join([*(words for words, applies in notes.items() if applies), *move_notes(move, pool)])
            rows.append((number, label(move.workload), move.source, move.target, note))
    return ("STEP", "MOVE", "FROM", "TO", "NOTE" * any(row[-1] for row in rows)), rows


def _steps_table(tour: Tour) -> Table:
    return ("STEP", "MOVES", "MEMORY", "THEN WORK ON"), [
        (number, len(step.moves), amount(_copied(step.moves), False), ", ".join(step.nodes) or "-")
        for number, step in enumerate(tour.steps, 1)
    ]


def _figures(tour: Tour, each: float, time: Estimate) -> Iterator[tuple[str, str]]:
    moves = tour.moves
    yield (
        "Moves",
        f"{len(moves)}, or {each:g} for each workload" + "; `-o json` lists them" * (len(moves) > _MOST_MOVES),
    )
    yield "Memory to copy", amount(_copied(moves), False)
    basis = f"as in this pool's last {time.measured_moves} moves" if time.measured_moves else "assumed"
    rate = f"{amount(time.bytes_per_second, False)}/s for each move ({basis})"
    yield "Time", f"about {duration(time.seconds)} at {rate}, without disk copies and the work itself"
    if peak := tour.peak:
        yield "Highest load", f"{percent(peak.load)}% {peak.resource.replace('cpu', 'CPU')} on {peak.node}"
    yield "Imbalance", f"{percent(tour.imbalance_before)}% now, {percent(tour.imbalance_after)}% at the end"
