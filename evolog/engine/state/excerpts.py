"""What is kept of an earlier run or epoch: its best trials, and others that span its space."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from evolog.engine.outcome import FAILURES, Status
from evolog.engine.state import dominance, ranking
from evolog.engine.state.events import Excerpt, Frozen, ObjectiveSet
from evolog.engine.state.goals import Goals, Metrics, Score, elements
from evolog.engine.state.ranking import Entry, Ranking
from evolog.engine.state.run import RunState
from evolog.space import Units

MOST_POINTS, FEWEST_POINTS, MOST_NUMBERS = 96, 4, 8000
"""An excerpt has so many points, or fewer in a space so wide that they would have more numbers."""
TIERS = 6
"""It draws as many from each of so many sets of the best trials, from a handful up to all."""
CANDIDATES = 200
"""How many of a tier's trials are looked at."""
LARGEST = 1e300
"""JSON has no infinities."""


def excerpt(
    state: RunState,
    objective: ObjectiveSet,
    upto: int,
    wanted: Goals,
    withdrawn: Collection[int] = (),
) -> Excerpt | None:
    """Of one epoch at some moment, if it had a result. It keeps the metrics that `wanted` names."""
    scored = [x for x in ranking.entries(state, objective, upto) if x.trial not in withdrawn]
    if not scored:
        return None
    scored = [scored[place] for place in _by_merit([entry.score for entry in scored])]
    results: dict[int, Metrics | None] = {entry.trial: entry.metrics for entry in scored}
    unscored = _unscored(state, objective, upto, scored[len(scored) // 2])
    results |= {trial: metrics for trial, metrics in unscored if trial not in withdrawn}
    trials, goals = _spanning(state, objective, [*results]), objective.goals
    points = [state.point(trial, objective) for trial in trials]
    kept = [_kept(metrics, goals, wanted) if (metrics := results[t]) else None for t in trials]
    return Excerpt(objective.space, Goals(goals.directions, goals.constraints), points, kept)


def _by_merit(scores: list[Score]) -> list[int]:
    """Their places: the feasible first, then those on the front, then by the sum of their ranks."""
    violations = np.array([score.violation for score in scores])
    losses = np.array([score.losses for score in scores])
    ranks = losses.argsort(axis=0, kind="stable").argsort(axis=0).sum(axis=1)
    is_behind = np.ones(len(scores), bool)
    if losses.shape[1] > 1 and not violations.all():
        is_behind[violations == 0] = ~dominance.front(losses[violations == 0])
    return list(np.lexsort((ranks, is_behind, violations)).tolist())


def _unscored(
    state: RunState, objective: ObjectiveSet, upto: int, typical: Entry
) -> Iterator[tuple[int, Metrics | None]]:
    """The trials that failed, were pruned or are paused.

    One with a curve has its last report as its result, or a typical result if that is worse.
    """
    goals, holds = objective.goals, Ranking(state, objective).holds
    ends = {x.trial: x.status for x in state.rare_ends(upto) if not state.is_void(x, upto)}
    paused = (x.trial for x in state.every(Frozen, upto) if state.frozen(x.trial, upto))
    for trial, status in (ends | dict.fromkeys(paused, Status.paused)).items():
        is_cut = status in (Status.pruned, Status.paused)
        is_ours = state.manner(trial).epoch == objective.epoch and not state.retraction(trial, upto)
        if not ((is_cut or status in FAILURES) and is_ours and holds(trial)):
            continue
        curve = state.curve(trial, upto) if is_cut else ()
        if curve and not math.isnan(curve[-1].value):
            loss = max(typical.score.losses[0], goals.sign * curve[-1].value)
            yield trial, typical.metrics | {goals.first: goals.sign * loss}
        else:
            yield trial, None


def _spanning(state: RunState, objective: ObjectiveSet, trials: list[int]) -> list[int]:
    """Of trials in order of merit, the best, and in each tier those that lie farthest apart.

    The best alone would be near twins, and an even sample would miss the optimum.
    """
    space = state.space(objective)
    most = max(FEWEST_POINTS, min(MOST_POINTS, MOST_NUMBERS // space.width))
    if len(trials) <= most:
        return trials
    ends = np.geomspace(most / TIERS, len(trials), TIERS).astype(int).clip(1, None)
    ends[-1] = len(trials)
    places = np.unique([np.linspace(0, end - 1, CANDIDATES).astype(int) for end in ends])
    units = space.units([state.row(trials[place], objective) for place in places.tolist()])
    chosen, gaps = [0], _gaps(units, 0)
    for tier, end in enumerate(ends, 1):
        count = int(places.searchsorted(end))
        while len(chosen) < min(count, most * tier // TIERS):
            chosen.append(int(gaps[:count].argmax()))
            gaps = np.minimum(gaps, _gaps(units, chosen[-1]))
    return [trials[place] for place in sorted(places[chosen].tolist())]


def _gaps(units: Units, index: int) -> NDArray[np.float64]:
    """The squared distances from one row, which is itself never the farthest."""
    gaps: NDArray[np.float64] = np.square(units - units[index]).sum(axis=1)
    gaps[index] = -1.0
    return gaps


def _kept(metrics: Metrics, theirs: Goals, wanted: Goals) -> Metrics:
    """The metrics that either run names. Of an array, only its ends matter to a bound."""
    own = (*theirs.directions, *theirs.constraints)
    named: Metrics = {name: theirs.metric(metrics, name, None) for name in own}
    named |= {n: metrics[n] for n in (*wanted.directions, *wanted.constraints) if n in metrics}
    kept: Metrics = {}
    for name, metric in named.items():
        with suppress(TypeError):  # it is absent
            numbers = [min(max(x, -LARGEST), LARGEST) for x in elements(metric)]
            if numbers and not any(map(math.isnan, numbers)):
                kept[name] = [min(numbers), max(numbers)] if type(metric) is list else numbers[0]
    return kept
