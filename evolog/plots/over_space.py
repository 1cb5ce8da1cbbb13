"""Charts of the current epoch's scores over the parameters: landscape, slices and parallel."""

from collections.abc import Iterable
from itertools import islice, repeat

import numpy as np

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.errors import UsageError
from evolog.plots import chart, marks
from evolog.plots.axes import Axis, Scores, axes, axis_names, labelled, legend, number
from evolog.plots.chart import Chart, Spec, layer, note, panels, plot, rows
from evolog.plots.scene import Array, Epoch, Scene, Standing, thin

NO_SCORE = "No trial of this epoch has a score yet."
MAX_DOTS = 600
MAX_SLICE_DOTS = 3000
"""For all panels together."""
MAX_SEARCHED = 2000
"""So many early results, and as many of all, are searched for a conditional parameter."""
MAX_LINES = 250
MAX_SLICES = 12
MAX_RAILS, MAX_GOALS = 10, 4
MAX_RAIL_LABELS = 8
RAIL_ROOM = 62
"""The fewest pixels in which a rail's labels can be read."""
CELLS = 24
NEIGHBOURS = 4
"""How many of the nearest results a cell of the landscape takes its colour from."""
INACTIVE = -0.08
"""Where a line passes the rail of a parameter that its trial lacks."""

DARK = "#12395f"
BOLD = {"color": chart.ORANGE, "strokeWidth": 3, "opacity": 1}


def landscape(
    history: History, params: Iterable[str] | None = None, *, log: bool | None = None
) -> Chart:
    """The score over two parameters, by default the best trial's first two.

    The shading is interpolated.
    """
    scene = Scene.of(history)
    pair, epoch = axes(scene, params, 2, among=scene.leader), scene.current
    if params is not None and pair and len(pair) != 2:
        raise UsageError(f"A landscape takes two parameters, not {len(pair)}.")
    if epoch is None:
        return note("Landscape", NO_SCORE)
    if len(pair) < 2:
        return note("Landscape", "It takes two parameters. See the slices.")
    (across, up), ids = pair, _worst_first(epoch, _having(scene, epoch, pair, MAX_DOTS))
    scores = Scores(epoch.objective.goals.first, epoch.values, log)
    dots = rows(
        x=across.places(scene, ids),
        y=up.places(scene, ids),
        score=scores.places(scene.values[ids]),
        **scene.about(ids),
    )
    if not dots:
        return note("Landscape", "No scored trial has both parameters.")
    x, y = across.channel("x"), up.channel("y")
    cells = _cells(across, up, scores, dots)
    # A converged run's scores span far more than the shading does, and would wash it out.
    shaded = np.array([cell["score"] for cell in cells])
    shades = Scores(scores.title, shaded, log) if np.ptp(shaded) else scores
    fill = shades.colour("score", epoch.objective.goals.sign)
    ends = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    cell = {"type": "rect", "x2Offset": 1, "y2Offset": -1}  # abutting cells would show hairlines
    dot = {"type": "circle", "size": 42, "opacity": 1, "stroke": "white", "strokeWidth": 0.6}
    plain, apart = marks.sort(scene, dots)
    body = plot(
        layer(cell, cells, x=x, y=y, fill=fill, **ends),
        *marks.around(layer(dot, plain, x=x, y=y, fill=fill), apart, 60, marks.symbols(apart)),
        layer(marks.RING, marks.best(scene, dots), x=x, y=y),
        width=460,
    )
    subtitle = "Darker is better." + _ringed(scene) + marks.other_epochs(scene)
    return Chart("Landscape", subtitle, body)


def slices(
    history: History, params: Iterable[str] | None = None, *, log: bool | None = None
) -> Chart:
    """The score against each parameter, by default the first twelve."""
    scene = Scene.of(history)
    epoch = scene.current
    each = axes(scene, params, MAX_SLICES, among=_searched(epoch) if epoch else ())
    if epoch is None:
        return note("Slices", NO_SCORE)
    scores = Scores(epoch.objective.goals.first, epoch.values, log)
    limit = min(MAX_DOTS, MAX_SLICE_DOTS // len(each))
    filled = {}
    for axis in each:
        ids = _having(scene, epoch, [axis], limit)
        heights = scores.places(scene.values[ids])
        if dots := rows(x=axis.places(scene, ids), y=heights, **scene.about(ids)):
            filled[axis] = dots
    if not filled:
        return note("Slices", "No scored trial has these parameters.")
    parts = {axis: marks.sort(scene, dots) for axis, dots in filled.items()}
    symbols = marks.symbols(marks.joined(apart for _, apart in parts.values()))
    ages = {dot["trial"] for plain, _ in parts.values() for dot in plain}
    shades = {
        "domain": [min(ages, default=0), max(ages, default=1)],
        "range": [chart.PALE_BLUE, DARK],
    }
    fill = number(
        "trial", "trial", scale=shades, legend={"format": ",d"} if len(ages) > 1 else None
    )
    size, plots = 22 if len(ages) > 100 else 40, []
    for axis, (plain, apart) in parts.items():
        x, y = axis.channel("x"), scores.channel("y")
        ordinary = layer(
            {"type": "circle", "size": size, "opacity": 0.8}, plain, x=x, y=y, fill=fill
        )
        ring = layer(marks.RING, marks.best(scene, filled[axis]), x=x, y=y)
        plots.append(plot(*marks.around(ordinary, apart, size + 14, symbols), ring))
    subtitle = "The score against each parameter." + _ringed(scene) + _omitted(scene, len(plots))
    return Chart("Slices", subtitle, panels(plots))


def parallel(
    history: History, params: Iterable[str] | None = None, *, log: bool | None = None
) -> Chart:
    """A line for each trial, through its parameters (by default the first ten) to its goals."""
    scene = Scene.of(history)
    epoch = scene.current
    ids = _worst_first(epoch, _having(scene, epoch, [], MAX_LINES)) if epoch else np.arange(0)
    each = axes(scene, params, MAX_RAILS, among=ids)
    if epoch is None:
        return note("Parallel coordinates", NO_SCORE)
    columns = (epoch.signs * epoch.results.losses).T
    first, *others = islice(zip(epoch.objective.goals.directions, columns, strict=True), MAX_GOALS)
    goals = [Scores(*first, log), *(Scores(*other) for other in others)]
    shares = [axis.share(axis.places(scene, ids)) for axis in each]
    shares += map(Scores.share, goals, epoch.metrics(ids).T)
    heights = np.nan_to_num(shares, nan=INACTIVE).round(4).T.tolist()
    trials = rows(rank=range(len(ids), 0, -1), **scene.about(ids))
    lines = [
        {"x": rail, "y": height, **trial}
        for trial, line in zip(trials, heights, strict=True)
        for rail, height in enumerate(line)
    ]
    x, y, labels = _rails([*each, *goals])
    plain, apart = marks.sort(scene, lines)
    shade = number(
        "rank", scale={"domain": [1, len(ids)], "range": [DARK, chart.PALE_BLUE]}, legend=None
    )
    line = {"type": "line", "strokeWidth": 1, "opacity": 0.45}
    along = {"x": x, "y": y, "detail": {"field": "trial", "type": "nominal"}}
    colour = legend(apart, marks.COLOURS)
    front, behind = apart.pop(Standing.front), [row for part in apart.values() for row in part]
    body = plot(
        *[layer({**line, "strokeDash": [3, 3]}, behind, color=colour, **along)] * bool(behind),
        layer(line, plain, stroke=shade, **along),
        *[layer({**line, "opacity": 0.7}, front, color=colour, **along)] * bool(front),
        layer({**line, **BOLD}, marks.best(scene, lines), x=x, y=y),
        *labels,
    )
    body["usermeta"] = {"narrowest": RAIL_ROOM * len(shares)}  # a narrower page scrolls it
    bold = ", and the best is bold" * bool(scene.best)
    subtitle = f"A line for each trial. Darker is better{bold}.{_omitted(scene, len(each))}"
    return Chart("Parallel coordinates", subtitle, body)


def _searched(epoch: Epoch) -> Array:
    """The results to look among for a conditional parameter. The early ones try every branch."""
    ids = epoch.results.ids
    return ids[thin(ids, MAX_SEARCHED, keep=np.append(ids[:MAX_SEARCHED], epoch.improvements.ids))]


def _having(scene: Scene, epoch: Epoch, each: list[Axis], limit: int) -> Array:
    """About `limit` results to draw, of those in which these parameters are active."""
    shown = epoch.results.ids[epoch.shown(limit)]
    if not (needed := {axis.owner for axis in each if axis.is_conditional}):
        return shown
    ids = np.union1d(shown, _searched(epoch))
    ids = ids[[needed <= scene.point(id).keys() for id in ids.tolist()]]
    return ids[thin(ids, limit, keep=shown)]


def _worst_first(epoch: Epoch, ids: Array) -> Array:
    """Those with a finite score, so that the best end up on top of those that can't be."""
    shown = epoch.results.take(np.isin(epoch.results.ids, ids) & np.isfinite(epoch.values))
    return shown.ids[np.lexsort((-shown.ids, -shown.losses[:, 0], shown.counts))]


def _ringed(scene: Scene) -> str:
    return " The best trial is ringed." if scene.best else " No trial is eligible as best."


def _omitted(scene: Scene, shown: int) -> str:
    total = len(axis_names(scene.space))
    showing = f" Showing {shown} of {total:,} parameters." * (shown < total)
    return showing + marks.other_epochs(scene)


def _rails(rails: list[Axis | Scores]) -> tuple[Spec, Spec, list[Spec]]:
    """The two encodings of parallel coordinates, and the layers that label each rail's values."""
    names = [brief(rail.name) if isinstance(rail, Axis) else rail.title for rail in rails]
    guide = {"values": list(range(len(rails))), "gridColor": chart.MUTED, "domain": False}
    guide |= {"ticks": False, "labelOverlap": False, "labelAngle": -30, "labelPadding": 6}
    scale = {"domain": [0, len(rails) - 1], "nice": False}
    x = number("x", scale=scale, axis=guide | labelled(names))
    y = number("y", scale={"domain": [INACTIVE, 1.04], "nice": False}, axis=None)
    ticks = [tick for place, rail in enumerate(rails) for tick in _ticks(place, rail)]
    text = {"type": "text", "align": "left", "dx": 4, "fontSize": 10, "limit": 70}
    halo = {**text, "stroke": "white", "strokeWidth": 3, "strokeJoin": "round"}
    return x, y, [layer(mark, ticks, x=x, y=y, text={"field": "text"}) for mark in (halo, text)]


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
    return rows(x=repeat(rail), y=[0, 1], text=[f"{axis.low:.6g}", f"{axis.high:.6g}"])
