"""The stabilisation window, holdSeconds: a threshold must stay exceeded for a while before anything moves for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class StabilisationWindow:
    earlier: Mapping[str, float] | None  # the previous plan's `exceeded_since`. None skips the window.
    seconds: float
    now: float
    served: bool = False  # Open proposals are set aside, and the triggers that come back with that have waited before.
    exceeded_since: dict[str, float] = field(default_factory=dict)

    def due(self, trigger: str, confirmed: bool = True) -> bool:
        """A window does not end for a trigger that no second sample has `confirmed`."""
        return self.served or (self.has_lasted(trigger) and (confirmed or self.earlier is None or not self.seconds))

    def has_lasted(self, trigger: str) -> bool:
        """Note that a trigger is exceeded, and say whether it has been for long enough. One not noted starts over."""
        if self.earlier is None:
            return True
        since = self.exceeded_since[trigger] = min(self.earlier.get(trigger, self.now), self.now)
        return self.now - since >= self.seconds
