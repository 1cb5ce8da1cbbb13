"""Where a local method orders points and waits for their results, which come in any order.

A method is a generator that yields whenever it has to wait, and is resumed after each of its
trials starts or ends. So it reads from top to bottom as in its paper, and is still a pure function
of the facts.
"""

import math
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from itertools import islice
from typing import TypeAlias, TypeVar

import numpy as np

from evolog.space import Units

T = TypeVar("T")
Waiting: TypeAlias = Generator[None, None, T]

ROUNDING = 4e-16
"""The relative error of a loss."""


class Probe:
    """A point in the unit cube, and what is known about it."""

    __slots__ = ("has_ended", "is_good", "is_wanted", "loss", "outcomes", "row")

    def __init__(self, row: Units) -> None:
        self.row = row
        self.is_wanted = True
        """Whether it has yet to start, and has not been withdrawn."""
        self.has_ended = False
        self.is_good = False
        """Whether it has ended with outcomes that are all finite."""
        self.outcomes: Sequence[float] = ()
        """The loss and then the excesses. With several goals, their sum and then each of them."""
        self.loss = math.nan
        """NaN until it ends, and infinite unless it is good."""


class Bench:
    """The probes of one method that have not ended, numbered in the order of their ordering."""

    def __init__(self, width: int) -> None:
        self.width = width
        """How many probes should be in line whenever slots come free."""
        self.record = math.inf
        """The lowest feasible loss that the whole search has found."""
        self.open: dict[int, Probe] = {}
        self.ordered = self.queued = 0
        """How many probes were ever ordered, and how many are wanted now."""
        self._queue: deque[int] = deque()

    @property
    def closed(self) -> int:
        """How many probes have ended or been passed over."""
        return self.ordered - len(self.open)

    def order(self, rows: Units) -> list[Probe]:
        """Queue these rows, moved into the unit cube."""
        probes = [*map(Probe, np.minimum(np.maximum(rows, 0.0), 1.0))]
        numbers = range(self.ordered, self.ordered + len(probes))
        self.open.update(zip(numbers, probes, strict=True))
        self._queue.extend(numbers)
        self.ordered += len(probes)
        self.queued += len(probes)
        return probes

    def withdraw(self, probes: Iterable[Probe]) -> None:
        """Offer these no more. One that has been proposed may start all the same."""
        for probe in probes:
            self.queued -= probe.is_wanted
            probe.is_wanted = False

    def wanted(self, most: int) -> list[int]:
        """The numbers of the next probes to start."""
        return [*islice((number for number in self._queue if self.open[number].is_wanted), most)]

    def start(self, number: int) -> None:
        """Note a start. Those before it in line were withdrawn or taken, and count as failed."""
        while self._queue and self._queue[0] <= number:
            self.withdraw([self.open[first := self._queue.popleft()]])
            if first < number:
                self.end(first, ())

    def end(self, number: int, outcomes: Sequence[float]) -> None:
        """Note a result. A failure has no outcomes."""
        probe = self.open.pop(number)
        probe.outcomes, probe.has_ended = outcomes, True
        probe.is_good = bool(outcomes) and math.isfinite(sum(outcomes))
        probe.loss = outcomes[0] if probe.is_good else math.inf


def ended(probes: list[Probe], spare: int = 0) -> Waiting[None]:
    """Wait until all but `spare` have ended."""
    while len(probes := [probe for probe in probes if not probe.has_ended]) > spare:
        yield


def lowest(*probes: Probe) -> Probe:
    """The one with the least loss. The first must have ended."""
    return min(probes, key=lambda probe: probe.loss)


def mirrored(rows: Units) -> Units:
    """The rows, with what lies outside the unit cube reflected into it."""
    rows = np.abs(rows)
    return np.minimum(rows, 2 - rows)


def vertex(places: Sequence[float], heights: Sequence[float]) -> tuple[float, float]:
    """Where the parabola through three points is level, and half its second derivative.

    A straight line is level infinitely far downhill.
    """
    (a, b, c), (fa, fb, fc) = places, heights
    first, second = (fb - fa) / (b - a), (fc - fb) / (c - b)
    curvature = (second - first) / (c - a)
    if curvature:
        return (a + b) / 2 - first / (2 * curvature), curvature
    return -math.copysign(math.inf, first), 0.0
