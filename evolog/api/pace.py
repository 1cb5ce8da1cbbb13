"""How far a search has come, and how long it has to go."""

import heapq
from collections.abc import Iterator
from itertools import islice

from evolog.engine.state import steering
from evolog.engine.state.events import Frozen, Opened, Planned, Stopped, Told
from evolog.engine.state.run import RunState

RECENT = 200
"""The rate is that of so many results, or of all that this search has had."""


def seconds_each(state: RunState, upto: int) -> float | None:
    """The time from one result to the next, of late."""
    marks = filter(None, (state.latest(kind, upto) for kind in (Opened, Stopped, Planned)))
    start = max(marks, key=lambda event: event.seq, default=None)
    ends = [x for x in islice(_spendings(state, upto), RECENT) if start and x.seq > start.seq]
    if not (start and ends):
        return None
    is_full = len(ends) == RECENT
    return (ends[0].time - (ends[-1] if is_full else start).time) / (len(ends) - is_full)


def _spendings(state: RunState, upto: int) -> Iterator[Told | Frozen]:
    """Each trial's first pause or else its end, the latest first: when it counted as spent."""
    ends = (x for x in state.backward(Told, upto) if not state.freezes(x.trial, upto))
    pauses = (x for x in state.backward(Frozen, upto) if x is state.freezes(x.trial)[0])
    return heapq.merge(ends, pauses, key=lambda event: -event.seq)


def seconds_left(state: RunState, upto: int, ended: int, now: float) -> float | None:
    """Until the budget or the time runs out, whichever comes first."""
    planned, each = state.latest(Planned, upto), seconds_each(state, upto)
    bounds, budget = [], steering.budget(state, upto)
    if budget is not None and each is not None:
        bounds.append((budget - ended) * each)
    if planned and planned.seconds is not None:
        bounds.append(planned.time + planned.seconds - now)
    return max(min(bounds), 0.0) if bounds else None


def span(seconds: float) -> str:
    """A length of time as people say it."""
    minutes, rest = divmod(max(int(seconds), 0), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
