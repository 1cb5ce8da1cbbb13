"""Whether a run is going on.

Only a holder logs its opening and its close. A visitor, who sends a command while nobody holds the
run, leaves it closed or crashed as it was. That a holder has died is in no event until the next
writer comes: it is for the log's reader to find out.
"""

from typing import Literal, TypeAlias

from evolog.engine.state import steering
from evolog.engine.state.events import Closed, Event, Forked, Opened, Paused
from evolog.engine.state.run import NOW, RunState

Condition: TypeAlias = Literal["running", "paused", "crashed", "closed"]


def is_closed(state: RunState, upto: int = NOW) -> bool:
    """Whether the last holder let the run go."""
    opened, ends = state.latest(Opened, upto), (state.latest(x, upto) for x in (Closed, Forked))
    return any(end and opened and end.seq > opened.seq for end in ends)


def of(state: RunState, upto: int) -> Condition:
    """The run's condition after an event."""
    if is_closed(state, upto):
        return "closed"
    opened = state.latest(Opened, upto)
    is_reopened = 0 < upto < state.seq and type(state.event(upto + 1)) is Opened
    if is_reopened or upto == state.found_dead or (opened and opened.visit):
        return "crashed"
    return "paused" if type(steering.hold(state, upto)) is Paused else "running"


def last_held(state: RunState, upto: int) -> Event:
    """The latest event, or, if only visitors have come since, the end of the last holder's."""
    opened = next(state.backward(Opened, upto))
    if opened.visit:
        return opened
    ends = [x for kind in (Closed, Forked) for x in state.every(kind, upto, opened.seq)]
    return min(ends, key=lambda end: end.seq, default=state.event(upto))
