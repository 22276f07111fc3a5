"""The long fault run: `make faults`."""

import json
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from tests.faults.checker import check
from tests.faults.run import Run, sandbox


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--migrations", type=click.IntRange(1), default=2000, show_default=True, help="How many to admit.")
@click.option("--pools", type=click.IntRange(2), default=4, show_default=True)
def main(seed, migrations, pools):
    """Run the operators under faults, and check the history."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the history is still checked and kept.
    with sandbox() as box, Run(box, seed, click.echo, pools) as run:
        problems = ["the run was interrupted"]
        try:
            run.perform(migrations)
            problems = []
        except AssertionError as error:
            problems = [str(error)]
        finally:
            history = run.recorder.history(None if problems else run.recorder.catch_up())
            problems += [f"{kind} at {version}: {message}" for kind, version, message in check(history)]
            problems += [f"{member.name} logged a traceback" for member in run.members if "Traceback" in member.log()]
            click.echo(json.dumps(run.figures()))
            click.echo("\n".join(problems) or "No violation, and the pools came to rest.")
            if problems:
                click.echo(f"The history and the logs are in {_keep(box, history)}.")
    sys.exit(bool(problems))


def _keep(box, history):
    directory = Path(tempfile.mkdtemp(prefix="trimtab-faults-"))
    (directory / "history.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in history))
    for log in box.directory.glob("*.log"):
        shutil.copy(log, directory)
    return directory


main()
