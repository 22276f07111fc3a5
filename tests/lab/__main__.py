"""`make lab` and `make soak`."""

import json
import shlex
import signal
import sys

import click

from tests.lab import lacking

if reason := lacking():
    sys.exit(f"Error: {reason}")

from tests.lab.hosts import Lab
from tests.lab.site import serve_over
from tests.lab.soak import Soak
from tests.lab.tour import BUSY, IDLE, start_guests, tour


@click.group()
def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@main.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, until Ctrl-C.")
def show(keep):
    """Balance and drain three real libvirt hosts."""
    click.echo(f"Starting the libvirt hosts a, b and c, with {len(BUSY)} busy and {len(IDLE)} idle guests on a...")
    with Lab() as lab, serve_over(lab) as serve:
        start_guests(lab)
        click.echo(f"Starting `trimtab serve` with this file:\n\n{serve.config_file.read_text()}")
        tour(lab, serve.start(), click.echo)
        if keep:
            click.echo("\nAll stays up until Ctrl-C. In another shell, as root:")
            click.echo(f"export KUBECONFIG={shlex.quote(str(serve.data / 'kubeconfig'))}")
            click.echo(f"virsh -c {shlex.quote(lab['b'].uri)} list")
            serve.process.wait()
        click.echo("\nDone. `make lab KEEP=1` leaves all this up for exploring.")


@main.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--migrations", type=click.IntRange(1), default=500, show_default=True, help="How many live ones.")
def soak(seed, migrations):
    """Migrate guests while Trimtab's processes are killed, and ask libvirt whether any came to harm."""
    with Lab() as lab, Soak(lab, seed, click.echo) as run:
        try:
            run.perform(migrations)
        except AssertionError:
            click.echo("\n".join(run.serve.log().splitlines()[-100:]))
            raise
        finally:
            click.echo(json.dumps(run.figures()))
        click.echo("No guest was lost, stopped or defined twice.")


main()
