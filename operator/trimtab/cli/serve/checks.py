"""The options that a config file gives the operator and the drivers, validated by those commands themselves."""

import contextlib
import json
import multiprocessing
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

import click

from trimtab.cli.common.terminal import Failure
from trimtab.cli.drivers import driver
from trimtab.serve.config import Config, DriverEntry


def driver_command(platform: str) -> click.Command:
    if (command := driver.get_command(click.Context(driver), platform)) is None:
        raise Failure(f"there is no driver {platform!r}; the installed ones are {', '.join(sorted(driver.commands))}")
    return command


def parse(command: click.Command, arguments: Sequence[str]) -> click.Context:
    context = command.make_context(command.name, list(arguments), help_option_names=[])
    for name in ("kubeconfig", "context"):
        if context.params.get(name):
            raise Failure(f"--{name} cannot be given, since `trimtab serve` has its own API server")
    return context


def check_options_in_subprocess(config: Config, path: Path) -> None:
    """A subprocess imports the operator and the drivers, so that their libraries do not stay in `serve`'s memory."""

    def check() -> None:
        if problems := _problems(config, path):
            Failure(*(f"{path}: {problem}" for problem in problems)).show()
            sys.exit(Failure.exit_code)

    checker = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    checker.start()
    checker.join()
    if checker.exitcode:
        raise click.exceptions.Exit(Failure.exit_code)


def _problems(config: Config, path: Path) -> list[str]:
    problems = []
    with contextlib.chdir(path.parent):
        if config.operator.args:
            try:
                parse(resolve_name("trimtab.cli.operator:operator"), config.operator.args)
            except click.ClickException as error:
                problems.append(f"operator.args: {error.format_message()}")
        for index, entry in enumerate(config.drivers):
            if problem := _driver_problem(entry):
                problems.append(f"drivers[{index}].{problem}")
    return problems


def _driver_problem(entry: DriverEntry) -> str | None:
    # In memory, since it may contain a password, and nothing may be written yet. It goes with this short-lived process.
    field, inline = "platform", Path(f"/proc/self/fd/{os.memfd_create('config')}")
    inline.write_text(json.dumps(entry.config))
    try:
        command = driver_command(entry.platform)
        if entry.config is not None and not any("--config" in parameter.opts for parameter in command.params):
            return f"config: the {entry.platform} driver takes only args"
        field = "args"
        given = parse(command, entry.arguments(inline)).params
        resolve_name("trimtab.cli.drivers.common:check_options")(command, given)
    except click.ClickException as error:
        message = "; ".join(error.format_message().removeprefix("options: ").split("\nError: "))
        return f"config: {message.replace(f'{inline}: ', '')}" if str(inline) in message else f"{field}: {message}"
    for name, value in (("namespace", entry.namespace), ("name", entry.driver_name)):
        if given.get(name) != value:
            return f"args: give the {name} in the field `{name}`, not as an option"
    return None
