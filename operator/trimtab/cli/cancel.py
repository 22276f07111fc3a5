"""`trimtab cancel`."""

from pathlib import Path

import click

from trimtab.cli.common import marking
from trimtab.cli.common.acting import acting_options, reporting
from trimtab.cli.common.completers import names_of
from trimtab.cli.common.connection import Connection


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=names_of("Migration"))
@click.option("--all", "everything", is_flag=True, help="Every move that has not ended, running ones too.")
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

    NAME is a Migration, or the name or display name of a workload that has an open one. Moves that run
    together with it, wait for it, or only free capacity for it are cancelled too. The operator then plans no move of
    these workloads for rebalancing.cooldownSeconds.

    \b
    Examples:
      trimtab cancel web-1
      trimtab cancel --all --dry-run
    """
    if bool(names) == everything:
        raise click.UsageError("Give either names or --all. `trimtab cancel --all --dry-run` lists the moves.")

    with reporting(output) as data:
        marking.cancel(Connection(kubeconfig, context, namespace), names, dry_run, data)
