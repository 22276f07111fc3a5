"""`trimtab history`."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from trimtab.api.instants import parse_instant
from trimtab.cli.common.completers import names_of
from trimtab.cli.common.options import Duration, everywhere_option, more_paths_argument, output_option, pool_options
from trimtab.cli.common.printing import print_data
from trimtab.cli.common.sources import read_pools, warn_of_unused
from trimtab.cli.common.terminal import Failure
from trimtab.cli.history.output import print_history
from trimtab.cluster.clock import current_time
from trimtab.views import history as view
from trimtab.views.lookup import NotFoundError, kind_called


class Since(click.ParamType[float]):
    name = "duration|time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        with suppress(click.BadParameter):
            if value[-1:].isalpha():  # Nobody means seconds by 7, or by 20260301.
                return current_time() - Duration().convert(value, param, ctx)
        try:
            return parse_instant(f"{value}T00:00:00Z" if re.fullmatch(r"[\d-]{10}", value) else value)
        except ValueError:
            self.fail(f"{value!r} is not like 12h, 7d, 2026-03-01 or 2026-03-01T12:00:00Z", param, ctx)


@click.command()
@click.argument("name", required=False, shell_complete=names_of("ComputeWorkload", "ComputeNode", aliases=True))
@more_paths_argument
@pool_options
@everywhere_option
@click.option(
    "--since",
    type=Since(),
    help="How far to go back, such as 12h, 7d, 2026-03-01 or 2026-03-01T12:00:00Z. Default: all that is kept.",
)
@click.option("--proposals", is_flag=True, help="Also list proposals that wait, or expired without running.")
@output_option
def history(
    name: str | None,
    more_paths: tuple[str, ...],
    paths: tuple[str, ...],
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    everywhere: bool,
    since: float | None,
    proposals: bool,
    output: str,
) -> None:
    """List past moves: why they were made, who approved them, how they ended, and whether they helped.

    NAME is a workload or a node: its name, KIND/NAME, or its display name. It may have been deleted since. With -f, the
    command reads a backup, or the output of `kubectl get migrations -o yaml`.

    Each node's load is shown as before>measured (expected), with * if other moves overlapped. A move helped if the
    busier of its two nodes came down.

    \b
    Examples:
      trimtab history --since 12h
      trimtab history node/pve1 --since 7d -o json
      trimtab history -A --since 2026-03-01
    """
    words = [word for word in (name, *more_paths) if word is not None]
    if paths:  # -f pool/*.yaml
        warn_of_unused(kubeconfig, context)
        files = [word for word in words if Path(word).suffix in (".yaml", ".yml", ".json") and Path(word).is_file()]
        paths, words = (*paths, *files), [word for word in words if word not in files]
    if words[1:] and (words[2:] or not kind_called(words[0])):
        raise click.UsageError("Give one workload or node, as NAME or KIND/NAME. Files go after -f.")
    pools = read_pools(paths, kubeconfig, context, namespace, everywhere)
    pools = [pool for pool in pools if everywhere or namespace in (None, pool.namespace)]
    try:
        wanted = view.moves_of(pools, "/".join(words)) if words else lambda _: True
    except NotFoundError as error:
        raise Failure(error) from error
    found = [view.history(pool, -math.inf if since is None else since, wanted, proposals) for pool in pools]
    if output != "table":
        print_data({"pools": found}, output)
    elif any(map(len, pools)):
        print_history(found, math.inf if since is None else current_time() - since)
    else:
        click.echo("There is no pool here. Check -n, --context or -f.", err=True)
