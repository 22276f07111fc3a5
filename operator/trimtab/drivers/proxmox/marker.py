"""What is stored with a move's claim, so that any process can judge the move."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Marker:
    earlier_task: str = ""  # the guest's last one before this move
    state: str = "stopped"  # the guest's before the move
    live: bool = False  # only a VM's memory is copied, so stopping the task leaves all as it was

    def __str__(self) -> str:
        return f"{self.earlier_task} {self.state} {'live' if self.live else 'other'}"

    @classmethod
    def of(cls, text: str) -> "Marker":
        """The last release stored the task alone."""
        match text.split(" "):
            case [task, state, kind]:
                return cls(task, state, kind == "live")
            case _:
                return cls(text)
