"""Getting proposals from a search in blocks, never the same point twice."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from evolog.engine.decide.randomness import Randomness
from evolog.engine.state.events import Proposed
from evolog.engine.strategy import Proposal, Search
from evolog.space import Key, Point, Space

ATTEMPTS = 4
"""How many blocks of taken points a search may offer in a row before the engine steps in."""
RANDOM_DRAWS = (8, 256)
"""How many random points the engine then tries, before it goes through the space in order."""


class Blocks:
    """The points that are taken, and what is left of the last block."""

    def __init__(self, search: Search, space: Space, noisy: bool, taken: set[Key]) -> None:
        self._search, self._space, self._noisy, self._taken = search, space, noisy, taken
        self._number: int | None = None
        self._rest: deque[Proposal] = deque()
        self._offered: tuple[int, list[Proposal]] | None = None

    def peek(self, chosen: int, randomness: Randomness) -> tuple[int, Proposal] | None:
        """The next proposal and its block's number, after `chosen` points. None if there is none.

        Nothing is used up until `issued` is told so.
        """
        while self._rest and self._is_taken(self._rest[0].point):
            self._rest.popleft()
        if self._rest and self._number is not None:
            return self._number, self._rest[0]
        block = self._propose(chosen, randomness)
        self._offered = chosen, block
        return (chosen, block[0]) if block else None

    def issued(self, event: Proposed, chosen: int, recover: Randomness | None) -> None:
        """Follow the log past a proposal.

        If it opens a block that was proposed before a restart, `recover` proposes that again.
        Should that come out otherwise, as it may under another numpy, the block is dropped.
        """
        offered, self._offered = self._offered, None
        if event.block == chosen:
            block = offered[1] if offered and offered[0] == chosen else None
            self._number = chosen
            self._rest = deque(block or (self._propose(chosen, recover) if recover else ()))
        while self._rest and self._rest.popleft().point != event.point:
            pass

    def drop(self) -> None:
        """Forget the rest of the block, as it was proposed on grounds that no longer hold."""
        self._rest.clear()
        self._offered = None

    def _propose(self, chosen: int, randomness: Randomness) -> list[Proposal]:
        for attempt in range(ATTEMPTS):
            block = list(self._search.propose(randomness.at(chosen, attempt)))
            if not block:
                return []
            # Later ones may turn out to be taken too; `peek` passes over those.
            for index, proposal in enumerate(block):
                if not self._is_taken(proposal.point):
                    return block[index:]
        rng = randomness.at(chosen, ATTEMPTS)
        for draws in RANDOM_DRAWS:
            if free := self._free(
                self._space.decode(rng.random((draws, self._space.dimensions))), 1
            ):
                return free
        discrete = all(parameter.size for parameter in self._space.values())
        return self._free(self._space.points(), RANDOM_DRAWS[-1]) if discrete else []

    def _free(self, points: Iterable[Point], most: int) -> list[Proposal]:
        return list(islice((Proposal(p) for p in points if not self._is_taken(p)), most))

    def _is_taken(self, point: Point) -> bool:
        return not self._noisy and self._space.key(point) in self._taken
