"""Which rates, and which kind of crossover, have lately made children that beat their parents."""

from collections import deque

import numpy as np
from numpy.random import Generator

from evolog.space import Units

FIRST_F, FIRST_CR = 50, 80
"""In percent, as memos hold them."""
FIRST_WEIGHT = 5
"""How many successes those count as."""
MEMORY = 50
SCATTER = 0.1
LEAST_F = 0.1
FADING = 0.99
"""What is left of a kind of crossover's record after each further try of it."""
LEAST_SHARE = 0.1


class Successes:
    """The rates of the latest winners, and how often each kind of crossover wins."""

    def __init__(self) -> None:
        self._weights = deque([FIRST_F] * FIRST_WEIGHT, maxlen=MEMORY)
        self._crossovers = deque([FIRST_CR] * FIRST_WEIGHT, maxlen=MEMORY)
        self._wins, self._tries = [1.0, 1.0], [4.0, 4.0]

    def add(self, weight: int, crossover: int, rotated: int, won: bool) -> None:
        """Count a child, with its F and CR in percent."""
        self._wins[rotated] = FADING * self._wins[rotated] + won
        self._tries[rotated] = FADING * self._tries[rotated] + 1
        if won:
            self._weights.append(weight)
            self._crossovers.append(crossover)

    def means(self) -> tuple[float, float]:
        """F and CR. These are Lehmer means, which resist the pull of small, safe steps."""
        return _lehmer(self._weights), _lehmer(self._crossovers)

    def draw(self, rng: Generator, count: int) -> tuple[Units, Units]:
        """Columns of F and CR around their means."""
        weight, crossover = self.means()
        weights = weight + SCATTER * rng.standard_cauchy((count, 1))
        weights[weights < LEAST_F] = weight
        crossovers = rng.normal(crossover, SCATTER, (count, 1))
        return np.minimum(weights, 1.0), np.minimum(np.maximum(crossovers, 0.01), 1.0)

    def rotated_share(self) -> float:
        """How many children should be crossed in the eigenbasis."""
        plain, rotated = (
            ((wins + 0.1) / tries) ** 2 for wins, tries in zip(self._wins, self._tries, strict=True)
        )
        return min(max(rotated / (plain + rotated), LEAST_SHARE), 1 - LEAST_SHARE)


def _lehmer(percents: deque[int]) -> float:
    return sum([percent * percent for percent in percents]) / max(sum(percents), 1) / 100
