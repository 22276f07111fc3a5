"""`trimtab import libvirt`, and the options that it shares with the driver."""

from collections.abc import Sequence
from pathlib import Path

import click

from trimtab.api.base import Json
from trimtab.api.node import ComputeNode
from trimtab.cli.common.options import F
from trimtab.cli.common.terminal import Failure
from trimtab.cli.importers.common import policy_option, print_inventory
from trimtab.drivers.config_file import load_config
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connections
from trimtab.drivers.libvirt.reader import LibvirtReader


def _by_name(ctx: click.Context, param: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    hosts = dict[str, str]()
    for name, _, uri in (pair.partition("=") for pair in pairs):
        if not uri or "://" in name:
            raise click.BadParameter("must be NAME=URI, such as kvm1=qemu+ssh://root@kvm1/system")
        if name in hosts:
            raise click.BadParameter(f"{name!r} is given twice")
        hosts[name] = uri
    return hosts


def host_options(command: F) -> F:
    hosts = click.option(
        "--host",
        "hosts",
        multiple=True,
        metavar="NAME=URI",
        callback=_by_name,
        help="A node's name, and the libvirt URI of its host. Repeat it for each host.",
    )
    shared = click.option(
        "--shared-path",
        "shared_paths",
        multiple=True,
        metavar="FOLDER",
        help="A folder or device that is the same storage on all hosts, such as an NFS mount. Repeatable.",
    )
    config = click.option(
        "--config",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Hosts and further settings, in YAML. An option replaces the file's setting.",
    )
    return hosts(shared(config(command)))


def settings(path: Path | None, options: Json) -> LibvirtConfig:
    """`options` has the file's names."""
    given = {key: value for key, value in options.items() if value or value is False}
    return load_config(LibvirtConfig, path, given)


@click.command()
@host_options
@policy_option
def libvirt(hosts: dict[str, str], shared_paths: tuple[str, ...], config: Path | None, policy: bool) -> None:
    """Print the hosts, domains and usage of KVM hosts. No guest is changed.

    \b
    Example:
      trimtab import libvirt --host kvm1=qemu+ssh://root@kvm1/system \\
          --host kvm2=qemu+ssh://root@kvm2/system | trimtab plan -f -
    """
    chosen = settings(config, {"hosts": hosts, "sharedPaths": shared_paths})
    inventory = LibvirtReader(Connections(chosen), chosen).read({}, None)
    if all(found.spec["availability"] == "Offline" for found in inventory.found if found.model is ComputeNode):
        raise Failure(*(warning.message for warning in inventory.warnings))
    print_inventory(inventory, policy=policy)
