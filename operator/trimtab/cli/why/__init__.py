"""`trimtab why`."""

from pathlib import Path

import click

from trimtab.cli.common.completers import names_of
from trimtab.cli.common.options import more_paths_argument, output_option, pool_options
from trimtab.cli.common.printing import print_data, show
from trimtab.cli.common.sources import read_pools, warn_of_unused
from trimtab.cli.common.suggestions import for_same_pool
from trimtab.cli.common.terminal import Failure
from trimtab.cli.why.output import draw
from trimtab.cluster.clock import current_time
from trimtab.views.dry_run import DryRun
from trimtab.views.explain import explain
from trimtab.views.lookup import EXPLAINED, NotFoundError, find, kind_called
from trimtab.views.offline import reconcile_offline


@click.command()
@click.argument("name", shell_complete=names_of(*EXPLAINED, aliases=True))
@more_paths_argument
@pool_options
@click.option(
    "--full",
    is_flag=True,
    help="List every node and workload. Without this, lists end after 10 rows, and rejections are grouped by cause.",
)
@output_option
def why(
    name: str,
    more_paths: tuple[str, ...],
    paths: tuple[str, ...],
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    full: bool,
    output: str,
) -> None:
    """Explain a workload, node, rule, Migration or maintenance: its state, why it moves or not, and what you can do.

    NAME is an object's name, or its display name, such as a Proxmox guest's. If several objects match, write
    workload/NAME, node/NAME, rule/NAME, migration/NAME or maintenance/NAME.

    For a workload, each node gets a rejection or a score, as if the workload started now. Moves keep to stricter limits
    and are not chosen by these scores. The command changes nothing, and works while the operator is stopped.

    \b
    Examples:
      trimtab why erp
      trimtab why node/pve1 -n lab
      trimtab why erp -f manifests/examples/uneven-pool
    """
    if paths and more_paths and Path(name).is_file() and not Path(more_paths[-1]).exists():  # -f pool/*.yaml NAME
        name, more_paths = more_paths[-1], (name, *more_paths[:-1])
    if more_paths and kind_called(name) and not (paths and Path(more_paths[0]).exists()):  # As kubectl takes it.
        name, more_paths = f"{name}/{more_paths[0]}", more_paths[1:]
    if more_paths and not paths:
        raise click.UsageError("Give one name, as NAME or KIND/NAME.")
    if paths:
        warn_of_unused(kubeconfig, context)
    source = (*paths, *more_paths), kubeconfig, context, namespace
    now, pools = current_time(), read_pools(*source, everywhere=False)
    pools = [pool for pool in pools if namespace in (None, pool.namespace)]
    for pool in pools:
        if pool.sets:  # The replicas that `status` shows as pending may not exist yet.
            reconcile_offline(pool, now, scale=True)
    try:
        resource = find(pools, name)
    except NotFoundError as error:
        raise Failure(for_same_pool(str(error), *source)) from error
    [pool] = [pool for pool in pools if pool.namespace == resource.metadata.namespace]
    report = explain(DryRun(pool, now), resource)
    if output == "table":
        show(draw(for_same_pool(report, *source), full))
    else:
        print_data(report, output)
