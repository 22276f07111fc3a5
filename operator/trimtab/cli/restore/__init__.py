"""`trimtab restore`."""

from pathlib import Path

import click

from trimtab.api.kinds import ALL_KINDS, OPTIONAL_KINDS
from trimtab.cli.common.acting import reporting
from trimtab.cli.common.options import NamespaceType, cluster_options, output_option
from trimtab.cli.common.printing import print_table
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.restore.steps import PoolRestore, RestoreError
from trimtab.cluster import preflight
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ClusterError
from trimtab.manifests.backup import read_backup
from trimtab.manifests.documents import InputError, read_objects
from trimtab.wording import counted


@click.command()
@click.option(
    "-f",
    "--filename",
    "paths",
    multiple=True,
    required=True,
    metavar="PATH",
    help="The backup: a file, a folder, or - for standard input. Repeatable.",
)
@click.option("-n", "--namespace", type=NamespaceType(), help="Restore only this pool. Default: all in the backup.")
@click.option(
    "--dry-run", is_flag=True, help="Check that the backup can be read and its pools are empty, and change nothing."
)
@cluster_options
@output_option
def restore(
    paths: tuple[str, ...],
    namespace: str | None,
    dry_run: bool,
    kubeconfig: Path | None,
    context: str | None,
    output: str,
) -> None:
    """Restore pools from a backup, with their placements, allocations and keys.

    A backup is a file from `trimtab serve`, or the output of `kubectl get trimtab -A -o yaml` and of the same for the
    Secrets of volume keys. Each pool must be empty, apart from Drivers and UsageReports. No operator acts on a pool
    until it is fully restored, so after an error or an interruption, run the same command again.

    Each pool ends as Restored, WouldRestore (with --dry-run), AlreadyRestored (nothing is written) or Failed. If one
    fails, the others are still restored, and the exit status is 2.

    \b
    Examples:
      trimtab restore -f backup/
      trimtab restore -f pools.yaml -f keys.yaml -n rack1 --dry-run
    """
    try:
        pools, foreign = read_backup(read_objects(paths))
        pools = {name: pool for name, pool in pools.items() if namespace in (None, name)}
        if not pools:
            raise InputError("the backup has no Trimtab objects" + (f" in {namespace}" if namespace else ""))
        cluster = Cluster(load_configuration(kubeconfig, context))
        kinds = {kind for pool in pools.values() for kind, _ in pool.objects}
        preflight.check(cluster, (m for kind, m in ALL_KINDS.items() if kind in kinds or m not in OPTIONAL_KINDS))
    except InputError as error:
        raise Failure(*error.lines) from error
    except ClusterError as error:
        raise Failure(error) from error
    if foreign:
        warn(f"{counted(foreign, 'object is', 'objects are')} skipped: neither a Trimtab object nor a volume key.")

    errors, rows = list[str](), list[dict[str, object]]()
    with reporting(output) as data:
        data["pools"] = rows
        for name, pool in pools.items():
            try:
                result = PoolRestore(cluster, name, pool).run(dry_run)
            except RestoreError as error:
                result = "Failed"
                errors += [f"{name}: {line}" for line in error.args]
            rows.append({"namespace": name, "objects": len(pool.objects), "result": result})
        print_table(("POOL", "OBJECTS", "RESULT"), (list(row.values()) for row in rows))
    if errors:
        raise Failure(*errors)
