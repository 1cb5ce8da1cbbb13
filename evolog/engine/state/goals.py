"""What makes one result better than another."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from numbers import Real
from operator import neg
from typing import Literal, NamedTuple, TypeAlias, TypeVar, cast

from msgspec import Struct

from evolog.engine.state import dominance
from evolog.errors import UsageError

Direction: TypeAlias = Literal["minimize", "maximize"]
Goal: TypeAlias = Direction | Mapping[str, Direction]
Constraints: TypeAlias = Mapping[str, tuple[float | None, float | None]]

Directions: TypeAlias = dict[str, Direction]
Bounds: TypeAlias = dict[str, tuple[float | None, float | None]]

Result: TypeAlias = float | dict[str, int | float | bool] | None

T = TypeVar("T")

VALUE = "value"
"""The name of the metric that a bare number stands for."""


class Score(NamedTuple):
    """A result as strategies see it. Lower is better, and `<` puts feasible results first.

    A loss may be `inf`, the worst possible value. It is never NaN or `-inf`.
    """

    violation: float
    """How far the metrics lie outside the constraints, summed. 0 is feasible."""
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

    def metric(self, metrics: Mapping[str, float], name: str, absent: T) -> float | T:
        """The named metric. A lone metric of any name will do for a goal that names none."""
        if name in metrics:
            return metrics[name]
        will_do = len(metrics) == 1 and (name == VALUE or (name == self.bare and VALUE in metrics))
        return next(iter(metrics.values())) if will_do else absent

    def score(self, metrics: Mapping[str, float]) -> Score | None:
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
        excesses = self.excesses(metrics)
        if any(map(math.isnan, excesses)):
            return None
        return Score(sum((e for e in excesses if e > 0), 0.0), tuple(losses))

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

    def excesses(self, metrics: Mapping[str, float]) -> tuple[float, ...]:
        """How far each constrained metric lies beyond its nearer bound; 0 or less is within."""
        excesses = []
        for name, (low, high) in self.constraints.items():
            value = self.metric(metrics, name, math.nan)
            under = () if low is None else (low - value,)
            excesses.append(max(under if high is None else (*under, value - high)))
        return tuple(excesses)

    def missing(self, metrics: Mapping[str, float]) -> str | None:
        """Say which needed metric is absent, if one is."""
        for name in (*self.directions, *self.constraints):
            if self.metric(metrics, name, None) is None:
                remedy = "Return a number, or name one: optimize(..., goal={'loss': 'minimize'})."
                return (
                    f"The result has no number for {name!r}; its numbers are {list(metrics)}. "
                    + (remedy if name == VALUE else "Return a dict that holds it.")
                )
        return None

    def flaw(self, metrics: Mapping[str, float]) -> str:
        """Say why these metrics have no score."""
        if missing := self.missing(metrics):
            return missing
        for name in (*self.directions, *self.constraints):
            if math.isnan(self.metric(metrics, name, math.nan)):
                return f"The result's {name} is NaN."
        return f"The result is infinitely good, which no real result is: {dict(metrics)}."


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
    return each


def bounds(constraints: Constraints) -> Bounds:
    """Check and convert the `constraints` that a user gave."""
    if not isinstance(constraints, Mapping):
        raise UsageError(f"constraints={constraints!r} must be a dict of (low, high) by metric.")
    return {name: _bounds(name, pair) for name, pair in constraints.items()}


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
