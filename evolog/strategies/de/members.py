"""The members of an adaptive round: the best results so far, each held as its row of bytes."""

from bisect import bisect_left
from collections import deque

from evolog.engine.state.goals import Score
from evolog.space import Row
from evolog.strategies.pareto import ParetoRanking


class Members:
    """For one goal. Among equals the newest ranks first, so a search drifts across a plateau."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.evicted: deque[Row] = deque(maxlen=size)
        self._trials: list[int] = []
        self._rows: list[Row] = []
        self._scores: list[Score] = []

    def add(self, trial: int, row: Row, score: Score) -> int | None:
        """Let a result replace the worst member if it is no worse, and then return its rank."""
        if len(self._scores) == self.size:
            if score > self._scores[-1]:
                return None
            self.evicted.append(self._rows.pop())
            del self._trials[-1], self._scores[-1]
        rank = bisect_left(self._scores, score)
        self._trials.insert(rank, trial)
        self._rows.insert(rank, row)
        self._scores.insert(rank, score)
        return rank

    def remove(self, trial: int) -> bool:
        """Take out a trial, and say whether it was a member."""
        if trial not in self._trials:
            return False
        self._take(trial)
        return True

    def ranked(self) -> tuple[list[int], list[Row], list[Score]]:
        """The members as columns, best first, to be read at once and not changed."""
        return self._trials, self._rows, self._scores

    def __len__(self) -> int:
        return len(self._trials)

    def _take(self, trial: int) -> Row:
        place = self._trials.index(trial)
        del self._trials[place], self._scores[place]
        return self._rows.pop(place)


class Front(Members):
    """For several goals, with non-dominated selection. Whoever stays counts as ranking first."""

    def __init__(self, size: int, goals: int) -> None:
        super().__init__(size)
        self._ranking = ParetoRanking(size + 1, goals)

    def add(self, trial: int, row: Row, score: Score) -> int | None:
        self._trials.append(trial)
        self._rows.append(row)
        self._scores.append(score)
        self._ranking.add(trial, score)
        if len(self) > self.size:
            left = self._take(worst := self._ranking.worst())
            if worst == trial:
                return None
            self.evicted.append(left)
        return 0

    def ranked(self) -> tuple[list[int], list[Row], list[Score]]:
        places = {trial: place for place, trial in enumerate(self._trials)}
        trials = self._ranking.order()
        order = [places[trial] for trial in trials]
        return trials, [self._rows[at] for at in order], [self._scores[at] for at in order]

    def _take(self, trial: int) -> Row:
        self._ranking.remove(trial, self._scores[self._trials.index(trial)])
        return super()._take(trial)
