"""The points that users give to be tried, with what they leave out filled in."""

import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from evolog.engine.decide.proposals import Plan
from evolog.space import Point, Space
from evolog.space.given import Incomplete

DRAWS = 1000


def completed(params: Any, space: Space, plan: Plan, *seeds: int) -> Point:
    """A user's point. What it leaves out is drawn, alike for equal seeds, until `allow` agrees."""
    with suppress(Incomplete):
        return space.point(params)
    point = space.point(params, space.drawn(np.zeros(space.dimensions)))
    rng = np.random.default_rng([*seeds, zlib.crc32(repr(point).encode())])
    draws = (space.point(params, space.drawn(rng.random(space.dimensions))) for _ in range(DRAWS))
    return next((x for x in draws if plan.allows(space, x)), point)
