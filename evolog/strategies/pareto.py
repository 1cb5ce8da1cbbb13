"""Steady-state non-dominated selection: how to rank results that have several goals."""

import numpy as np

from evolog.engine.state import dominance
from evolog.engine.state.goals import Score
from evolog.strategies.kernels import Floats


class ParetoRanking:
    """Trials ranked by how many others dominate each, and then by what each adds to the front.

    This is the selection of SMS-EMOA with domination counts (Beume, Naujoks and Emmerich, 2007).
    The counts are kept up to date, so a result is compared once with each member and no more.
    """

    def __init__(self, capacity: int, goals: int) -> None:
        self._trials: list[int] = []
        # A column for each trial, oldest first: its violation, and then its losses.
        self._scores = np.empty((1 + goals, capacity))
        self._dominators = np.zeros(capacity, np.intp)

    def add(self, trial: int, score: Score) -> None:
        """Rank one more trial."""
        count = len(self._trials)
        better, worse = self._compare(score)
        self._dominators[:count] += worse
        self._dominators[count] = np.count_nonzero(better)
        self._scores[:, count] = (score.violation, *score.losses)
        self._trials.append(trial)

    def remove(self, trial: int, score: Score) -> None:
        """Forget a trial that was added with this score."""
        place = self._trials.index(trial)
        del self._trials[place]
        self._scores[:, place:-1] = self._scores[:, place + 1 :]
        self._dominators[place:-1] = self._dominators[place + 1 :]
        self._dominators[: len(self._trials)] -= self._compare(score)[1]

    def worst(self) -> int:
        """The most dominated trial or, if none is dominated, the one that adds least."""
        count = len(self._trials)
        dominators = self._dominators[:count]
        if dominators.any():
            return self._trials[dominators.argmax()]
        return self._trials[contributions(self._scores[1:, :count]).argmin()]

    def order(self) -> list[int]:
        """The trials, best first."""
        count = len(self._trials)
        if not count:
            return []
        dominators = self._dominators[:count]
        front = np.flatnonzero(dominators == 0)
        worth = np.zeros(count)
        worth[front] = contributions(self._scores[1:, front])
        return [self._trials[place] for place in np.lexsort((worth, -dominators))[::-1].tolist()]

    def _compare(self, score: Score) -> tuple[dominance.Mask, dominance.Mask]:
        """Which trials dominate this score, and which it dominates."""
        ranked = self._scores[:, : len(self._trials)]
        return dominance.compare(ranked, (score.violation, *score.losses))


def contributions(front: Floats) -> Floats:
    """What would be lost with each column of losses, given that none dominates another.

    The best in each goal is worth infinitely much, so a front never shrinks from its ends.
    """
    scaled = _scaled(front)
    worth = _areas(scaled) if len(front) == 2 else _clearances(scaled)
    worth[front.argmin(axis=1)] = np.inf
    return worth


def _areas(front: Floats) -> Floats:
    """The hypervolume that each point alone covers, for two goals."""
    order = np.argsort(front[0], kind="stable")
    first, second = front[:, order]
    areas = np.zeros(len(order))
    areas[order[1:-1]] = (first[2:] - first[1:-1]) * (second[:-2] - second[1:-1])
    return areas


def _clearances(front: Floats) -> Floats:
    """The squared distance from each point to the region that the others dominate.

    Exact hypervolume costs too much beyond two goals. This is the shift-based density of Li, Yang
    and Liu (2014), which likewise rewards both convergence and spread.
    """
    distances = np.zeros((front.shape[1],) * 2)
    for losses in front:
        leads = np.maximum(losses[:, None] - losses, 0.0)
        distances += leads * leads
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances.min(axis=0))


def _scaled(losses: Floats) -> Floats:
    """Each goal's finite losses spread over [0, 1], and infinite ones at 2."""
    finite = losses < np.inf
    # Halved, the span of any two floats is itself a float.
    halves = np.where(finite, losses, 0.0) / 2
    low = halves.min(axis=1, keepdims=True, where=finite, initial=np.inf)
    span = halves.max(axis=1, keepdims=True, where=finite, initial=-np.inf) - low
    return np.where(finite, (halves - low) / np.where(span > 0, span, 1.0), 2.0)
