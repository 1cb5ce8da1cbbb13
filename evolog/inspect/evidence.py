"""The trials that say most about the whole space."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolog.api.history import History
from evolog.engine.outcome import Status
from evolog.engine.state.events import ObjectiveSet
from evolog.engine.state.ranking import Ranking
from evolog.space import Row, Space
from evolog.strategies.kernels import squared_distances

Array = NDArray[Any]

CANDIDATES = 1500
"""So many of the first trials are looked at, and as many spread over the rest."""
FEWEST, PER_AXIS, MOST = 400, 80, 1600
"""How many are kept, by the space's dimensions."""
ALIKE = 0.02
"""A point adds nothing if its axes lie this close to an earlier one's, in the root mean square."""
CUT_SHORT = Status.pruned, Status.paused
RUNGS = 8
WILDEST = 1e9
FINISHERS = 12
"""So many whole curves are kept wherever they lie, to tell how the others might have ended."""
FEWEST_PAIRS = 4
"""So many trials must have gone from one rung to the next, to tell where others would have."""


class Evidence(NamedTuple):
    """A row for each trial."""

    units: Array
    """Its place in the unit cube, with NaN where a parameter is inactive."""
    values: Array
    """The goal's metric over the largest, or NaN if it was cut short."""
    curves: Array
    """What it reported at each rung, and NaN from where it stopped."""

    def take(self, which: Array) -> "Evidence":
        """The rows that a mask or an array of positions picks."""
        return Evidence(*(column[which] for column in self))


def gather(history: History, objective: ObjectiveSet, goal: str) -> Evidence:
    """The epoch's evidence on one goal. Feasible or not, a result is a value of that goal."""
    state, goals = history.run_state, objective.goals
    statuses = state.statuses(history.seq)
    rows: list[Row] = []
    values, curves = [], []
    for id in _candidates(history, objective):
        told, value = state.told(id, history.seq), math.nan
        reports = state.curve(id, history.seq) if goal == goals.first else ()
        if told and told.status is Status.done and goals.score_of(told):
            value = goals.metric(goals.read(told), goal, math.nan)
        if math.isfinite(value) or (reports and statuses[id] in CUT_SHORT):
            rows.append(state.row(id, objective))
            values.append(value)
            curves.append({report.step: report.value for report in reports})
    space = state.space(objective)
    units = space.units(rows, math.nan) if rows else np.empty((0, space.dimensions))
    unit = np.fmax.reduce(np.abs(values), initial=0) or 1.0  # so that no square overflows
    with np.errstate(over="ignore"):
        rungs = np.clip(_at_rungs(curves, values) / unit, -WILDEST, WILDEST)
    return _usable(_spread(Evidence(units, np.array(values) / unit, rungs)))


def placed(space: Space, units: Array) -> Array:
    """Where the points at these positions lie, as evidence has it: rounded, and NaN if inactive."""
    return space.units(space.rows(units), math.nan)


def _candidates(history: History, objective: ObjectiveSet) -> list[int]:
    """A search covers the space best at its start, and again after a new space or strategy."""
    state, holds = history.run_state, Ranking(history.run_state, objective).holds
    ids = np.array(state.ids(objective.epoch, history.seq), int)
    change = max(objective.seq, history.strategy.seq if history.strategy else 0)
    recent = ids[ids >= state.trials(change)]
    picks = [ids[:CANDIDATES], recent[:CANDIDATES], ids[:: len(ids) // CANDIDATES + 1]]
    picked = np.unique(np.concatenate(picks)).tolist()
    return [id for id in picked if holds(id) and not state.retraction(id, history.seq)]


def _at_rungs(curves: Sequence[dict[int, float]], values: Sequence[float]) -> Array:
    """The reports at up to RUNGS of the steps where trials were stopped."""
    stops = [max(curve) for curve, x in zip(curves, values, strict=True) if math.isnan(x)]
    marks = np.linspace(0, len(stops) - 1, RUNGS if stops else 0).astype(int)
    rungs = np.unique(np.sort(stops)[marks]).tolist()
    reports = np.array([[curve.get(step, np.nan) for step in rungs] for curve in curves], float)
    return np.where(np.isfinite(reports), reports, np.nan).reshape(len(curves), len(rungs))


def _usable(evidence: Evidence) -> Evidence:
    """Without the rungs from which too few trials went on, and the trials that had no other."""
    kept, later = [], evidence.values
    for rung in reversed(range(evidence.curves.shape[1])):
        here = evidence.curves[:, rung]
        pairs = here[~np.isnan(here + later)]
        if len(pairs) >= FEWEST_PAIRS and np.ptp(pairs):
            kept.append(rung)
            later = here
    evidence = evidence._replace(curves=evidence.curves[:, kept[::-1]])
    return evidence.take(~np.isnan(evidence.values) | ~np.isnan(evidence.curves).all(axis=1))


def _spread(evidence: Evidence) -> Evidence:
    """The trials that lie farthest from all before them. A search's crowds count as few."""
    points: Array = np.nan_to_num(evidence.units, nan=0.5).astype(np.float32) - 0.5
    count, dimensions = points.shape
    distances = squared_distances(points, points)
    novelty = distances.min(axis=1, where=np.tri(count, k=-1, dtype=bool), initial=np.inf)
    limit = min(max(FEWEST, PER_AXIS * dimensions), MOST)
    is_kept = (np.argsort(np.argsort(-novelty)) < limit) & (novelty > ALIKE**2 * dimensions)
    (done,) = np.nonzero(~np.isnan(evidence.values))
    if len(done):  # the extremes may hold most of the variance
        is_kept[[np.nanargmin(evidence.values), np.nanargmax(evidence.values)]] = True
    is_kept[done[: FINISHERS if evidence.curves.size else 0]] = True
    return evidence.take(is_kept)
