"""Charts of the current epoch's scores over the parameters: landscape, slices and parallel."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.errors import UsageError
from evolog.plots import chart
from evolog.plots.axes import Axis, Scores, axes, axis_names, labelled, number
from evolog.plots.chart import Chart, Spec, layer, note, panels, plot, rows
from evolog.plots.scene import Array, Epoch, Scene

NO_SCORE = "No trial of this epoch has a score yet."
MAX_DOTS = 600
MAX_SLICE_DOTS = 3000
"""For all panels together."""
MAX_LINES = 250
MAX_SLICES = 12
MAX_RAILS = 10
MAX_RAIL_LABELS = 8
CELLS = 24
NEIGHBOURS = 4
"""How many of the nearest results a cell of the landscape takes its colour from."""
INACTIVE = -0.08
"""Where a line passes the rail of a parameter that its trial lacks."""

DARK = "#12395f"
BEST_RING = {"type": "point", "size": 170, "strokeWidth": 2.5, "color": chart.ORANGE, "opacity": 1}


def landscape(
    history: History, params: Iterable[str] | None = None, *, log: bool | None = None
) -> Chart:
    """The score over two parameters, by default the first two. The shading is interpolated."""
    scene = Scene.of(history)
    pair, epoch = axes(scene, params, 2), scene.current
    if params is not None and pair and len(pair) != 2:
        raise UsageError(f"A landscape takes two parameters, not {len(pair)}.")
    if epoch is None:
        return note("Landscape", NO_SCORE)
    if len(pair) < 2:
        return note("Landscape", "It takes two parameters. See the slices.")
    (across, up), (scores, ids) = pair, _worst_first(epoch, MAX_DOTS, log)
    dots = rows(
        x=across.places(scene, ids),
        y=up.places(scene, ids),
        score=scores.places(scene.values[ids]),
        id=ids.tolist(),
        tip=scene.tips(ids),
    )
    if not dots:
        return note("Landscape", "No scored trial has both parameters.")
    x, y = across.channel("x"), up.channel("y")
    cells = _cells(across, up, scores, dots)
    # A converged run's scores span far more than the shading does, and would wash it out.
    shaded = np.array([cell["score"] for cell in cells])
    shades = Scores(scores.title, shaded, log) if np.ptp(shaded) else scores
    colour = shades.colour("score", epoch.objective.goals.sign)
    ends = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    cell = {"type": "rect", "x2Offset": 1, "y2Offset": -1}  # abutting cells would show hairlines
    dot = {"type": "circle", "size": 42, "opacity": 1, "stroke": "white", "strokeWidth": 0.6}
    body = plot(
        layer(cell, cells, x=x, y=y, color=colour, **ends),
        layer(dot, dots, x=x, y=y, color=colour),
        layer(BEST_RING, _best(scene, dots), x=x, y=y),
        width=460,
    )
    return Chart("Landscape", "Darker is better, and the best trial is ringed.", body)


def slices(
    history: History, params: Iterable[str] | None = None, *, log: bool | None = None
) -> Chart:
    """The score against each parameter, by default the first twelve."""
    scene = Scene.of(history)
    each, epoch = axes(scene, params, MAX_SLICES), scene.current
    if epoch is None:
        return note("Slices", NO_SCORE)
    scores = Scores(epoch.objective.goals.first, epoch.values, log)
    ids = epoch.results.ids[epoch.shown(min(MAX_DOTS, MAX_SLICE_DOTS // len(each)))]
    y, heights, tips = scores.channel("y"), scores.places(scene.values[ids]), scene.tips(ids)
    colour = number(
        "id", "trial", scale={"range": [chart.PALE_BLUE, DARK]}, legend={"format": ",d"}
    )
    colour["legend"] = colour["legend"] if len(ids) > 1 else None
    dot, plots = {"type": "circle", "size": 22 if len(ids) > 100 else 40, "opacity": 0.8}, []
    for axis in each:
        dots = rows(x=axis.places(scene, ids), y=heights, id=ids.tolist(), tip=tips)
        x = axis.channel("x")
        best = layer(BEST_RING, _best(scene, dots), x=x, y=y)
        plots.append(plot(layer(dot, dots, x=x, y=y, color=colour), best))
    subtitle = "The score against each parameter. The best trial is ringed."
    return Chart("Slices", subtitle + _omitted(scene, each), panels(plots))


def parallel(
    history: History, params: Iterable[str] | None = None, *, log: bool | None = None
) -> Chart:
    """A line for each trial, through its parameters (by default the first ten) to its score."""
    scene = Scene.of(history)
    each, epoch = axes(scene, params, MAX_RAILS), scene.current
    if epoch is None:
        return note("Parallel coordinates", NO_SCORE)
    scores, ids = _worst_first(epoch, MAX_LINES, log)
    values = scene.values[ids]
    shares = [*(axis.share(axis.places(scene, ids)) for axis in each), scores.share(values)]
    heights = np.nan_to_num(shares, nan=INACTIVE).round(4).T.tolist()
    losses = epoch.objective.goals.sign * values
    ranks = np.searchsorted(losses[::-1], losses).tolist()
    lines = [
        {"x": rail, "y": height, "id": id, "rank": rank, "tip": tip}
        for id, line, rank, tip in zip(ids.tolist(), heights, ranks, scene.tips(ids), strict=True)
        for rail, height in enumerate(line)
    ]
    names = [*(brief(axis.name) for axis in each), scores.title]
    rails = list(range(len(names)))
    x_axis = {"values": rails, "gridColor": chart.MUTED, "domain": False, "ticks": False}
    x_axis |= {"labelOverlap": False, "labelAngle": -30, "labelPadding": 6, **labelled(names)}
    x = number("x", scale={"domain": [0, len(each)], "nice": False}, axis=x_axis)
    y = number("y", scale={"domain": [INACTIVE, 1.04], "nice": False}, axis=None)
    colour = number("rank", scale={"range": [DARK, chart.PALE_BLUE]}, legend=None)
    ticks = [tick for rail, axis in enumerate(each) for tick in _ticks(rail, axis)]
    ticks += _ticks(len(each), scores)
    text = {"type": "text", "align": "left", "dx": 4, "fontSize": 10, "limit": 70}
    halo = {**text, "stroke": "white", "strokeWidth": 3, "strokeJoin": "round"}
    line = {"type": "line", "strokeWidth": 1, "opacity": 0.45}
    body = plot(
        layer(line, lines, x=x, y=y, color=colour, detail={"field": "id", "type": "nominal"}),
        layer({"type": "line", "color": chart.ORANGE}, _best(scene, lines), x=x, y=y),
        *(layer(mark, ticks, x=x, y=y, text={"field": "text"}) for mark in (halo, text)),
    )
    subtitle = "A line for each trial. Darker is better, and the best is orange."
    return Chart("Parallel coordinates", subtitle + _omitted(scene, each), body)


def _worst_first(epoch: Epoch, limit: int, log: bool | None) -> tuple[Scores, Array]:
    """The scale of an epoch's scores, and the trials to draw, so that the best end up on top."""
    shown = epoch.results.take(epoch.shown(limit))
    shown = shown.take(np.isfinite(shown.losses[:, 0]))
    ids = shown.ids[np.argsort(-shown.losses[:, 0], kind="stable")]
    return Scores(epoch.objective.goals.first, epoch.values, log), ids


def _best(scene: Scene, marks: list[Spec]) -> list[Spec]:
    return [mark for mark in marks if scene.best and mark["id"] == scene.best.id]


def _omitted(scene: Scene, shown: list[Axis]) -> str:
    total = len(axis_names(scene.space))
    return f" Showing {len(shown)} of {total:,} parameters." * (len(shown) < total)


def _cells(across: Axis, up: Axis, scores: Scores, dots: list[Spec]) -> list[Spec]:
    """A grid whose cells have the mean score of the nearest dots, weighted by nearness."""
    edges = [axis.spread((len(axis.captions[:CELLS]) or CELLS) + 1) for axis in (across, up)]
    column, row = (index.ravel() for index in np.indices([len(edge) - 1 for edge in edges]))
    distances = np.zeros((len(column), len(dots)))
    for axis, edge, index, field in zip((across, up), edges, (column, row), "xy", strict=True):
        middles = (index[:, None] + 0.5) / (len(edge) - 1)
        distances += (middles - axis.share([dot[field] for dot in dots])) ** 2
    nearest = np.argpartition(distances, min(NEIGHBOURS, len(dots)) - 1)[:, :NEIGHBOURS]
    weights = 1 / (np.take_along_axis(distances, nearest, 1) + CELLS**-2.0)
    known = np.array([dot["score"] for dot in dots])[nearest]
    weights /= weights.sum(axis=1, keepdims=True)
    means = (weights * (np.log(known) if scores.log else known)).sum(axis=1)
    return rows(
        x=edges[0][column].tolist(),
        x2=edges[0][column + 1].tolist(),
        y=edges[1][row].tolist(),
        y2=edges[1][row + 1].tolist(),
        score=scores.places(np.exp(means) if scores.log else means),
    )


def _ticks(rail: int, axis: Axis | Scores) -> list[Spec]:
    if isinstance(axis, Axis) and axis.captions:
        step = len(axis.captions) // (MAX_RAIL_LABELS + 1) + 1
        places, texts = list(range(len(axis.captions)))[::step], axis.captions[::step]
        return rows(x=repeat(rail), y=axis.share(places).tolist(), text=texts)
    return rows(x=repeat(rail), y=[0, 1], text=[f"{axis.low:.4g}", f"{axis.high:.4g}"])
