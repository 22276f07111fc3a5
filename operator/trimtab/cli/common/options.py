"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from trimtab.cli.common import completers

F = TypeVar("F", bound=Callable[..., Any])

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}


class NamespaceType(click.ParamType[str]):
    name = "namespace"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
            self.fail(f"{value!r} is not the name of a namespace", param, ctx)
        return str(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        # A driver's --name has a namespace's form, and is none.
        return [] if param.name == "name" else completers.namespaces(ctx, param, incomplete)


class Duration(click.ParamType[float]):
    """In seconds, which is also what a bare number counts."""

    name = "duration"
    _PART = r"([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+)"

    def __init__(self, least: float = 0, most: float = math.inf) -> None:
        self._least, self._most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not re.fullmatch(f"{self._PART}|(?:{self._PART}[dhms])+", str(value)):
            self.fail(f"{value!r} is not a duration such as 90s, 10m or 1h30m", param, ctx)
        seconds = sum(float(n) * _UNIT_SECONDS[unit] for n, unit in re.findall(f"{self._PART}([dhms]?)", str(value)))
        if seconds < self._least:
            self.fail(f"must be at least {self._least:g}s", param, ctx)
        if seconds > self._most:
            self.fail(f"must be at most {self._most:g}s", param, ctx)
        return seconds


def cluster_options(command: F) -> F:
    kubeconfig = click.option(
        "--kubeconfig",
        type=click.Path(path_type=Path),
        help="The kubeconfig file. Default: $KUBECONFIG, ~/.kube/config, the pod's service account, or your `trimtab "
        "serve`.",
    )
    context = click.option(
        "--context",
        metavar="NAME",
        shell_complete=completers.contexts,
        help="The kubeconfig's context. Default: the current one.",
    )
    return kubeconfig(context(command))


def pool_flags(kubeconfig: Path | None, context: str | None, namespace: str | None) -> list[str]:
    """The words with which another command reaches the same pool."""
    given = {"--kubeconfig": kubeconfig, "--context": context, "-n": namespace}
    return [word for flag, value in given.items() if value for word in (flag, str(value))]


def pool_options(command: F) -> F:
    """For a command that reads either the cluster or files."""
    files = click.option(
        "-f",
        "--filename",
        "paths",
        multiple=True,
        metavar="PATH",
        help="Read this file, folder, or - for standard input, instead of the cluster. Repeatable.",
    )
    namespace = click.option(
        "-n",
        "--namespace",
        type=NamespaceType(),
        help="The pool. Default: the context's namespace. With -f, the namespace of objects that have none.",
    )
    return files(cluster_options(namespace(command)))


namespace_option = click.option(
    "-n", "--namespace", type=NamespaceType(), help="The pool. Default: the context's namespace."
)
everywhere_option = click.option(
    "-A", "--all-namespaces", "everywhere", is_flag=True, help="Take every pool of the cluster."
)
# It lets a shell's `-f pool/*.yaml` work.
more_paths_argument = click.argument("more_paths", nargs=-1, metavar="[PATH]...")
now_option = click.option(
    "--now", metavar="TIME", help="Plan for this time instead of now, such as 2026-03-01T12:00:00Z."
)
output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml"]),
    default="table",
    show_default=True,
    help="The output format.",
)
