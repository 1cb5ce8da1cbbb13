"""A run in a few lines, for a terminal, a notebook and the head of the dashboard."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from itertools import islice
from typing import Any

from evolog.api import pace
from evolog.engine.outcome import FAILURES, Status, headline
from evolog.engine.state import steering
from evolog.engine.state.events import (
    Closed,
    Forked,
    ObjectiveSet,
    Opened,
    Paused,
    Planned,
    Stopped,
)
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.snapshot import Snapshot
from evolog.space import Choice, Coordinate, Parameter

TOP_TRIALS = 5
MAX_COLUMNS = 20
MAX_CHARACTERS = 80
MAX_FAILURES = 1000


def as_html(history: Snapshot) -> str:
    """The run's state and its top trials, as HTML with no script."""
    rows = "".join(
        f'<tr><th style="text-align:left">{name}</th>'
        f'<td style="text-align:left">{escape(fact)}</td></tr>'
        for name, fact in facts(history).items()
    )
    title, table = leaders(history, TOP_TRIALS)
    cells = "".join(_row("td" if n else "th", row) for n, row in enumerate(table))
    top = f'<table><caption style="text-align:left">{title}</caption>{cells}</table>'
    return f"<div><table>{rows}</table>{top if table else ''}</div>"


def facts(history: Snapshot) -> dict[str, str]:
    """What one asks first about a run, as plain text by heading."""
    each, best = history.run_state.statuses(history.seq), history.best
    counts = ", ".join(f"{n:,} {status}" for status, n in _counted(history, each).most_common())
    found = {
        "Best": "none",
        "Trials": f"{len(each):,}" + f" ({counts})" * bool(counts),
        "Budget": _budget(history, len(each) - each.count(Status.running)),
        "State": _state(history),
    }
    if best:
        mean = f", mean of {best.samples}" * (best.samples > 1)
        found["Best"] = f"{brief(best.value)} (trial {best.id}{mean})"
    if history.objective:
        found["Goal"] = goal(history.objective)
    if history.strategy:
        chosen = "the default, " * history.strategy.automatic
        found["Strategy"] = f"{history.strategy.name} ({chosen}seed {history.seed})"
    if best:
        found["Best point"] = pairs(captions(history, best.id))
        found["Its folder"] = str(best.folder or "")
    found |= _failures(history, [id for id, status in enumerate(each) if status in FAILURES])
    return {name: printable(fact) for name, fact in found.items() if fact}


def unfinished(history: Snapshot) -> list[dict[str, Any]]:
    """Each trial that has no result yet: who has it, for how long, and how far it has come."""
    state, now, rows = history.run_state, _now(history), []
    stops = (state.latest(kind, history.seq) for kind in (Opened, Stopped, Forked, Closed))
    stopped = max((stop.seq for stop in stops if stop), default=0)
    stopped = history.seq if history.state == "crashed" else stopped
    for id, status in enumerate(state.statuses(history.seq)):
        if status is Status.running:
            began, curve = state.began(id, history.seq), state.curve(id, history.seq)
            phase = Phase.running if began.seq > stopped else Phase.interrupted
            rows.append(
                {
                    "id": id,
                    "phase": Phase.outside if state.is_outside(id, history.seq) else phase,
                    "seconds": now - began.time,
                    "step": curve[-1].step if curve else None,
                    "folder": history.trials[id].folder,
                }
            )
    return rows


def seconds_left(history: Snapshot, ended: int) -> float | None:
    """How long a search that is going on has left, if that can be told."""
    if history.stop_reason or history.state != "running":
        return None
    return pace.seconds_left(history.run_state, history.seq, ended, _now(history))


def leaders(history: Snapshot, top: int) -> tuple[str, list[list[str]]]:
    """A title, and a table of the top trials or along the Pareto front. Its first row is names."""
    title, trials = "Top trials", history.top(top)
    if trials and has_several_goals(history):
        front = history.pareto_front
        trials = front[:: len(front) // (2 * top) + 1]
        title = f"Pareto front ({len(trials)} of {len(front)})"
    rows = [[str(cell)] for cell in ("trial", *(trial.id for trial in trials))]
    for records in ([t.metrics for t in trials], [captions(history, t.id) for t in trials]):
        for name in list(dict.fromkeys(n for record in records for n in record))[:MAX_COLUMNS]:
            for row, cell in zip(rows, [name, *(r.get(name, "") for r in records)], strict=True):
                row.append(brief(cell))
    return title, rows if trials else []


def has_several_goals(history: Snapshot) -> bool:
    """Whether the run has a Pareto front to show."""
    return bool(history.objective and len(history.objective.goals.directions) > 1)


def captions(history: Snapshot, trial: int) -> dict[str, str]:
    """A trial's parameters as people should read them."""
    space = history.run_state.space(history.run_state.objective_of(trial))
    return {name: caption(space.get(name), x) for name, x in history.point(trial).items()}


def caption(parameter: Parameter | None, coordinate: Coordinate) -> str:
    """What to call a parameter's value."""
    if isinstance(parameter, Choice) and parameter.holds(coordinate):
        return brief(parameter.captions[parameter.labels.index(str(coordinate))])
    return brief(coordinate)


def goal(objective: ObjectiveSet) -> str:
    """What an objective asks for, and its epoch."""
    goals = [f"{direction} {name}" for name, direction in objective.goals.directions.items()]
    for name, (low, high) in objective.goals.constraints.items():
        goals.append(" <= ".join(brief(x) for x in (low, name, high) if x is not None))
    return f"{', '.join(goals)} (epoch {objective.epoch}{', noisy' * objective.noisy})"


def pairs(values: Mapping[str, Any]) -> str:
    """Named values on one line."""
    shown = [f"{name} = {brief(value)}" for name, value in islice(values.items(), MAX_COLUMNS)]
    return ", ".join(shown + ["..."] * (len(values) > MAX_COLUMNS))


def brief(value: Any) -> str:
    """A value on one short line."""
    if isinstance(value, tuple):
        return _listed(value)
    text = f"{value:.6g}" if isinstance(value, float) else printable(str(value))
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 3] + "..."


def _listed(elements: tuple[Any, ...]) -> str:
    """As many of an array's elements as fit, and then how many there are."""
    texts = [f"{x:.4g}" if isinstance(x, float) else brief(x) for x in elements[:MAX_CHARACTERS]]
    ending = ""
    while len(text := f"[{', '.join(texts)}{ending}]") > MAX_CHARACTERS and texts:
        texts.pop()
        ending = f"{', ' * bool(texts)}... {len(elements):,} in all"
    return text


def printable(text: str, keep: str = "") -> str:
    """The text with control characters spelled out, so that it can't steer what shows it."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def _counted(history: Snapshot, statuses: list[Status]) -> Counter[str]:
    """How many trials have each status. With nobody to run them, they are not called running."""
    counts: Counter[str] = Counter(statuses)
    if counts[Status.running] and history.state in ("crashed", "closed"):
        left = Counter(row["phase"] for row in unfinished(history))
        counts.update({Phase.interrupted: left[Phase.interrupted]})
        counts[Status.running] -= left[Phase.interrupted]
    return +counts


def _now(history: Snapshot) -> float:
    state = history.run_state
    return state.event(history.seq).time if 0 < history.seq < state.seq else time.time()


def _budget(history: Snapshot, ended: int) -> str:
    planned, left = history.run_state.latest(Planned, history.seq), seconds_left(history, ended)
    budget, seconds = steering.budget(history.run_state, history.seq), planned and planned.seconds
    trials = [] if budget is None else [f"{budget:,} trials"]
    limits = " or ".join(trials + ([pace.span(seconds)] if seconds else []))
    return limits if left is None else f"{limits}, about {pace.span(left)} left"


def _failures(history: Snapshot, ids: list[int]) -> dict[str, str]:
    if not ids:
        return {}
    ends = (history.run_state.told(id, history.seq) for id in ids[-MAX_FAILURES:])
    kinds = Counter(headline(told.error) for told in ends if told)
    error, count = kinds.most_common(1)[0]
    among = f"the last {MAX_FAILURES:,}" if len(ids) > MAX_FAILURES else "them"
    share = "all" if count == len(ids) else f"{count:,} of {among}"
    last = history.trials[ids[-1]]
    return {
        "Failures": f"{len(ids):,}, {share} with {brief(error)}" * (count > 1),
        "Last error": f"trial {last.id}: {headline(last.error)}",
        "Its files": str(last.folder or ""),
    }


def _state(history: Snapshot) -> str:
    if history.state == "crashed":
        return "crashed (run it again to resume)"
    words = f"stopped ({history.stop_reason})" if history.stop_reason else history.state
    if type(steering.hold(history.run_state, history.seq)) is Paused and words != "paused":
        return f"{words}, and paused until `evolog resume`"
    is_ending = words == "running" and steering.is_stopping(history.run_state, history.seq)
    return "running (about to stop)" if is_ending else words


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
