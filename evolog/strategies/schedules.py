"""Rates that change as a search goes on.

    GA(crossover=Exponential(0.8, 0.6, 0.1))
    crossover = { schedule = "exponential", start = 0.8, end = 0.6, rate = 0.1 }     # in TOML

A schedule moves from `start` toward `end`, up or down, and `rate` says how fast. Its time is the
number of results so far, counted in populations. That comes from the log, so it resumes exactly.
"""

import math
from typing import TypeAlias

from msgspec import Struct

from evolog import checks
from evolog.strategies.settings import check, title

__all__ = ["Constant", "Exponential", "Inverse", "Potential", "Rate"]


class _Schedule(Struct, frozen=True, forbid_unknown_fields=True, tag_field="schedule"):
    start: float
    end: float
    rate: float

    def __post_init__(self) -> None:
        check(self, "start", checks.number)
        check(self, "end", checks.number)
        check(self, "rate", checks.number, 0)


class Constant(_Schedule, frozen=True, tag="constant", omit_defaults=True, repr_omit_defaults=True):
    """`start` for ever, as a plain number is. It ignores `end` and `rate`."""

    end: float = 0.0
    rate: float = 0.0

    def at(self, t: float) -> float:
        return self.start


class Exponential(_Schedule, frozen=True, tag="exponential"):
    """(start - end) · exp(-rate · t) + end"""

    def at(self, t: float) -> float:
        return (self.start - self.end) * math.exp(-self.rate * t) + self.end


class Inverse(_Schedule, frozen=True, tag="inverse"):
    """(start - end) / (1 + rate · t) + end"""

    def at(self, t: float) -> float:
        return (self.start - self.end) / (1 + self.rate * t) + self.end


class Potential(_Schedule, frozen=True, tag="potential"):
    """(start - end) · (1 - rate)^t + end, for a rate of at most 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check(self, "rate", checks.number, 0, 1)

    def at(self, t: float) -> float:
        return (self.start - self.end) * math.pow(1 - self.rate, t) + self.end


Rate: TypeAlias = float | Constant | Exponential | Inverse | Potential
"""The type of a setting that takes a number or a schedule."""


def rate_at(rate: Rate, t: float) -> float:
    """The value in force after `t` populations' worth of results."""
    return rate.at(t) if isinstance(rate, _Schedule) else rate


def check_rate(owner: Struct, name: str, low: float, high: float = math.inf) -> None:
    """Require a setting to be a number or a schedule that stays from `low` to `high`."""
    rate = getattr(owner, name)
    extremes = [rate]
    if isinstance(rate, _Schedule):
        extremes = [rate.start] if isinstance(rate, Constant) else [rate.start, rate.end]
    if not all(checks.is_number(value) and low <= value <= high for value in extremes):
        raise checks.refusal(
            title(owner, name),
            getattr(owner, name),
            f"a number{checks.span(low, high)}, or a schedule that stays so",
        )
    if not isinstance(rate, _Schedule):
        check(owner, name, checks.number)
