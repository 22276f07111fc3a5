"""`trimtab driver proxmox`."""

from pathlib import Path

import click

from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command
from trimtab.cli.importers.proxmox import access_options, proxlb_option
from trimtab.drivers.proxmox.api import Api
from trimtab.drivers.proxmox.inspector import Inspector
from trimtab.drivers.proxmox.mover import ProxmoxMover
from trimtab.drivers.proxmox.reader import ProxmoxReader


@driver_command(
    "proxmox", reads=True, moves=True, check=lambda addresses, token_file, **_: Api(addresses, token_file, None)
)
@access_options(required=True)
@click.option(
    "--ca-file-if-exists",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Like --ca-file, but ignored if the file is missing at startup. For a Secret's optional key.",
)
@click.option(
    "--bwlimit",
    type=click.IntRange(1),
    metavar="KIB",
    help="KiB a second for each move, except HA's. Default: Proxmox's.",
)
@proxlb_option
def proxmox(
    _: DriverContext,
    addresses: tuple[str, ...],
    token_file: Path | None,
    ca_file: Path | None,
    ca_file_if_exists: Path | None,
    bwlimit: int | None,
    proxlb_tags: bool,
) -> DriverParts:
    """Keep a pool in sync with a Proxmox VE cluster, and carry out its moves.

    \b
    Example:
      trimtab driver proxmox -n lab --address pve1 --address pve2 \\
          --token-file token --ca-file pve-root-ca.pem
    """
    if not ca_file and ca_file_if_exists and ca_file_if_exists.exists():
        ca_file = ca_file_if_exists
    api = Api(addresses, token_file, ca_file)
    inspector = Inspector(api)
    return DriverParts(ProxmoxReader(api, inspector, proxlb_tags=proxlb_tags), ProxmoxMover(api, inspector, bwlimit))
