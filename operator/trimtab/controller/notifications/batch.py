"""The notices that wait for one receiver: when they are due, and the one message that they make. Time is handed in."""

import math
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from trimtab.controller.notifications.notices import Notice, Topic
from trimtab.wording import counted, listed

LONGEST_BODY = 1500  # Discord takes 2,000 characters, with the title and the escapes.
_LULL_SECONDS, _GATHER_SECONDS = 5, 30  # A burst ends with a lull, or else this long after it began.
_PAUSE_SECONDS, _HOUR = 60, 3600
_MOST_KEPT = 30  # Further notices are only counted.
_MOST_TRIES = 5  # Then the message is dropped.
_HEADLINES = {
    Topic.HALT: ("automatic moves are halted", "halts"),
    Topic.MAINTENANCE: ("a maintenance needs attention", "maintenances need attention"),
    Topic.HEADROOM: ("headroom is lost", "losses of headroom"),
    Topic.APPROVAL: ("moves wait for approval", None),
    Topic.FAILURE: ("a move failed", "moves failed"),
}


class Message(NamedTuple):
    title: str
    body: str


class _Notices:
    """The most urgent ones, and a count of all."""

    def __init__(self) -> None:
        self.kept: list[Notice] = []
        self.counts = Counter[tuple[Topic, str]]()

    def add(self, notices: list[Notice], counts: Counter[tuple[Topic, str]]) -> None:
        self.kept = sorted([*self.kept, *notices], key=lambda each: (each.topic, each.pool))[:_MOST_KEPT]
        self.counts += counts


class Batch:
    def __init__(self, longest_body: int = LONGEST_BODY) -> None:
        self._longest_body = longest_body
        self._waiting, self._taken = _Notices(), _Notices()
        self._first = self._last = -math.inf
        self._tries: list[float] = []  # those of the last hour
        self.failures = 0  # in a row

    @property
    def due_time(self) -> float:
        """Each try of the last hour adds a minute to the pause, so a lasting flood thins out to about eight an hour."""
        if not self._waiting.counts:
            return math.inf
        allowed = self._tries[-1] + _PAUSE_SECONDS * len(self._tries) if self._tries else -math.inf
        return max(min(self._last + _LULL_SECONDS, self._first + _GATHER_SECONDS), allowed)

    def add(self, notice: Notice, now: float) -> None:
        self._first, self._last = self._first if self._waiting.counts else now, now
        self._waiting.add([notice], Counter([(notice.topic, notice.pool)]))

    def take(self, now: float) -> Message:
        self._tries = [*(time for time in self._tries if now < time + _HOUR), now]
        self._taken, self._waiting = self._waiting, _Notices()
        kept, counts = self._taken.kept, self._taken.counts
        bodies = (_body(kept[:shown], counts.total() - shown) for shown in range(len(kept), 0, -1))
        body = next((each for each in bodies if len(each) <= self._longest_body), None)
        return Message(_title(counts), body or f"{_body(kept[:1], counts.total() - 1)[: self._longest_body - 1]}…")

    def note_result(self, delivered: bool) -> bool:
        """Of the message that was taken. Return whether its notices go out again, with the next one."""
        self.failures = 0 if delivered else self.failures + 1
        if again := self.failures % _MOST_TRIES > 0:
            self._taken.add(self._waiting.kept, self._waiting.counts)
            self._waiting = self._taken
        return again


def _title(counts: Counter[tuple[Topic, str]]) -> str:
    totals = {topic: sum(count for (each, _), count in counts.items() if each == topic) for topic in Topic}
    headlines = [
        f"{totals[topic]} {many}" if many and totals[topic] > 1 else one
        for topic, (one, many) in _HEADLINES.items()
        if totals[topic]
    ]
    return f"Trimtab, {listed(sorted({pool for _, pool in counts}), 2)}: {listed(headlines, 2)}"


def _body(notices: list[Notice], left_out: int) -> str:
    parts = [
        "\n".join([*(f"{pool}: {notice.text}" for notice in group), f"Run: {command}"])
        for (pool, command), group in groupby(notices, lambda notice: (notice.pool, notice.command))
    ]
    rest = f"{counted(left_out, 'more notice does', 'more notices do')} not fit here. Run: trimtab status -A"
    return "\n\n".join([*parts, *[rest] * bool(left_out)])
