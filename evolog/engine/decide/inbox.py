"""The order in which a search hears results."""

from collections import deque

from evolog.engine.state.events import Asked, Told


class Inbox:
    """Results that are logged but not yet heard.

    They line up in the order of the log, except that an ordered trial's result waits for those of
    the ordered trials before it. The line thus follows from the log alone, and one number, how many
    have been `heard`, says what the search knew at any ask.
    """

    def __init__(self) -> None:
        self.line: deque[Told] = deque()
        self.heard = 0
        self._awaited: deque[int] = deque()
        self._early: dict[int, Told] = {}

    def expect(self, asked: Asked) -> None:
        """Note a trial in flight."""
        if asked.ordered:
            self._awaited.append(asked.trial)

    def put(self, asked: Asked, told: Told) -> None:
        """Take the result of an expected trial."""
        if not asked.ordered:
            self.line.append(told)
            return
        self._early[told.trial] = told
        while self._awaited and self._awaited[0] in self._early:
            self.line.append(self._early.pop(self._awaited.popleft()))

    def take(self) -> Told:
        """The next result in line."""
        self.heard += 1
        return self.line.popleft()

    def awaits(self, trial: int) -> bool:
        """Whether an ordered trial up to this id has yet to end."""
        return bool(self._awaited) and self._awaited[0] <= trial
