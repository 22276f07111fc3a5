"""How many members of a rule are in each domain, kept up to date so that a large rule is not counted for each move."""

from collections.abc import Iterable

import numpy as np

from trimtab.model.arrays import NOWHERE, Ints

_MANY = 16  # domains, from which an array of the counts is worth keeping


class Counts(dict[int, int]):
    """By domain, without the empty ones."""

    _array: Ints | None = None

    def add(self, domain: int, number: int) -> None:
        if count := self.get(domain, 0) + number:
            self[domain] = count
        else:
            del self[domain]
        if self._array is not None:
            self._array[domain] = count

    def of(self, domains: Ints, size: int) -> Ints:
        if (array := self._array) is None:
            array = np.zeros(size, np.intp)
            for domain, count in self.items():
                array[domain] = count
            self._array = array if len(self) >= _MANY else None
        return array[domains]


class Tally:
    def __init__(self, domain: Ints, places: Iterable[tuple[int, int]]) -> None:
        """`places` has each member's `at` and `also_at`."""
        self._domain = domain
        self.placed = Counts()  # with moves under way counted as done
        self.passing = Counts()  # those that count in another domain too, until a move is over or may begin
        for at, also_at in places:
            self.add(at, also_at, 1)

    def add(self, at: int, also_at: int, sign: int) -> None:
        home = NOWHERE if at == NOWHERE else self._domain.item(at)
        if home != NOWHERE:
            self.placed.add(home, sign)
        if also_at != NOWHERE and (other := self._domain.item(also_at)) != home:
            self.passing.add(other, sign)
