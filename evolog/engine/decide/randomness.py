"""All of a run's randomness, as a function of its seed and of counts in its log."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import Asked, Opened, Origin
from evolog.engine.state.run import RunState

_MASK = 2**64 - 1


class Randomness:
    """One counter-based generator, wound to a given place for each use. No state is stored."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.Philox(seed)
        self._start = self._bits.state
        self._generator = np.random.Generator(self._bits)

    def at(self, block: int, attempt: int) -> np.random.Generator:
        """The generator for one attempt at one block of proposals."""
        self._start["state"]["counter"][2:] = attempt, block
        self._bits.state = self._start
        return self._generator


def seed_of(state: RunState, asked: Asked) -> int:
    """A trial's seed. A watch takes that of the trial it repeats, to compare like with like."""
    if asked.repeats is not None and asked.origin is Origin.watch and not state.objective().noisy:
        asked = state.asked(asked.repeats)
    if asked.seed is not None:
        return asked.seed
    opened = state.latest(Opened, asked.seq)
    assert opened is not None
    return _mixed(opened.seed, asked.trial)


def seeds_of(state: RunState, asks: Asks) -> Iterator[int]:
    """The seed of each trial of the latest block."""
    opened = state.latest(Opened)
    if opened is None or asks.manner.repeats is not None:
        return (seed_of(state, asked) for asked in asks.events())
    return map(_mixed, repeat(opened.seed), asks.trials)


def _mixed(seed: int, trial: int) -> int:
    """A number below 2**32, mixed as in SplitMix64."""
    x = (seed * 0xD1342543DE82EF95 + (trial + 1) * 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return x >> 32
