"""How `trimtab serve` reports failure."""

import logging
from collections.abc import Iterable


class ServeError(Exception):
    """The message is written for a person, and says what to do."""


class ProblemLog:
    """Logs each problem of a repeated job once, for as long as it lasts."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger, self._logged = logger, set[str]()

    def show(self, problems: Iterable[str]) -> None:
        current = list(dict.fromkeys(problems))
        for problem in current:
            if problem not in self._logged:
                self._logger.error("%s", problem)
        self._logged = set(current)
