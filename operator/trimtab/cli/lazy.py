"""Commands whose modules are imported only when they are asked for, so that `--help` and completion stay quick."""

import re
from pkgutil import resolve_name

import click
from click.shell_completion import CompletionItem

from trimtab.cli.common.completers import add_completion
from trimtab.cli.common.signals import leaving_on_signal
from trimtab.cli.common.terminal import Failure

KUBECTL_NAME = "kubectl trimtab"


class LazyCommand(click.Command):
    """A placeholder in a LazyGroup for the command at `target`, which is `module:attribute`.

    A service runs until it is told to stop. SIGTERM and Ctrl-C end it with status 0, even while it is being imported.
    """

    def __init__(self, name: str, target: str = "", summary: str = "", service: bool = False) -> None:
        super().__init__(name, short_help=summary)
        self.target, self.service = target, service

    def load(self) -> click.Command:
        return resolve_name(self.target)


class LazyGroup(click.Group):
    """`commands` has LazyCommands, and `get_command` gives the real one or raises Failure."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = super().get_command(ctx, cmd_name)
        return command.load() if isinstance(command, LazyCommand) else command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if isinstance(lazy := self.commands.get(args[0]), LazyCommand) and lazy.service and not ctx.resilient_parsing:
            ctx.with_resource(leaving_on_signal())
        try:
            name, command, rest = super().resolve_command(ctx, args)
        except Failure:
            if not ctx.resilient_parsing:
                raise
            return None, None, args[1:]  # The shell is asking, and an error would garble the prompt.
        if command and ctx.resilient_parsing:
            add_completion(command)
        if command and ctx.find_root().info_name == KUBECTL_NAME:
            reword_for_kubectl(command)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        click.Group(commands=self.commands).format_commands(ctx, formatter)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = (name for name in self.list_commands(ctx) if name.startswith(incomplete))
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=self.commands[name].short_help) for name in names] + options


def reword_for_kubectl(command: click.Command) -> None:
    command.help = re.sub(r"(^ +|\| |<\(|`)trimtab ", rf"\1{KUBECTL_NAME} ", command.help or "", flags=re.M)
