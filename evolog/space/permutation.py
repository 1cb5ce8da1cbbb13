"""Orders of things."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolog.errors import UsageError
from evolog.space.choice import Choice, is_plain, read_label
from evolog.space.numeric import Float, Int
from evolog.space.parameter import (
    MOST_NUMBERS,
    NO_DEFAULT,
    Cells,
    Coordinate,
    Scalar,
    Units,
    objects,
    plain,
    shown,
)
from evolog.space.vector import Vector, as_list, is_many


class Permutation(Vector):
    """Some items in any order, each once. The objective gets a list.

        Permutation(12)                          # the numbers 0 to 11
        Permutation(["cut", "drill", "paint"])

    Items are text, numbers or tuples of those. To order objects, order their names. A space with
    a permutation is searched by `GA` unless you name a strategy. `when` and `default` are as in
    `Float`.
    """

    size: int
    hint = " Give a list with each item once."

    def __init__(
        self,
        items: int | Iterable[Any],
        *,
        when: Mapping[str, Any] | None = None,
        default: Iterable[Any] = NO_DEFAULT,
    ) -> None:
        self.items = _items(items)
        count = len(self.items)
        is_counting = all(type(x) is int and x == i for i, x in enumerate(self.items))
        self._item: Scalar = Int(0, count - 1) if is_counting else _choice(self.items)
        super().__init__([self._item] * count, when)
        self._sorted: list[Any] = [self._item.at(index) for index in range(count)]
        """Each item's own coordinate: itself if they count from 0, and otherwise its label."""
        self._all = frozenset(self._sorted)
        self._axes = (Float(0, 1),) * count if count > 1 else ()
        self.size = math.factorial(count)
        self.set_default(default)

    @property
    def axes(self) -> Sequence[Scalar]:
        """Random keys (Bean, 1994): an item's axis says how late in the order it comes."""
        return self._axes

    @staticmethod
    def to_cells(units: Units) -> Cells:
        return units.argsort(axis=1, kind="stable").astype(float)

    @staticmethod
    def to_units(cells: Cells) -> Units:
        return np.asarray((cells.argsort(axis=1, kind="stable") + 0.5) / cells.shape[1])

    def can_unpack(self, cells: Cells) -> bool:
        return bool((np.sort(cells) == np.arange(self.width)).all())

    def listed(self, cells: Cells) -> list[Any]:
        return list(objects(self._sorted)[cells.astype(np.intp)].tolist())

    def column(self, cells: Cells) -> NDArray[Any]:
        indices = cells.astype(np.int64)
        return objects(self.items)[indices] if isinstance(self._item, Choice) else indices

    def each(self, cells: Cells) -> list[Any]:
        return list(self.column(cells).tolist())

    def pack(self, coordinate: Sequence[Any]) -> Sequence[float]:
        if not self.holds(coordinate):
            raise ValueError("It takes each item once.")
        return super().pack(coordinate) if isinstance(self._item, Choice) else coordinate

    def value(self, coordinate: Sequence[Any]) -> list[Any]:
        if isinstance(self._item, Choice) and self.holds(coordinate):
            return [*map(self._item.value, coordinate)]
        return as_list(coordinate)

    def replaced(self, coordinate: Sequence[Any], index: int, element: Any) -> tuple[Any, ...]:
        swapped = {element: coordinate[index], coordinate[index]: element}
        return tuple(swapped.get(x, x) for x in coordinate)

    def at(self, index: int) -> Coordinate:
        """In lexicographic order: the index's digits in the factorial base pick the items."""
        digits, rest = [], self._sorted.copy()
        for base in range(1, self.width + 1):
            index, digit = divmod(index, base)
            digits.append(digit)
        return tuple(map(rest.pop, reversed(digits)))

    def holds(self, coordinate: Any) -> bool:
        return self._fits(coordinate) and self._all == {*coordinate}

    def nearest(self, coordinate: Coordinate | None) -> Coordinate:
        """The items that are still there keep their order, and new ones come last."""
        known = coordinate if isinstance(coordinate, tuple | list) else ()
        kept: Any = (self._item.nearest(x) for x in known if x in self._all)
        return tuple(dict.fromkeys([*kept, *self._sorted]))

    def coordinate(self, value: Any) -> Coordinate | None:
        given = read_label(value) if isinstance(value, str) else value
        found: Any = tuple(map(self._item.coordinate, given)) if is_many(given) else None
        return found if self.holds(found) else None

    def to_data(self) -> dict[str, Any]:
        return {"permutation": self._sorted if isinstance(self._item, Choice) else self.width}

    def __repr__(self) -> str:
        return self._spelled(
            "Permutation", self.items if isinstance(self._item, Choice) else self.width
        )


def _items(items: Any) -> list[Any]:
    is_count = isinstance(plain(items), int) and not isinstance(items, bool)
    given = range(min(items, MOST_NUMBERS + 1)) if is_count else items
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise UsageError(f"Permutation takes a count or a list of items, not {shown(items)}.")
    listed = [*map(plain, islice(given, MOST_NUMBERS + 1))]
    if not 0 < len(listed) <= MOST_NUMBERS:
        raise UsageError(f"Permutation takes from 1 to {MOST_NUMBERS:,} items, not {shown(items)}.")
    return listed


def _choice(items: list[Any]) -> Choice:
    seen = set()
    for item in items:
        if not (is_plain(item) and _is_hashable(item)):
            raise UsageError(
                f"Permutation's items are text, numbers or tuples of those, not {shown(item)}. "
                "Order names or numbers, and look the objects up in the objective."
            )
        if item in seen:
            raise UsageError(f"Permutation has {item!r} twice. Give each item a name of its own.")
        seen.add(item)
    return Choice(items)


def _is_hashable(item: Any) -> bool:
    return all(map(_is_hashable, item)) if type(item) is tuple else type(item) not in (list, dict)
