"""The protocol between the engine and a search algorithm.

Proposing never changes a search; only facts do, and facts come from the log. So the same log
always gives the same search, and a strategy needs no code to be saved or resumed.

A search also needs no code for change. It sees one problem for its whole life:

- When the space, the goals, the objective or the strategy changes, the engine starts a new search
  and tells it every result that still holds, without memos. If none holds, the engine asks for
  `Problem.leads` first.
- When a result is retracted, the engine starts the search again and repeats its facts, memos and
  all, with `Dropped` in place of that result. So a memo may name a trial that now has no score.
- The engine skips proposals that are taken. If a search keeps making those, the engine picks
  a random free point in their place, and ends the run when there is none.
- If `allow` refuses a proposal, the engine asks for an allowed point near it, with the same memo.
  So take a trial's point from its facts, and not from the memo. See `Search.instead`.
- In a noisy run the engine evaluates contenders again. See `Scored.replaces`.

A search that must be cheap works on columns: it proposes `Proposals`, and overrides `started` and
`scored`, which by default hand each fact of a block to `observe`. A point is then a `Row`, and
`space.rows` and `space.units` convert whole blocks. How facts are cut into blocks must not matter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.engine.state.goals import Score
from evolog.space import Point, Row, Space, Units


class Lesson(Struct, frozen=True):
    """What an earlier run or epoch found, with a row for each of some trials, best first."""

    units: Units
    """The positions in this problem's cube. NaN where a point had no value, and outside [0, 1]
    where this space lacks its value."""
    others: Units
    """How far each lay from the best point, on the axes that only the earlier problem had."""
    losses: NDArray[np.float64]
    """A column for each goal, in the earlier run's units, so only their order carries over. A
    failure has `inf`, and a goal that the earlier run lacked has NaN."""
    feasible: NDArray[np.bool]


class Problem(Struct, frozen=True, kw_only=True):
    """What a search is to solve."""

    space: Space
    goals: int
    """The length of `Score.losses`."""
    constraints: int
    """How many bounds there are: the length of `Scored.excesses`, unless one is on an array."""
    noisy: bool
    leads: tuple[Point, ...]
    """Where the best points lay before a change that left no score standing, best first."""
    taken: Callable[[Point], bool]
    """Whether a point is in flight or paid for; never so in a noisy run. For `propose` only."""
    batch: int = 1
    """How many trials are evaluated in one call. A smaller population wastes most of them."""
    lessons: tuple[Lesson, ...] = ()
    """From the runs in `learn_from`, and from earlier epochs. Only if `Strategy.learns`."""


class Proposal(Struct, frozen=True, gc=False):
    """A point to evaluate."""

    point: Point
    memo: Any = None
    """What `observe` will need to know about it. It is logged and comes back as JSON does, so
    keep it small: lists, dicts, text and finite numbers."""


class Proposals(Struct, frozen=True, gc=False):
    """Points to evaluate, as columns."""

    rows: Sequence[Row]
    memos: Sequence[Any]


class _TrialFact(Struct, frozen=True, gc=False):
    trial: int
    """The trial's id. It is negative for a point that was ruled out and never became a trial."""
    point: Point
    memo: Any
    """The proposal's memo. None means that the point is not this search's own."""


class Started(_TrialFact, frozen=True):
    """A trial is in flight. One of Scored, Pruned, Failed and Dropped follows when it ends.

    A pause comes as Pruned. If the trial is taken up again, it starts once more, with no memo.
    """


class Scored(_TrialFact, frozen=True):
    """A trial gave a result."""

    score: Score
    excesses: tuple[float, ...] = ()
    """How far each bound was overstepped, in its metric's units; 0 or less where it was kept. A
    metric has an entry for each element under its low bound, then for each over its high bound.
    All that one search is told have the same length, that of its first."""
    samples: int = 1
    """In a noisy run, how many results at this point the score is the mean of."""
    replaces: int | None = None
    """In a noisy run, the previous trial at this point, whose score this one supersedes."""


class Pruned(_TrialFact, frozen=True):
    """A trial was stopped early, as it lagged behind others. `loss` is its last report."""

    step: int
    loss: float


class Failed(_TrialFact, frozen=True):
    """The point gave no result: the objective raised or timed out, or the point was ruled out."""


class Dropped(_TrialFact, frozen=True):
    """A trial ended and says nothing about its point: it was given up, retracted or outdated."""


class Moved(Struct, frozen=True):
    """The objective changed and nothing else did. Sent only if `Strategy.follows_moves`.

    Every score so far is void and every point is free again. Trials in flight were just dropped.
    """


Curve: TypeAlias = tuple[tuple[int, float], ...]
"""A trial's reports as `(step, loss)`, by rising step. Lower is better, and NaN is infinity."""

Fact: TypeAlias = Started | Scored | Pruned | Failed | Dropped | Moved


class Starts(Struct, frozen=True, gc=False):
    """A block of `Started` facts, as columns."""

    space: Space
    trials: Sequence[int]
    rows: Sequence[Row]
    memos: Sequence[Any]

    def facts(self) -> Iterator[Started]:
        """The same, one by one."""
        return map(Started, self.trials, self.space.points_of(self.rows), self.memos)


class Results(Struct, frozen=True, gc=False):
    """A block of `Scored` facts, as columns."""

    space: Space
    trials: Sequence[int]
    rows: Sequence[Row]
    memos: Sequence[Any]
    scores: Sequence[Score]
    excesses: Sequence[tuple[float, ...]]
    samples: Sequence[int]
    replaces: Sequence[int | None]

    def facts(self) -> Iterator[Scored]:
        """The same, one by one."""
        rest = self.memos, self.scores, self.excesses, self.samples, self.replaces
        return map(Scored, self.trials, self.space.points_of(self.rows), *rest)


class Search(ABC):
    """The running state of a strategy on one problem."""

    slow: bool = False
    """Set this if `propose` can take more than a few milliseconds. It then runs on a thread."""

    @abstractmethod
    def propose(self, rng: Generator) -> Sequence[Proposal] | Proposals:
        """Offer the next points, drawing only on `rng` and changing nothing.

        The engine issues the whole block, as slots come free, before it calls again. Offer none to
        wait for results; with nothing in flight, that ends the run as exhausted.
        """

    @abstractmethod
    def observe(self, fact: Fact) -> None:
        """Take in a fact. A resume repeats every call, so be quick, and use no randomness."""

    def started(self, block: Starts) -> None:
        """Take in trials that are now in flight."""
        for fact in block.facts():
            self.observe(fact)

    def scored(self, block: Results) -> None:
        """Take in results."""
        for fact in block.facts():
            self.observe(fact)

    def traced(self, trial: int, curve: Curve) -> None:  # noqa: B027
        """Take in what a trial has reported, just before its `Scored` or `Pruned`."""

    def instead(
        self, refused: Proposal, near: Callable[[Units], Row | None], rng: Generator
    ) -> Iterable[Proposal] | None:
        """What may stand in for a proposal that `allow` refused. None leaves that to the engine.

        The first that is allowed and free is asked. If none is, the search has nothing to offer.
        `near` looks for such a point close to a position in the unit cube. Change nothing.
        """
        return None

    def population(self) -> Sequence[int]:
        """The ids of the scored trials that the search breeds from, if it is of that kind."""
        return ()

    def is_full(self) -> bool:
        """Whether the population has all its members, so that its spread means something."""
        return True

    def rates(self) -> Mapping[str, float]:
        """The scheduled or adapted rates now in force, by name."""
        return {}


class Strategy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An algorithm's settings. Subclass it, and declare them as fields that JSON can hold.

    The class's name, in lower case, and its fields are logged, so that a change is noticed.
    """

    revision: ClassVar[int] = 1
    """Raise this when memos or proposals change, so that older logs are read without memos."""

    follows_moves: ClassVar[bool] = False
    """Set this to keep one search across changes of the objective, and be told `Moved`."""

    learns: ClassVar[bool] = False
    """Set this to be given `Problem.lessons`. Without it, `learn_from` is refused."""

    def start(self, problem: Problem) -> Search:
        """Begin a search. Raise a UsageError that names the strategy if it can't solve this."""
        raise NotImplementedError(f"{type(self).__name__} must define start(problem).")
