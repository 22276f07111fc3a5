"""`trimtab drain`."""

from pathlib import Path

import click

from trimtab.cli.common.acting import acting_options, reporting, timeout_option
from trimtab.cli.common.connection import Connection
from trimtab.cli.drain.steps import Drain


@click.command()
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation, even for moves that are planned later.")
@click.option("--undo", is_flag=True, help="End the drain. Running moves finish, and nothing is moved back.")
@click.option(
    "--wait/--no-wait", default=True, help="Wait until the nodes are empty, or return once the moves are approved."
)
@timeout_option
@acting_options
def drain(
    nodes: tuple[str, ...],
    yes: bool,
    undo: bool,
    wait: bool,
    timeout: float,
    dry_run: bool,
    output: str,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
) -> None:
    """Move every workload off some nodes.

    It lists the moves and the blockers, asks for confirmation, sets the nodes to Draining, approves the moves and
    waits for them. It exits with 1 if a workload cannot leave.

    \b
    Examples:
      trimtab drain pve2 --dry-run
      trimtab drain pve2 pve3 --yes --timeout 30m
      trimtab drain pve2 --undo
    """
    with reporting(output) as data:
        steps = Drain(Connection(kubeconfig, context, namespace), nodes, data)
        if undo:
            steps.undo(dry_run)
        else:
            steps.run(dry_run, yes, wait, timeout)
