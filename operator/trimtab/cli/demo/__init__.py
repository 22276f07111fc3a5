"""`trimtab demo`."""

import click

from trimtab.cli.demo.steps import Demo
from trimtab.cli.sandbox import running_sandbox


@click.command()
@click.option(
    "--keep", is_flag=True, help="Keep running afterwards until Ctrl-C, so that you can explore with kubectl."
)
def demo(keep: bool) -> None:
    """Show the operator placing and rebalancing an example pool, in a sandbox. It needs no Docker or cluster.

    \b
    Examples:
      trimtab demo
      trimtab demo --keep
    """
    click.secho("Starting etcd and a Kubernetes API server on loopback...", bold=True)
    with running_sandbox() as box:
        steps = Demo(box)
        steps.show()
        if keep:
            click.secho("\nThe load now drifts, and all stays up until Ctrl-C. In another shell:", bold=True)
            click.echo(box.shell_hint())
            steps.linger()
        click.echo("\nDone. `make demo KEEP=1` or `trimtab demo --keep` leaves all this up for exploring.")
