"""Whether trials that were evaluated again score as they did, up to their noise."""

import math
import statistics
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate, chain, pairwise, zip_longest

import numpy as np

from evolog.engine.state.events import Evaluated
from evolog.engine.state.goals import Goals, elements

ROUNDING = 1e-9
"""Without noise, a score that differs by a larger share than this has changed."""
LUCK = 2.5
"""The best of n is lucky by sqrt(2 ln n) deviations if noise is normal. This allows for wilder."""
BORROWED = 2
"""How many repeats' worth of the other points' noise go into each point's own."""


Measures = list[list[float]]
"""The numbers that decide a result's rank, in groups that each count as one question."""


def measures(goals: Goals, result: Evaluated) -> Measures:
    """Each goal as a loss, and each constraint as its total and, if it is an array, its elements.

    Under noise the total shows a common shift best, but it is blind to an edit that keeps the sum.
    """
    signs = {name: 1 if way == "minimize" else -1 for name, way in goals.directions.items()}
    names, metrics = dict.fromkeys([*goals.directions, *goals.constraints]), goals.read(result)
    values = {name: goals.metric(metrics, name, math.nan) for name in names}
    totals = [[signs.get(name, 1) * _total(value)] for name, value in values.items()]
    return totals + [elements(value) for value in values.values() if isinstance(value, list)]


def _total(metric: float) -> float:
    """One number for an array of any length. An infinite element would hide all others."""
    return sum(filter(math.isfinite, elements(metric))) if isinstance(metric, list) else metric


def are_equal(ours: Measures, theirs: Measures) -> bool:
    """Whether two results differ by rounding at most."""
    return all(is_close(x, y) for group in _groups([ours, theirs]) for x, y in group)


def is_printed(old: Measures, new: Measures, table: list[Measures]) -> bool:
    """Whether `old` is `new`, to as many digits as its column in a table of results has."""
    columns = chain.from_iterable(_groups([new, old, *table]))
    return all(is_close(x, y) or abs(x - y) <= _last_place(y, rest) / 2 for x, y, *rest in columns)


def _last_place(number: float, column: list[float]) -> float:
    """The unit of its last digit, whether the column has fixed decimals or significant digits."""
    spelled = [Decimal(repr(float(x))).normalize() for x in (number, *column) if math.isfinite(x)]
    digits = max((len(x.as_tuple().digits) for x in spelled), default=0)
    place = min([0, *(int(x.as_tuple().exponent) for x in spelled)])
    if number and math.isfinite(number):
        place = max(place, spelled[0].adjusted() - digits + 1)
    return 10.0**place


def chance(old: list[Measures], new: list[list[Measures]], results: int) -> float:
    """How likely noise alone is to put new samples this far from the old: a p-value.

    Each trial has one old result and two or more new ones. The first was the best of `results`, and
    so may have been lucky. Each trial gets a t-test, and Fisher's method joins those. Within a
    group and over the groups the smallest chance counts, after Bonferroni.
    """
    ends = list(accumulate(map(len, new), initial=len(old)))

    def of_one(column: Sequence[float]) -> float:
        samples = [list(column[start:stop]) for start, stop in pairwise(ends)]
        return _chance(list(column[: len(old)]), samples, results)

    groups = _groups([*old, *chain.from_iterable(new)])
    chances = [min(map(of_one, group)) * len(group) for group in groups if group]
    return min(chances) * len(chances)


def _groups(results: list[Measures]) -> list[list[Sequence[float]]]:
    """For each number of each group, its value in each result. One that is lacking is infinite."""
    by_group = zip_longest(*results, fillvalue=list[float]())
    return [list(zip_longest(*group, fillvalue=math.inf)) for group in by_group]


def is_close(x: float, y: float) -> bool:
    """Whether two numbers differ by rounding at most."""
    return math.isclose(x, y, rel_tol=ROUNDING)


def _chance(old: list[float], new: list[list[float]], results: int) -> float:
    from scipy.special import chdtrc, stdtr

    rows = [n for n, x in enumerate(old) if all(map(math.isfinite, (x, *new[n])))]
    jumps = [n for n in range(len(old)) if n not in rows and old[n] not in new[n]]
    if len(jumps) == len(old) or any(len({*new[n]}) == 1 for n in jumps):
        return 0.0  # an infinity came or went
    unit = max((abs(x) for n in rows for x in (old[n], *new[n])), default=0.0) or 1.0
    samples = [np.array(new[n]) / unit for n in rows]
    gaps = np.array([each.mean() - old[n] / unit for n, each in zip(rows, samples, strict=True)])
    variances = np.array([each.var(ddof=1) for each in samples])
    if not variances.any():
        return float(all(is_close(new[n][0], old[n]) for n in rows))
    counts = np.array([len(each) for each in samples])
    freedom = np.minimum(counts - 1 + BORROWED, (counts - 1).sum())
    pooled = statistics.fmean(variances)
    deviations = np.sqrt(((counts - 1) * variances + BORROWED * pooled) / (counts - 1 + BORROWED))
    if rows[0] == 0:
        gaps[0] -= np.clip(gaps[0], 0, LUCK * math.sqrt(2 * math.log(results)) * deviations[0])
    each = 2 * stdtr(freedom, -np.abs(gaps) / (deviations * np.sqrt(1 + 1 / counts)))
    return float(chdtrc(2 * len(each), -2 * np.log(np.maximum(each, 1e-300)).sum()))
