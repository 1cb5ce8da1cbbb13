"""Rules that end a search before its budget is spent.

    evolog.minimize(loss, space, trials=10_000, stop=[Time(3600), Patience(500)])

When one holds, no more is asked, and the trials in flight finish. Any function of a `Progress` that
returns a bool is a rule too.
"""

import math
from dataclasses import dataclass

import numpy as np

from evolog import checks
from evolog.engine.decide.proposals import Progress

__all__ = ["Patience", "Progress", "Spread", "Target", "Time"]


@dataclass(frozen=True)
class Time:
    """Stop after this many seconds. Each resume gets that long again."""

    seconds: float
    reason = "time"

    def __post_init__(self) -> None:
        checks.positive("Time's seconds", self.seconds)

    def __call__(self, progress: Progress) -> bool:
        return progress.seconds >= self.seconds


@dataclass(frozen=True)
class Target:
    """Stop once the best value is this good."""

    value: float
    reason = "target"

    def __post_init__(self) -> None:
        checks.number("Target's value", self.value)

    def __call__(self, progress: Progress) -> bool:
        best = progress.best
        return best is not None and (
            best >= self.value if progress.maximizing else best <= self.value
        )


@dataclass(frozen=True)
class Patience:
    """Stop after this many results in a row with no new best."""

    trials: int
    reason = "patience"

    def __post_init__(self) -> None:
        checks.positive("Patience's trials", self.trials)

    def __call__(self, progress: Progress) -> bool:
        return progress.stale >= self.trials


@dataclass(frozen=True)
class Spread:
    """Stop once the standard deviation of a full population's values is below this."""

    deviation: float
    reason = "spread"

    def __post_init__(self) -> None:
        checks.positive("Spread's deviation", self.deviation)

    def __call__(self, progress: Progress) -> bool:
        values = progress.population
        is_measurable = len(values) > 1 and all(map(math.isfinite, values))
        return is_measurable and bool(np.std(values) < self.deviation)
