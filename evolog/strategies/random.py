"""Random search: the baseline that every other strategy must beat."""

from numpy.random import Generator

from evolog import checks
from evolog.engine.strategy import Fact, Problem, Proposals, Results, Search, Starts, Strategy
from evolog.space import Space
from evolog.strategies.sampling import latin_hypercube
from evolog.strategies.settings import check

BLOCK = 32


class Random(Strategy, frozen=True, kw_only=True):
    """Points drawn at random, whatever the results so far.

        evolog.minimize(loss, space, trials=100, strategy=Random(spread=True))

    With `spread`, every 32 points form a Latin hypercube, which leaves fewer gaps along each axis.
    """

    spread: bool = False

    def __post_init__(self) -> None:
        check(self, "spread", checks.one_of, True, False)

    def start(self, problem: Problem) -> Search:
        return _RandomSearch(problem.space, self.spread)


class _RandomSearch(Search):
    def __init__(self, space: Space, spread: bool) -> None:
        self._space = space
        self._spread = spread

    def propose(self, rng: Generator) -> Proposals:
        shape = (BLOCK, self._space.dimensions)
        units = latin_hypercube(rng, *shape) if self._spread else rng.random(shape)
        return Proposals(self._space.rows(units), [None] * len(units))

    def observe(self, fact: Fact) -> None:
        """Results change nothing."""

    def started(self, block: Starts) -> None: ...
    def scored(self, block: Results) -> None: ...
