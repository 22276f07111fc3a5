"""The tree of commands, loaded."""

import click

from trimtab.cli.common.terminal import Failure


def subcommand(group, name):
    return group.get_command(click.Context(group), name) or group.commands[name]  # KeyError if there is none


def lacks_extra(error):
    return isinstance(error, Failure) and "in a clone of Trimtab" in error.message


def walk(command, path=()):
    """A command and all below it, each with the words that lead to it. A driver whose extra is missing is left out."""
    yield path, command
    for name in sorted(command.commands) if isinstance(command, click.Group) else ():
        try:
            yield from walk(subcommand(command, name), (*path, name))
        except Failure as error:
            if not lacks_extra(error):
                raise
