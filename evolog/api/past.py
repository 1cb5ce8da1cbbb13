"""Reading a run: replay, verify and fork. None of these takes a lock or changes the file."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, takewhile

from msgspec.structs import replace

from evolog import checks
from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.api.options import as_path
from evolog.engine.decide import verification
from evolog.engine.decide.verification import Report
from evolog.engine.outcome import storable
from evolog.engine.state import condition, imports
from evolog.engine.state.events import Asked, Event, Forked, Told
from evolog.engine.state.run import NOW, RunState
from evolog.engine.storage import presence, reader, writer
from evolog.engine.strategy import Strategy
from evolog.errors import LogError, UsageError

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


def fork(
    log: str | os.PathLike[str],
    new: str | os.PathLike[str],
    upto: int | None = None,
    *,
    trials: int | None = None,
) -> None:
    """Copy a run, or its first `upto` events, or its first `trials` trials, into a new file.

    Resumed unchanged, the copy goes on as the original did, and first runs the trials that were in
    flight at the cut. It may also take another seed. Of a damaged log it copies the sound
    beginning, and says so.
    """
    if upto is not None and trials is not None:
        raise UsageError("Give `upto` to cut by events or `trials` to cut by trials, not both.")
    trials = checks.whole_or_none("trials", trials, 0)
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
    state, is_cut = history.run_state, trials is not None and trials < len(history.trials)
    cut = _after(state, trials or 0) if is_cut else history.seq
    added = [*_imported_ends(state, cut), Forked(storable(as_path(log).name), time=time.time())]
    numbered = (replace(event, seq=seq) for seq, event in enumerate(added, cut + 1))
    writer.create(as_path(new), chain(state.records(upto=cut), numbered))


def _after(state: RunState, trials: int) -> int:
    """The last ask or result before the next trial: any change of problem is that one's."""
    before = state.asked(trials).seq - 1
    lasts = state.latest(Asked, before), state.latest(Told, before)
    return max((event.seq for event in lasts if event), default=before)


def _imported_ends(state: RunState, cut: int) -> Iterator[Event]:
    """The rest of the trials of an import that is cut through, as nothing would run them again."""
    for trial in takewhile(state.trials(cut).__gt__, imports.trials(state)):
        if (told := state.told(trial)) and told.seq > cut:
            yield from (report for report in state.curve(trial) if report.seq > cut)
            yield told
            if (retracted := state.retraction(trial)) and retracted.seq == told.seq + 1:
                yield retracted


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
