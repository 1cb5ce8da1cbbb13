"""The chart of how much each parameter matters."""

import numpy as np

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.plots import chart
from evolog.plots.axes import labelled, number
from evolog.plots.chart import Chart, layer, note, plot, rows
from evolog.plots.scene import Array, Scene, thin
from evolog.space import Point, Space

FEWEST_RESULTS = 8
EARLY = 300
"""The first results cover the space best, so all of these are used, and as many of the rest."""
CEILING = 0.9
"""Losses are capped at this quantile of the early ones, so that one blow-up doesn't decide."""
TREES = 32
FEATURES_PER_SPLIT = 40
PROBES = 256
MAX_BARS = 15
BAR = 24


def importance(history: History) -> Chart:
    """Each parameter's share in how the first goal varies over the current space.

    A forest is fitted to the results. A parameter's effect is how far the forest's predictions
    move when that parameter alone is drawn again: Sobol's total effect, scaled to sum to 1.
    An array counts as one parameter.
    """
    scene = Scene.of(history)
    epoch, space = scene.current, scene.space
    if epoch is None or space is None:
        return note("Importance", "No trial of this epoch has a score yet.")
    ids = epoch.results.ids
    used = thin(ids, EARLY, keep=ids[:EARLY])
    used = used[[space.holds(scene.point(id)) for id in ids[used]]]
    losses = epoch.results.losses[used, 0]
    finite = losses[np.isfinite(losses)]
    is_fixed = not any(parameter.axes for parameter in space.values())
    if is_fixed or len(finite) < FEWEST_RESULTS or finite.min() == finite.max():
        return note("Importance", f"It takes {FEWEST_RESULTS} results that are not all alike.")
    ceiling = np.quantile(finite[:EARLY], CEILING, method="higher")
    losses = np.minimum(losses, ceiling if ceiling > finite.min() else finite.max())
    shares = _effects(space, [scene.point(id) for id in ids[used]], losses)
    bars = rows(x=shares.values(), y=range(len(shares)), tip=[f"{s:.0%}" for s in shares.values()])
    x = number("x", "share of the variation", axis={"format": "%", "tickCount": 5})
    y_axis = {"ticks": False, "labelPadding": 6, "labelLimit": 140}
    y = {"field": "y", "type": "ordinal", "title": None}
    y_axis |= labelled([brief(name) for name in shares])
    label = {"type": "text", "align": "left", "dx": 4, "color": chart.MUTED}
    body = plot(
        layer({"type": "bar", "color": chart.BLUE}, bars, x=x, y={**y, "axis": y_axis}),
        layer(label, bars, x=x, y=y, text={"field": "tip"}),
        width=460,
        height=BAR * len(bars),
    )
    metric = brief(epoch.objective.goals.first)
    return Chart("Importance", f"What moves {metric}, judged from {len(used):,} results.", body)


def _effects(space: Space, points: list[Point], losses: Array) -> dict[str, float]:
    """The shares of the parameters that matter most, largest first."""
    from sklearn.ensemble import ExtraTreesRegressor

    scaled = losses / np.abs(losses).max()
    forest = ExtraTreesRegressor(
        TREES,
        max_features=min(space.dimensions, FEATURES_PER_SPLIT),
        min_samples_leaf=2,
        random_state=0,
    ).fit(space.units([*map(space.row, points)], -1.0), (scaled - scaled.mean()) / scaled.std())
    weights = {name: forest.feature_importances_[span].sum() for name, span in space.spans.items()}
    names = sorted((name for name in space if space[name].axes), key=lambda name: -weights[name])
    names = names[:MAX_BARS]
    probes = space.units(
        space.rows(np.random.default_rng(0).random((PROBES, space.dimensions))), -1.0
    )
    redrawn = np.repeat(probes[None], len(names), axis=0)
    for copy, name in zip(redrawn, names, strict=True):
        copy[:, space.spans[name]] = np.roll(probes[:, space.spans[name]], 1, axis=0)
    moved = forest.predict(redrawn.reshape(-1, space.dimensions)).reshape(-1, PROBES)
    effects = ((moved - forest.predict(probes)) ** 2).mean(axis=1)
    covered = sum(weights[name] for name in names)  # the others keep their share
    shares = (covered * effects / (effects.sum() or 1)).tolist()
    return {names[i]: shares[i] for i in np.argsort(-effects, kind="stable")}
