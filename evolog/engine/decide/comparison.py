"""Whether trials that were evaluated again score as they did, up to their noise."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from evolog.engine.state.events import Evaluated
from evolog.engine.state.goals import Goals, elements

ROUNDING = 1e-9
"""Without noise, a score that differs by a larger share than this has changed."""
LUCK = 2.5
"""The best of n is lucky by sqrt(2 ln n) deviations if noise is normal. This allows for wilder."""
BORROWED = 2
"""How many repeats' worth of the other points' noise go into each point's own."""


def measures(goals: Goals, result: Evaluated) -> list[float]:
    """The numbers that decide a result's rank, with each goal as a loss."""
    signs = {name: 1 if way == "minimize" else -1 for name, way in goals.directions.items()}
    names = dict.fromkeys([*goals.directions, *goals.constraints])
    metrics = goals.read(result)
    return [signs.get(n, 1) * _total(goals.metric(metrics, n, math.nan)) for n in names]


def _total(metric: float) -> float:
    """One number for an array of any length. An infinite element would hide all others."""
    return sum(filter(math.isfinite, elements(metric))) if isinstance(metric, list) else metric


def are_equal(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether two results differ by rounding at most."""
    return all(math.isclose(x, y, rel_tol=ROUNDING) for x, y in zip(ours, theirs, strict=True))


def chance(old: list[list[float]], new: list[list[list[float]]], results: int) -> float:
    """How likely noise alone is to put new samples this far from the old: a p-value.

    Each trial has one old result and two or more new ones. The first was the best of `results`, and
    so may have been lucky. Each trial gets a t-test, and Fisher's
    method joins those. Over several metrics the smallest chance counts, after Bonferroni.
    """
    by_metric = (
        _chance([x[metric] for x in old], [[x[metric] for x in each] for each in new], results)
        for metric in range(len(old[0]))
    )
    return min(by_metric) * len(old[0])


def _chance(old: list[float], new: list[list[float]], results: int) -> float:
    from scipy.special import chdtrc, stdtr

    rows = [n for n, x in enumerate(old) if all(map(math.isfinite, (x, *new[n])))]
    if any(old[n] not in new[n] for n in range(len(old)) if n not in rows and len({*new[n]}) == 1):
        return 0.0  # an infinity came or went
    unit = max((abs(x) for n in rows for x in (old[n], *new[n])), default=0.0) or 1.0
    samples = [np.array(new[n]) / unit for n in rows]
    gaps = np.array([each.mean() - old[n] / unit for n, each in zip(rows, samples, strict=True)])
    variances = np.array([each.var(ddof=1) for each in samples])
    if not variances.any():
        return float(all(are_equal(new[n][:1], [old[n]]) for n in rows))
    counts = np.array([len(each) for each in samples])
    freedom = np.minimum(counts - 1 + BORROWED, (counts - 1).sum())
    pooled = statistics.fmean(variances)
    deviations = np.sqrt(((counts - 1) * variances + BORROWED * pooled) / (counts - 1 + BORROWED))
    if rows[0] == 0:
        gaps[0] -= np.clip(gaps[0], 0, LUCK * math.sqrt(2 * math.log(results)) * deviations[0])
    each = 2 * stdtr(freedom, -np.abs(gaps) / (deviations * np.sqrt(1 + 1 / counts)))
    return float(chdtrc(2 * len(each), -2 * np.log(np.maximum(each, 1e-300)).sum()))
