"""What steering has made of a run. It is all in the log, and so outlasts the call that was steered.

Of a pause, a stop and a resume, the latest counts. A stop also ends once it has ended a search and
the next one starts. An adjusted setting holds until a call gives another value than the call
before it did, so that the same script, started again after a crash, goes on as it was steered.
"""

from typing import Literal

from evolog.engine.state.events import Adjusted, Paused, Planned, Resumed, Stopped, Stopping
from evolog.engine.state.run import NOW, RunState

Setting = Literal["trials", "concurrency"]


def hold(state: RunState, upto: int = NOW) -> Paused | Stopping | None:
    """What keeps new trials from beginning, if anything does."""
    latest = [state.latest(Paused, upto), state.latest(Stopping, upto), state.latest(Resumed, upto)]
    last = max(latest, key=lambda event: event.seq if event else 0)
    return last if isinstance(last, Paused | Stopping) else None


def is_stopping(state: RunState, upto: int = NOW) -> bool:
    """Whether a stop has been asked for, and has yet to end a search."""
    event, stopped = hold(state, upto), state.latest(Stopped, upto)
    return isinstance(event, Stopping) and not (stopped and stopped.seq > event.seq)


def adjusted(
    state: RunState, name: Setting, upto: int = NOW, coming: Planned | None = None
) -> int | None:
    """The value that `adjust` gave a setting, if that still holds, and will under a coming plan."""
    event = next((x for x in state.backward(Adjusted, upto) if getattr(x, name) is not None), None)
    if event is None:
        return None
    own = getattr(state.latest(Planned, event.seq), name, None)
    later = [*state.every(Planned, upto, after=event.seq), coming]
    value: int = getattr(event, name)
    return value if all(getattr(plan, name, None) in (None, own) for plan in later) else None


def budget(state: RunState, upto: int = NOW) -> int | None:
    """How many trials the run is to have: as adjusted, or else as its latest call said."""
    trials, planned = adjusted(state, "trials", upto), state.latest(Planned, upto)
    return planned.trials if trials is None and planned else trials
