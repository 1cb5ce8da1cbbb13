"""Reading a run: replay, verify and fork. None of these takes a lock or changes the file."""

import logging
import os
import time
from collections.abc import Iterable
from functools import partial
from itertools import chain

from evolog import checks
from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.api.options import as_path
from evolog.engine.decide import verification
from evolog.engine.decide.verification import Report
from evolog.engine.outcome import storable
from evolog.engine.state import condition
from evolog.engine.state.events import Forked
from evolog.engine.state.run import NOW, RunState
from evolog.engine.storage import presence, reader, writer
from evolog.engine.strategy import Strategy
from evolog.errors import LogError

logger = logging.getLogger("evolog")


def replay(log: str | os.PathLike[str], upto: int | None = None) -> History:
    """The run in a file, as it stands or as it stood after event `upto`.

    It needs no user code and runs none, and it works on a live, crashed or read-only file.
    """
    return Follower(log).poll(NOW if upto is None else checks.whole("upto", upto, 0))


def verify(log: str | os.PathLike[str], *, strategies: Iterable[type[Strategy]] = ()) -> Report:
    """Derive every proposal again from the logged results, and report the first that differs.

    Name in `strategies` any classes of your own that the run used.
    """
    from evolog.api.environment import environment  # which would slow the start of each command

    rebuild = partial(REGISTRY.rebuild, own=tuple(strategies))
    return verification.verify(replay(log), rebuild, environment())


def fork(log: str | os.PathLike[str], new: str | os.PathLike[str], upto: int | None = None) -> None:
    """Copy a run, or its first `upto` events, into a new file.

    Resumed unchanged, the copy goes on as the original did. It may also take another seed. Of a
    damaged log it copies the sound beginning, and says so.
    """
    follower = Follower(log)
    try:
        history = follower.poll(NOW if upto is None else checks.whole("upto", upto, 0))
    except reader.Damaged:
        history = follower.last
        if not history.seq:
            raise
        logger.warning(
            "%s is damaged after event %d. The copy has the %d trials up to there.",
            *(log, history.seq, len(history.trials)),
        )
    mark = Forked(storable(as_path(log).name), seq=history.seq + 1, time=time.time())
    writer.create(as_path(new), chain(history.run_state.records(upto=history.seq), [mark]))


class Follower:
    """A reader that keeps up with a live run, reading each event once."""

    def __init__(self, log: str | os.PathLike[str]) -> None:
        self._path = as_path(log)
        self._state = RunState()

    @property
    def last(self) -> History:
        """The run as far as it has been read."""
        return History(self._state, self._state.seq)

    def poll(self, upto: int = NOW) -> History:
        """The run as it stands now. Call it from one thread at a time."""
        state, seen = reader.load(self._path, self._state, max(upto, 1)), 0
        # A holder that is gone may have closed the run since it was read.
        while seen < state.seq < upto and self._is_deserted():
            seen = state.seq
            if reader.load(self._path, state, upto).seq == seen:
                state.found_dead = seen
        if not state.seq:
            raise LogError(f"{self._path} is empty: it is not an evolog run, or not one yet.")
        return History(state, min(state.seq, upto))

    def _is_deserted(self) -> bool:
        return not (condition.is_closed(self._state) or presence.is_alive(self._path.resolve()))
