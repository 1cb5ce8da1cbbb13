"""The order in which a search hears results."""

from collections import deque

from evolog.engine.state.blocks import Tells
from evolog.engine.state.events import Told


class Inbox:
    """Results that are logged but not yet heard: done trials in blocks, and others as events.

    They line up in the order of the log, except that an ordered trial's result waits for those of
    the ordered trials before it. The line thus follows from the log alone, and one number, how many
    have been `heard`, says what the search knew at any ask.
    """

    def __init__(self) -> None:
        self.line: deque[Tells | Told] = deque()
        self.heard = 0
        self._awaited: deque[int] = deque()
        self._early: dict[int, Tells | Told | None] = {}
        """The awaited trials, each with its result if that has come."""

    def expect(self, trial: int) -> None:
        """Note an ordered trial in flight."""
        self._awaited.append(trial)
        self._early[trial] = None

    def put(self, ends: Tells | Told) -> None:
        """Take the results of trials in flight."""
        if not self._early:
            self.line.append(ends)
        elif isinstance(ends, Told):
            self._put(ends.trial, ends)
        else:
            for place, trial in enumerate(ends.trials):
                self._put(trial, ends.part(place, place + 1))

    def first(self) -> int:
        """The trial whose result is next in line."""
        ends = self.line[0]
        return ends.trial if isinstance(ends, Told) else ends.trials[0]

    def take(self, most: int) -> Tells | Told:
        """The next results in line."""
        ends = self.line.popleft()
        count = 1 if isinstance(ends, Told) else len(ends.trials)
        if count > most and isinstance(ends, Tells):
            self.line.appendleft(ends.part(most, count))
            ends, count = ends.part(0, most), most
        self.heard += count
        return ends

    def awaits(self, trial: int) -> bool:
        """Whether an ordered trial up to this id has yet to end."""
        return bool(self._awaited) and self._awaited[0] <= trial

    def _put(self, trial: int, end: Tells | Told) -> None:
        if trial not in self._early:
            self.line.append(end)
            return
        self._early[trial] = end
        while self._awaited and (due := self._early[self._awaited[0]]):
            del self._early[self._awaited.popleft()]
            self.line.append(due)
