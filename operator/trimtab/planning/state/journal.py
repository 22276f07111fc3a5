"""Undoing changes exactly, in the reverse of their order."""

from collections.abc import Callable
from typing import Any


class Journal:
    def __init__(self) -> None:
        self.entries: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self.savepoints = 0  # Without one, there is nothing to go back to.

    def note(self, undo: Callable[..., object], *arguments: Any) -> None:
        if self.savepoints:
            self.entries.append((undo, arguments))

    def undo(self, length: int) -> None:
        savepoints, self.savepoints = self.savepoints, 0  # Undoing is not noted.
        while len(self.entries) > length:
            undo, arguments = self.entries.pop()
            undo(*arguments)
        self.savepoints = savepoints
