"""What earlier runs and epochs teach a search, in the terms of its own problem."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise, takewhile

import numpy as np
from msgspec.structs import replace

from evolog.engine.decide.driver import Recorder
from evolog.engine.state.events import Excerpt, Learned, ObjectiveSet
from evolog.engine.state.excerpts import excerpt
from evolog.engine.state.goals import VALUE, Goals, Metrics
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Lesson
from evolog.space import Space, Units
from evolog.space.translation import translated

MOST_EPOCHS = 6
"""How many of the latest epochs with results a search learns from."""


def logged(state: RunState, upto: int) -> list[Excerpt]:
    """The earlier runs that the log holds at some moment."""
    event = state.latest(Learned, upto)
    return event.runs if event else []


def use(recorder: Recorder, runs: list[Excerpt] | None) -> None:
    """Go on with these earlier runs, unless they are the logged ones in any order, by any name."""
    old = [replace(x, sources=[]) for x in logged(recorder.state, recorder.state.seq)]
    if runs is not None and (
        len(runs) != len(old) or any(replace(x, sources=[]) not in old for x in runs)
    ):
        recorder.record(Learned(runs))


def at(
    state: RunState, upto: int, withdrawn: Collection[int], has_scores: bool
) -> tuple[Lesson, ...]:
    """Those of the earlier runs and of the other epochs, for a search that starts at a moment.

    If it starts with no scores, as after a parameter was added, its own epoch's past is one too.
    """
    now = state.objective(upto)

    def latest(problems: Iterable[tuple[ObjectiveSet, int]], most: int) -> Iterator[Excerpt]:
        found = (excerpt(state, problem, end, now.goals, withdrawn) for problem, end in problems)
        return islice(filter(None, found), most)

    ended = ((x, later.seq) for later, x in pairwise(state.backward(ObjectiveSet, upto)))
    own = takewhile(lambda x: x[0].epoch == now.epoch and not has_scores, ended)
    others = ((x, upto) for x in reversed(state.objectives(upto).values()) if x.epoch != now.epoch)
    excerpts = [*logged(state, upto), *latest(own, 1), *latest(others, MOST_EPOCHS)]
    return tuple(filter(None, (lesson(x, now, state.space(now)) for x in excerpts)))


def lesson(earlier: Excerpt, objective: ObjectiveSet, space: Space) -> Lesson | None:
    """An excerpt as a problem reads it. None if they have no parameter in common."""
    theirs, results = Space.from_data(earlier.space), earlier.results
    units, shared = translated(earlier.points, theirs, space)
    if not shared:
        return None
    losses = [_losses(results, *goal) for goal in _matched(earlier, objective.goals)]
    bounds = _bounds(earlier, objective.goals)
    is_feasible = [result is not None and _keeps(result, bounds) for result in results]
    others = _others(earlier, theirs, space, shared)
    return Lesson(units, others, np.array(losses).T, np.array(is_feasible))


def _matched(earlier: Excerpt, goals: Goals) -> Iterator[tuple[str | None, str]]:
    """For each goal, the earlier metric that stands for it, and the direction that is better.

    That is the metric of the same name, or else the first earlier goal that has none here.
    """
    named = _metrics(earlier) & goals.directions.keys()
    spare = (goal for goal in earlier.goals.directions.items() if goal[0] not in named)
    for name, direction in goals.directions.items():
        yield (name, direction) if name in named else next(spare, (None, direction))


def _metrics(earlier: Excerpt) -> set[str]:
    """The names that say what was measured, as that of a bare number doesn't."""
    return {name for result in earlier.results for name in result or ()} - {VALUE}


def _losses(results: Sequence[Metrics | None], name: str | None, direction: str) -> list[float]:
    if name is None:
        return [math.nan] * len(results)
    sign = 1.0 if direction == "minimize" else -1.0
    values = (result and result.get(name) for result in results)
    return [sign * x if isinstance(x, float) else math.inf for x in values]


def _bounds(earlier: Excerpt, goals: Goals) -> Goals:
    """The constraints on metrics that the earlier run has. If it has none of them, its own."""
    known = _metrics(earlier) | {VALUE} & earlier.goals.constraints.keys()
    shared = {name: pair for name, pair in goals.constraints.items() if name in known}
    return Goals({}, shared) if shared or not goals.constraints else earlier.goals


def _keeps(result: Metrics, bounds: Goals) -> bool:
    return not any(excess > 0 for side in bounds.excesses(result) for excess in side)


def _others(earlier: Excerpt, theirs: Space, ours: Space, shared: list[str]) -> Units:
    """The offsets, on the axes that don't carry over, from the best point or the fixed value."""
    anchor = dict(earlier.points[0])
    for name in theirs.keys() & ours.keys():
        if not ours[name].axes and theirs[name].holds(ours[name].at(0)):
            anchor[name] = ours[name].at(0)
    units = theirs.units([*map(theirs.row, [anchor, *earlier.points])])
    offsets: Units = units[1:] - units[0]
    is_choice = theirs.unordered()
    offsets[:, is_choice] = offsets[:, is_choice] != 0
    spans = [span for name, span in theirs.spans.items() if name not in shared]
    return offsets[:, [axis for span in spans for axis in range(span.start, span.stop)]]
