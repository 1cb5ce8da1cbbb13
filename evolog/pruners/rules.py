"""Rules that stop a trial early when its reports lag behind those of others."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from evolog import checks
from evolog.engine.decide.pruning import Pruner, Reports


@dataclass(frozen=True, kw_only=True)
class Halving(Pruner):
    """Asynchronous successive halving (Li et al., 2020), in its stopping form.

    The rungs are at the steps `first`, `first * factor`, `first * factor**2` and so on. A trial
    passes a rung if it is in the best `1 / factor` of those that have reached it.
    """

    first: int = 1
    factor: int = 3

    def __post_init__(self) -> None:
        check_whole(self, first=1, factor=2)

    def prunes(self, reports: Reports, rivals: Callable[[int], list[float]]) -> bool:
        step, loss = next(reports)
        previous, _ = next(reports, (0, loss))
        rung = self.first
        while rung <= previous:
            rung *= self.factor
        if step < rung:
            return False
        others = rivals(step)
        places = max(1, (len(others) + 1) // self.factor)
        return sum(other < loss for other in others) >= places


@dataclass(frozen=True, kw_only=True)
class Median(Pruner):
    """Stop a trial whose best report so far is worse than the median of others at this step.

    It waits for step `first`, and until `trials` others have reported at the step.
    """

    first: int = 1
    trials: int = 5

    def __post_init__(self) -> None:
        check_whole(self, first=0, trials=1)

    def prunes(self, reports: Reports, rivals: Callable[[int], list[float]]) -> bool:
        step, _ = next(reports)
        others = rivals(step) if step >= self.first else []
        if len(others) < self.trials:
            return False
        return reports.lowest > statistics.median(others)


def check_whole(pruner: Pruner, **least: int) -> None:
    """Have these settings be whole numbers, each at least so large."""
    for name, low in least.items():
        title = f"{type(pruner).__name__}'s {name}"
        vars(pruner)[name] = checks.whole(title, getattr(pruner, name), low)
