"""Steering from the page. Each command is one method of `evolog.connect`, and goes the same way."""

from itertools import islice
from typing import Any

from msgspec import Struct

from evolog.api import summary
from evolog.api.history import History
from evolog.api.remote.connection import connect
from evolog.dashboard.overview import condition
from evolog.dashboard.watching import Watched
from evolog.engine.state import steering
from evolog.engine.state.events import Paused, Planned
from evolog.errors import UsageError
from evolog.space import Choice, Coordinate, Parameter
from evolog.space.choice import read_label
from evolog.space.parameter import plain
from evolog.space.vector import Vector

MAX_FIELDS = 200
MAX_OPTIONS = 200
MAX_QUEUE = 10


class Order(Struct, tag_field="command", tag=str.lower, forbid_unknown_fields=True):
    """What the page sends."""

    reading: str
    """The name of the reading that the page shows."""


class Pause(Order): ...


class Resume(Order): ...


class Stop(Order): ...


class Adjust(Order):
    trials: int | None = None
    concurrency: int | None = None


class Cancel(Order):
    id: int


class Retract(Order):
    id: int
    reason: str = ""


class Enqueue(Order):
    params: dict[str, str]
    """As they were typed."""


Orders = Pause | Resume | Stop | Adjust | Cancel | Retract | Enqueue


def carry_out(watched: Watched, order: Orders) -> str:
    """Send a command, and say what came of it."""
    reading = watched.poll()
    if order.reading != reading.name:  # as in a tab that has slept
        raise UsageError("The page was out of date, so nothing was done. Look again, and retry.")
    is_held = reading.history.state in ("running", "paused")
    later = "" if is_held else " No process holds the run: start it again to go on."
    with connect(watched.log) as run:
        match order:
            case Pause():
                run.pause()
                return "Paused. Trials in flight finish, and none begins."
            case Resume():
                run.resume()
                return f"Trials may begin.{later}"
            case Stop():
                run.stop()
                return "The search ends with the trials in flight."
            case Adjust(trials=trials, concurrency=concurrency):
                run.adjust(trials=trials, concurrency=concurrency)
                given = {"budget": trials, "concurrency": concurrency}
                said = (f"The {name} is {n:,}." for name, n in given.items() if n is not None)
                return " ".join(said) + later
            case Cancel(id=id):
                return f"Trial {id} is {run.cancel(id).status}."
            case Retract(id=id, reason=reason):
                return f"Trial {id} is {run.retract(id, reason).status}."
            case Enqueue(params=params):
                run.enqueue({name: read_label(text.strip()) for name, text in params.items()})
                return f"The point is in the queue.{later}"


def offered(history: History) -> list[str]:
    """Which of pause, resume and stop would do something now."""
    hold, word = steering.hold(history.run_state, history.seq), condition(history)
    offers = {
        "pause": word == "running",
        "resume": type(hold) is Paused or bool(hold and history.state == "running"),
        "stop": word in ("running", "paused"),
    }
    return [name for name, is_offered in offers.items() if is_offered]


def settings(history: History, like: int) -> dict[str, Any]:
    """The budget, the concurrency, the queue, and each parameter's field as in trial `like`."""
    state, seq = history.run_state, history.seq
    planned, queue = state.latest(Planned, seq), state.queue(seq)
    adjusted = steering.adjusted(state, "concurrency", seq)
    point = history.point(like) if 0 <= like < len(history.trials) else {}
    fields = islice((history.space or {}).items(), MAX_FIELDS)
    return {
        "trials": steering.budget(state, seq),
        "concurrency": adjusted or (planned and planned.concurrency),
        "queued": len(queue),
        "queue": [summary.printable(summary.pairs(event.point)) for event in queue[:MAX_QUEUE]],
        "fields": [_field(name, parameter, point.get(name)) for name, parameter in fields],
    }


def _field(name: str, parameter: Parameter, value: Coordinate | None) -> dict[str, Any]:
    """Its text is what `read_label` turns back into the value."""
    text = "" if value is None or not parameter.holds(value) else str(value)
    if text and isinstance(value, tuple) and isinstance(parameter, Vector):
        text = repr(plain(parameter.value(value)))
    options = []
    if isinstance(parameter, Choice) and parameter.size <= MAX_OPTIONS:
        options = [(label, summary.caption(parameter, label)) for label in parameter.labels]
    hint = summary.brief(repr(parameter))
    return {
        "name": name,
        "title": summary.brief(name),
        "hint": hint,
        "options": options,
        "text": text,
    }
