"""Commands that installed packages declare as entry points. One that cannot be loaded fails alone."""

from collections import defaultdict
from importlib.metadata import EntryPoint, entry_points

import click

from trimtab.cli.common.terminal import Failure
from trimtab.cli.lazy import LazyCommand
from trimtab.wording import how_to_install


def plugins(group: str) -> list[click.Command]:
    by_name = defaultdict[str, list[EntryPoint]](list)
    for entry in entry_points(group=group):
        by_name[entry.name].append(entry)
    return [_Plugin(name, entries) for name, entries in by_name.items()]


class _Plugin(LazyCommand):
    def __init__(self, name: str, entries: list[EntryPoint]) -> None:
        super().__init__(name)
        self._entries = entries

    def load(self) -> click.Command:
        entry, *others = self._entries
        if others:
            packages = " and ".join(sorted(map(_package, self._entries)))
            raise Failure(f"the plug-in {self.name} is declared by the packages {packages}: uninstall all but one")
        problem = f"cannot load the plug-in {self.name} of the package {_package(entry)}"
        try:
            command = entry.load()
        except (Exception, SystemExit) as error:
            raise Failure(f"{problem} ({type(error).__name__}: {error}): {_advice(entry, error)}") from error
        if not isinstance(command, click.Command):
            raise Failure(f"{problem} ({entry.value} is not a click command): correct its entry point")
        return command

    def get_short_help_str(self, limit: int = 45) -> str:
        try:
            return self.load().get_short_help_str(limit)
        except Failure:
            return "Not available. Run it to see why."


def _package(entry: EntryPoint) -> str:
    assert entry.dist is not None
    return entry.dist.name


def _advice(entry: EntryPoint, error: BaseException) -> str:
    if not (isinstance(error, ModuleNotFoundError) and entry.extras):
        return "upgrade or reinstall that package"
    extras = ",".join(entry.extras)
    if _package(entry) == "trimtab":
        return how_to_install(extras)
    return f"run `pip install '{_package(entry)}[{extras}]'`"
