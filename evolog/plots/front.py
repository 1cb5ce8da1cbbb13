"""The chart of the trade-off between goals."""

from itertools import combinations, islice

import numpy as np

from evolog.api.history import History
from evolog.engine.state import dominance
from evolog.plots import chart
from evolog.plots.axes import Scores, keyed
from evolog.plots.chart import Chart, layer, note, panels, plot, rows
from evolog.plots.scene import Scene, thin

MAX_DOTS = 1500
MAX_PAIRS = 6


def pareto(history: History, *, log: bool = False) -> Chart:
    """The current epoch's results over each pair of goals, with the Pareto front marked."""
    scene = Scene.of(history)
    epoch = scene.current
    if epoch is None:
        return note("Pareto front", "No trial of this epoch has a score yet.")
    directions = epoch.objective.goals.directions
    if len(directions) < 2:
        return note("Pareto front", "The run has one goal.")
    front, results = epoch.contenders.take(dominance.front(epoch.contenders.losses)), epoch.results
    others = results.take(thin(results.ids, MAX_DOTS))
    others = others.take(~np.isin(others.ids, front.ids))
    signs = [1 if direction == "minimize" else -1 for direction in directions.values()]
    values = np.concatenate([others.losses, front.losses]) * signs
    colours = {"on the front": chart.ORANGE, "dominated": chart.BLUE}
    colours |= {} if others.counts.all() else {"not eligible": chart.FAINT}
    keys = [*np.where(others.counts, 1, 2).tolist(), *[0] * len(front.ids)]
    tips = [
        f"trial {id}: {', '.join(f'{x:.6g}' for x in row)}"
        for id, row in zip([*others.ids, *front.ids], values.tolist(), strict=True)
    ]
    scales = [
        Scores(f"{name} ({direction})", column, log)
        for (name, direction), column in zip(directions.items(), values.T, strict=True)
    ]
    size = {"condition": {"test": "datum.key == 0", "value": 55}, "value": 20}
    plots = []
    for a, b in islice(combinations(range(len(scales)), 2), MAX_PAIRS):
        across, up = scales[a], scales[b]
        dots = rows(x=across.places(values[:, a]), y=up.places(values[:, b]), key=keys, tip=tips)
        x, y = across.channel("x"), up.channel("y")
        marks = layer("circle", dots, x=x, y=y, color=keyed(colours), size=size)
        plots.append(plot(marks, width=460))
    subtitle = f"{len(front.ids):,} of {len(results.ids):,} results are beaten by no other."
    return Chart("Pareto front", subtitle, panels(plots))
