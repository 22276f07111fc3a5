"""`trimtab import host`."""

import platform

import click

from trimtab.api.base import is_name
from trimtab.cli.common.printing import print_manifests
from trimtab.cli.common.terminal import Failure
from trimtab.drivers.host import describe_host
from trimtab.drivers.naming import object_name


@click.command()
@click.option("--name", help="The node's name. Default: the host's.")
def host(name: str | None) -> None:
    """Print a ComputeNode for this Linux machine: its CPUs, threads and NUMA layout, with a fifth of memory reserved.

    \b
    Example:
      trimtab import host | kubectl apply -f -
    """
    if name is not None and not is_name(name):
        raise Failure("--name: must be lower-case letters, digits, '-' and '.'")
    try:
        manifest = describe_host(name or object_name(platform.node()), platform.machine())
    except (OSError, ValueError) as error:
        raise Failure(f"cannot read this machine's layout, which takes Linux's /sys and /proc: {error}") from error

    print_manifests([manifest])
