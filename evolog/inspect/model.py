"""Draws of what the objective may be like over the whole space, and how far to trust them."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolog.inspect.basis import Basis
from evolog.inspect.endings import endings
from evolog.inspect.evidence import Array, Evidence, placed
from evolog.inspect.regression import Design, left_out, sample
from evolog.inspect.shapley import shapley
from evolog.space import Space
from evolog.strategies.kernels import squared_distances

LEADING = 10
"""So many axes are modelled in detail."""
FIRST_STEPS, STEPS = 45, 360
"""The lengths of the chain that finds the leading axes, and of the others."""
DRAWS = 60
PROBES, FEWER_PROBES, WIDE = 4096, 1024, 30
"""How many random points stand for the space, up to so many dimensions and beyond."""
CLOSE_FIT = 0.02
"""With this little unexplained, no log scale is tried."""
EXACT_FIT = 1e-4
"""If parabolas leave this little of ample trials, no more detail is modelled."""
EVEN_REACH = 0.1
"""The part of the weights that all trials share alike, so that none is ignored."""
MEDIAN_SQUARE = 0.455
"""That of a standard normal variable."""
IDLE = 0.003
"""An axis with less of the variance is taken to do nothing at its ends either."""


class Estimate(NamedTuple):
    """What the evidence says. The parts of the variance are shares of that over the whole space."""

    shares: Array
    """A row for each draw, and a column for each parameter."""
    unexplained: float
    """The model's squared error on trials that it has not seen."""
    uneven: float
    """The part of that which lies in a few trials or a sparse region, as noise would not."""
    ripples: float
    """The part which neighbours along an axis have in common: detail too fine for the model."""
    bent: float
    """What parabolas leave of the axes' own effects."""
    untried: float
    """The longest end of an axis that matters and has no trial, as a share of that axis."""
    coverage: float
    """How many evenly spread trials would cover the space as well."""
    witnesses: float
    """How many results hold the variance among them, in effect."""


class _Scale(NamedTuple):
    there: Callable[[Array], Array]
    back: Callable[[Array], Array]


class _Fit(NamedTuple):
    weights: Array
    """A row for each draw."""
    back: Callable[[Array], Array]
    """From what they predict to values."""
    misses: Array
    """Each trial's value, less what the other trials predict for it."""


_PLAIN = _Scale(np.asarray, np.asarray)


def estimate(space: Space, evidence: Evidence) -> Estimate:
    """Fit the model and measure it. The same evidence always gives the same numbers."""
    rng = np.random.default_rng(0)
    count = PROBES if space.dimensions <= WIDE else FEWER_PROBES
    starts, ends = rng.random((2, count, space.dimensions))
    probes = placed(space, starts)
    basis, values = _outline(space, evidence, rng)
    fit, reach = _best_fit(basis, evidence.units, values, probes, rng)

    def predict(units: Array) -> Array:
        return fit.back(basis.features(placed(space, units)) @ fit.weights.T.astype(np.float32))

    by_axis = basis.by_axis(fit.weights)
    misses = fit.misses / math.sqrt(_variance(values, reach))
    unexplained, results = float(reach @ misses**2), evidence.values[~np.isnan(evidence.values)]
    return Estimate(
        shapley(space, predict, starts, ends, by_axis, rng),
        unexplained,
        uneven=max(unexplained - float(np.median(misses**2)) / MEDIAN_SQUARE, 0),
        ripples=_ripples(evidence.units, misses),
        bent=float(basis.by_axis(fit.weights, band=1).sum() / by_axis.sum()),
        untried=_untried(space, evidence.units, probes, by_axis.sum(axis=0) / by_axis.sum()),
        coverage=_effective_count(_reach(evidence.units, probes, np.ones(space.dimensions))),
        witnesses=_effective_count(np.square(results - np.median(results))),
    )


def _outline(space: Space, evidence: Evidence, rng: Generator) -> tuple[Basis, Array]:
    """From a sum of parabolas: the basis for the full model, and rows of complete values."""
    basis = Basis(space)
    design = basis.design(evidence.units)
    values = endings(evidence, design, DRAWS if evidence.curves.size else 1, rng)
    fit, (points, features) = _fit(design, values, _PLAIN, FIRST_STEPS, rng), design.features.shape
    if points > 2 * features and np.mean(fit.misses**2) < EXACT_FIT * values.var():
        return basis, values
    strengths = basis.by_axis(fit.weights).sum(axis=0)
    return Basis(space, np.argsort(-strengths)[:LEADING].tolist(), len(evidence.units)), values


def _best_fit(
    basis: Basis, units: Array, values: Array, probes: Array, rng: Generator
) -> tuple[_Fit, Array]:
    """The fit on the scale that predicts best over the whole space, and each trial's reach."""
    design = basis.design(units)
    fits = [_fit(design, values, _PLAIN, STEPS, rng)]
    reach = _reach(units, probes, basis.by_axis(fits[0].weights).sum(axis=0))
    if reach @ fits[0].misses ** 2 > CLOSE_FIT * _variance(values, reach):
        scales = _log_scales(values.mean(axis=0), reach)
        fits += [_fit(design, values, scale, STEPS, rng) for scale in scales]
    return min(fits, key=lambda fit: reach @ fit.misses**2), reach


def _fit(design: Design, values: Array, scale: _Scale, steps: int, rng: Generator) -> _Fit:
    targets = scale.there(values)
    centre, spread = targets.mean(), targets.std()
    targets = (targets - centre) / spread
    draws = sample(design, targets, steps, rng)
    draws = draws[:: math.ceil(len(draws) / DRAWS)]

    def back(predicted: Array) -> Array:
        return scale.back(centre + spread * predicted.astype(float))

    misses = values.mean(axis=0) - back(left_out(design.features, targets.mean(axis=0), draws))
    return _Fit(np.array([draw.weights for draw in draws]), back, misses)


def _log_scales(values: Array, reach: Array) -> Iterator[_Scale]:
    """On these a product of effects is a sum. They start at 0, and just past the shorter tail."""
    low, high, mean = values.min(), values.max(), reach @ values
    if low > 0 or high < 0:
        yield _log_scale(int(np.sign(low)), 0.0, np.abs(values).min())
    side, edge = (1, low) if high - mean > mean - low else (-1, high)
    if margin := abs(mean - edge) / 4:
        yield _log_scale(side, edge - side * margin, margin)


def _log_scale(side: int, origin: float, nearest: float) -> _Scale:
    return _Scale(
        lambda values: np.log(np.maximum(side * (values - origin), nearest)),
        lambda logs: origin + side * np.exp(np.minimum(logs, 50)),  # whose squares stay finite
    )


def _reach(units: Array, probes: Array, strengths: Array) -> Array:
    """The share of the space that lies nearest to each trial, along the axes that matter."""
    trials, probes = (np.nan_to_num(x, nan=0.5) * np.sqrt(strengths) for x in (units, probes))
    nearest = squared_distances(probes, trials).argmin(axis=1)
    shares = np.bincount(nearest, minlength=len(trials)) / len(probes)
    return np.array((1 - EVEN_REACH) * shares + EVEN_REACH / len(trials))


def _variance(values: Array, reach: Array) -> float:
    means = values.mean(axis=0)
    return float(reach @ (means - reach @ means) ** 2)


def _effective_count(weights: Array) -> float:
    """Kish's: the number of equal weights that would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _ripples(units: Array, misses: Array) -> float:
    """The largest covariance of neighbours' misses along an axis, less two standard errors."""
    order = np.argsort(units, axis=0)
    products = misses[order[1:]] * misses[order[:-1]]
    errors = products.std(axis=0) / math.sqrt(len(products))
    return float(np.max(products.mean(axis=0) - 2 * errors, initial=0))


def _untried(space: Space, units: Array, probes: Array, shares: Array) -> float:
    low, high = np.fmin.reduce, np.fmax.reduce  # which pass over NaN
    ends = np.nan_to_num(np.fmax(low(units) - low(probes), high(probes) - high(units)))
    has_ends = ~space.unordered()
    return float(ends.max(where=has_ends & (shares > IDLE), initial=0))
