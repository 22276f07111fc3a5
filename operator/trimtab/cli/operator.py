"""`trimtab operator`."""

import logging
import math
import time
from pathlib import Path

import click

from trimtab.cli.common.notify_file import NotifyFile, NotifyFileType
from trimtab.cli.common.options import Duration, NamespaceType, cluster_options
from trimtab.cli.common.service import Address, service, service_options
from trimtab.cli.common.signals import leave
from trimtab.cli.common.terminal import Failure
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ClusterError
from trimtab.controller.notifications.notices import APPROVAL_SECONDS
from trimtab.controller.notifications.notifier import Notifier
from trimtab.controller.operator import serve
from trimtab.wording import listed

logger = logging.getLogger(__name__)


@click.command()
@cluster_options
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    type=NamespaceType(),
    multiple=True,
    help="Serve only this pool. Repeatable. Default: all namespaces.",
)
@click.option(
    "--lease-seconds",
    type=click.IntRange(2, 3600),
    default=15,
    show_default=True,
    help="How long a standby waits for a silent leader before it takes over.",
)
@click.option(
    "--notify-file",
    type=NotifyFileType(),
    metavar="FILE",
    help="Send notifications, such as of failed moves, to the Apprise URLs in this file, one on each line.",
)
@click.option(
    "--notify-proposals-after",
    type=Duration(),
    default=f"{APPROVAL_SECONDS // 60}m",
    show_default=True,
    help="Send a notification once moves have waited this long for approval.",
)
@click.option("--node-metrics", is_flag=True, help="Add series for each node to the metrics of --listen.")
@service_options
@click.option("-v", "--verbose", is_flag=True, help="Log details, kopf's included.")
def operator(
    kubeconfig: Path | None,
    context: str | None,
    namespaces: tuple[str, ...],
    lease_seconds: int,
    notify_file: NotifyFile | None,
    notify_proposals_after: float,
    node_metrics: bool,
    listen: Address | None,
    log_format: str,
    verbose: bool,
) -> None:
    """Run the operator, until SIGTERM or Ctrl-C.

    Several operators may serve the same pool: one holds the pool's Lease and acts, and the others stand by. If the
    cluster, the CRDs or an RBAC permission are missing at the start, the operator says so and exits with 2. Once it
    runs, it waits out any outage.

    \b
    Examples:
      trimtab operator --context lab -n rack1 -n rack2
      trimtab operator --listen :8080 --log-format json
    """
    with service("operator", listen, log_format, verbose) as monitor:
        logging.getLogger("kopf").setLevel(logging.DEBUG if verbose else logging.ERROR)
        if not verbose:
            logging.getLogger().handlers[0].addFilter(_WatchErrors())
        if node_metrics and not listen:
            logger.warning("--node-metrics has no effect without --listen.")
        notifier = None
        if notify_file:
            notifier = Notifier(notify_file.receivers, monitor.registry, notify_proposals_after)
            logger.info("Notifications go to %s of --notify-file.", listed(map(str, notify_file.receivers)))
        try:
            cluster = Cluster(load_configuration(kubeconfig, context))
            cluster.observer = monitor.note_request
            serve(cluster, namespaces, lease_seconds, monitor, notifier, node_metrics)
        except ClusterError as error:
            raise Failure(error) from error
        leave()


class _WatchErrors(logging.Filter):
    """In an outage, each of kopf's watches logs each of its tries. One line a minute says as much.

    Errors in handlers all pass. The reason for which kopf ends is logged by its supervisor.
    """

    _quiet_until = -math.inf

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("kopf.") or record.name.startswith(("kopf.objects", "kopf.activities")):
            return True
        if record.exc_info or time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + 60
        return True
