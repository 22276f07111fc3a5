"""`trimtab driver`: a command for each entry point of `trimtab.drivers`. The built-in ones are in this package."""

import click

from trimtab.cli.lazy import LazyGroup
from trimtab.cli.plugins import plugins


@click.group(cls=LazyGroup, commands=plugins("trimtab.drivers"))
def driver() -> None:
    """Run a driver, which reads a platform into one pool, carries out its moves, or both.

    \b
    Examples:
      trimtab driver simulator -n lab
      kubectl get drivers    # its errors and warnings
    """
