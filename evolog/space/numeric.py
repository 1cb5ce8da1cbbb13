"""Parameters that range over numbers."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolog.checks import is_number
from evolog.errors import UsageError
from evolog.space.array import Array
from evolog.space.parameter import (
    EXACT,
    NO_DEFAULT,
    Cells,
    Coordinate,
    Range,
    Ruler,
    Units,
    objects,
    plain,
)
from evolog.space.vector import is_many

ROUNDING = 2e-7
"""Two numbers this close, as a share of their size, may be one that has been through a float32."""
NEAR_STEP = 1e-3
"""But a value is only taken for one of the steps if it misses by less than this share of a step."""
LIMB = 52
"""How many bits of a large whole number go into each cell."""


class Numeric(Range):
    """A range that includes both ends: a continuum, or the ladder low, low + step, and so on."""

    _type: type[int] | type[float]
    _top: int | None = None
    """The index of the step that is `high` but for rounding, as with a step of 1 / 11."""

    def __new__(cls, *bounds: Any, **options: Any) -> Any:
        """With a shape, or with arrays as bounds, the parameter is an `Array` of this class."""
        ends = [*bounds, *(options[end] for end in ("low", "high") if end in options)]
        if len(ends) == 2 and (options.get("shape") is not None or any(map(is_many, ends))):
            return Array(cls, *bounds, **options)
        return super().__new__(cls)

    def __init__(
        self, low: Any, high: Any, log: bool, step: float | None, when: Mapping[str, Any] | None
    ) -> None:
        super().__init__(when)
        self.low, self.high, self.log = self._number("low", low), self._number("high", high), log
        self.step = None if step is None else self._number("step", plain(step))
        self._check()
        self.size = 1 if self.low == self.high else None
        top = self.high
        if self.step is not None:
            # Whole multiples of one denominator make 6 steps of 0.1 exactly 0.6.
            first, last, stride = (Fraction(repr(x)) for x in (self.low, self.high, self.step))
            self._denominator = math.lcm(first.denominator, stride.denominator)
            self._first, self._stride = (int(x * self._denominator) for x in (first, stride))
            steps = round((last - first) / stride)
            self.size = (last - first) // stride + 1
            if steps and self._is_rounded(float(first + steps * stride), self.high):
                self.size, self._top = steps + 1, steps
            top = self.at(self.size)
        self._origin = self._scaled(self.low)
        self._span = self._scaled(top) - self._origin or 1.0

    def ruler(self) -> Ruler | None:
        scale = self.low, self.high, self._origin, self._span, self.log
        if self.step is None or self.size is None:
            return Ruler(*scale)
        largest = max(abs(self._first) + self.size * self._stride, self._denominator)
        last = self._first + (self.size - 1) * self._stride
        if largest > EXACT or last / self._denominator != self.at(self.size - 1):
            return None
        return Ruler(*scale, self.step, self.size, self._first, self._stride, self._denominator)

    def from_units(self, units: Units) -> list[Any]:
        if self.size and not self.log:
            indices = units * float(self.size)
        else:
            scaled = self._origin + units * self._span
            values = np.exp(scaled) if self.log else scaled
            if self.step is None:
                return list(np.clip(values, self.low, self.high).tolist())
            indices = (values - self.low) / self.step
        last = (self.size or 1) - 1
        return [self.at(min(int(index), last)) for index in indices.tolist()]

    def to_unit(self, coordinate: float) -> float:
        middle = self._scaled(coordinate)
        if self.step is not None:
            middle = (middle + self._scaled(coordinate + self.step)) / 2
        return (middle - self._origin) / self._span

    def at(self, index: int) -> float:
        if self.step is None or index == self._top:
            return self.low if self.step is None else self.high
        numerator = self._first + index * self._stride
        return numerator if self._type is int else numerator / self._denominator

    def holds(self, coordinate: Coordinate) -> bool:
        if not isinstance(coordinate, int | float) or not self.low <= coordinate <= self.high:
            return False
        if self.step is None or (self.step == 1 and type(coordinate) is self._type is int):
            return True
        return self._is_rounded(coordinate, self.nearest(coordinate))

    def nearest(self, coordinate: Coordinate | None) -> float:
        if not isinstance(coordinate, int | float):
            return self._type(self.from_units(np.array([0.5]))[0])
        inside = min(max(coordinate, self.low), self.high)
        if self.step is None or self.size is None:
            return float(inside)
        index = round((Fraction(inside) * self._denominator - self._first) / self._stride)
        return self.at(min(index, self.size - 1))

    def coordinate(self, value: Any) -> Coordinate | None:
        if not is_number(number := plain(value)):
            return None
        nearest = self.nearest(number)
        is_whole = self._type is int and abs(nearest - number) < 1e-9
        return nearest if is_whole or self._is_rounded(number, nearest) else None

    def to_data(self) -> dict[str, Any]:
        return {self._type.__name__: [self.low, self.high], **self._options()}

    def __repr__(self) -> str:
        options = self._options() | ({"when": self.when} if self.when else {})
        options |= {} if self.default is None else {"default": self.default}
        named = "".join(f", {name}={value!r}" for name, value in options.items())
        return f"{type(self).__name__}({self.low!r}, {self.high!r}{named})"

    def _is_rounded(self, given: float, exact: float) -> bool:
        """Whether a value is one of ours but for rounding."""
        if given == exact or self._type is int:
            return given == exact
        step = self.step or self.high - self.low
        return abs(given - exact) <= min(
            ROUNDING * max(abs(exact), self.step or 0), NEAR_STEP * step
        )

    def _options(self) -> dict[str, Any]:
        usual_step = 1 if self._type is int else None
        return {
            **({"log": True} if self.log else {}),
            **({"step": self.step} if self.step != usual_step else {}),
        }

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.log else value

    def _number(self, name: str, value: Any) -> float:
        kind = type(self).__name__
        if not is_number(value):
            raise UsageError(f"{kind}'s {name} must be a finite number, not {value!r}.")
        if self._type is int and value != int(value):
            raise UsageError(f"Int's {name} must be whole, not {value!r}. Use Float for fractions.")
        return self._type(value)

    def _check(self) -> None:
        if self.log not in (True, False):
            raise UsageError(f"log={self.log!r} must be True or False.")
        if self.low > self.high:
            raise UsageError(f"{self!r} has its low above its high. Swap them.")
        if not math.isfinite(self.high - self.low):
            raise UsageError(f"{self!r} is wider than a float can hold. Narrow it.")
        if self.log and self.low <= 0:
            raise UsageError(f"{self!r} is on a log scale, so its low must be above 0.")
        if self.step is not None and self.step <= 0:
            raise UsageError(f"{self!r} needs a step above 0.")


class Float(Numeric):
    """A real number from `low` to `high`, both included.

        Float(1e-4, 0.1, log=True)               # each decade is as likely as the next
        Float(0, 0.8, step=0.1)                  # exactly 0.0, 0.1, ... 0.8
        Float(0, 1, when={"solver": "sgd"})      # absent for other solvers
        Float(0, 0.1, default=0.0)               # what trials from before it was added had
        Float(-5, 5, shape=200)                  # a numpy array
        Float([0, 10], [1, 20])                  # an array whose elements have their own bounds

    `when` names earlier, discrete parameters, each with the value or the list of values that makes
    this one active. `default` is its value in any point that names none.

    An array's `low`, `high` and `default` may each be one number or an array. Its `log` and `step`
    apply to every element.
    """

    _type = float

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        shape: int | Sequence[int] | None = None,
        log: bool = False,
        step: float | None = None,
        when: Mapping[str, Any] | None = None,
        default: ArrayLike = NO_DEFAULT,
    ) -> None:
        super().__init__(low, high, log, step, when)
        self.set_default(default)

    def pack(self, coordinate: float) -> Sequence[float]:
        return (coordinate + 0.0,)

    def unpack(self, cells: Cells) -> list[float]:
        return list(cells[:, 0].tolist())

    def column(self, cells: Cells) -> NDArray[Any]:
        return cells[:, 0].copy()


class Int(Numeric):
    """A whole number from `low` to `high`, both included.

        Int(1, 10, step=3)                       # 1, 4, 7 or 10
        Int(8, 512, log=True, when={"layers": [3, 4]})
        Int(0, 1, shape=(8, 8))                  # a numpy array of int64

    The keywords are those of `Float`.
    """

    _type = int

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        shape: int | Sequence[int] | None = None,
        log: bool = False,
        step: int = 1,
        when: Mapping[str, Any] | None = None,
        default: ArrayLike = NO_DEFAULT,
    ) -> None:
        super().__init__(low, high, log, 1 if step is None else step, when)
        self.set_default(default)
        largest = int(max(-self.low, self.high))
        if largest > EXACT:
            self.width = math.ceil(largest.bit_length() / LIMB)

    def pack(self, coordinate: float) -> Sequence[float]:
        """The lowest limb comes first, and the last has the sign."""
        rest, limbs = int(coordinate), []
        for _ in range(self.width - 1):
            rest, limb = divmod(rest, 1 << LIMB)
            limbs.append(limb)
        if coordinate % 1 or abs(rest) > EXACT:
            raise ValueError(f"{coordinate!r} is no whole number that {self!r} can hold.")
        return (*limbs, rest)

    def unpack(self, cells: Cells) -> list[int]:
        limbs = cells.astype(np.int64)
        if self.width == 1:
            return list(limbs[:, 0].tolist())
        return [sum(x << LIMB * place for place, x in enumerate(row)) for row in limbs.tolist()]

    def can_unpack(self, cells: Cells) -> bool:
        return bool((np.abs(cells) <= EXACT).all() and (cells == np.rint(cells)).all())

    def column(self, cells: Cells) -> NDArray[Any]:
        if self.width == 1:
            return cells[:, 0].astype(np.int64)
        fits = self.low >= -(2**63) and self.high < 2**63 and not self.when
        return np.array(self.unpack(cells), np.int64) if fits else objects(self.unpack(cells))
