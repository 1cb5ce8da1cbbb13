"""What the parameters that hold several numbers or labels have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolog.space.choice import read_label
from evolog.space.parameter import Cells, Parameter, Scalar, shown


class Vector(Parameter):
    """A parameter whose coordinate is a flat tuple, with one cell for each element."""

    shape: tuple[int, ...]

    elements: Sequence[Scalar]
    """The values that each element can take, for those who look at one alone."""

    def __init__(self, elements: Sequence[Scalar], when: Mapping[str, Any] | None) -> None:
        super().__init__(when)
        self.elements, self.width, self.shape = elements, len(elements), (len(elements),)

    def subscripts(self) -> list[str]:
        """What follows the parameter's name in each element's: "[0]", or "[0][1]"."""
        return ["".join(f"[{i}]" for i in index) for index in np.ndindex(self.shape)]

    def value(self, coordinate: Sequence[Any]) -> Any:
        """A new value for a coordinate, which may be from before the parameter changed."""
        if len(coordinate) != self.width or isinstance(coordinate[0], str):
            return as_list(coordinate)
        return np.array(coordinate).reshape(self.shape)

    @abstractmethod
    def replaced(self, coordinate: Sequence[Any], index: int, element: Any) -> tuple[Any, ...]:
        """The coordinate with this element at this index, and as little else changed as can be."""

    def pack(self, coordinate: Sequence[Any]) -> Sequence[float]:
        if not self._fits(coordinate):
            raise ValueError(f"It takes {self.width} elements.")
        pairs = zip(self.elements, coordinate, strict=True)
        return [element.pack(x)[0] for element, x in pairs]

    def unpack(self, cells: Cells) -> list[Any]:
        return [*map(tuple, self.listed(cells))]

    def listed(self, cells: Cells) -> list[Any]:
        return list(self.column(cells).reshape(-1, self.width).tolist())

    def column(self, cells: Cells) -> NDArray[Any]:
        return cells.copy()

    def each(self, cells: Cells) -> list[Any]:
        # A view would keep the whole block alive for as long as one trial kept its array.
        return [value.copy() for value in self.column(cells)]

    def _fits(self, coordinate: Any) -> bool:
        return isinstance(coordinate, tuple | list) and len(coordinate) == self.width

    def _flattened(self, value: Any) -> list[Any] | None:
        """The elements of what a user gave: an array or lists, in shape or flat, or their text."""
        given = nested(read_label(value) if isinstance(value, str) else value)
        return list(given.flat) if given.shape in (self.shape, (self.width,)) else None

    def _spelled(self, name: str, *arguments: Any, **options: Any) -> str:
        options |= {"when": self.when} if self.when else {}
        named = (f"{key}={x!r}" for key, x in options.items())
        return f"{name}({', '.join([*map(shown, arguments), *named])})"


def is_many(value: Any) -> bool:
    """Whether this is a list, a tuple or an array."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def nested(value: Any) -> NDArray[Any]:
    """Numbers in any nesting of lists and arrays, as an array of the objects that they are."""

    def lists(part: Any) -> Any:
        if not is_many(part):
            return part
        # A data frame would list its columns' names.
        return [*map(lists, np.asarray(part) if hasattr(part, "ndim") else part)]

    return np.array(lists(value), object)


def as_list(coordinate: Sequence[Any]) -> list[Any]:
    """What a coordinate's elements mean, without their parameter."""
    return [read_label(x) if isinstance(x, str) else x for x in coordinate]
