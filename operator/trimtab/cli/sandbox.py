"""`trimtab sandbox`."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from trimtab.api.crds import render_stream
from trimtab.cli.common.terminal import Failure
from trimtab.sandbox import Sandbox, SandboxError


@contextmanager
def running_sandbox() -> Iterator["Sandbox"]:
    """A sandbox with the CRDs installed, for which Ctrl-C and SIGTERM are ordinary ways to end."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    try:
        with Sandbox() as box:
            box.install_crds(render_stream())
            yield box
    except SandboxError as error:
        raise Failure(*str(error).splitlines()) from error


@click.command()
def sandbox() -> None:
    """Run a throwaway Kubernetes control plane on loopback, with Trimtab's CRDs, until Ctrl-C.

    It takes etcd, kube-apiserver, kube-controller-manager and kubectl from $KUBEBUILDER_ASSETS or PATH, and otherwise
    installs them from conda-forge into your cache.

    \b
    Example:
      trimtab sandbox
    """
    with running_sandbox() as box:
        click.echo(f"The sandbox is up at {box.server}. Ctrl-C removes it. In another shell:\n", err=True)
        click.echo(box.shell_hint())
        click.echo("\nThen start the operator there with `trimtab operator`.", err=True)
        while True:
            box.check()
            time.sleep(1)
