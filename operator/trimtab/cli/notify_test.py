"""`trimtab notify-test`."""

import socket
from concurrent.futures import wait

import click

from trimtab.cli.common.notify_file import NotifyFile, NotifyFileType
from trimtab.controller.notifications.batch import Message
from trimtab.controller.notifications.notifier import NO_ANSWER, SEND_SECONDS


@click.command()
@click.argument("file", type=NotifyFileType())
def notify_test(file: NotifyFile) -> None:
    """Send a test message to each Apprise URL in FILE.

    FILE has one URL on each line, and is what the operator takes as --notify-file. The command exits with 1 if a
    message could not be sent.

    \b
    Example:
      trimtab notify-test /etc/trimtab/notify
    """
    body = f"This is a test from {socket.gethostname()}. Trimtab's notifications reach you here."
    results = [receiver.send(Message("Trimtab: a test", body), warning=False) for receiver in file.receivers]
    wait(results, SEND_SECONDS)
    failures = [result.result() if result.done() else NO_ANSWER for result in results]
    for receiver, failure in zip(file.receivers, failures, strict=True):
        click.echo(f"{receiver}: {f'failed: {failure}' if failure else 'sent'}")
    if any(failures):
        raise click.exceptions.Exit(1)
