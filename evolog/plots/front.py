"""The chart of the trade-off between goals."""

from itertools import combinations, islice

import numpy as np

from evolog.api.history import History
from evolog.plots import chart, marks
from evolog.plots.axes import Scores
from evolog.plots.chart import Chart, layer, note, panels, plot, rows
from evolog.plots.scene import Array, Results, Scene, thin

MAX_DOTS = 1500
MAX_PAIRS = 6
DOMINATED = "dominated"


def pareto(history: History, *, log: bool = False) -> Chart:
    """The current epoch's results over each pair of goals, with the Pareto front marked."""
    scene = Scene.of(history)
    epoch = scene.current
    if epoch is None:
        return note("Pareto front", "No trial of this epoch has a score yet.")
    directions = epoch.objective.goals.directions
    if len(directions) < 2:
        return note("Pareto front", "The run has one goal.")
    front = epoch.front.take(thin(epoch.front.ids, MAX_DOTS, keep=_ends(epoch.front)))
    others = epoch.results.take(thin(epoch.results.ids, MAX_DOTS))
    others = others.take(~np.isin(others.ids, epoch.front.ids))
    values = np.concatenate([others.losses, front.losses]) * epoch.signs
    about = scene.about(np.append(others.ids, front.ids))
    scales = [
        Scores(f"{name} ({direction})", column, log)
        for (name, direction), column in zip(directions.items(), values.T, strict=True)
    ]
    places = [scale.places(column) for scale, column in zip(scales, values.T, strict=True)]
    pairs = list(islice(combinations(range(len(scales)), 2), MAX_PAIRS))
    parts = [marks.sort(scene, rows(x=places[a], y=places[b], **about)) for a, b in pairs]
    every = marks.joined({DOMINATED: plain, **apart} for plain, apart in parts)
    symbols = marks.symbols(every, {DOMINATED: chart.BLUE})
    plots = []
    for (a, b), (plain, apart) in zip(pairs, parts, strict=True):
        axes = {"x": scales[a].channel("x"), "y": scales[b].channel("y")}
        dots = layer({"type": "circle", "size": 20}, plain, color=symbols["color"], **axes)
        plots.append(plot(*marks.around(dots, apart, 50, symbols), width=460))
    subtitle = f"{len(epoch.front.ids):,} of {len(epoch.results.ids):,} results are on the front."
    return Chart("Pareto front", subtitle + marks.other_epochs(scene), panels(plots))


def _ends(front: Results) -> Array:
    """The best in each goal."""
    return front.ids[front.losses.argmin(axis=0)] if len(front.ids) else front.ids
