"""Output that is safe to show: whatever users wrote stays text."""

import click

from trimtab.wording import plain


class Failure(click.ClickException):
    """An error of the user's or of the surroundings: a line for each fault, no traceback, and exit status 2."""

    exit_code = 2

    def __init__(self, *lines: object) -> None:
        super().__init__("\nError: ".join(map(plain, lines)))


def warn(text: object, label: str = "Warning") -> None:
    click.echo(f"{label}: {plain(text)}", err=True)
