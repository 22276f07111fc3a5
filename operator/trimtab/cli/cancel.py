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
    """Stop moves, or turn proposals down.

    NAME is a Migration, or the name or display name of a workload that has an open one. Its bundle, the moves that
    wait for it, and those that only make room for it are cancelled with it. The operator then leaves these workloads
    alone for one cooldown.

    \b
    Examples:
      trimtab cancel web-1
      trimtab cancel --all --dry-run
    """
    if bool(names) == everything:
        raise click.UsageError("Give either names or --all. `trimtab cancel --all --dry-run` lists the moves.")

    with reporting(output) as data:
        marking.cancel(Connection(kubeconfig, context, namespace), names, dry_run, data)
