"""`trimtab driver libvirt`."""

from pathlib import Path
from typing import Any

import click

from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command
from trimtab.cli.importers.libvirt import host_options, settings
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.connections import Connections
from trimtab.drivers.libvirt.mover import LibvirtMover
from trimtab.drivers.libvirt.reader import LibvirtReader


def _settings(
    hosts: dict[str, str],
    shared_paths: tuple[str, ...],
    config: Path | None,
    bandwidth: int | None,
    auto_converge: bool | None,
    **_: object,
) -> LibvirtConfig:
    options = {"hosts": hosts, "sharedPaths": shared_paths, "bandwidthMiB": bandwidth, "autoConverge": auto_converge}
    return settings(config, options)


@driver_command("libvirt", reads=True, moves=True, check=_settings)
@host_options
@click.option(
    "--bandwidth",
    type=click.IntRange(1, 1_000_000),
    metavar="MIB",
    help="MiB a second for each move. Default: no limit.",
)
@click.option(
    "--auto-converge/--no-auto-converge",
    default=None,
    help="Whether to slow a guest that writes to its memory faster than a move copies it. Default: yes.",
)
def libvirt(_: DriverContext, **options: Any) -> DriverParts:
    """Keep a pool in sync with KVM hosts under libvirt, and live-migrate their guests.

    \b
    Example:
      trimtab driver libvirt --host kvm1=qemu+ssh://root@kvm1/system \\
          --host kvm2=qemu+ssh://root@kvm2/system --shared-path /srv/images
    """
    chosen = _settings(**options)
    connections = Connections(chosen)
    return DriverParts(LibvirtReader(connections, chosen), LibvirtMover(connections, chosen))
