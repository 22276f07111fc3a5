"""A drain up to the change of its nodes: what it would do, the confirmation, and --undo."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from trimtab.api.base import GROUP, Json
from trimtab.api.node import ComputeNode
from trimtab.cli.common.acting import PAUSED_WARNING, can_ask, exit_with
from trimtab.cli.common.connection import Connection, pool_of
from trimtab.cli.common.printing import print_table
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.drain.watch import DrainWatch, print_blockers
from trimtab.cluster.clock import current_time
from trimtab.manifests.gitops import ownership_warning
from trimtab.planning.goals.schedule import BLACKOUT
from trimtab.reconcile.history import is_halted
from trimtab.views.lookup import NotFoundError, find, labeller
from trimtab.views.related import of_drain
from trimtab.views.requests import DrainPreview, preview_drain
from trimtab.views.what_if import state_override
from trimtab.wording import counted, listed

# On a node that was Cordoned, so that undoing its drain does not open it.
STATE_BEFORE = f"{GROUP}/state-before-drain"


class Drain:
    def __init__(self, connection: Connection, names: Sequence[str], data: Json) -> None:
        """`data` is filled with the outcome."""
        self._connection, self._data = connection, data
        self._stored = connection.read(connection.namespace)[connection.namespace]
        self._pool = pool = pool_of(connection.namespace, self._stored)
        try:
            self._names = list(dict.fromkeys(find([pool], name, [ComputeNode.kind]).name for name in names))
        except NotFoundError as error:
            raise Failure(error) from error
        self._nodes, self._label = [pool.nodes[name] for name in self._names], labeller(pool)

    def run(self, dry_run: bool, yes: bool, wait: bool, timeout: float) -> None:
        changing = [node for node in self._nodes if node.spec.state != "Draining"]
        self._fail_if_overridden(changing)
        mode, halted = self._pool.policy.rebalancing.mode, is_halted(self._pool)
        preview = preview_drain(self._pool, self._names, current_time())
        self._show(preview)
        self._warn_of_owners(changing)
        paused = mode == "Paused" and bool(preview.moves)
        if paused:
            warn(PAUSED_WARNING)
        elif halted and preview.moves:
            warn("The pool is halted, because its last moves failed. A drain approves its own moves all the same.")
        for delay in dict.fromkeys(move.delay for move in preview.moves if move.delay and not paused):
            warn(delay.sentence + " This command approves the drain's moves." * (delay.reason == BLACKOUT))
        if asking := [self._label(move.workload) for move in preview.moves if move.needs_approval]:
            warn(f"Approval is required to move {listed(asking)}. Confirming the drain, or --yes, gives it.")
        if dry_run:
            click.echo("Dry run: nothing was changed.", err=True)
            raise click.exceptions.Exit(1 if preview.blockers or paused else 0)
        if not yes and (changing or preview.moves):
            self._ask()
        for node in changing:
            self._set(node, "Draining", "Cordoned" if node.spec.state == "Cordoned" else None)
        if paused:
            raise exit_with(
                f"Not drained: the policy's mode is Paused. Change it, and run this again. {self._undo_hint}"
            )
        watch = DrainWatch(self._connection, self._names, preview, yes, halted, self._label, self._data)
        watch.run(wait, timeout, self._undo_hint)

    def undo(self, dry_run: bool) -> None:
        self._fail_if_overridden([node for node in self._nodes if node.spec.state == "Draining"])
        changing = [node for node in self._nodes if node.without_override().spec.state == "Draining"]
        self._warn_of_owners(changing)
        self._data["nodes"] = []
        for node in self._nodes:
            state = node.spec.state
            if node not in changing:
                click.echo(f"{node.name} is not draining: it is {state}.")
            else:
                state = "Cordoned" if node.metadata.annotations.get(STATE_BEFORE) == "Cordoned" else "Active"
                if dry_run:
                    click.echo(f"{node.name} would be {state}. Dry run: nothing was changed.")
                else:
                    self._set(node, state, None)
            self._data["nodes"].append({"name": node.name, "state": state})
        if moves := [m for m in of_drain(self._pool, [node.name for node in changing]) if m.planned]:
            running = [move.spec.workload for move in moves if move.phase == "Running"]
            rest = f" Still running: {listed(running)}. Use `trimtab cancel` to stop them." if running else ""
            click.echo(f"The operator drops the moves that have not started.{rest}")

    @property
    def _undo_hint(self) -> str:
        return f"To end the drain: {self._connection.command('drain', '--undo', *self._names)}"

    def _show(self, preview: DrainPreview) -> None:
        rows = [(m.spec.workload, m.source, m.target or "?", f"is {m.phase} already") for m in preview.under_way]
        for move in preview.moves:
            mobility = self._pool.workloads[move.workload].mobility
            notes = [f"after {listed(move.after)}"] * bool(move.after)
            if move.source not in self._names:
                awaited = any(move.workload in other.after for other in preview.moves)
                notes.append("frees capacity" if awaited else "moves with its group")
            notes += ["needs approval"] * move.needs_approval
            notes += ["restarts"] * ("Restart" in mobility) + ["copies its disks"] * ("DiskCopy" in mobility)
            rows.append((move.workload, move.source, move.target, ", ".join(notes)))
        self._data |= {
            "nodes": list(self._names),
            "drained": False,
            "moves": [dict(zip(("workload", "source", "target", "note"), row, strict=True)) for row in rows],
            "blocked": [asdict(blocker) for blocker in preview.blockers],
            "migrations": [],
        }
        blockers = counted(len(preview.blockers), "blocker")
        click.secho(f"Draining {listed(self._names)}: {counted(len(rows), 'move')}, {blockers}", bold=True)
        if rows:
            click.echo()
            shown = [(self._label(name), *rest) for name, *rest in rows]
            print_table(("MOVE", "FROM", "TO", "NOTE" * any(row[-1] for row in rows)), shown)
        print_blockers(preview.blockers, self._label)
        click.echo()

    def _ask(self) -> None:
        if not can_ask():
            raise Failure(
                "cannot ask for confirmation without a terminal, so nothing was changed: pass --yes, or --dry-run"
            )
        if not click.confirm(f"Drain {listed(self._names)}?", err=True):
            raise exit_with("Nothing was changed.")

    def _fail_if_overridden(self, nodes: Sequence[ComputeNode]) -> None:
        if reasons := [why for node in nodes if (why := state_override(node))]:
            raise Failure(*(f"{why}, which overrides the node's spec; change the policy instead" for why in reasons))

    def _warn_of_owners(self, nodes: Sequence[ComputeNode]) -> None:
        for node in nodes:
            if warning := ownership_warning(self._stored[node.key], "state"):
                warn(warning)

    def _set(self, node: ComputeNode, state: str, before: str | None) -> None:
        if not self._connection.change(node, {"state": state}, {STATE_BEFORE: before}):
            raise Failure(f"the ComputeNode {node.name} was deleted or replaced meanwhile")
        click.echo(f"{node.name} is {state}.")
