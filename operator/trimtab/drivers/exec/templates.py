"""Argument lists with placeholders, and filling them in so that a value stays data."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from trimtab.drivers.platform import RefusedError

PLACEHOLDERS = ("workload", "source", "target", "migration", "namespace")

_TOKEN = re.compile(r"\{\{|\}\}|\{(\w+)(:sh)?\}|[{}]")
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "zsh"}
_MAX_VALUE = 1000


def checked(command: tuple[str, ...]) -> tuple[str, ...]:
    """Raises ValueError for a command that could run a value as a program, option or script."""
    if not command or not command[0]:
        raise ValueError("must begin with a program")
    for number, argument in enumerate(command):
        if "\0" in argument:
            raise ValueError(f"argument {number} contains a NUL")
        for token in _TOKEN.finditer(argument):
            if token[0] not in ("{{", "}}") and (error := _placeholder_error(token, command[:number])):
                raise ValueError(f"{token[0]} in argument {number} {error}")
    return command


def _placeholder_error(token: re.Match[str], before: Sequence[str]) -> str | None:
    programs = {PurePath(argument).name for argument in before}
    if token[1] not in PLACEHOLDERS:
        return f"is none of the placeholders {', '.join(PLACEHOLDERS)}; write a brace itself twice"
    if not before:
        return "would choose the program"
    if token.string[: token.start()] in ("-", "--"):
        return "would choose an option"
    if programs & _SHELLS and re.fullmatch(r"-[a-z]*c[a-z]*", before[-1]):
        return 'would be part of a script; pass it as a further argument, and use "$1"'
    if "ssh" in programs and token[1] == "workload" and not token[2]:
        return "would reach the shell at the other end of ssh; write {workload:sh}"
    return None


def filled(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Raises RefusedError for a value that this command cannot take as data."""

    def replacement(token: re.Match[str]) -> str:
        if not token[1]:
            return token[0][0]
        value = values[token[1]]
        if not value.isprintable() or len(value) > _MAX_VALUE:
            raise RefusedError(f"The {token[1]} {value[:60]!r} is too long, or contains a control character.")
        if value.startswith("-") and token.start() == 0 and not _ends_options(arguments):
            raise RefusedError(
                f"The {token[1]} {value[:60]!r} would be taken for an option. In the driver's configuration, "
                f"put -- before {token[0]}, or write --option={token[0]}."
            )
        return shlex.quote(value) if token[2] else value

    arguments: list[str] = []
    for argument in command:
        arguments.append(_TOKEN.sub(replacement, argument))
    return arguments


def _ends_options(arguments: Sequence[str]) -> bool:
    """Whether only operands can follow. In `sudo -- virsh migrate NAME`, the dashes are sudo's and not virsh's."""
    return bool(arguments) and arguments[-1] == "--"
