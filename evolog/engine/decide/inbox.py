"""The order in which a search hears results."""

from collections import deque
from typing import TypeAlias

from evolog.engine.state.blocks import Tells
from evolog.engine.state.events import Frozen, Told

End: TypeAlias = Tells | Told | Frozen


class Inbox:
    """Results that are logged but not yet heard: done trials in blocks, and others as events.

    They line up in the order of the log, except that an ordered trial's result waits for those of
    the ordered trials before it. The line thus follows from the log alone, and one number, how many
    have been `heard`, says what the search knew at any ask.

    Trials are ordered by their *turn*: how many asks and thaws came before their latest.
    """

    def __init__(self) -> None:
        self.line: deque[End] = deque()
        self.heard = 0
        self._awaited: deque[int] = deque()
        self._early: dict[int, End | None] = {}
        """The awaited trials, each with its result if that has come."""
        self._turns: dict[int, int] = {}
        """Those of the ordered trials that have yet to be heard of."""

    def expect(self, trial: int, turn: int) -> None:
        """Note an ordered trial in flight."""
        self._turns[trial] = turn
        self._awaited.append(trial)
        self._early[trial] = None

    def put(self, ends: End) -> None:
        """Take the results of trials in flight."""
        if not self._early:
            self.line.append(ends)
        elif not isinstance(ends, Tells):
            self._put(ends.trial, ends)
        else:
            for place, trial in enumerate(ends.trials):
                self._put(trial, ends.part(place, place + 1))

    def is_due(self, turn: int) -> bool:
        """Whether a result is next in line that is not an ordered trial's from after this turn."""
        if not self.line:
            return False
        ends = self.line[0]
        first = ends.trials[0] if isinstance(ends, Tells) else ends.trial
        return self._turns.get(first, turn) <= turn

    def take(self, most: int) -> End:
        """The next results in line."""
        ends = self.line.popleft()
        count = len(ends.trials) if isinstance(ends, Tells) else 1
        if count > most and isinstance(ends, Tells):
            self.line.appendleft(ends.part(most, count))
            ends, count = ends.part(0, most), most
        self.heard += count
        if self._turns:
            for trial in ends.trials if isinstance(ends, Tells) else [ends.trial]:
                self._turns.pop(trial, None)
        return ends

    def awaits(self, turn: int) -> bool:
        """Whether an ordered trial up to this turn has yet to end."""
        return bool(self._awaited) and self._turns[self._awaited[0]] <= turn

    def _put(self, trial: int, end: End) -> None:
        if trial not in self._early:
            self.line.append(end)
            return
        self._early[trial] = end
        while self._awaited and (due := self._early[self._awaited[0]]):
            del self._early[self._awaited.popleft()]
            self.line.append(due)
