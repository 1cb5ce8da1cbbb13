"""How the results that a search has heard stand: the leader, and what to evaluate again."""

from collections.abc import Sequence

from evolog.engine.decide.resampling import Contenders
from evolog.engine.decide.watch import ExactWatch, NoisyWatch, Watch
from evolog.engine.state.events import ObjectiveSet, Origin
from evolog.engine.state.goals import Result, Score
from evolog.engine.state.ranking import Entry, Ranking
from evolog.engine.state.run import RunState
from evolog.space import Row


class Standings:
    """Follows the results under one problem. How they are cut into blocks makes no difference."""

    def __init__(self, state: RunState, objective: ObjectiveSet, first_trial: int) -> None:
        self._state, self._noisy = state, objective.noisy
        self.ranking = Ranking(state, objective)
        self.contenders = Contenders()
        self.watch: Watch = (NoisyWatch if objective.noisy else ExactWatch)(first_trial)
        self.stale = 0
        """How many results have been heard since the best last changed."""
        self._own: Entry | None = None
        """The best result that was not added. In a noisy run, the latest."""

    def add(
        self,
        trials: Sequence[int],
        rows: Sequence[Row],
        results: Sequence[Result],
        scores: Sequence[Score],
    ) -> list[Entry]:
        """Take in a block of results. In a noisy run, it returns each one's entry."""
        self.stale += len(trials)
        bar, entries = None if self._noisy or not self._own else self._own.score, []
        may_lead = self.ranking.may_lead
        if bar and (best := min(scores)) >= bar and not may_lead(best, min(trials)):
            return []
        for place, score in enumerate(scores):  # those that can change a thing
            if not bar or score < bar or (score == bar and may_lead(score, trials[place])):
                before = self.ranking.leader
                entries.append(entry := self.ranking.add(trials[place], results[place], score))
                self._note(entry, rows[place])
                if _has_improved(before, self.ranking.leader):
                    self.stale = len(trials) - 1 - place
        return entries

    def checkable(self) -> Entry | None:
        """The best result, unless it was added: one from elsewhere may be rounded."""
        leader = self.ranking.leader
        return self._own if leader and self._is_added(leader) else leader

    def _note(self, entry: Entry, row: Row) -> None:
        if self._noisy:
            self.contenders.scored(row, entry)
        if not self._is_added(entry):
            if self._noisy or not self._own or entry.score < self._own.score:
                self._own = entry
            if self.watch.needs_points:
                self.watch.offer(entry, self.checkable())

    def _is_added(self, entry: Entry) -> bool:
        return self._state.manner(entry.trial).origin in (Origin.added, Origin.imported)


def _has_improved(before: Entry | None, leader: Entry | None) -> bool:
    return leader is not before and not (
        before and leader and (leader.replaces == before.trial or leader.score == before.score)
    )
