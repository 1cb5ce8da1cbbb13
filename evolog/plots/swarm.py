"""The chart of the population as it moves."""

import base64
import io
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from evolog import checks
from evolog.api.history import History
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.extras import require
from evolog.plots import chart, marks
from evolog.plots.animation import FRAMES, Function, captions, evaluate, paced
from evolog.plots.axes import Axis, Scores, axes, axis_names
from evolog.plots.chart import Chart, Spec, by_frame, layer, note, panels, plot, rows
from evolog.plots.scene import Scene, Standing

MAX_PARAMETERS = 6
MAX_MEMBERS = 200
STAND_INS = 20
"""How many of the best trials are drawn for a strategy that has no population."""
SQUARE = 380
DOT = {"type": "point", "filled": True, "opacity": 1, "stroke": "white", "strokeWidth": 1}
SIZE = {"condition": {"test": "datum.leads", "value": 130}, "value": 70}
BEHIND = Standing.outside, Standing.infeasible
MEMBER, LEADER = "member", "best member"
ROOM_FOR_A_DOT = {"type": "square", "x": "width", "y": 0, "size": 200, "opacity": 0}
"""Unseen, at a panel's edge. Without it the layout would shift whenever a member got there."""
CONTOUR_GRID, CONTOUR_PIXELS, CONTOUR_LEVELS = 101, 760, 14
CONTOUR_COLOURS = (86, 142, 196), (250, 252, 254)


def population(
    history: History,
    params: Iterable[str] | None = None,
    *,
    function: Function | None = None,
    frames: int = FRAMES,
    strategies: Iterable[type[Strategy]] = (),
) -> Chart:
    """The population as it moves, over the parameters two by two (by default the first six).

    Given the objective of a 2-D space as `function`, it draws the contours. For a strategy with
    no population it shows the best trials so far.
    """
    scene = Scene.of(history, strategies)
    moments, subtitle = _moments(scene, checks.whole("frames", frames, 1))
    each = axes(scene, params, MAX_PARAMETERS, among=moments[-1][1][-1:] if moments else ())
    if function and scene.space and (len(each) != 2 or len(axis_names(scene.space)) != 2):
        raise UsageError("Contours need a space of two parameters. Leave out `function`.")
    if not moments:
        return note("Population", "No trial has a score yet.", frames=1)
    ids = np.array([id for _, members in moments for id in members])
    columns: Spec = {
        "frame": [frame for frame, (_, members) in enumerate(moments) for _ in members],
        "leads": [n == 0 for _, members in moments for n in reversed(range(len(members)))],
        **scene.about(ids),
    }
    directions = [(axis.channel, axis.places(scene, ids)) for axis in each]
    if len(each) == 1:
        scores = Scores(scene.epochs[scene.epoch].objective.goals.first, scene.values[ids])
        directions.append((scores.channel, scores.places(scene.values[ids])))
    pairs = zip(directions[::2], [*directions[1::2], directions[0]], strict=False)
    filled = [
        (across("x"), up("y"), _series(scene, dots))
        for (across, xs), (up, ys) in pairs
        if (dots := rows(x=xs, y=ys, **columns))
    ]
    if not filled:
        return note("Population", "No member has these parameters.", frames=1)
    colours = {MEMBER: chart.INK, LEADER: chart.ORANGE}
    symbols = marks.symbols(marks.joined(series for _, _, series in filled), colours)
    plots: list[Spec] = []
    for x, y, series in filled:
        dots = [dot for part in series.values() for dot in part]
        layers = [by_frame(layer(DOT, dots, x=x, y=y, size=SIZE, **symbols))]
        layers.append(layer(ROOM_FOR_A_DOT, [{}]))
        if function:
            layers.insert(0, _contours(scene, each[0], each[1], function))
        if not plots:
            layers.append(captions(_caption(scene, *moment) for moment in moments))
        plots.append(plot(*layers, width=SQUARE, height=SQUARE))
    return Chart("Population", subtitle, panels(plots), len(moments))


def _moments(scene: Scene, frames: int) -> tuple[list[tuple[int, Sequence[int]]], str]:
    """For each frame, how many trials had been asked, and the members with the best last."""
    samples = [sample for sample in scene.samples if sample.members]
    if samples:
        counts = [sample.trials for sample in samples]
        filled = (a.trials for a, b in pairwise(samples) if len(b.members) <= len(a.members))
        paces = paced(next(filled, counts[0]), counts[-1], frames)
        picked = {bisect_left(counts, n) for n in paces[:-1]}
        chosen = [samples[i] for i in sorted(picked | {len(samples) - 1})]
        losses = np.full(len(scene.trials), np.inf)
        for epoch in scene.epochs.values():
            eligible = epoch.results.take(epoch.results.counts)
            losses[eligible.ids] = eligible.losses[:, 0]
        # Of equals the earliest is the best, as in a History.
        moments = [(s.trials, sorted(sorted(s.members), key=losses.__getitem__)) for s in chosen]
        subtitle = "The members that the strategy breeds from."
    else:
        moments, subtitle = [], f"The best {STAND_INS} trials so far."
        if scene.current and len((contenders := scene.current.contenders).ids):
            ranked = contenders.ids[np.argsort(contenders.losses[:, 0], kind="stable")]
            counts = paced(int(contenders.ids[0]) + 1, len(scene.trials), frames)
            moments = [(n, ranked[ranked < n][:STAND_INS].tolist()) for n in counts]
    return [(n, members[:MAX_MEMBERS][::-1]) for n, members in moments], subtitle


def _series(scene: Scene, dots: list[Spec]) -> marks.Series:
    """The members by label. One that can't be best is never shown as the best member.

    A frame shows its own moment, at which no member was of another epoch.
    """
    series: marks.Series = {name: [] for name in (*BEHIND, MEMBER, Standing.front, LEADER)}
    for dot in dots:
        label = marks.label(scene, dot["trial"])
        if dot["leads"] and label not in BEHIND:
            label = LEADER
        series[label if label in series else MEMBER].append(dot)
    return series


def _caption(scene: Scene, trials: int, members: Sequence[int]) -> str:
    value = scene.values[members[-1]]
    counts = scene.standings[members[-1]] not in BEHIND
    counts &= not scene.epochs[scene.epoch].objective.noisy  # one sample is no best
    best = f", best {value:.6g}" * bool(counts and np.isfinite(value))
    epoch = f", epoch {scene.run_state.manner(members[-1]).epoch}" * (len(scene.epochs) > 1)
    return f"after {trials:,} trial{'s' * (trials != 1)}{epoch}{best}"


def _contours(scene: Scene, across: Axis, up: Axis, function: Function) -> Spec:
    """Bands between the function's level lines, as a picture. They narrow toward the best."""
    require("plots", "PIL")
    from PIL import Image

    objective = scene.epochs[scene.epoch].objective
    space = scene.run_state.space(objective)
    xs, ys = ([axis.coordinate(at) for at in axis.spread(CONTOUR_GRID)] for axis in (across, up))
    points = (space.nearest(up.moved(across.moved({}, x), y)) for y in reversed(ys) for x in xs)
    losses = objective.goals.sign * np.array(
        [evaluate(scene, function, space.params(point)) for point in points]
    )
    finite = losses[np.isfinite(losses)] if np.isfinite(losses).any() else np.zeros(1)
    grid = np.where(np.isfinite(losses), losses, finite.max()).reshape(len(ys), len(xs))
    fine = Image.fromarray(grid.astype(np.float32)).resize((CONTOUR_PIXELS, CONTOUR_PIXELS))
    levels = np.quantile(finite, np.linspace(0, 1, CONTOUR_LEVELS + 1)[1:-1] ** 2)
    picture = Image.fromarray(np.digitize(np.asarray(fine), levels).astype(np.uint8))
    picture.putpalette(np.linspace(*CONTOUR_COLOURS, CONTOUR_LEVELS).astype(np.uint8).tobytes())
    picture.save(file := io.BytesIO(), "png")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return layer(
        {"type": "image", "aspect": False},
        [{"x": across.low, "x2": across.high, "y": up.low, "y2": up.high, "url": url}],
        x=across.channel("x"),
        y=up.channel("y"),
        **{field: {"field": field} for field in ("x2", "y2", "url")},
    )
