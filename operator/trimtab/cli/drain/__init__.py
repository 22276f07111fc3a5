"""`trimtab drain`."""

from pathlib import Path

import click

from trimtab.cli.common.acting import acting_options, reporting, timeout_option
from trimtab.cli.common.connection import Connection
from trimtab.cli.drain.steps import Drain


@click.command()
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
@click.option(
    "-y",
    "--yes",
    is_flag=True,
    help="Do not ask for confirmation, even for moves that are planned later. Required without a terminal.",
)
@click.option(
    "--leave",
    multiple=True,
    metavar="WORKLOAD",
    help="Leave this workload on its node, for you to shut down. Repeatable.",
)
@click.option(
    "--undo",
    is_flag=True,
    help="End the drain: set the nodes Active again, or Cordoned if they were, and forget --leave. Running moves "
    "finish, and the others are dropped.",
)
@click.option(
    "--return",
    "bring_back",
    is_flag=True,
    help="With --undo, bring back the workloads that the last drain moved, up to 24 hours after it ended.",
)
@click.option(
    "--wait/--no-wait",
    default=True,
    help="Follow the moves until they have ended, or exit once they are approved. Default: wait.",
)
@timeout_option
@acting_options
def drain(
    nodes: tuple[str, ...],
    yes: bool,
    leave: tuple[str, ...],
    undo: bool,
    bring_back: bool,
    wait: bool,
    timeout: float,
    dry_run: bool,
    output: str,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
) -> None:
    """Move every workload off some nodes.

    The command lists the moves, the resulting loads and the blockers, and asks for confirmation. It then sets the nodes
    to Draining, approves the drain's moves and follows them. If the operator plans a move that was not listed, it asks
    again. Name several nodes together, so that none receives the workloads of another.

    It exits with 1 if a workload cannot leave or cannot return, if you answer no, if the time runs out, if the pool is
    Paused or halts, or if someone sets the node's state back. After a timeout or Ctrl-C the drain goes on: run the
    command again to pick it up. If an override in the policy sets the node's state, it changes nothing and exits with
    2.

    \b
    Examples:
      trimtab drain pve2 --dry-run
      trimtab drain pve2 pve3 --yes --leave nas --timeout 30m
      trimtab drain pve2 --undo --return
    """
    if bring_back and not undo:
        raise click.UsageError("--return needs --undo")
    if leave and undo:
        raise click.UsageError("--leave does not go with --undo")
    with reporting(output) as data:
        steps = Drain(Connection(kubeconfig, context, namespace), nodes, data)
        if bring_back:
            steps.bring_back(dry_run, yes, wait, timeout)
        elif undo:
            steps.undo(dry_run)
        else:
            steps.run(leave, dry_run, yes, wait, timeout)
