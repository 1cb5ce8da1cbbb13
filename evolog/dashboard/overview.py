"""The head of the page, and which charts follow it."""

from datetime import datetime
from itertools import islice
from typing import Any

from evolog import plots
from evolog.api import summary
from evolog.api.history import History
from evolog.engine.state import steering
from evolog.engine.state.events import ObjectiveSet, Reported, StrategySet
from evolog.engine.state.run import RunState
from evolog.plots.axes import axis_names
from evolog.plots.over_time import has_schedules

MAX_PICKS = 1000


def overview(history: History) -> dict[str, Any]:
    """What one asks first about a run at some moment."""
    event = history.run_state.event(history.seq)
    return {
        "seq": history.seq,
        "moment": f"{event.kind}, {clock(event.time)}",
        "facts": summary.facts(history),
        "charts": _charts(history.run_state),
        "parameters": list(islice(axis_names(history.space), MAX_PICKS)),
    }


def condition(history: History) -> str:
    """In a word, whether trials are to be expected: more finely than `History.state` says it."""
    if history.state != "running":
        return "stopped" if history.state == "closed" else history.state
    if steering.is_stopping(history.run_state, history.seq):
        return "stopping"
    return "stopped" if history.stop_reason else "running"


def clock(time: float) -> str:
    """An event's time, where the server is."""
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}"


def _charts(state: RunState) -> list[str]:
    """Judged by the whole run, so that the page keeps its shape while the slider moves."""
    spaces = [*map(state.space, state.every(ObjectiveSet))]
    applies = {
        "posterior": any(event.name == "bayes" for event in state.every(StrategySet)),
        "pareto": any(len(event.goals.directions) > 1 for event in state.every(ObjectiveSet)),
        "curves": bool(state.count(Reported)),
        "landscape": any(len(x) > 1 or x.dimensions > 1 for x in spaces),
        "importance": any(len(space) > 1 for space in spaces),
        "schedules": has_schedules(state),
    }
    return [name for name in plots.CHARTS if applies.get(name, True)]
