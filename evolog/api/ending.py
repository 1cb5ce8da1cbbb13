"""The line that a search ends with, if it didn't simply go well."""

from collections import Counter

from evolog.engine.outcome import FAILURES, Status, headline
from evolog.engine.state.events import Frozen, Told
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.snapshot import Snapshot


def remarks(history: Snapshot, began: int) -> str:
    """Why the search since event `began` evaluated nothing, had failures, or fell short."""
    state = history.run_state
    rare = state.rare_ends(history.seq, began)
    real = [x for x in rare if x.status is not Status.abandoned and not state.is_void(x, state.seq)]
    ended = len(state.every(Told, history.seq, began)) - len(rare) + len(real)
    paused = {x.trial for x in state.every(Frozen, history.seq, began)}
    ended += sum(bool(state.frozen(trial, history.seq)) for trial in paused)
    lines = (
        _failures(real, ended) if ended else _idle(history),
        _untried(history),
        _no_best(history),
    )
    return " ".join(filter(None, lines))


def _idle(history: Snapshot) -> str:
    if history.stop_reason == "budget":
        count = len(history.trials)
        return f"No new trial: the budget is spent. Raise `trials` above {count} to go on."
    if history.stop_reason == "asked":
        return "No new trial: the run was asked to stop. Run it again to go on."
    if history.stop_reason == "exhausted":
        return "No new trial: the strategy has no point left to try. Widen the space to go on."
    return f"No new trial: the stop rule ({history.stop_reason}) holds already."


def _untried(history: Snapshot) -> str:
    count = history.stop_reason == "budget" and len(history.run_state.queue(history.seq))
    return f"Enqueued points that the budget had no room for: {count:,}." if count else ""


def _failures(ends: list[Told], ended: int) -> str:
    errors = [(headline(told.error), told.trial) for told in ends if told.status in FAILURES]
    if not errors:
        return ""
    ((kind, count),) = Counter(line.partition(": ")[0] for line, _ in errors).most_common(1)
    line, trial = next(pair for pair in errors if pair[0].partition(": ")[0] == kind)
    return (
        f"{len(errors):,} of {ended:,} trials failed. The commonest error, in {count:,} such "
        f"as trial {trial}, is {line[:300].rstrip('.')}."
    )


def _no_best(history: Snapshot) -> str:
    state, objective = history.run_state, history.objective
    assert objective is not None
    scored = 0
    for _, entry in Ranking(state, objective).follow(0, history.seq):
        scored += 1
        if not entry.score.violation and (not objective.noisy or history.best):
            return ""
    if scored:
        return f"There is no best: none of the {scored:,} results keeps the constraints."
    results = state.results(objective.epoch, history.seq)
    if results and (missing := objective.goals.missing(objective.goals.read(results[-1]))):
        return f"There is no best. {missing}"
    if results:
        return (
            f"There is no best: the {len(results):,} results lie outside the space, or no longer "
            "count. To keep them when you add a parameter, give it a default."
        )
    if Status.paused in state.statuses(history.seq):
        return (
            "There is no best yet, as no trial has finished. To have FreezeThaw finish the leading "
            f"paused one, run again with trials={len(history.trials)}."
        )
    return "There is no best, as no trial has given a result."
