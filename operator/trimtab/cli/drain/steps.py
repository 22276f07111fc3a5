"""A drain up to the change of its nodes: what it would do, the confirmation, and --undo."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import click

from trimtab.api.base import Json
from trimtab.api.node import RETURN_SECONDS, ComputeNode
from trimtab.api.workload import ComputeWorkload
from trimtab.cli.common.acting import can_ask, confirm, exit_with
from trimtab.cli.common.connection import Connection, pool_of
from trimtab.cli.common.plans import loads_table, move_notes
from trimtab.cli.common.printing import print_table
from trimtab.cli.common.sources import own_name
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.common.waits import warn_of_waits
from trimtab.cli.drain.changes import Change, to_drain, to_end_return, to_undo
from trimtab.cli.drain.watch import DrainWatch, ReturnWatch, left_in_place, print_blockers
from trimtab.cluster.clock import current_time
from trimtab.manifests.gitops import ownership_warning
from trimtab.model.drains import drains_for_platform
from trimtab.model.pool import Pool
from trimtab.planning.constraints.mobility import TEMPORARY
from trimtab.reconcile.history import is_halted
from trimtab.views.lookup import labeller
from trimtab.views.related import of_drain
from trimtab.views.requests import DrainPreview, preview_drain, preview_return
from trimtab.views.take_out import change_node, state_override
from trimtab.wording import counted, listed


class Drain:
    def __init__(self, connection: Connection, names: Sequence[str], data: Json) -> None:
        """`data` is filled with the outcome."""
        self._connection, self._data = connection, data
        self._stored = connection.read(connection.namespace)[connection.namespace]
        self._pool = pool = pool_of(connection.namespace, self._stored)
        self._names = self._find(names, ComputeNode.kind)
        self._nodes, self._label = [pool.nodes[name] for name in self._names], labeller(pool)
        self._closed = {node.name: why for node in self._nodes if (why := _closed_otherwise(pool, node))}
        self._halted = is_halted(pool)

    def run(self, leave: Sequence[str], dry_run: bool, yes: bool, wait: bool, timeout: float) -> None:
        changing = [node for node in self._nodes if node.spec.state != "Draining"]
        self._fail_if_overridden(changing)
        leave = self._find(leave, ComputeWorkload.kind)
        if elsewhere := [name for name in leave if self._node_of(name) not in self._names]:
            raise Failure(*(f"--leave: {self._label(name)} is not on {listed(self._names)}" for name in elsewhere))
        self._suppose(self._to_drain(leave))
        preview = preview_drain(self._pool, self._names, current_time())
        left = [name for node in self._names for name in self._pool.drains.left_on(node)]
        self._data |= {"nodes": list(self._names), "drained": False, "left": left}
        self._show("Draining", preview)
        if left:
            click.echo(left_in_place(left, self._label) + "\n")
        self._warn_of_owners(changing)
        for name in (node.name for node in changing if node.name in self._closed):
            warn(f"{self._closed[name]}. After this command it stays Draining beyond that, until --undo.")
        paused = self._warn_of_delays(preview, "drain")
        self._end_if_dry(dry_run, preview, paused)
        if not yes and (changing or preview.moves):
            confirm(f"Drain {listed(self._names)}?")
        if not yes and can_ask():
            leave += self._offer_to_leave(preview)
        self._write(self._to_drain(leave))
        hint = f"To end the drain: {self._connection.command('drain', '--undo', *self._names)}"
        if paused:
            raise exit_with(f"Not drained: the policy's mode is Paused. Change it, and run this again. {hint}")
        watch = DrainWatch(self._connection, self._names, preview, yes, self._halted, self._label, self._data)
        watch.run(wait, timeout, hint)

    def undo(self, dry_run: bool) -> None:
        changes = self._to_undo(returning=False)
        self._data["nodes"] = []
        for node in self._nodes:
            change, why = changes[node.name], self._closed.get(node.name)
            state = change.fields.get("state", node.spec.state)
            if "state" not in change.fields and not why:
                click.echo(f"{node.name} is not draining: it is {state}.")
            elif dry_run and "state" in change.fields:
                click.echo(f"{node.name} would be {state}. Dry run: nothing was changed.")
            if not dry_run:
                self._write({node.name: change})
            if why:
                click.echo(f"{why}, and takes no workloads until that ends.")
            self._data["nodes"].append({"name": node.name, "state": state})
        opened = [name for name in self._names if "state" in changes[name].fields and name not in self._closed]
        if moves := [m for m in of_drain(self._pool, opened) if m.planned]:
            running = [move.spec.workload for move in moves if move.phase == "Running"]
            rest = f" Still running: {listed(running)}. Use `trimtab cancel` to stop them." if running else ""
            click.echo(f"The operator drops the moves that have not started.{rest}")
        if others := [name for name in self._closed if "state" not in changes[name].fields]:
            raise exit_with(f"Not undone: --undo cannot end the maintenance of {listed(others)}.")

    def bring_back(self, dry_run: bool, yes: bool, wait: bool, timeout: float) -> None:
        pool, now = self._pool, current_time()
        if self._closed:
            raise Failure(*(f"{why}, so nothing can return yet" for why in self._closed.values()))
        if current := pool.maintenances.current:
            raise Failure(f"nothing can return until the RollingMaintenance {current.name} ends; use --undo alone")
        changes = self._to_undo(returning=True)
        self._suppose(changes)
        preview = preview_return(pool, self._names, now)
        states = [{"name": name, "state": pool.nodes[name].spec.state} for name in self._names]
        self._data |= {"nodes": states, "returned": False}
        self._show("Returning to", preview)
        if too_late := [name for name in self._names if name not in pool.drains.taking_back(now)]:
            warn(f"No drain of {listed(too_late)} is known from the last {RETURN_SECONDS // 3600} hours.")
        paused = self._warn_of_delays(preview, "return")
        self._end_if_dry(dry_run, preview, paused)
        if not yes and preview.moves:
            confirm(f"Bring the workloads back to {listed(self._names)}?")
        self._write(changes)
        hint = f"To end the return: {self._connection.command('drain', '--undo', *self._names)}"
        if paused:
            raise exit_with(f"Not returned: the policy's mode is Paused. Change it, and run this again. {hint}")
        watch = ReturnWatch(self._connection, self._names, preview, yes, self._halted, self._label, self._data)
        try:
            watch.run(wait, timeout, hint)
        finally:
            if watch.is_over:  # Or one that could not return would do so at some later moment.
                nodes = self._connection.pool([ComputeNode]).nodes
                self._write({name: to_end_return(nodes[name]) for name in self._names if name in nodes})

    def _find(self, names: Sequence[str], kind: str) -> list[str]:
        return list(dict.fromkeys(own_name(self._pool, name, kind) for name in names))

    def _node_of(self, workload: str) -> str | None:
        return self._pool.node_of(self._pool.workloads[workload])

    def _to_drain(self, leave: Sequence[str]) -> dict[str, Change]:
        return {node.name: to_drain(node, [w for w in leave if self._node_of(w) == node.name]) for node in self._nodes}

    def _to_undo(self, returning: bool) -> dict[str, Change]:
        self._fail_if_overridden([node for node in self._nodes if node.spec.state == "Draining"])
        changes = {node.name: to_undo(node, returning) for node in self._nodes}
        self._warn_of_owners([node for node in self._nodes if "state" in changes[node.name].fields])
        return changes

    def _show(self, title: str, preview: DrainPreview) -> None:
        rows = [(m.spec.workload, m.source, m.target or "?", f"is {m.phase} already") for m in preview.under_way]
        for move in preview.moves:
            notes = [f"after {listed(move.after)}"] * bool(move.after)
            if (move.target if move.goal == "Return" else move.source) not in self._names:
                awaited = any(move.workload in other.after for other in preview.moves)
                otherwise = "had made way" if move.goal == "Return" else "moves with its group"
                notes.append("frees capacity" if awaited else otherwise)
            notes += move_notes(move, self._pool)
            rows.append((move.workload, move.source, move.target, ", ".join(notes)))
        self._data |= {
            "moves": [dict(zip(("workload", "source", "target", "note"), row, strict=True)) for row in rows],
            "loads": [asdict(node) for node in preview.loads],
            "blocked": [asdict(blocker) for blocker in preview.blockers],
            "migrations": [],
        }
        blockers = counted(len(preview.blockers), "blocker")
        click.secho(f"{title} {listed(self._names)}: {counted(len(rows), 'move')}, {blockers}", bold=True)
        if rows:
            click.echo()
            shown = [(self._label(name), *rest) for name, *rest in rows]
            print_table(("MOVE", "FROM", "TO", "NOTE" * any(row[-1] for row in rows)), shown)
        if preview.moves:
            click.echo()
            print_table(*loads_table(preview.loads, self._pool))
        print_blockers(preview.blockers, self._label)
        click.echo()

    def _warn_of_delays(self, preview: DrainPreview, noun: str) -> bool:
        """Return whether the policy's mode holds the moves up."""
        warn_of_waits(self._pool, preview.moves, noun)
        return self._pool.policy.rebalancing.mode == "Paused" and bool(preview.moves)

    @staticmethod
    def _end_if_dry(dry_run: bool, preview: DrainPreview, paused: bool) -> None:
        if dry_run:
            raise exit_with("Dry run: nothing was changed.", 1 if preview.blockers or paused else 0)

    def _offer_to_leave(self, preview: DrainPreview) -> list[str]:
        lasting = [blocker.workload for blocker in preview.blockers if blocker.reason not in TEMPORARY]
        question = f"Leave {listed(map(self._label, lasting), len(lasting))} in place, to be shut down by hand?"
        return lasting if lasting and click.confirm(question, err=True) else []

    def _fail_if_overridden(self, nodes: Sequence[ComputeNode]) -> None:
        if reasons := [why for node in nodes if (why := state_override(node))]:
            raise Failure(*(f"{why}, which overrides the node's spec; change the policy instead" for why in reasons))

    def _warn_of_owners(self, nodes: Sequence[ComputeNode]) -> None:
        for node in nodes:
            if warning := ownership_warning(self._stored[node.key], "state"):
                warn(warning)

    def _suppose(self, changes: Mapping[str, Change]) -> None:
        for name, change in changes.items():
            change_node(self._pool, name, **change.fields)

    def _write(self, changes: Mapping[str, Change]) -> None:
        for name, change in changes.items():
            if change.fields and not self._connection.change(self._pool.nodes[name], change.spec, change.annotations):
                raise Failure(f"the ComputeNode {name} was deleted or replaced meanwhile")
            if state := change.fields.get("state"):
                click.echo(f"{name} is {state}." if name not in self._closed else f"{name} has spec.state {state}.")


def _closed_otherwise(pool: Pool, node: ComputeNode) -> str | None:
    """What closes a node, whatever its spec.state is."""
    if node.name in pool.maintenances.closed and (started := pool.maintenances.started):
        return f"{node.name} has its turn in the RollingMaintenance {started.name}"
    if drains_for_platform(node, pool.policy):
        return f"{node.name} is drained for its platform's maintenance (migrations.drainInMaintenance)"
    return None
