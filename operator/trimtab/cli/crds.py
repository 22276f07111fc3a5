"""`trimtab crds`."""

from pathlib import Path

import click

from trimtab.api.crds import render_crds, render_stream
from trimtab.api.reference import render_reference
from trimtab.cli.common.terminal import Failure


@click.command()
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write one file for each CRD into this folder instead.",
)
@click.option("--reference", is_flag=True, help="Print a reference of all fields instead, in Markdown.")
def crds(directory: Path | None, reference: bool) -> None:
    """Print the CustomResourceDefinitions.

    \b
    Examples:
      trimtab crds | kubectl apply --server-side -f -
      trimtab crds --directory crds/
    """
    if reference and directory:
        raise click.UsageError("Give either --reference or --directory.")
    if directory is None:
        click.echo(render_reference() if reference else render_stream(), nl=False)
        return
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in render_crds().items():
            (directory / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}") from error
