"""The exec driver's configuration. Commands come from here, and from nowhere else."""

from typing import Annotated

from pydantic import AfterValidator

from trimtab.api.base import Model, PositiveSeconds
from trimtab.api.driver import DRIVER_LABEL
from trimtab.api.selectors import LabelSelector
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.config_file import Hosts
from trimtab.drivers.exec.templates import checked


class Command(Model):
    command: Annotated[tuple[str, ...], AfterValidator(checked)]
    """The program and its arguments, which may contain placeholders. No shell reads them."""
    timeout_seconds: PositiveSeconds = 20
    """After this time, the command and its children are killed. Other moves wait meanwhile, so keep it short."""


class MoveCommand(Command):
    timeout_seconds: PositiveSeconds = 1800
    """After this time, `cancel` runs. The move command then gets SIGTERM, and SIGKILL 10 seconds later."""


class ExecConfig(Model):
    move: MoveCommand
    """Moves the workload, and exits when the move has ended."""
    locate: Command | None = None
    """Prints the one host that runs the workload, or nothing if it cannot tell. A paused copy does not count."""
    cancel: Command | None = None
    """Makes the platform abort a move, and is repeated until the move command fails. Without it, the move command of a
    cancelled move gets SIGTERM."""
    hosts: Hosts = {}  # noqa: RUF012
    """What the commands call each ComputeNode, where that is not the node's name."""
    selector: LabelSelector | None = None
    """Selects the workloads to move, by default those that belong to no driver. If it selects another driver's
    workloads, start that driver with `--no-moves`."""

    @property
    def commands(self) -> dict[str, Command]:
        named = {"move": self.move, "locate": self.locate, "cancel": self.cancel}
        return {name: command for name, command in named.items() if command}

    def handles(self, workload: ComputeWorkload) -> bool:
        labels = workload.metadata.labels
        return self.selector.matches(labels) if self.selector else DRIVER_LABEL not in labels
