"""What every kind of parameter offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.errors import UsageError

Coordinate: TypeAlias = int | float | str | tuple[int | float | str, ...]
"""A parameter's value as the log holds it: a number, a label, or a flat tuple of those."""

Cells: TypeAlias = NDArray[np.float64]
"""Values as float64s, with a row for each: numbers as they are, and labels as their indices."""

Units: TypeAlias = NDArray[np.float64]
"""Positions in the unit interval or the unit cube."""

EXACT = 2**53
"""A float64 holds every whole number up to this."""
MOST_NUMBERS = 10_000
"""The limit on a space's size, in which each element of an array counts."""
LONGEST_SHOWN = 300


class _Unset(Enum):
    no_default = auto()

    def __repr__(self) -> str:
        return "<none>"


NO_DEFAULT: Any = _Unset.no_default
"""Not None, which may be one of the choices."""


class Ruler(NamedTuple):
    """What it takes to convert between a number and its position with float64s alone.

    The value on rung i of a ladder is (first + i · stride) / denominator.
    """

    low: float
    high: float
    origin: float
    span: float
    log: bool = False
    step: float = 0
    size: float = 0
    first: float = 0
    stride: float = 0
    denominator: float = 1


class Parameter(ABC):
    """One named part of a space.

    A value has four forms. The objective gets the *value*, the log holds its *coordinate*, the
    engine packs its *cells* into a row, and strategies work on its *unit* position, where a
    uniform draw is a fair sample.
    """

    size: int | None
    """How many values there are, or None for a continuum."""

    default: Coordinate | None = None
    """The coordinate of a point that names none."""

    width: int = 1
    """How many cells a value takes."""

    hint: str = ""
    """What to tell whoever gave a wrong value, where the repr doesn't say enough."""

    def __init__(self, when: Mapping[str, Any] | None) -> None:
        if not isinstance(when, Mapping | None):
            raise UsageError(f"when={when!r} must be a dict, such as {{'solver': 'sgd'}}.")
        self.when = {
            name: list(wanted) if isinstance(wanted, list | range) else [wanted]
            for name, wanted in (when or {}).items()
        }

    def set_default(self, value: Any) -> None:
        """Take the `default` that a user gave, once the values are known."""
        if value is not NO_DEFAULT:
            self.default = self.coordinate(value)
            if self.default is None:
                raise UsageError(
                    f"default={shown(value)} must be one of the values of {self!r}.{self.hint}"
                )

    @property
    @abstractmethod
    def axes(self) -> Sequence["Scalar"]:
        """What each of its axes of the unit cube is like. What has only one value has none."""

    @abstractmethod
    def to_cells(self, units: Units) -> Cells:
        """The values at these rows of positions, which lie in [0, 1]."""

    @abstractmethod
    def to_units(self, cells: Cells) -> Units:
        """The positions of these values, a row for each."""

    @abstractmethod
    def pack(self, coordinate: Any) -> Sequence[float]:
        """A coordinate's cells. It raises if they can't hold it, but ignores the bounds."""

    @abstractmethod
    def unpack(self, cells: Cells) -> list[Any]:
        """The coordinate in each row."""

    def can_unpack(self, cells: Cells) -> bool:
        """Whether `pack` could have given each of these rows of finite numbers."""
        return True

    def listed(self, cells: Cells) -> list[Any]:
        """The same, with lists in place of tuples."""
        return self.unpack(cells)

    @abstractmethod
    def column(self, cells: Cells) -> NDArray[Any]:
        """A new array with the value in each row."""

    def each(self, cells: Cells) -> list[Any]:
        """The value in each row, each for one trial to keep."""
        return list(self.column(cells).tolist())

    @abstractmethod
    def at(self, index: int) -> Coordinate:
        """The coordinate with this index, counted from 0 to `size`."""

    @abstractmethod
    def holds(self, coordinate: Coordinate) -> bool:
        """Whether this is the coordinate of one of the values."""

    @abstractmethod
    def nearest(self, coordinate: Coordinate | None) -> Coordinate:
        """The closest stand-in for a coordinate from another space, or for none."""

    @abstractmethod
    def coordinate(self, value: Any) -> Coordinate | None:
        """The coordinate of a value that a user gave, or None if it is not among the values."""

    @abstractmethod
    def to_data(self) -> dict[str, Any]:
        """The definition as the log holds it, without its condition and its default."""


class Scalar(Parameter):
    """A single number or label, which takes one axis."""

    @property
    def axes(self) -> Sequence["Scalar"]:
        return () if self.size == 1 else (self,)

    @abstractmethod
    def ruler(self) -> Ruler | None:
        """How its cell follows from its position, or None if float64s can't compute that."""

    @abstractmethod
    def from_units(self, units: Units) -> list[Any]:
        """The coordinates at these positions, which lie in [0, 1]."""

    @abstractmethod
    def to_unit(self, coordinate: Any) -> float:
        """The position of a coordinate: the middle of its share of the axis, if discrete."""

    def to_cells(self, units: Units) -> Cells:
        coordinates = self.from_units(units[:, 0]) if self.axes else [self.at(0)] * len(units)
        return np.array([*map(self.pack, coordinates)], float).reshape(-1, self.width)

    def to_units(self, cells: Cells) -> Units:
        return np.array([*map(self.to_unit, self.unpack(cells))])[:, None][:, : len(self.axes)]


class Range(Scalar):
    """A number between two bounds."""

    low: float
    high: float
    log: bool
    step: float | None

    @abstractmethod
    def at(self, index: int) -> float: ...

    @abstractmethod
    def nearest(self, coordinate: Coordinate | None) -> float: ...


def slices(lengths: Mapping[str, int]) -> dict[str, slice]:
    """Where each of these lengths lies, if they are laid end to end."""
    ends = accumulate(lengths.values())
    return {name: slice(end - lengths[name], end) for name, end in zip(lengths, ends, strict=True)}


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """An array with one element for each value, even if those are lists."""
    return np.fromiter(values, object, len(values))


def shown(value: Any) -> str:
    """A repr for a message, cut short if it is of many numbers."""
    text = repr(value)
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."


def plain(value: Any) -> Any:
    """Python's own form of a numpy scalar or array. A float32 is taken as it prints."""
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
