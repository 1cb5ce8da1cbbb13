"""What every kind of parameter offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.errors import UsageError

Coordinate: TypeAlias = int | float | str
"""A parameter's value as the log holds it: a number, or the label of a choice."""

Units: TypeAlias = NDArray[np.float64]
"""Positions in the unit interval or the unit cube."""


class _Unset(Enum):
    no_default = auto()

    def __repr__(self) -> str:
        return "<none>"


NO_DEFAULT: Any = _Unset.no_default
"""Not None, which may be one of the choices."""


class Parameter(ABC):
    """One axis of a space.

    A value has three forms. The objective gets the *value*, the log holds its *coordinate*, and
    strategies work on its *unit* position, where a uniform draw is a fair sample.
    """

    size: int | None
    """How many values there are, or None for a continuum."""

    default: Coordinate | None = None
    """The coordinate of a point that names none."""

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
                raise UsageError(f"default={value!r} must be one of the values of {self!r}.")

    @abstractmethod
    def from_units(self, units: Units) -> list[Any]:
        """The coordinates at these positions, which lie in [0, 1]."""

    @abstractmethod
    def to_unit(self, coordinate: Any) -> float:
        """The position of a coordinate: the middle of its cell, if the values are discrete."""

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


def plain(value: Any) -> Any:
    """Python's own form of a numpy scalar or array. A float32 is taken as it prints."""
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
