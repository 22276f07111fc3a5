"""`trimtab migrate`."""

from collections.abc import Sequence
from pathlib import Path

import click

from trimtab.api.base import Json
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.api.reasons import Reason
from trimtab.api.workload import ComputeWorkload
from trimtab.cli.common.acting import acting_options, exit_with, reporting, timeout_option
from trimtab.cli.common.connection import Connection
from trimtab.cli.common.progress import Follower, describe
from trimtab.cli.common.sources import own_name
from trimtab.cli.common.terminal import warn
from trimtab.cluster.clock import current_time
from trimtab.model.pool import Pool
from trimtab.planning.results import Rejection
from trimtab.views.lookup import Labeller, labeller
from trimtab.views.offline import reconcile_offline
from trimtab.views.requests import request_move
from trimtab.wording import plain


@click.command()
@click.argument("workload")
@click.argument("node", required=False)
@click.option("--together", is_flag=True, help="Also move the workloads that a required rule keeps on the same node.")
@click.option("--wait", is_flag=True, help="Follow the move until it has ended.")
@timeout_option
@acting_options
def migrate(
    workload: str,
    node: str | None,
    together: bool,
    wait: bool,
    timeout: float,
    dry_run: bool,
    output: str,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
) -> None:
    """Move one workload to NODE, or to the best node that fits.

    The command checks the move, and creates a Migration that needs no approval. Without NODE, the node is chosen when
    the move starts. WORKLOAD may be a display name.

    It exits with 1 if the move is not possible. It then creates nothing, and says why and which nodes would do. With
    --wait, it also exits with 1 unless the move succeeds within --timeout.

    \b
    Examples:
      trimtab migrate web-1 pve3 --wait
      trimtab migrate web-1 --dry-run
    """
    with reporting(output) as data:
        connection = Connection(kubeconfig, context, namespace)
        pool = connection.pool()
        created = _request(connection, pool, workload, node, together, dry_run, data)
        if created and wait:
            _follow(connection, created, timeout, labeller(pool), data)
        elif created:
            click.echo(plain(f"`{connection.command('status')}` shows its progress."))


def _request(
    connection: Connection, pool: Pool, given: str, target: str | None, together: bool, dry_run: bool, data: Json
) -> Sequence[Migration]:
    """Return the Migrations that were created."""
    now, label = current_time(), labeller(pool)
    reconcile_offline(pool, now)
    name = own_name(pool, given, ComputeWorkload.kind)
    target = None if target is None else own_name(pool, target, ComputeNode.kind)
    data["migrations"] = []
    if target and target == pool.node_of(pool.workloads[name]) and not pool.workloads[name].last_move.hold:
        click.echo(f"{name} is on {target} already.")
        return ()
    outcome = request_move(pool, name, target, together, now)
    if isinstance(outcome, Rejection):
        data["refused"] = {"reason": outcome.reason, "message": outcome.message}
        raise exit_with(f"Cannot move {name}{f' to {target}' if target else ''}: {outcome.message.rstrip('.')}.")
    if outcome.settling:
        warn(f"{outcome.target} {Reason.SETTLING.phrase}. The move starts once one shows that it fits.")
    for migration in outcome.migrations:
        workload = pool.workloads[migration.spec.workload]
        if workload.spec.locked_by:
            warn(f"{workload.name} is locked by {workload.spec.locked_by}, and the move waits until that ends.")
        if workload.mobility != "Live":
            warn(f"{workload.name} needs more than a live migration: its mobility is {workload.mobility}.")
        goal = target or f"the best node, now {outcome.target}"
        route = plain(f"{label(workload.name)} from {migration.source} to {goal}")
        if not dry_run:
            connection.create(migration.replace(spec=migration.spec.replace(approved_by=connection.user)))
        click.echo(f"Dry run: would move {route}." if dry_run else f"Created {migration.name}, to move {route}.")
        data["migrations"].append(describe(migration))
    return () if dry_run else outcome.migrations


def _follow(connection: Connection, created: Sequence[Migration], timeout: float, label: Labeller, data: Json) -> None:
    follower, names = Follower(timeout, label), [migration.name for migration in created]

    def ended(pool: Pool) -> bool:
        follower.note(pool, [pool.migrations[name] for name in names if name in pool.migrations])
        data["migrations"] = [describe(migration) for migration in follower.seen.values()]
        return all(migration.ended for migration in follower.seen.values())

    afterwards = f"The move continues. To stop it: {connection.command('cancel', names[0])}"
    follower.until(connection.poll, ended, afterwards)
    for migration in created:
        last = follower.seen.get(migration.name)
        if last is None or last.phase != "Succeeded":
            how = f"ended as {last.phase}" if last else "was deleted"
            raise exit_with(f"Not moved: the Migration of {migration.spec.workload} {how}.")
