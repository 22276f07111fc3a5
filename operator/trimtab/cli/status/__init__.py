"""`trimtab status`."""

from pathlib import Path

import click

from trimtab.api.base import Json
from trimtab.cli.common import printing, sources
from trimtab.cli.common.options import Duration, everywhere_option, more_paths_argument, output_option, pool_options
from trimtab.cli.common.suggestions import for_same_pool
from trimtab.cli.status.output import MOST_NODES, draw
from trimtab.cli.status.watch import keep_showing
from trimtab.cluster.clock import current_time
from trimtab.views.dry_run import DryRun
from trimtab.views.overview import overview


@click.command()
@more_paths_argument
@pool_options
@everywhere_option
@click.option(
    "-w",
    "--watch",
    is_flag=True,
    help="Refresh the status until Ctrl-C. A pipe gets it after each change, with -o json as one line.",
)
@click.option(
    "--interval",
    type=Duration(0.05, 86400),
    default="2s",
    show_default=True,
    help="The time between refreshes, with --watch.",
)
@click.option(
    "--full",
    is_flag=True,
    help="List everything. Without this, a pool of over 24 nodes shows its 16 most notable, and other lists end "
    "after 12 rows.",
)
@output_option
def status(
    more_paths: tuple[str, ...],
    paths: tuple[str, ...],
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    everywhere: bool,
    watch: bool,
    interval: float,
    full: bool,
    output: str,
) -> None:
    """Show each node's load, the imbalance, the headroom for the loss of a node, moves, and what is pending or blocked.

    It runs the operator's planner on the latest samples and changes nothing, so it works while the operator is stopped.
    It does not know the operator's smoothing or stabilisation window, and so may show a move as Planned that the
    operator does not make yet. Loads count the moves under way as done.

    The exit status is 0 however the pool stands. For a check, use `trimtab plan --check`.

    \b
    Examples:
      trimtab status -n lab --watch
      trimtab status -A -o json
      trimtab status -f manifests/examples/uneven-pool
    """
    if more_paths and not paths:
        raise click.UsageError("Files go after -f, and a pool after -n. For one object, use `trimtab why`.")
    paths += more_paths
    if watch and "-" in paths:
        raise click.UsageError("--watch cannot read standard input again. Name a file or a folder.")
    if paths:
        sources.warn_of_unused(kubeconfig, context)

    def read() -> "list[Json]":
        pools = sources.read_pools(paths, kubeconfig, context, namespace, everywhere)
        drivers = [] if paths else sources.drivers(kubeconfig, context, namespace, everywhere)
        found = [overview(DryRun(pool, current_time()), drivers, stored=not paths) for pool in pools]
        if output != "table":
            return found
        several = everywhere and not paths
        return [for_same_pool(p, paths, kubeconfig, context, p["namespace"] if several else namespace) for p in found]

    if watch:
        keep_showing(read, interval, output, full)
    elif output != "table":
        printing.print_data({"pools": read()}, output)
    elif pools := read():
        printing.show(draw(pools, printing.console(), None if full else MOST_NODES))
    else:
        click.echo(f"The {'input' if paths else 'cluster'} has no Trimtab objects.", err=True)
