"""A Trimtab driver and importer whose platform is a JSON file of hosts and VMs, such as platform.json."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from trimtab.plugin import (
    ComputeNode,
    ComputeWorkload,
    DriverContext,
    DriverParts,
    Found,
    Inventory,
    Move,
    Mover,
    MoveState,
    PlatformError,
    Reader,
    RefusedError,
    Stored,
    distinct_name,
    driver_command,
    object_name,
    platform_name,
    print_inventory,
)


def load(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise PlatformError("Unreadable", f"cannot read {path} ({error}): check --file") from error
    for key, fields in (("hosts", {"cpus", "memory"}), ("vms", {"cpus", "memory", "host"})):
        if not isinstance(data, dict) or not isinstance(data.get(key), dict):
            raise PlatformError("Unreadable", f"{path}: {key} must be a mapping")
        for name, entry in data[key].items():
            if not isinstance(entry, dict) or fields - entry.keys():
                raise PlatformError("Unreadable", f"{path}: {key}.{name} must have {', '.join(sorted(fields))}")
    return data


class FileReader(Reader):
    keeps = (ComputeNode, ComputeWorkload)
    consults = ()

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, stored: Stored, now: float) -> Inventory:
        data, inventory = load(self.path), Inventory()
        for name, host in data["hosts"].items():
            capacity = {"cpu": host["cpus"], "memory": host["memory"]}
            inventory.found.append(Found(ComputeNode, object_name(name), {"capacity": capacity}))
        for name, vm in data["vms"].items():
            spec = {"resources": {"cpu": vm["cpus"], "memory": vm["memory"]}, "nodeName": object_name(vm["host"])}
            annotations = {"trimtab.dev/platform-name": name, "trimtab.dev/display-name": name}
            inventory.found.append(Found(ComputeWorkload, distinct_name(name), spec, annotations=annotations))
        return inventory


class FileMover(Mover):
    """A move is one write of the file, so it is never busy, and there is nothing to cancel."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def locate(self, move: Move) -> str | None:
        vm = load(self.path)["vms"].get(platform_name(move.workload))
        return object_name(vm["host"]) if vm else None

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        self._moved(move)
        return ""  # A platform with a task log would return its latest task, to tell the new one from it.

    def start(self, move: Move) -> None:
        draft = self.path.with_suffix(".new")
        try:
            draft.write_text(json.dumps(self._moved(move), indent=2))
            draft.replace(self.path)
        except OSError as error:
            raise RefusedError(f"cannot write {self.path} ({error.strerror})") from error

    def follow(self, move: Move) -> MoveState:
        return MoveState(self.locate(move))

    def cancel(self, move: Move) -> None:
        pass

    def _moved(self, move: Move) -> dict[str, Any]:
        """The file's content as it will be after the move."""
        data, name = load(self.path), platform_name(move.workload)
        hosts = {object_name(host): host for host in data["hosts"]}
        if name not in data["vms"] or move.target not in hosts:
            raise RefusedError(f"{self.path} lacks the VM {name} or the host {move.target}")
        data["vms"][name]["host"] = hosts[move.target]
        return data


file_option = click.option("--file", "path", required=True, type=click.Path(path_type=Path), help="The hosts and VMs.")


@driver_command("jsonfile", reads=True, moves=True)
@file_option
def driver(context: DriverContext, path: Path) -> DriverParts:
    """Keep a pool in step with a JSON file, and move VMs in it."""
    return DriverParts(FileReader(path), FileMover(path))


@click.command()
@file_option
def importer(path: Path) -> None:
    """Print the hosts and VMs of a JSON file."""
    print_inventory(FileReader(path).read({}, 0))
