"""A search whose first points are the guide's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace
from numpy.random import Generator

from evolog.engine.strategy import (
    Curve,
    Fact,
    Moved,
    Problem,
    Proposal,
    Proposals,
    Results,
    Search,
    Started,
    Starts,
)
from evolog.space import Row, Units
from evolog.strategies.guide.advice import Guide
from evolog.strategies.wrapper import Wrapper

Block = TypeVar("Block", Starts, Results)

POINTS, POINTS_AN_AXIS, MOST_POINTS = 2, 2, 20
"""How many points the guide chooses: most of a first population, which needs some spread too."""
BLOCK = 2
"""How many it chooses before it looks at the results again."""
MEMO = "learned"


def guided(problem: Problem, search: Search) -> Search:
    """The search, with most of its first population chosen by the problem's lessons, if any."""
    return _Guided(problem, search) if problem.lessons else search


class _Guided(Wrapper):
    """To the search that it wraps, the guide's points are like those that a user gives."""

    def __init__(self, problem: Problem, search: Search) -> None:
        super().__init__(search)
        self._guide, self._batch = Guide(problem), problem.batch
        self._left = min(POINTS + POINTS_AN_AXIS * problem.space.dimensions, MOST_POINTS)
        self._left -= len(problem.leads)
        self.slow = True

    def propose(self, rng: Generator) -> Sequence[Proposal] | Proposals:
        count = min(self._left, max(BLOCK, self._batch))
        points = self._guide.points(rng, count) if self._is_guiding() else []
        return [Proposal(point, MEMO) for point in points] or self._search.propose(rng)

    def observe(self, fact: Fact) -> None:
        is_guided = not isinstance(fact, Moved) and fact.memo == MEMO
        self._search.observe(replace(fact, memo=None) if is_guided else fact)
        self._note([fact])

    def started(self, block: Starts) -> None:
        self._search.started(_as_given(block))
        self._note(block.facts() if self._is_guiding() else ())

    def scored(self, block: Results) -> None:
        self._search.scored(_as_given(block))
        self._note(block.facts() if self._is_guiding() else ())

    def traced(self, trial: int, curve: Curve) -> None:
        self._search.traced(trial, curve)

    def instead(
        self, refused: Proposal, near: Callable[[Units], Row | None], rng: Generator
    ) -> Iterable[Proposal] | None:
        return None if refused.memo == MEMO else self._search.instead(refused, near, rng)

    def _is_guiding(self) -> bool:
        return self._left > 0 and self._guide.is_of_use

    def _note(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            self._guide.observe(fact)
            self._left -= isinstance(fact, Started) and fact.memo == MEMO
        self.slow = self._is_guiding() or self._search.slow


def _as_given(block: Block) -> Block:
    if MEMO not in block.memos:
        return block
    memos: list[Any] = [None if memo == MEMO else memo for memo in block.memos]
    return replace(block, memos=memos)
