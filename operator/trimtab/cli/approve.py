"""`trimtab approve`."""

from pathlib import Path

import click

from trimtab.cli.common import marking
from trimtab.cli.common.acting import acting_options, reporting
from trimtab.cli.common.completers import names_of
from trimtab.cli.common.connection import Connection


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=names_of("Migration"))
@click.option("--all", "everything", is_flag=True, help="Approve every move that waits for approval.")
@acting_options
def approve(
    names: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    output: str,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
) -> None:
    """Approve proposed moves.

    NAME is a Migration, or the name or display name of a workload that has an open Migration. The moves that must run
    together with it, or before it, are approved too. The command sets spec.approved, and puts your user name into
    spec.approvedBy.

    It exits with 1 if a move has already ended without success or is being cancelled, and still approves the others. An
    unknown name is an error, and nothing is changed.

    \b
    Examples:
      trimtab approve web-1 erp-274eaa193e
      trimtab approve --all --dry-run
    """
    if bool(names) == everything:
        raise click.UsageError("Give either names or --all. `trimtab approve --all --dry-run` lists the moves.")

    with reporting(output) as data:
        marking.approve(Connection(kubeconfig, context, namespace), names, dry_run, data)
