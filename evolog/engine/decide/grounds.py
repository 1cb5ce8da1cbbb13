"""What a search starts from: where in the log, which earlier results, and which leads."""

import heapq
from collections.abc import Iterator
from itertools import islice

from evolog.engine.outcome import FAILURES, Status
from evolog.engine.state import ranking
from evolog.engine.state.events import Learned, ObjectiveSet, Retracted, StrategySet, Told
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Strategy
from evolog.space import Point

LEADS = 3
"""How many of the best points are evaluated again after a change."""
LEAD_HISTORY = 4
"""How many changes back to look for them, since changes can come in quick succession."""


def basis(state: RunState, strategy: Strategy, upto: int) -> tuple[int, int]:
    """The event at which the current search started, and how many results were taken back."""
    settings = state.latest(StrategySet, upto), state.latest(Learned, upto)
    posed = _first_of_moves(state, upto) if strategy.follows_moves else state.objective(upto).seq
    start = max(posed, *(event.seq for event in settings if event), state.forgiven(upto))
    return start, state.count(Retracted, upto) + state.voidings(upto)


def known(
    state: RunState, objective: ObjectiveSet, upto: int, horizon: int
) -> Iterator[tuple[int, Told | None]]:
    """The trials that are in flight or whose end still says something about this problem.

    A failure that has been taken back by `horizon` never happened.
    """
    forgiven = state.forgiven(upto)

    def tells(told: Told) -> bool:
        if state.retraction(told.trial, upto):
            return False
        if told.status is Status.done:
            return objective.goals.score_of(told) is not None
        is_failure = told.status in FAILURES and told.seq > forgiven
        return is_failure or told.cancelled or told.status is Status.pruned

    for trial in filter(Ranking(state, objective).holds, state.ids(objective.epoch, upto)):
        told = state.told(trial, upto)
        told = None if told and state.is_void(told, horizon) else told
        if told is None or tells(told):
            yield trial, told


def leads(state: RunState, upto: int) -> tuple[Point, ...]:
    """Where the best points of the last few problems lie in the current space, best first."""
    current, *earlier = islice(state.backward(ObjectiveSet, upto), LEAD_HISTORY + 1)
    space, found = state.space(current), {}
    for objective in earlier:
        # Under a drift, the points that led early in the epoch are the furthest behind.
        is_drift = current.noticed and current.noisy
        after = upto - (upto - objective.seq) // 2 if is_drift else 0
        for entry in heapq.nsmallest(LEADS, ranking.entries(state, objective, upto, after)):
            point = space.nearest(state.point(entry.trial, current))
            found[space.row(point)] = point
        if len(found) >= LEADS:
            break
    return tuple(found.values())[:LEADS]


def _first_of_moves(state: RunState, upto: int) -> int:
    """The seq of the problem that the current one differs from in nothing but its epoch."""
    firsts: dict[int, int] = state.cache.setdefault(_first_of_moves, {})
    problems = state.backward(ObjectiveSet, upto)
    later = last = next(problems)
    for earlier in problems:
        if (
            later.seq in firsts
            or earlier.epoch == later.epoch
            or not later.poses_same_problem(earlier)
        ):
            break
        later = earlier
    return firsts.setdefault(last.seq, firsts.get(later.seq, later.seq))
