"""`trimtab driver kubevirt`."""

import click

from trimtab.cli.common.options import NamespaceType
from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command
from trimtab.drivers.kubevirt.api import Api
from trimtab.drivers.kubevirt.mover import KubeVirtMover
from trimtab.drivers.kubevirt.reader import KubeVirtReader

_NOT_UNDER_SERVE = (
    "the kubevirt driver must run in KubeVirt's cluster, and `trimtab serve` has its own API server: "
    "install Trimtab's chart in that cluster"
)


@driver_command("kubevirt", reads=True, moves=True, not_under_serve=_NOT_UNDER_SERVE)
@click.option(
    "--vmi-namespace",
    "namespaces",
    type=NamespaceType(),
    multiple=True,
    help="A namespace whose VMIs feed the pool. Repeat it for more. Default: the pool's.",
)
@click.option("--all-vmi-namespaces", "everywhere", is_flag=True, help="Take the VMIs of all namespaces.")
def kubevirt(context: DriverContext, namespaces: tuple[str, ...], everywhere: bool) -> DriverParts:
    """Read this cluster's KubeVirt VMIs and nodes into a pool, and live-migrate them. Needs KubeVirt v1.6.0.

    \b
    Examples:
      trimtab driver kubevirt -n vms
      trimtab driver kubevirt -n pool --vmi-namespace shop --vmi-namespace lab
      trimtab driver kubevirt -n pool --all-vmi-namespaces --no-moves
    """
    if namespaces and everywhere:
        raise click.UsageError("--vmi-namespace and --all-vmi-namespaces exclude each other")
    api = Api(context.cluster, context.namespace, None if everywhere else namespaces or [context.namespace])
    return DriverParts(KubeVirtReader(api, context.usage), KubeVirtMover(api))
