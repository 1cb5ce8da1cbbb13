"""What is asked in place of a proposal that `allow` refuses.

The refusals on the way leave no trace, in the log or in the search. The search is told the point
that was asked, with the proposal's memo. So following a log needs no `allow`, and a looser one
finds every point still free.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeAlias

from numpy.random import Generator

from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.region import Region
from evolog.engine.state.blocks import packed
from evolog.engine.strategy import Proposal, Proposals
from evolog.errors import UsageError
from evolog.space import Point, Row, Space

Allows: TypeAlias = Callable[[Point], bool]

ANCHORS = (8, 16)
"""How many of the latest trials are anchors, and how many from all through the run."""
BLIND_DRAWS = 500
"""With no anchor, how many of the search's points are tried, and how many random ones."""
LEAST_BLOCK = 16
"""A smaller block counts as so many, since the search's work is by the block."""
AT_ONCE = 20_000
"""How many points of a list are tried before the engine sees to other things."""
LONGEST_LIST = 2_000_000
"""The most points that are tried one after the other."""


class Miss(Enum):
    """Why there is no stand-in."""

    unlucky = auto()
    unfinished = auto()
    """A list of points is being gone through, and the next call goes on with it."""
    exhausted = auto()


def seal(refused: Proposal, asked: Proposal) -> int:
    """A checksum that ties a stand-in to its proposal, which is what `verify` can derive."""
    return zlib.crc32(packed([refused.point, refused.memo, asked.point, asked.memo]))


def stand_in(proposer: Proposer, allows: Allows, refused: Proposal) -> Proposal | Miss:
    """An allowed, free point for a refused proposal. It follows from the log and `allow` alone."""
    space, rng = proposer.space, proposer.spare_randomness()
    allows_row = cache(lambda row: allows(space.point_of(row)))
    anchors = space.units(_anchors(proposer, allows_row, rng), math.nan)
    region = Region(space, anchors, allows_row, proposer.barred, rng) if len(anchors) else None
    own = partial(proposer.search.instead, refused, region.near if region else lambda _: None, rng)
    if sieve := _sieve(proposer, "own", (proposer.chosen, proposer.inbox.heard), own):
        return sieve.first(proposer, allows)
    if region is None:
        for row, memo in _blind(proposer, rng):
            if row not in proposer.barred and allows_row(row):
                return Proposal(space.point_of(row), memo)
    elif found := region.stand_in(space.encode(refused.point, math.nan)):
        return Proposal(space.point_of(found), refused.memo)
    sieve = _sieve(proposer, "all", (), partial(_all_points, space))
    return sieve.first(proposer, allows) if sieve else Miss.unlucky


def note_rule(proposer: Proposer, allow: object) -> None:
    """Forget the answers of another `allow`. Between two calls, even the same may have changed."""
    rule = allow, proposer.state.last_upheaval
    if proposer.cache.get("rule") != rule:
        proposer.cache = {"rule": rule}


def _anchors(proposer: Proposer, allows: Callable[[Row], bool], rng: Generator) -> list[Row]:
    """Allowed points of earlier trials, of any epoch and whatever came of them."""
    state, space, count = proposer.state, proposer.space, proposer.next_trial
    latest, spread = ANCHORS

    def rows(trials: Iterable[int]) -> Iterator[Row]:
        for trial in trials:
            if state.objective_of(trial).seq == proposer.objective.seq:
                yield state.row(trial, proposer.objective)
            else:
                yield space.row(space.nearest(state.point(trial, proposer.objective)))

    backward = range(count)[::-1]
    # Early trials get more than their share, as they lie far apart and deep inside.
    early = (count * rng.random(spread) ** 3).astype(int).tolist() if count else []
    sample = [*filter(allows, rows(dict.fromkeys([*backward[:latest], *early])))]
    return sample or [*islice(filter(allows, rows(backward)), latest)]


def _blind(proposer: Proposer, rng: Generator) -> Iterator[tuple[Row, Any]]:
    """Further points of the search's, which may suit the space better, and then random ones."""
    space, left = proposer.space, BLIND_DRAWS
    while left > 0:
        block = proposer.search.propose(rng)
        if not isinstance(block, Proposals):
            block = Proposals([space.row(x.point) for x in block], [x.memo for x in block])
        yield from zip(block.rows, block.memos, strict=True)
        left -= max(len(block.rows), LEAST_BLOCK)
    for row in space.rows(rng.random((BLIND_DRAWS, space.dimensions))):
        yield row, None


def _all_points(space: Space) -> Iterable[Proposal] | None:
    """Every point of a space that has few enough."""
    sizes = [parameter.size or math.inf for parameter in space.values()]
    if math.inf in sizes:
        return None
    is_small = math.prod(sizes) <= LONGEST_LIST
    if not is_small and any(parameter.when for parameter in space.values()):
        is_small = next(islice(space.points(), AT_ONCE, None), None) is None
    return map(Proposal, space.points()) if is_small else None


class _Sieve:
    """A long list of proposals, each of which is held against `allow` once."""

    def __init__(self, proposals: Iterable[Proposal]) -> None:
        self._rest, self._tried = iter(proposals), 0
        self._allowed: list[tuple[Row, Proposal]] = []

    def first(self, proposer: Proposer, allows: Allows) -> Proposal | Miss:
        """The first that is allowed and free."""
        began = self._tried
        for row, proposal in chain(self._allowed, self._more(proposer, allows)):
            if row not in proposer.barred:
                return proposal
        if self._tried > LONGEST_LIST:
            raise UsageError(
                f"allow refused {LONGEST_LIST:,} of the strategy's points in a row. Narrow the "
                "space to where points are allowed, or choose another strategy."
            )
        return Miss.unfinished if self._tried - began == AT_ONCE else Miss.exhausted

    def _more(self, proposer: Proposer, allows: Allows) -> Iterator[tuple[Row, Proposal]]:
        for proposal in islice(self._rest, AT_ONCE):
            self._tried += 1
            if allows(proposal.point):
                self._allowed.append((proposer.space.row(proposal.point), proposal))
                yield self._allowed[-1]


def _sieve(
    proposer: Proposer, name: str, moment: object, make: Callable[[], Iterable[Proposal] | None]
) -> _Sieve | None:
    """The sieve of this name, kept for as long as its moment lasts."""
    if proposer.cache.get(name, [None])[0] != moment:
        proposals = make()
        proposer.cache[name] = moment, None if proposals is None else _Sieve(proposals)
    sieve: _Sieve | None = proposer.cache[name][1]
    return sieve
