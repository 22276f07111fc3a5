"""`trimtab maintain`."""

import math
from pathlib import Path
from typing import Any

import click

from trimtab.cli.common.acting import reporting
from trimtab.cli.common.connection import Connection
from trimtab.cli.common.options import Duration, now_option, output_option, pool_options
from trimtab.cli.common.sources import moment_of, warn_of_unused
from trimtab.cli.maintain.request import Request, SelectorType
from trimtab.cli.maintain.steps import Maintain, dry_run_on_files

_COMMAND = f"{__name__}.command"
_MOST_SECONDS = 365 * 86400


class _WithCommand(click.Command):
    """click drops `--`, and would take the words after it for more nodes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta[_COMMAND] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


@click.command(cls=_WithCommand)
@click.argument("nodes", nargs=-1, metavar="[NODE]...")
@click.option("--all", "everything", is_flag=True, help="Take every node of the pool.")
@click.option(
    "-l", "--selector", type=SelectorType(), help="Take the nodes with these labels, such as rack=a,role!=db."
)
@click.option(
    "--return",
    "returning",
    is_flag=True,
    help="Bring each node's workloads back before the next is drained. Without this, the pool is evened out at the"
    " end.",
)
@click.option(
    "--max-unavailable",
    type=click.IntRange(1, 10_000),
    default=1,
    metavar="N",
    help="How many nodes may be worked on at the same time. Default: 1.",
)
@click.option(
    "--leave",
    multiple=True,
    metavar="WORKLOAD",
    help="Leave this workload on its node, for you to shut down. Repeatable.",
)
@click.option("--skip", multiple=True, metavar="NODE", help="Go on without this node. Repeatable.")
@click.option(
    "--min-ready", type=Duration(0, _MOST_SECONDS), help="How long a node must be Online after its work. Default: 30s."
)
@click.option(
    "--online-timeout",
    type=Duration(1, _MOST_SECONDS),
    help="Stop if a node is not back this long after its work. Default: 30m.",
)
@click.option(
    "--pause",
    is_flag=True,
    help="Start no more moves or work in the open maintenance. To resume, repeat the command that began it.",
)
@click.option("--cancel", is_flag=True, help="End the open maintenance. Its nodes take workloads again at once.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation. Required without a terminal.")
@click.option(
    "--wait/--no-wait", default=True, help="Follow the maintenance, or exit once it is created. Default: wait."
)
@click.option(
    "--timeout",
    type=Duration(),
    help="How long to follow the maintenance. A running COMMAND may still finish. Default: no limit.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Show the planned moves, or the state of a maintenance under way, and change nothing. Required with -f "
    "and --now.",
)
@output_option
@pool_options
@now_option
@click.pass_context
def maintain(
    ctx: click.Context,
    /,
    pause: bool,
    cancel: bool,
    yes: bool,
    wait: bool,
    timeout: float | None,
    dry_run: bool,
    output: str,
    paths: tuple[str, ...],
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    now: str | None,
    **settings: Any,
) -> None:
    """Take nodes through maintenance in turn.

    The command shows the planned moves, asks for confirmation, creates a RollingMaintenance and follows it. Confirming
    approves all its moves, also in a blackout and for workloads that require approval. Offline nodes are skipped.

    Once a node is empty, COMMAND runs on this machine, without a shell, and with the node's name in place of {node}. It
    can read from your terminal only if one node is worked on at a time. If it fails or is interrupted, the maintenance
    pauses, and COMMAND later runs again for that node. Without a COMMAND, you are asked when the work is done.

    It exits with 1 if the maintenance has not succeeded, because it is blocked, paused, stopped or cancelled, or the
    time ran out. Run the same command again to go on. A dry run exits with 1 if a workload cannot move.

    \b
    Examples:
      trimtab maintain --all --dry-run
      trimtab maintain --all --leave db -- ssh {node} ./patch-and-reboot
      trimtab maintain --cancel
    """
    request, command = Request(**settings), ctx.meta.get(_COMMAND)
    steering = pause or cancel or (bool(request.skip) and not request.has_nodes)
    for wrong, message in (
        (command == [], "-- must be followed by a command"),
        (any("{node}" in name for name in request.nodes), "put -- before the command"),
        (not (request.has_nodes or steering), "name some nodes, or pass --all or --selector"),
        (request.everything and (request.nodes or request.selector), "--all cannot go with nodes or --selector"),
        (pause and cancel, "--pause cannot go with --cancel"),
        (steering and paths, "-f needs nodes, and cannot go with --pause or --cancel"),
        (steering and command, "a command needs nodes, and cannot go with --pause or --cancel"),
        (command and not wait, "--no-wait would not run the command"),
        ((paths or now) and not dry_run, f"{'-f' if paths else '--now'} needs --dry-run"),
    ):
        if wrong:
            raise click.UsageError(message)
    with reporting(output) as data:
        if paths:
            warn_of_unused(kubeconfig, context)
            dry_run_on_files(paths, namespace, request, moment_of(now), data)
            return
        steps = Maintain(Connection(kubeconfig, context, namespace), request, moment_of(now), data)
        if steering:
            steps.steer(pause, cancel, dry_run)
        elif dry_run:
            steps.dry_run()
        else:
            steps.run(command or [], yes, wait, timeout or math.inf)
