"""What makes one result better than another."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from numbers import Real
from operator import neg
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar, cast

import numpy as np
from msgspec import Struct

from evolog.engine.outcome import storable
from evolog.engine.state import dominance
from evolog.errors import UsageError

Direction: TypeAlias = Literal["minimize", "maximize"]
Goal: TypeAlias = Direction | Mapping[str, Direction]
Constraints: TypeAlias = Mapping[str, tuple[float | None, float | None]]

Directions: TypeAlias = dict[str, Direction]
Bounds: TypeAlias = dict[str, tuple[float | None, float | None]]

Result: TypeAlias = float | dict[str, int | float | bool] | None
Metrics: TypeAlias = dict[str, Any]
"""A result's numbers by name, and the arrays that constraints bound, as nested lists."""

T = TypeVar("T")

VALUE = "value"
"""The name of the metric that a bare number stands for."""


class Score(NamedTuple):
    """A result as strategies see it. Lower is better, and `<` puts feasible results first.

    A loss may be `inf`, the worst possible value. It is never NaN or `-inf`.
    """

    violation: float
    """How far the metrics lie outside the constraints, summed. 0 is feasible. In the scores that a
    search is told, each term is divided by its typical size, so that no one's units count."""
    losses: tuple[float, ...]
    """One for each goal, negated where the goal is to maximize."""

    def dominates(self, other: "Score") -> bool:
        """Whether this is nearer to feasible, or better in one goal and worse in none."""
        ours, theirs = (self.violation, *self.losses), (other.violation, *other.losses)
        return bool(dominance.compare(ours, theirs)[0])


_SCORE: Callable[[tuple[float, tuple[float, ...]]], Score] = partial(tuple.__new__, Score)
"""It makes one at a third of the cost of `Score(...)`."""


def metrics_of(result: Result) -> dict[str, float]:
    """A result's numbers, by name."""
    return {VALUE: result} if isinstance(result, float) else result or {}


def elements(metric: Any) -> list[float]:
    """The numbers of a number or an array. Raises a TypeError if it holds anything else."""
    if type(metric) is not list:
        if not isinstance(metric, int | float):
            raise TypeError(f"{metric!r} is no number")
        return [float(metric)]
    if {*map(type, metric)} <= {float}:
        return metric
    return [number for part in metric for number in elements(part)]


class Returned(Protocol):
    """What an objective gave: an outcome, or the event that holds it."""

    @property
    def result(self) -> Result: ...
    @property
    def extras(self) -> dict[str, Any] | None: ...


class Goals(Struct, frozen=True, omit_defaults=True):
    """The metrics to minimize or maximize, and the bounds that metrics must keep to."""

    directions: Directions
    constraints: Bounds = {}
    bare: str | None = None
    """The metric that a bare number stands for, in a run that went on to name its goal."""

    @property
    def first(self) -> str:
        """The metric that `Trial.value` shows."""
        return next(iter(self.directions))

    @property
    def sign(self) -> float:
        """The factor that turns the first metric into a loss, and back."""
        return 1.0 if self.directions[self.first] == "minimize" else -1.0

    def has_first_of(self, earlier: "Goals") -> bool:
        """Whether what trials reported under these earlier goals is this first goal's metric."""
        return self.first == (self.bare if earlier.first == VALUE != self.first else earlier.first)

    def named(self, metrics: dict[str, float]) -> dict[str, float]:
        """The metrics, with a bare number under the name that it has been given since."""
        return {self.bare: metrics[VALUE]} if self.bare and metrics.keys() == {VALUE} else metrics

    def read(self, returned: Returned) -> Metrics:
        """The numbers of a result, and those of its extras that are arrays under a constraint."""
        metrics, extras = metrics_of(returned.result), returned.extras
        if not (extras and self.constraints):
            return metrics
        bounded = (name for name in self.constraints if name not in self.directions)
        return metrics | {name: extras[name] for name in bounded if _is_array(extras.get(name))}

    def score_of(self, returned: Returned) -> Score | None:
        """The score of what an objective gave, or None if it has none."""
        return self.score(self.read(returned))

    def metric(self, metrics: Mapping[str, float], name: str, absent: T) -> float | T:
        """The named metric. A lone metric of any name will do for a goal that names none."""
        if name in metrics:
            return metrics[name]
        will_do = name == VALUE or (name == self.bare and VALUE in metrics)
        numbers = [x for x in metrics.values() if not isinstance(x, list)] if will_do else []
        return numbers[0] if len(numbers) == 1 else absent

    def score(self, metrics: Metrics) -> Score | None:
        """The score of these metrics, or None where `flaw` has a reason against it."""
        losses = []
        for name, direction in self.directions.items():
            value = float(
                metrics[name] if name in metrics else self.metric(metrics, name, math.nan)
            )
            loss = value if direction == "minimize" else -value
            if not loss > -math.inf:
                return None
            losses.append(loss)
        if not self.constraints:
            return _SCORE((0.0, tuple(losses)))
        violation = _violation(self.excesses(metrics))
        return None if math.isnan(violation) else Score(violation, tuple(losses))

    def scores(self, results: Sequence[Result]) -> list[Score | None]:
        """The score of each of these results."""
        direction, numbers = self.directions.get(VALUE), cast(Sequence[float], results)
        if direction and len(self.directions) == 1 and not self.constraints:
            try:  # bare numbers, as is usual, need no look at each
                losses = numbers if direction == "minimize" else [*map(neg, numbers)]
                if sum(losses) > -math.inf:
                    return [*map(_SCORE, zip(repeat(0.0), zip(losses)))]
            except TypeError:
                pass
        return [*map(self.score, map(metrics_of, results))]

    def excesses(self, metrics: Metrics) -> list[list[float]]:
        """For each bound, low before high, how far each element lies beyond; 0 or less is in."""
        return [
            side
            for name, pair in self.constraints.items()
            for side in _sides(self.metric(metrics, name, math.nan), *pair)
        ]

    @property
    def sides(self) -> int:
        """How many bounds there are."""
        return sum(bound is not None for pair in self.constraints.values() for bound in pair)

    def mean(self, old: Metrics, count: int, new: Metrics) -> Metrics:
        """The mean of so many results and one more."""
        return {name: self._mean(name, old.get(name, x), count, x) for name, x in new.items()}

    def _mean(self, name: str, old: Any, count: int, new: Any) -> Any:
        if not (type(old) is list or type(new) is list):
            return (old * count + new) / (count + 1)
        with suppress(ValueError), np.errstate(all="ignore"):  # a ragged one has no shape
            if np.shape(old) == np.shape(new):
                return ((np.array(old, float) * count + new) / (count + 1)).tolist()
        # No element can be matched with another, so the sample that oversteps more stands.
        return max(new, old, key=lambda x: _violation(_sides(x, *self.constraints[name])))

    def missing(self, metrics: Mapping[str, float]) -> str | None:
        """Say which needed metric is absent, if one is."""
        for name in (*self.directions, *self.constraints):
            if self.metric(metrics, name, None) is None:
                numbers = [other for other, x in metrics.items() if not isinstance(x, list)]
                held = "it" if name in self.directions else "it, as a number or an array of numbers"
                remedy = "Return a number, or name one: optimize(..., goal={'loss': 'minimize'})."
                return f"The result has no number for {name!r}; its numbers are {numbers}. " + (
                    remedy if name == VALUE else f"Return a dict that holds {held}."
                )
        return None

    def flaw(self, metrics: Mapping[str, float]) -> str:
        """Say why these metrics have no score."""
        if missing := self.missing(metrics):
            return missing
        for name in (*self.directions, *self.constraints):
            metric: Any = self.metric(metrics, name, math.nan)
            for place, number in enumerate(elements(metric)):
                if math.isnan(number):
                    where = f" at element {place}" if type(metric) is list else ""
                    return f"The result's {name} is NaN{where}."
        return f"The result is infinitely good, which no real result is: {reprlib.repr(metrics)}."


def _is_array(extra: Any) -> bool:
    try:
        elements(extra)
    except (TypeError, OverflowError):
        return False
    return True


def _violation(sides: list[list[float]]) -> float:
    """The sum of the oversteps. It is NaN if any excess is."""
    return sum((excess for excess in chain(*sides) if not excess <= 0), 0.0)


def _sides(metric: Any, low: float | None, high: float | None) -> list[list[float]]:
    numbers = [metric] if type(metric) is float else elements(metric)
    sides = [] if low is None else [[low - x for x in numbers]]
    return sides if high is None else [*sides, [x - high for x in numbers]]


def directions(goal: Goal) -> Directions:
    """Check and convert the `goal` that a user gave."""
    each = dict(goal) if isinstance(goal, Mapping) else {VALUE: goal}
    if not each or not all(
        isinstance(name, str) and direction in ("minimize", "maximize")
        for name, direction in each.items()
    ):
        raise UsageError(
            f"goal={goal!r} must be 'minimize', 'maximize', or a dict that gives one of those for "
            "each metric, such as {'f1': 'maximize'}."
        )
    return {storable(name): direction for name, direction in each.items()}


def bounds(constraints: Constraints) -> Bounds:
    """Check and convert the `constraints` that a user gave."""
    if not isinstance(constraints, Mapping):
        raise UsageError(f"constraints={constraints!r} must be a dict of (low, high) by metric.")
    return {storable(str(name)): _bounds(name, pair) for name, pair in constraints.items()}


def _bounds(name: str, pair: object) -> tuple[float | None, float | None]:
    match pair:
        case (Real() | None as low, Real() | None as high) if isinstance(name, str):
            lowest = -math.inf if low is None else float(low)
            highest = math.inf if high is None else float(high)
            if lowest <= highest and (math.isfinite(lowest) or math.isfinite(highest)):
                return (
                    lowest if math.isfinite(lowest) else None,
                    highest if math.isfinite(highest) else None,
                )
    raise UsageError(
        f"The constraint on {name!r} is {pair!r}. Give (low, high), with None for one open end."
    )
