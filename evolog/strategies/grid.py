"""Grid search: every combination of values, in order."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, product

import numpy as np
from numpy.random import Generator

from evolog import checks
from evolog.engine.strategy import Dropped, Fact, Moved, Problem, Proposal, Search, Strategy
from evolog.errors import UsageError
from evolog.space import Coordinate, Float, Key, Parameter, Point
from evolog.space.array import Array
from evolog.space.parameter import Range
from evolog.strategies.settings import check

BLOCK = 16
DIGITS = 14
"""The significant digits that a level keeps. Those beyond are rounding error."""


class Grid(Strategy, frozen=True, kw_only=True):
    """Every combination once, the last parameter changing fastest. The run then ends as exhausted.

        evolog.minimize(loss, space, trials=1000, strategy=Grid(levels=7))

    A Choice, an Int and a Float with a step take all their values. Any other Float takes `levels`
    values from its low to its high, evenly spaced on its scale. An array's elements levels as
    parameters, and a Permutation takes every order. Shares have no grid.
    """

    levels: int = 5

    def __post_init__(self) -> None:
        check(self, "levels", checks.count, 2)

    def start(self, problem: Problem) -> Search:
        return _GridSearch(problem, self.levels)


class _GridSearch(Search):
    """A cursor over the grid. A proposal's memo is its index there."""

    def __init__(self, problem: Problem, levels: int) -> None:
        self._problem = problem
        self._levels = {
            name: _all_levels(name, parameter, levels)
            for name, parameter in problem.space.items()
            if parameter.size is None
        }
        self._cursor = 0
        self._asked: set[int] = set()
        self._dropped: dict[Key, Point] = {}
        # A grid may be far too large to list. These only cache two walks through it.
        self._walk = self._whole()
        self._walked: deque[Proposal] = deque()
        self._scout, self._scouted = self._whole(), 0

    def propose(self, rng: Generator) -> list[Proposal]:
        offers = chain(map(Proposal, self._dropped.values()), self._from_cursor())
        return self._free(offers, BLOCK) or self._free(self._passed_over(), 1)

    def instead(self, refused: Proposal, near: object, rng: Generator) -> Iterator[Proposal]:
        """No point between the levels will do."""
        yield from map(Proposal, list(self._dropped.values()))
        if self._scouted > self._cursor:
            self._scout, self._scouted = self._whole(), 0
        for proposal in self._scout:
            self._scouted += 1
            if self._scouted > self._cursor:
                yield proposal
        yield from self._passed_over()

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Moved):
            return
        if fact.memo is not None:
            self._cursor = max(self._cursor, fact.memo + 1)
            self._asked.add(fact.memo)
        key = self._problem.space.key(fact.point)
        if isinstance(fact, Dropped) and self._is_on_grid(fact.point):
            self._dropped[key] = fact.point
        else:
            self._dropped.pop(key, None)

    def _whole(self) -> Iterator[Proposal]:
        points = self._problem.space.points(self._levels)
        return (Proposal(point, index) for index, point in enumerate(points))

    def _from_cursor(self) -> Iterator[Proposal]:
        while self._walked and self._walked[0].memo < self._cursor:
            self._walked.popleft()
        yield from self._walked
        for proposal in self._walk:
            if proposal.memo >= self._cursor:
                self._walked.append(proposal)
                yield proposal

    def _passed_over(self) -> Iterator[Proposal]:
        """Those behind the cursor that `allow` may have refused, and may allow by now."""
        behind = self._cursor if len(self._asked) < self._cursor else 0
        return (x for x in islice(self._whole(), behind) if x.memo not in self._asked)

    def _free(self, offers: Iterator[Proposal], most: int) -> list[Proposal]:
        return list(islice((x for x in offers if not self._problem.taken(x.point)), most))

    def _is_on_grid(self, point: Point) -> bool:
        return self._problem.space.holds(point) and all(
            point[name] in levels for name, levels in self._levels.items() if name in point
        )


def _all_levels(name: str, parameter: Parameter, count: int) -> list[Coordinate]:
    if isinstance(parameter, Float):
        return [*_levels(parameter, count)]
    if not isinstance(parameter, Array):
        raise UsageError(f"Grid has no levels for {name!r}, which is {parameter!r}. Use Random.")
    if count ** len(parameter.axes) > checks.MOST_HELD:
        raise UsageError(
            f"Grid would have {count}**{len(parameter.axes)} values for {name!r} alone, and its "
            f"limit is {checks.MOST_HELD:,}. Take fewer levels, or use Random."
        )
    return [*product(*([x.low] if x.size else _levels(x, count) for x in parameter.elements))]


def _levels(parameter: Range, count: int) -> list[float]:
    """Evenly spaced values with exact ends, and 0.3 in place of 0.30000000000000004."""
    inner = parameter.from_units(np.linspace(0, 1, count)[1:-1])
    reach = max(abs(parameter.low), abs(parameter.high))
    rounded = (
        round(value, DIGITS - math.ceil(math.log10(value if parameter.log else reach))) + 0.0
        for value in inner
    )
    return list(dict.fromkeys([parameter.low, *map(parameter.nearest, rounded), parameter.high]))
