"""`trimtab serve`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import click

from trimtab.cli.common.signals import leave
from trimtab.cli.common.terminal import Failure
from trimtab.cli.serve.checks import check_options_in_subprocess
from trimtab.monitoring import logs
from trimtab.sandbox import SandboxError
from trimtab.serve.config import read_config
from trimtab.serve.errors import ServeError
from trimtab.serve.folder import DataFolder
from trimtab.wording import how_to_install


class _LongFailure(Failure):
    """One error on several lines, some of which may be commands to copy."""

    def format_message(self) -> str:
        return self.message.replace("\nError: ", "\n")


@contextmanager
def serve_errors_as_failures() -> Iterator[None]:
    if sys.platform != "linux":
        raise Failure("`trimtab serve` runs on Linux only: use a Linux machine, or `trimtab sandbox` for a trial")
    if not find_spec("cryptography"):
        raise Failure(f"`trimtab serve` needs more packages: {how_to_install('serve')}")
    try:
        yield
    except (ServeError, SandboxError) as error:
        raise _LongFailure(*str(error).splitlines()) from error


@click.command()
@click.option(
    "--data-dir",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for all data. It is created if it is missing.",
)
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A YAML file with the settings, such as the drivers and a folder of manifests.",
)
def serve(data_dir: Path, config_file: Path | None) -> None:
    """Run etcd, an API server, the operator and the drivers on this machine, until SIGTERM or Ctrl-C.

    The data lasts across crashes, reboots and upgrades. Other commands find this API server when no other cluster is
    configured; for kubectl there are DIR/kubeconfig and DIR/bin/kubectl.

    \b
    Example:
      trimtab serve --data-dir ~/trimtab --config serve.yaml

    \b
    serve.yaml:
      manifests: manifests
      drivers:
        - platform: proxmox
          args: [--address=pve1, --token-file=token, --ca-file=pve-root-ca.pem]
    """
    with serve_errors_as_failures():
        config = read_config(config_file)
        if config_file:
            check_options_in_subprocess(config, config_file)
        logs.configure("text")
        logging.getLogger().handlers[0].setFormatter(logging.Formatter("serve: %(asctime)s %(levelname)s %(message)s"))
        os.umask(0o077)
        folder = DataFolder(data_dir, config.backups.directory)
        if config.manifests:
            folder.check_outside(Path(config.manifests))
        folder.open([Path(own) for own in (config_file, config.manifests) if own])
        base = config_file.absolute().parent if config_file else folder.path
        resolve_name("trimtab.serve.supervisor:Supervisor")(folder, config, base).run()
    leave()
