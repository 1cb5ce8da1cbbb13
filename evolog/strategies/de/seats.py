"""The population of a classic DE, in which each member has a seat until a better one takes it."""

from bisect import insort
from itertools import count
from operator import neg

from evolog.engine.state.goals import Score
from evolog.space import Row
from evolog.strategies.pareto import ParetoRanking


class Seats:
    """Columns by seat. Among equals the newest wins, so a search drifts across a plateau."""

    def __init__(self, size: int, goals: int) -> None:
        self.trials: list[int] = []
        self.rows: list[Row] = []
        self._scores: list[Score] = []
        self._size = size
        self._front = ParetoRanking(size + 1, goals) if goals > 1 else None
        self._order: list[tuple[Score, int, int]] = []
        """`_sorted()`, or empty. It is kept up while only the worst members are replaced."""

    def offer(
        self, trial: int, row: Row, score: Score, parent: int | None, replaces: int | None
    ) -> None:
        """Let a result compete with its parent. With none, or tied on several goals, the worst."""
        if replaces is not None and replaces in self.trials:
            seat: int | None = self.trials.index(replaces)
        elif len(self.rows) < self._size:
            seat = len(self.rows)
        elif parent is None or replaces is not None:
            seat = self._worst(trial, score)
        elif self._front is None:
            seat = parent if score <= self._scores[parent] else None
        elif score == self._scores[parent] or score.dominates(self._scores[parent]):
            seat = parent
        else:
            seat = None if self._scores[parent].dominates(score) else self._worst(trial, score)
        if seat is not None:
            self._take(seat, trial, row, score)

    def ranked(self) -> list[int]:
        """The seats, best first."""
        if self._front:
            seats = {trial: seat for seat, trial in enumerate(self.trials)}
            return [seats[trial] for trial in self._front.order()]
        return [seat for _, _, seat in self._order or self._sorted()]

    def _sorted(self) -> list[tuple[Score, int, int]]:
        return sorted(zip(self._scores, map(neg, self.trials), count()))

    def _worst(self, trial: int, score: Score) -> int | None:
        """The seat of the worst, unless that is the newcomer."""
        if self._front is None:
            self._order = self._order or self._sorted()
            worst, _, seat = self._order[-1]
            return None if score > worst else seat
        self._front.add(trial, score)
        left = self._front.worst()
        self._front.remove(trial, score)
        return None if left == trial else self.trials.index(left)

    def _take(self, seat: int, trial: int, row: Row, score: Score) -> None:
        if self._front:
            if seat < len(self.rows):
                self._front.remove(self.trials[seat], self._scores[seat])
            self._front.add(trial, score)
        elif self._order:
            if self._order.pop()[-1] == seat:
                insort(self._order, (score, -trial, seat))
            else:
                self._order = []
        at = slice(seat, seat + 1)
        self.trials[at], self.rows[at], self._scores[at] = [trial], [row], [score]
