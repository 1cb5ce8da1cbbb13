"""Runs and events as text for a terminal, and as JSON."""

import json
from collections import Counter
from datetime import datetime
from typing import Any

from evolog.api import summary
from evolog.api.history import History
from evolog.api.pace import span
from evolog.api.summary import brief, pairs, printable
from evolog.engine.outcome import headline
from evolog.engine.state import events, steering
from evolog.engine.state.snapshot import strict

MAX_UNFINISHED = 100


def as_json(data: Any) -> str:
    """One line of strict JSON. What JSON lacks, such as infinity, goes as text."""
    return json.dumps(strict(data))


def run_data(history: History, top: int) -> dict[str, Any]:
    """What `show --json` prints."""
    objective, strategy = history.objective, history.strategy
    unfinished = summary.unfinished(history)
    data = {
        "state": history.state,
        "stop_reason": history.stop_reason,
        "trials": len(history.trials),
        "statuses": Counter(history.run_state.statuses(history.seq)),
        "budget": steering.budget(history.run_state, history.seq),
        "seconds_left": summary.seconds_left(history, len(history.trials) - len(unfinished)),
        "unfinished": unfinished,
        "events": history.seq,
        "epoch": history.epoch,
        "tag": objective and objective.tag,
        "goal": objective and objective.goals.directions,
        "seed": history.seed,
        "strategy": strategy and {"name": strategy.name, **strategy.settings},
        "best": history.best and history.best.to_dict(),
        "top": [trial.to_dict() for trial in history.top(top)],
        "best_by_epoch": {n: best and best.to_dict() for n, best in history.best_by_epoch.items()},
    }
    if summary.has_several_goals(history):
        data["pareto_front"] = [trial.to_dict() for trial in history.pareto_front]
    return data


def run_text(history: History, top: int) -> str:
    """What `show` prints."""
    facts = summary.facts(history)
    if history.objective and history.objective.tag is not None:
        facts["Tag"] = history.objective.tag
    others = [(n, best) for n, best in history.best_by_epoch.items() if best and n != history.epoch]
    for epoch, best in others[max(len(others) - top, 0) :]:
        point = pairs(summary.captions(history, best.id))
        facts[f"Epoch {epoch}"] = f"{brief(best.value)} (trial {best.id}): {point}"
    lines = [f"{name:<12}{fact}" for name, fact in facts.items()]
    for title, rows in (_unfinished(history), summary.leaders(history, top)):
        if rows:
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += ["", title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return "\n".join(map(printable, lines))


def _unfinished(history: History) -> tuple[str, list[list[str]]]:
    trials = summary.unfinished(history)
    rows = [
        [
            str(x["id"]),
            x["phase"],
            span(x["seconds"]),
            *(str(x[n] or "") for n in ("step", "folder")),
        ]
        for x in trials[:MAX_UNFINISHED]
    ]
    title = "Unfinished" + f" (the first {len(rows)} of {len(trials):,})" * (
        len(rows) < len(trials)
    )
    return title, rows and [["trial", "state", "age", "step", "folder"], *rows]


def event_text(event: events.Event, history: History) -> str:
    """One line of `replay`."""
    when = datetime.fromtimestamp(event.time).isoformat(" ", "milliseconds")
    return printable(f"{event.seq:>6}  {when}  {event.kind:<14}{_details(event, history)}".rstrip())


def _details(event: events.Event, history: History) -> str:
    match event:
        case events.Asked():
            origin = f" ({event.origin})" * (event.origin is not events.Origin.strategy)
            origin += " (moved)" * (event.moved is not None)
            return f"trial {event.trial}{origin}: {pairs(summary.captions(history, event.trial))}"
        case events.RuledOut() | events.Enqueued():
            return pairs(event.point)
        case events.Evaluated():
            result = headline(event.error) or pairs(event.metrics)
            return f"trial {event.trial}: {event.status} {result}"
        case events.Reported():
            return f"trial {event.trial}: {brief(event.value)} at step {event.step}"
        case events.Requeued():
            return f"trial {event.trial}: {headline(event.error)}"
        case events.Identified():
            parts = ", ".join(event.parts or ["by its tag"])
            return f"epoch {event.epoch}: {brief(parts)}"
        case events.RulesSet():
            return ", ".join(["allow"] * event.allow + [f"pruner {event.pruner}"])
        case events.Learned():
            names = (run.sources[0] if run.sources else "a history" for run in event.runs)
            return f"from {brief(', '.join(names)) or 'no run'}"
        case events.Planned():
            given = {"trials": event.trials, "seconds": event.seconds, "folders": event.folders}
            return pairs({name: x for name, x in given.items() if x is not None})
        case events.Adjusted():
            given = {"trials": event.trials, "concurrency": event.concurrency}
            return pairs({name: x for name, x in given.items() if x is not None})
        case events.Leased():
            return f"trial {event.trial}: for {span(event.seconds)}"
        case events.Keyed():
            return brief(event.key)
        case events.Frozen():
            return f"trial {event.trial}"
        case events.Thawed():
            return f"trial {event.trial}: to {f'step {event.until}' if event.until else 'its end'}"
        case events.Retried():
            return f"trial {event.trial}" + " (alone)" * event.alone
        case events.Retracted():
            return f"trial {event.trial}: {event.reason}"
        case events.ObjectiveSet():
            return f"{summary.goal(event)}, tag {event.tag!r}" + ", noticed" * event.noticed
        case events.StrategySet():
            settings = pairs({name: x for name, x in event.settings.items() if x is not None})
            return event.name + " (the default)" * event.automatic + f" {settings}"
        case events.Opened(visit=True):
            return "by a visitor, after a crash"
        case events.Opened():
            return f"seed {event.seed}, " + ", ".join(map(" ".join, event.environment.items()))
        case events.Stopped():
            return event.reason
        case events.Forked():
            return f"from {event.source}"
    return ""
