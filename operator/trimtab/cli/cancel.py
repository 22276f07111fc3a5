"""`trimtab cancel`."""

from pathlib import Path

import click

from trimtab.cli.common import marking
from trimtab.cli.common.acting import acting_options, reporting
from trimtab.cli.common.completers import names_of
from trimtab.cli.common.connection import Connection


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=names_of("Migration"))
@click.option("--all", "everything", is_flag=True, help="Cancel every move that has not ended, running ones too.")
@acting_options
def cancel(
    names: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    output: str,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
) -> None:
    """Cancel running or proposed moves.

    NAME is a Migration, or the name or display name of a workload that has an open Migration. The moves that run
    together with it, wait for it, or only free capacity for it are cancelled too. The operator then leaves these
    workloads alone for the policy's rebalancing.cooldownSeconds. A running move ends when its driver confirms that, and
    may still succeed.

    It exits with 1 if a move has already succeeded, and still cancels the others. An unknown name is an error, and
    nothing is changed.

    \b
    Examples:
      trimtab cancel web-1
      trimtab cancel --all --dry-run
    """
    if bool(names) == everything:
        raise click.UsageError("Give either names or --all. `trimtab cancel --all --dry-run` lists the moves.")

    with reporting(output) as data:
        marking.cancel(Connection(kubeconfig, context, namespace), names, dry_run, data)
