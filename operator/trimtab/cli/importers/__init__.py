"""`trimtab import`: a command for each entry point of `trimtab.importers`. The built-in ones are in this package."""

from pkgutil import resolve_name

import click

from trimtab.cli.lazy import LazyGroup
from trimtab.cli.plugins import plugins


@click.group("import", cls=LazyGroup, commands=plugins("trimtab.importers"))
@click.pass_context
def import_(ctx: click.Context) -> None:
    """Print manifests for an existing host or cluster.

    \b
    Examples:
      trimtab import host
      trimtab import proxmox -f resources.json
    """
    # By name, so that `trimtab --help` does not import the API's models.
    ctx.with_resource(resolve_name("trimtab.cli.drivers.errors:reporting_platform_errors")())
