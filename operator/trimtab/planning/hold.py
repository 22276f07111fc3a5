"""The hold time: a threshold must stay exceeded for a while before anything is done about it."""

from collections.abc import Mapping


class HoldTimers:
    def __init__(self, earlier: Mapping[str, float] | None, hold_seconds: float, now: float) -> None:
        """`earlier` comes from the previous plan. None skips the hold time."""
        self._earlier, self._hold_seconds, self._now = earlier, hold_seconds, now
        self.exceeded_since: dict[str, float] = {}

    def ripe(self, trigger: str) -> bool:
        """Note that a trigger is exceeded, and say whether it has been for long enough. One not noted starts over."""
        if self._earlier is None:
            return True
        since = self.exceeded_since[trigger] = min(self._earlier.get(trigger, self._now), self._now)
        return self._now - since >= self._hold_seconds
