"""Keeping up with a log: as it is first read, as it grows, and when another takes its place."""

import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evolog.api.history import History
from evolog.api.past import Follower
from evolog.engine.state.run import RunState
from evolog.engine.storage.reader import Damaged
from evolog.engine.strategy import Strategy
from evolog.errors import LogError
from evolog.plots.scene import Digest, Scene

WAIT_SECONDS = 0.25
"""How long a poll waits for the first reading to end, before it makes do with a part."""


class Scenes:
    """A run's scenes, for one thread at a time. It keeps the last, which most requests want."""

    def __init__(self, state: RunState, strategies: Iterable[type[Strategy]] = ()) -> None:
        self._digest, self._lock = Digest(state, strategies), threading.Lock()
        self._kept: dict[tuple[int, str], Scene] = {}

    @contextmanager
    def at(self, seq: int) -> Iterator[Scene]:
        """It has only as much of the strategy's trace as is there already."""
        with self._lock:
            scene = Scene(self._digest, seq, patient=False)
            key = seq, scene.state  # a crash changes what a scene says, and is no event
            self._kept = {key: self._kept.get(key, scene)}
            yield self._kept[key]

    def trace(self, upto: int, seconds: float) -> bool:
        """As `Trace.extend`."""
        with self._lock:
            self._kept = {}
            return self._digest.trace.extend(upto, seconds)


class Reading:
    """One run, from its first event on. The long first read is made on a thread."""

    def __init__(self, log: Path, strategies: Iterable[type[Strategy]]) -> None:
        self._follower = Follower(log)
        state = self._follower.last.run_state
        Follower(log).poll(1)  # so that a file which is no run is refused at once
        self.name = secrets.token_hex(8)
        """By this a page knows that all it has shown is of another reading."""
        self.history, self.is_whole = History(state, 0), False
        """The run as of the last poll, and whether that was all of it."""
        self.charts, self.trials = Scenes(state, strategies), Scenes(state)
        """Apart, so that a slow chart never holds up the table."""
        self._first = threading.Thread(target=self._read, daemon=True)
        self._first.start()

    def poll(self) -> None:
        """Call it from one thread at a time."""
        state = self.history.run_state
        self._first.join(WAIT_SECONDS)
        if self._first.is_alive():  # and so the last record may be half applied
            self.history = History(state, state.seq and state.extent(state.seq)[1] - 1)
        else:
            self.history, self.is_whole = self._follower.poll(), True

    def _read(self) -> None:
        with suppress(LogError):  # the next poll meets it again
            self._follower.poll()


class Watched:
    """Whichever run is at a path. Any thread may use it."""

    def __init__(self, log: Path, strategies: Iterable[type[Strategy]] = ()) -> None:
        self.log, self._strategies, self._lock = log, tuple(strategies), threading.Lock()
        self._reading = Reading(log, self._strategies)

    @property
    def reading(self) -> Reading:
        """The run as of the last poll."""
        while not self._reading.history.seq:
            self.poll()
        return self._reading

    def poll(self) -> Reading:
        """Catch up. It raises a LogError while there is no run that can be read."""
        with self._lock:
            try:
                self._reading.poll()
            except Damaged:
                raise
            except LogError:
                self._reading = Reading(self.log, self._strategies)
                self._reading.poll()
            return self._reading
