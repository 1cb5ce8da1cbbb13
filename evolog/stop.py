"""Rules that end a search before its budget is spent.

    evolog.minimize(loss, space, trials=10_000, stop=[Time(3600), Patience(500)])

When one holds, no more is asked, and the trials in flight finish. Any function of a `Progress` that
returns a bool is a rule too.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from evolog.engine.decide.proposals import Progress
from evolog.errors import UsageError

__all__ = ["Patience", "Progress", "Spread", "Target", "Time"]


class _Rule:
    reason: ClassVar[str]
    _above: ClassVar[float] = 0

    def __post_init__(self) -> None:
        (value,) = vars(self).values()
        if not isinstance(value, Real) or not float(value) > self._above:
            wanted = "a number above 0" if self._above == 0 else "a number"
            raise UsageError(f"{type(self).__name__} takes {wanted}, not {value!r}.")


@dataclass(frozen=True)
class Time(_Rule):
    """Stop after this many seconds. Each resume gets that long again."""

    seconds: float
    reason = "time"

    def __call__(self, progress: Progress) -> bool:
        return progress.seconds >= self.seconds


@dataclass(frozen=True)
class Target(_Rule):
    """Stop once the best value is this good."""

    value: float
    reason = "target"
    _above = -math.inf

    def __call__(self, progress: Progress) -> bool:
        best = progress.best
        return best is not None and (
            best >= self.value if progress.maximizing else best <= self.value
        )


@dataclass(frozen=True)
class Patience(_Rule):
    """Stop after this many results in a row with no new best."""

    trials: int
    reason = "patience"

    def __call__(self, progress: Progress) -> bool:
        return progress.stale >= self.trials


@dataclass(frozen=True)
class Spread(_Rule):
    """Stop once the standard deviation of a full population's values is below this."""

    deviation: float
    reason = "spread"

    def __call__(self, progress: Progress) -> bool:
        values = progress.population
        is_measurable = len(values) > 1 and all(map(math.isfinite, values))
        return is_measurable and bool(np.std(values) < self.deviation)
