"""A connection's own copy of a run's state. Each event is read once, and only when it is wanted."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from evolog.api.history import History
from evolog.api.messaging.transport import Transport
from evolog.api.past import Follower
from evolog.engine.state.run import RunState
from evolog.engine.storage import presence
from evolog.errors import LogError

BEGINNING_SECONDS, PAUSE_SECONDS = 30.0, 0.02
"""How long a holder may take to write a new run's first event."""


class Reading:
    """Follows a file, from any thread. A visitor borrows the state to write to it."""

    def __init__(self, path: Path) -> None:
        self._path, self._follower, self._lock = path, Follower(path), threading.Lock()
        self.committed: Callable[[], int] | None = None
        """While the state is lent, says how much of it is on the disk."""

    def history(self) -> History:
        """The run as committed so far."""
        with self._lock:
            committed = self.committed
            return self._follower.last.at(committed()) if committed else self._poll()

    def lend(self) -> RunState:
        """The whole state of a file that the caller has locked."""
        with self._lock:
            history = self._follower.poll()
            self.committed = lambda: history.seq
            return history.run_state

    def take_back(self) -> bool:
        """Go on following. False means from the start, as the state has what the file lacks."""
        with self._lock:
            committed, self.committed = self.committed, None
            if committed and committed() < self._follower.last.seq:
                self._follower = Follower(self._path)
                return False
            return True

    def _poll(self) -> History:
        deadline = time.monotonic() + BEGINNING_SECONDS
        while not self._follower.last.seq and presence.is_alive(self._path):
            with suppress(LogError):
                return self._follower.poll()
            if time.monotonic() > deadline:
                break
            time.sleep(PAUSE_SECONDS)
        return self._follower.poll()


class Mirror:
    """Follows a run through a transport, from any thread."""

    def __init__(self, transport: Transport, file: Path | None = None) -> None:
        """`file` is where the log would be on this machine, for the sake of trials' folders."""
        self._transport, self._state, self._lock = transport, RunState(), threading.Lock()
        self._state.file = file

    def history(self) -> History:
        """The run as committed so far."""
        with self._lock:
            state, longest = self._state, 0
            while events := self._transport.events(state.seq):
                for event in events:
                    state.apply(event)
                if len(events) < longest:  # the end: on a busy run, an empty page may never come
                    break
                longest = len(events)
            return History(state, state.seq)
