"""`trimtab driver exec`."""

from pathlib import Path

import click

from trimtab.api.node import ComputeNode
from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command
from trimtab.cluster import local
from trimtab.drivers.config_file import load_config
from trimtab.drivers.exec.config import ExecConfig
from trimtab.drivers.exec.mover import ExecMover
from trimtab.drivers.exec.runs import Runs
from trimtab.drivers.platform import PlatformError


@driver_command("exec", reads=False, moves=True, check=lambda config, **_: load_config(ExecConfig, config))
@click.option("--config", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The commands, in YAML.")
@click.option(
    "--state-directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the commands' results are kept for a week. Default: ~/.local/state/trimtab/exec.",
)
def exec_(context: DriverContext, config: Path, state_directory: Path | None) -> DriverParts:
    """Carry out each move with a command of your own, such as `virsh migrate`.

    \b
    Example:
      trimtab driver exec -n lab --config commands.yaml
    """

    def is_node(name: str) -> bool:
        return any(body["metadata"]["name"] == name for body in context.cluster.items(ComputeNode, context.namespace))

    commands = load_config(ExecConfig, config)
    try:
        runs = Runs(state_directory or local.state_directory() / "exec")
        runs.place()
    except OSError as error:
        raise PlatformError("StateDirectory", f"--state-directory: {error}") from error
    return DriverParts(mover=ExecMover(commands, runs, context.namespace, is_node), handles=commands.handles)
