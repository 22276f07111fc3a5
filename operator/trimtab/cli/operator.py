"""`trimtab operator`."""

import logging
import traceback
from pathlib import Path

import click

from trimtab.cli.common.options import NamespaceType, cluster_options
from trimtab.cli.common.service import Address, service, service_options
from trimtab.cli.common.terminal import Failure
from trimtab.cluster.client import Cluster, ClusterError, load_configuration
from trimtab.controller.operator import serve


@click.command()
@cluster_options
@click.option(
    "-n", "--namespace", "namespaces", type=NamespaceType(), multiple=True, help="Serve only this one. Repeatable."
)
@click.option(
    "--lease-seconds",
    type=click.IntRange(2, 3600),
    default=15,
    show_default=True,
    help="How long a standby waits for a silent leader.",
)
@service_options
@click.option("-v", "--verbose", is_flag=True, help="Log details, kopf's included.")
def operator(
    kubeconfig: Path | None,
    context: str | None,
    namespaces: tuple[str, ...],
    lease_seconds: int,
    listen: Address | None,
    log_format: str,
    verbose: bool,
) -> None:
    """Run the operator. It serves all namespaces unless given some.

    \b
    Example:
      trimtab operator --context lab -n rack1 -n rack2
    """
    with service("operator", listen, log_format, verbose) as monitor:
        # Outages are reported once by the census, rather than by each of kopf's watches every two seconds.
        logging.getLogger("kopf").setLevel(logging.DEBUG if verbose else logging.CRITICAL)
        if not verbose:  # As it stops, kopf trips over its own tasks, and asyncio would print a traceback for each.
            logging.getLogger("asyncio").addFilter(_is_not_about_kopf)
        try:
            cluster = Cluster(load_configuration(kubeconfig, context))
            cluster.transport.observer = monitor.note_request
            serve(cluster, namespaces, lease_seconds, monitor)
        except ClusterError as error:
            raise Failure(error) from error


def _is_not_about_kopf(record: logging.LogRecord) -> bool:
    """The message about a watch that cannot be closed does not name kopf. Only its traceback does."""
    frames = traceback.walk_tb(record.exc_info[2] if record.exc_info else None)
    closing = "closing of asynchronous generator" in record.getMessage()
    in_kopf = closing and any(frame.f_globals.get("__name__", "").startswith("kopf.") for frame, _ in frames)
    return not in_kopf and "kopf" not in record.getMessage()
