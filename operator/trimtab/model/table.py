"""Named rows, kept as one numpy array for each column. Changing a row touches no other."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from trimtab.model.arrays import NOWHERE, Ints

T = TypeVar("T")
Rows = Mapping[str, NDArray[Any]]  # by column

# Up to this many names are sorted into the order one by one.
_FEW = 32
_MOST_NEWER = 2000  # Each snapshot copies the newer records, so beyond this many they join the shared ones.


class Index(Mapping[str, int]):
    """Where each of some sorted names is. Unlike a dict, it costs nothing to make for every snapshot."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def get(self, name: str, default: Any = None) -> Any:
        position = bisect_left(self._names, name)
        return position if position < len(self._names) and self._names[position] == name else default

    def __getitem__(self, name: str) -> int:
        if (position := self.get(name)) is None:
            raise KeyError(name)
        return position

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class Records(Sequence[T]):
    """The records of some names, in their order. Snapshots share the `older` ones, which spares copying them all."""

    names: list[str]
    older: Mapping[str, T]
    newer: Mapping[str, T]

    def __getitem__(self, position: Any) -> Any:
        name = self.names[position]
        return self.newer.get(name) or self.older[name]

    def __len__(self) -> int:
        return len(self.names)

    def followed_by(self, more: "Records[T]") -> "Records[T]":
        return Records([*self.names, *more.names], self.older, {**self.newer, **more.older, **more.newer})


@dataclass(frozen=True)
class Order:
    """The names of a table, sorted. Everything downstream works in this order, so input order cannot matter."""

    names: list[str]  # never changed
    slots: Ints

    @property
    def index(self) -> Index:
        return Index(self.names)


class Table(Generic[T]):
    """A record and a row of numbers for each name. The `derived` columns are NaN at first, and no `put` sets them."""

    def __init__(self, columns: np.dtype[Any], derived: Mapping[str, tuple[int, ...]] | None = None) -> None:
        self._dtype, self._derived = columns, derived or {}
        self._columns = {name: np.zeros(16, columns[name]) for name in columns.names or ()}
        self._columns |= {name: np.zeros((16, *shape)) for name, shape in self._derived.items()}
        self._older: dict[str, T] = {}  # never changed, so it still has removed names
        self._newer: dict[str, T] = {}
        self._capacity = 16
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._unwritten: dict[int, tuple[object, ...]] = {}  # Rows go into the columns many at once.
        self._new: list[int] = []
        self._order, self._unordered = Order([], np.zeros(0, np.intp)), set[str]()
        self.version = 0  # rises with each change

    def __contains__(self, name: object) -> bool:
        return name in self._slots

    def __len__(self) -> int:
        return len(self._slots)

    def record(self, name: str) -> T | None:
        return (self._newer.get(name) or self._older[name]) if name in self._slots else None

    def slots(self, names: Sequence[str]) -> Ints:
        """Where these names' rows are in `by_slot()`, or NOWHERE."""
        return np.array([self._slots.get(name, NOWHERE) for name in names], np.intp)

    def by_slot(self, to_change: bool = False) -> Rows:
        """The columns themselves. Slots that are not in use hold values that mean nothing."""
        self.version += to_change
        if self._unwritten:
            slots, rows = np.array(list(self._unwritten)), np.array(list(self._unwritten.values()), self._dtype)
            for name in self._dtype.names or ():
                self._columns[name][slots] = rows[name]
            for name in self._derived if self._new else ():
                self._columns[name][self._new] = np.nan
            self._unwritten, self._new = {}, []
        return self._columns

    def put(self, name: str, record: T, row: tuple[object, ...]) -> int:
        """Return its slot."""
        self.version += 1
        slot = self._slots.get(name)
        if slot is None:
            slot = self._slots[name] = self._free.pop() if self._free else len(self._slots)
            self._unordered.add(name)
            self._new.append(slot)
            if slot == self._capacity:
                self._columns = {key: np.concatenate([each, each]) for key, each in self._columns.items()}
                self._capacity *= 2
        self._unwritten[slot], self._newer[name] = row, record
        return slot

    def remove(self, name: str) -> None:
        slot = self._slots.pop(name, None)
        if slot is not None:
            self.version += 1
            self._newer.pop(name, None)
            self._free.append(slot)
            self._unordered.add(name)

    def order(self) -> Order:
        if len(self._unordered) > _FEW:
            names = sorted(self._slots)
            self._order = Order(names, self.slots(names))
        else:
            for name in self._unordered:
                names, slots = self._order.names, self._order.slots
                start = bisect_left(names, name)
                end, own = start + (names[start : start + 1] == [name]), [name] * (name in self._slots)
                changed = names.copy()
                changed[start:end] = own
                self._order = Order(changed, np.concatenate([slots[:start], self.slots(own), slots[end:]]))
        self._unordered.clear()
        return self._order

    def copy(self) -> tuple[Records[T], Rows]:
        """All records and rows, sorted by name."""
        if len(self._newer) + max(len(self._older) - len(self._slots), 0) > _MOST_NEWER:
            self._older, self._newer = {name: self._newer.get(name) or self._older[name] for name in self._slots}, {}
        order = self.order()
        records = Records(order.names, self._older, self._newer.copy())
        return records, {name: column.take(order.slots, axis=0) for name, column in self.by_slot().items()}
