"""Output that is safe to show: whatever users wrote stays text."""

import re

import click

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """With control characters spelt out, so that none reaches the terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


class Failure(click.ClickException):
    """An error of the user's or of the surroundings: a line for each fault, no traceback, and exit status 2."""

    exit_code = 2

    def __init__(self, *lines: object) -> None:
        super().__init__("\nError: ".join(map(plain, lines)))


def warn(text: object, label: str = "Warning") -> None:
    click.echo(f"{label}: {plain(text)}", err=True)
