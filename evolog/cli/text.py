"""Runs, trials and events as text for a terminal, and as JSON."""

import json
import math
from collections import Counter
from datetime import datetime
from typing import Any

from evolog.engine import events
from evolog.engine.history import History, Trial
from evolog.engine.outcome import Status

MAX_PARAMETERS_SHOWN = 20


def printable(text: str, keep: str = "") -> str:
    """The text with control characters spelled out, so that it can't steer the terminal."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def as_json(data: Any) -> str:
    """One line of strict JSON. What JSON lacks, such as infinity, goes as text."""
    return json.dumps(_finite(data), default=repr)


def trial_data(trial: Trial) -> dict[str, Any]:
    """A trial's fields, for JSON."""
    return {name: getattr(trial, name) for name in trial.__struct_fields__}


def run_data(history: History, top: int) -> dict[str, Any]:
    """What `show --json` prints."""
    objective, strategy = history.objective, history.strategy
    data = {
        "state": _state(history),
        "stop_reason": history.stop_reason,
        "trials": len(history.trials),
        "statuses": Counter(trial.status for trial in history.trials),
        "events": history.seq,
        "epoch": history.epoch,
        "tag": objective and objective.tag,
        "goal": objective and objective.goals.directions,
        "seed": history.seed,
        "strategy": strategy and {"name": strategy.name, **strategy.settings},
        "best": history.best and trial_data(history.best),
        "top": [trial_data(trial) for trial in history.top(top)],
        "best_by_epoch": {
            n: best and trial_data(best) for n, best in history.best_by_epoch.items()
        },
    }
    if _has_several_goals(history):
        data["pareto_front"] = [trial_data(trial) for trial in history.pareto_front]
    return data


def run_text(history: History, top: int) -> str:
    """What `show` prints."""
    statuses = Counter(trial.status for trial in history.trials)
    counts = ", ".join(f"{n:,} {status}" for status, n in statuses.most_common())
    facts = {
        "State": _state_text(history),
        "Trials": f"{len(history.trials):,}" + (f" ({counts})" if counts else ""),
    }
    if objective := history.objective:
        facts["Objective"] = _objective(objective)
    if history.strategy:
        facts["Strategy"] = f"{_strategy(history.strategy)}, seed {history.seed}"
    facts["Best"] = _trial(history.best) if history.best else "none"
    for epoch, best in history.best_by_epoch.items():
        if epoch != history.epoch and best and epoch >= len(history.best_by_epoch) - top - 1:
            facts[f"Epoch {epoch}"] = _trial(best)
    if failures := statuses.keys() & {Status.failed, Status.timed_out}:
        last = next(trial for trial in reversed(history.trials) if trial.status in failures)
        facts["Last error"] = f"trial {last.id}: {_last_line(last.error)}"
    lines = [f"{name:<11}{fact}" for name, fact in facts.items()]
    if _has_several_goals(history):
        front = history.pareto_front
        shown = front[:: max(1, math.ceil(len(front) / (4 * top or 1)))]
        lines += _table(f"Pareto front ({len(shown)} of {len(front)})", shown)
    else:
        lines += _table("Top trials", history.top(top))
    return "\n".join(map(printable, lines))


def event_text(event: events.Event, history: History) -> str:
    """One line of `replay`."""
    when = datetime.fromtimestamp(event.time).isoformat(" ", "milliseconds")
    return printable(f"{event.seq:>6}  {when}  {event.kind:<14}{_details(event, history)}".rstrip())


def _details(event: events.Event, history: History) -> str:
    match event:
        case events.Proposed():
            params = _pairs(history.space.params(event.point) if history.space else event.point)
            origin = "" if event.origin is events.Origin.strategy else f" ({event.origin})"
            return (
                f"trial {event.trial}{origin}: {params}"
                if isinstance(event, events.Asked)
                else params
            )
        case events.Told():
            result = _last_line(event.error) or _pairs(event.metrics)
            return f"trial {event.trial}: {event.status} {result}"
        case events.Reported():
            return f"trial {event.trial}: {_value(event.value)} at step {event.step}"
        case events.Retried():
            return f"trial {event.trial}" + " (alone)" * event.alone
        case events.Retracted():
            return f"trial {event.trial}: {event.reason}"
        case events.ObjectiveSet():
            return _objective(event) + " (noticed by watch)" * event.noticed
        case events.StrategySet():
            return _strategy(event)
        case events.Opened():
            return f"seed {event.seed}, " + ", ".join(map(" ".join, event.environment.items()))
        case events.Stopped():
            return event.reason
        case events.Forked():
            return f"from {event.source}"
    return ""


def _state(history: History) -> str:
    return "closed" if type(history.events[-1]) in (events.Closed, events.Forked) else "open"


def _state_text(history: History) -> str:
    if history.stop_reason:
        return f"stopped: {history.stop_reason}"
    return "closed" if _state(history) == "closed" else "not closed: still running, or crashed"


def _objective(event: events.ObjectiveSet) -> str:
    goals = [f"{direction} {name}" for name, direction in event.goals.directions.items()]
    for name, (low, high) in event.goals.constraints.items():
        goals.append(
            " <= ".join(
                _value(x) if x != name else name for x in (low, name, high) if x is not None
            )
        )
    tag = "" if event.tag is None else f", tag {event.tag!r}"
    return f"{', '.join(goals)}{', noisy' * event.noisy}; epoch {event.epoch}{tag}"


def _strategy(event: events.StrategySet) -> str:
    settings = _pairs({name: x for name, x in event.settings.items() if x is not None})
    return event.name + (" (the default)" if event.automatic else f" ({settings})" * bool(settings))


def _trial(trial: Trial) -> str:
    mean = f", mean of {trial.samples}" if trial.samples > 1 else ""
    return f"{_value(trial.value)} (trial {trial.id}{mean}): {_pairs(trial.params)}"


def _table(title: str, trials: list[Trial]) -> list[str]:
    if not trials:
        return []
    columns = [["trial", *(str(trial.id) for trial in trials)]]
    for records in ([trial.metrics for trial in trials], [trial.params for trial in trials]):
        names = list(dict.fromkeys(name for record in records for name in record))
        for name in names[:MAX_PARAMETERS_SHOWN]:
            columns.append([name, *(_value(r[name]) if name in r else "" for r in records)])
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["", title, *("  ".join(row).rstrip() for row in zip(*padded, strict=True))]


def _pairs(values: dict[str, Any]) -> str:
    pairs = [f"{name}={_value(value)}" for name, value in values.items()]
    return ", ".join(pairs[:MAX_PARAMETERS_SHOWN] + ["..."] * (len(pairs) > MAX_PARAMETERS_SHOWN))


def _value(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _last_line(error: str | None) -> str:
    return (error or "").strip().rpartition("\n")[2]


def _has_several_goals(history: History) -> bool:
    return bool(history.objective and len(history.objective.goals.directions) > 1)


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {str(name): _finite(value) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data
