"""`trimtab completion`, and the program that kubectl asks to complete `kubectl trimtab`."""

import sys

import click
from click.shell_completion import ShellComplete, get_completion_class

from trimtab.cli.main import main

# What kubectl's completion reads from the last line.
_OFFER_FILES, _NO_FILES = ":0", ":4"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    It completes commands, options, contexts, namespaces, and the names of nodes, workloads and Migrations.

    \b
    Examples:
      source <(trimtab completion bash)    # in ~/.bashrc
      source <(trimtab completion zsh)     # in ~/.zshrc, after compinit
      trimtab completion fish > ~/.config/fish/completions/trimtab.fish
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(ctx.find_root().command, {}, "trimtab", "_TRIMTAB_COMPLETE").source())


def for_kubectl() -> None:
    """`kubectl_complete-trimtab WORD...`, where the last word is the one being typed."""
    *words, incomplete = sys.argv[1:] or [""]
    items = ShellComplete(main, {}, "trimtab", "_TRIMTAB_COMPLETE").get_completions(words, incomplete)
    offered = [item.value + (f"\t{item.help}" if item.help else "") for item in items if item.type == "plain"]
    click.echo("\n".join([*offered, _NO_FILES if len(offered) == len(items) else _OFFER_FILES]))
