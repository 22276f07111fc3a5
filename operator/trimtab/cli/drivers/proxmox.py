"""`trimtab driver proxmox`."""

from collections.abc import Callable
from pathlib import Path

import click

from trimtab.cli.common.options import F
from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command


def access_options(required: bool) -> Callable[[F], F]:
    address = click.option(
        "--address",
        "addresses",
        multiple=True,
        required=required,
        metavar="HOST[:PORT]",
        help="A node of the cluster. Give several to survive the loss of one.",
    )
    token = click.option(
        "--token-file",
        type=click.Path(path_type=Path),
        help="Holds USER@REALM!TOKENID=SECRET. Default: $PROXMOX_TOKEN.",
    )
    authority = click.option(
        "--ca-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The cluster's /etc/pve/pve-root-ca.pem. Default: the public authorities.",
    )
    return lambda command: address(token(authority(command)))


@driver_command("proxmox", reads=True, moves=True)
@access_options(required=True)
@click.option(
    "--bwlimit", type=click.IntRange(1), metavar="KIB", help="KiB a second for each move. Default: Proxmox's."
)
def proxmox(
    _: DriverContext, addresses: tuple[str, ...], token_file: Path | None, ca_file: Path | None, bwlimit: int | None
) -> DriverParts:
    """Keep a pool in step with a Proxmox VE cluster, and carry out its moves.

    \b
    Example:
      trimtab driver proxmox -n lab --address pve1 --address pve2 \\
          --token-file token --ca-file pve-root-ca.pem
    """
    from trimtab.drivers.proxmox.api import Api
    from trimtab.drivers.proxmox.inspector import Inspector
    from trimtab.drivers.proxmox.mover import ProxmoxMover
    from trimtab.drivers.proxmox.reader import ProxmoxReader

    api = Api(addresses, token_file, ca_file)
    inspector = Inspector(api)
    return DriverParts(ProxmoxReader(api, inspector), ProxmoxMover(api, inspector, bwlimit))
