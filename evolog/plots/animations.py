"""The charts that move: the population, and Bayes's posterior."""

import base64
import io
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from evolog.engine.goals import VALUE
from evolog.engine.history import History
from evolog.engine.outcome import as_number
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.extras import require
from evolog.options import whole
from evolog.plots import chart
from evolog.plots.axes import Axis, Scores, axes, keyed, number
from evolog.plots.chart import Chart, Spec, by_frame, layer, note, panels, plot, rows
from evolog.plots.scene import Scene
from evolog.space import Point
from evolog.summary import brief

if TYPE_CHECKING:
    from evolog.posterior import Posterior

Function = Callable[[dict[str, Any]], Any]

FRAMES = 40
MAX_PARAMETERS = 6
MAX_MEMBERS = 200
STAND_INS = 20
"""How many of the best trials are drawn for a strategy that has no population."""
SQUARE = 380
CONTOUR_GRID, CONTOUR_PIXELS, CONTOUR_LEVELS = 101, 760, 14
CONTOUR_COLOURS = (86, 142, 196), (250, 252, 254)
CURVE_POINTS, TRUE_CURVE_POINTS = 200, 600

CAPTION = {"type": "text", "align": "left", "x": 0, "y": -10, "fontSize": 12, "color": chart.INK}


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
    each = axes(scene, params, MAX_PARAMETERS)
    if function and scene.space and (len(each) != 2 or len(scene.space) != 2):
        raise UsageError("Contours need a space of two parameters. Leave out `function`.")
    moments, subtitle = _moments(scene, whole("frames", frames, 1) or FRAMES)
    if not moments:
        return note("Population", "No trial has a score yet.", frames=1)
    ids = np.array([id for _, members in moments for id in members])
    columns = {
        "frame": [frame for frame, (_, members) in enumerate(moments) for _ in members],
        "key": [int(n == 0) for _, members in moments for n in reversed(range(len(members)))],
        "tip": scene.tips(ids),
    }
    directions = [(axis.channel, axis.places(scene, ids)) for axis in each]
    if len(each) == 1:
        scores = Scores(scene.epochs[scene.epoch].objective.goals.first, scene.values[ids])
        directions.append((scores.channel, scores.places(scene.values[ids])))
    dot = {"type": "circle", "size": 70, "opacity": 1, "stroke": "white", "strokeWidth": 1}
    colour, plots = keyed({"member": chart.INK, "best": chart.ORANGE}), []
    for first in range(0, len(directions), 2):
        (across, xs), (up, ys) = directions[first], directions[(first + 1) % len(directions)]
        x, y = across("x"), up("y")
        layers = [by_frame(layer(dot, rows(x=xs, y=ys, **columns), x=x, y=y, color=colour))]
        if function:
            layers.insert(0, _contours(scene, *each, function))
        if not plots:
            layers.append(_captions(_standing(scene, *moment) for moment in moments))
        plots.append(plot(*layers, width=SQUARE, height=SQUARE))
    return Chart("Population", subtitle, panels(plots), len(moments))


def posterior(
    history: History,
    param: str | None = None,
    *,
    function: Function | None = None,
    frames: int = FRAMES,
) -> Chart:
    """Bayes's model step by step: its mean and 95% band, the acquisition and the next point.

    It runs along one parameter, with any others as in the best trial. Given the objective as
    `function`, it draws the true curve too.
    """
    scene = Scene.of(history)
    epoch, space, frames = scene.current, scene.space, whole("frames", frames, 1) or FRAMES
    if not (scene.strategy and scene.strategy.name == "bayes"):
        return note("Posterior", "Only the Bayes strategy has a posterior.", frames=1)
    if epoch is None or space is None or not (ids := _inside(scene)):
        return note("Posterior", "No trial of this epoch has a score yet.", frames=1)
    through = scene.ledger.asked[scene.best.id if scene.best else ids[-1]].point
    varying = sorted(through, key=lambda name: -(space[name].size or np.inf))
    (axis,) = axes(scene, [param or varying[0]], 1)
    places, points = _line(scene, axis, through, CURVE_POINTS)
    steps = _steps(scene, points, frames)
    band, promise, seen, nexts = [], [], [], []
    for frame, step in enumerate(steps):
        bounds = {"low": step.low.tolist(), "high": step.high.tolist(), "frame": repeat(frame)}
        band += rows(x=places, y=step.mean.tolist(), **bounds)
        shares = step.acquisition / (step.acquisition.max() or 1)
        promise += rows(x=places, y=shares.round(4).tolist(), frame=repeat(frame))
        known = np.array([id for id in ids if scene.ledger.result(id, step.seq)], int)
        heights = {"y": scene.values[known].tolist(), "tip": scene.tips(known)}
        seen += rows(x=axis.places(scene, known), **heights, frame=repeat(frame))
        offered = space.point(step.next).get(axis.name) if step.next else None
        nexts += rows(x=[axis.place(offered)], frame=[frame])
    truth = []
    if function:
        places, points = _line(scene, axis, through, TRUE_CURVE_POINTS)
        values = np.array([_evaluate(scene, function, params) for params in points])
        truth = rows(x=places, y=np.where(np.isfinite(values), values, None).tolist())
    captions = [f"after {sum(r['frame'] == n for r in seen)} results" for n in range(len(steps))]
    metric = epoch.objective.goals.first
    body = _belief(axis, metric, band, seen, truth, promise, nexts, _captions(captions))
    subtitle = "The Gaussian process" + " along one parameter, through the best trial" * (
        len(space) > 1
    )
    return Chart("Posterior", f"{subtitle}.", body, len(steps))


def _moments(scene: Scene, frames: int) -> tuple[list[tuple[int, Sequence[int]]], str]:
    """For each frame, how many trials had been asked, and the members with the best last."""
    samples = [sample for sample in scene.samples if sample.members]
    if samples:
        counts = [sample.trials for sample in samples]
        picked = {bisect_left(counts, n) for n in _paced(counts[0], counts[-1], frames)[:-1]}
        chosen = [samples[i] for i in sorted(picked | {len(samples) - 1})]
        moments = [(s.trials, s.members[:MAX_MEMBERS]) for s in chosen]
        subtitle = "The members that the strategy breeds from."
    else:
        moments, subtitle = [], f"The best {STAND_INS} trials so far."
        if scene.current and len((contenders := scene.current.contenders).ids):
            ranked = contenders.ids[np.argsort(contenders.losses[:, 0], kind="stable")]
            counts = _paced(int(contenders.ids[0]) + 1, len(scene.trials), frames)
            moments = [(n, ranked[ranked < n][:STAND_INS].tolist()) for n in counts]
    return [(n, members[::-1]) for n, members in moments], subtitle


def _paced(first: int, last: int, frames: int) -> list[int]:
    """Up to `frames` counts that end at `last`, closer together early, when most is moving."""
    shares = np.linspace(1, 0, frames) ** 2
    return sorted({round(first + share * (last - first)) for share in shares.tolist()})


def _standing(scene: Scene, trials: int, members: Sequence[int]) -> str:
    value = scene.values[members[-1]]
    return f"after {trials:,} trials" + f", best {value:.4g}" * bool(np.isfinite(value))


def _captions(texts: Iterable[str]) -> Spec:
    captions = [{"frame": frame, "text": text} for frame, text in enumerate(texts)]
    return by_frame(layer(CAPTION, captions, text={"field": "text"}))


def _evaluate(scene: Scene, function: Function, params: dict[str, Any]) -> float:
    """The first goal's metric at a point. NaN where the function has no value."""
    try:
        result = function(params)
    except (ArithmeticError, ValueError):
        return np.nan
    goals = scene.epochs[scene.epoch].objective.goals
    value = as_number(
        goals.metric(result, goals.first, None) if isinstance(result, dict) else result
    )
    if value is None:
        wanted = "a number" if goals.first == VALUE else f"a number for {goals.first!r}"
        raise UsageError(f"`function` must return {wanted}, not {brief(result)}.")
    return value


def _contours(scene: Scene, across: Axis, up: Axis, function: Function) -> Spec:
    """Bands between the function's level lines, as a picture. They narrow toward the best."""
    require("plots", "PIL")
    from PIL import Image

    objective = scene.epochs[scene.epoch].objective
    space = scene.ledger.space(objective)
    xs, ys = ([axis.coordinate(at) for at in axis.spread(CONTOUR_GRID)] for axis in (across, up))
    points = (space.nearest({across.name: x, up.name: y}) for y in reversed(ys) for x in xs)
    losses = objective.goals.sign * np.array(
        [_evaluate(scene, function, space.params(point)) for point in points]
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


def _inside(scene: Scene) -> list[int]:
    """The current epoch's trials that lie in the current space and have a finite value."""
    epoch, asked = scene.epochs[scene.epoch], scene.ledger.asked
    space = scene.ledger.space(epoch.objective)
    ids = epoch.results.ids[np.isfinite(epoch.values)].tolist()
    return [id for id in ids if space.holds(asked[id].point)]


def _line(scene: Scene, axis: Axis, through: Point, n: int) -> tuple[list[Any], list[Spec]]:
    """The places and parameters of up to `n` points along an axis."""
    space = scene.ledger.space(scene.epochs[scene.epoch].objective)
    coordinates = dict.fromkeys(map(axis.coordinate, axis.spread(n)))
    points = [space.params(space.nearest({**through, axis.name: x})) for x in coordinates]
    return list(map(axis.place, coordinates)), points


def _steps(scene: Scene, points: list[Spec], frames: int) -> list["Posterior"]:
    """The model before trials since the last change, and then as it stands."""
    from evolog import posterior as model

    since = max(event.seq if event else 0 for event in (scene.objective, scene.strategy))
    first, end = len(scene.at(since).trials), len(scene.trials)
    trials = range(first, end) if end - first < frames else _paced(first, end, frames)[:-1]
    return [*model.steps(scene, points, trials), model.posterior(scene, points)]


def _belief(
    axis: Axis,
    metric: str,
    band: list[Spec],
    seen: list[Spec],
    truth: list[Spec],
    promise: list[Spec],
    nexts: list[Spec],
    caption: Spec,
) -> Spec:
    """The model above its acquisition. Every frame has the same axes."""
    known = [row["y"] for row in (*seen, *truth, *band)]
    low, high = min(known), max(known)
    reach = (high - low) / 2 or abs(high) or 1  # an early band can be far wider than the data
    ends = np.array([row[end] for row in band for end in ("low", "high")])
    scores = Scores(metric, np.append(np.clip(ends, low - reach, high + reach), known), log=False)
    colours = {"mean": chart.BLUE, "95% band": chart.PALE_BLUE, "results": chart.INK}
    colours |= {"acquisition": chart.GREEN, "next point": chart.ORANGE}
    colours |= {"true function": chart.MUTED} if truth else {}
    x, y, colour = axis.channel("x"), scores.channel("y"), keyed(colours)

    def marks(name: str, mark: Spec, values: list[Spec], **encoding: Spec) -> Spec:
        keyed_values = [{**row, "key": list(colours).index(name)} for row in values]
        return layer({**mark, "clip": True}, keyed_values, color=colour, **encoding)

    bare = {**x, "title": None}
    area, rule = {"type": "area", "opacity": 0.6}, {"type": "rule", "strokeWidth": 2}
    upper = plot(
        by_frame(
            marks("95% band", area, band, x=bare, y=scores.channel("low"), y2={"field": "high"})
        ),
        marks("true function", {"type": "line", "strokeWidth": 1}, truth, x=bare, y=y),
        by_frame(marks("mean", {"type": "line"}, band, x=bare, y=y)),
        by_frame(marks("next point", rule, nexts, x=bare)),
        by_frame(marks("results", {"type": "circle", "size": 45, "opacity": 1}, seen, x=bare, y=y)),
        caption,
        height=250,
    )
    height = number("y", "acquisition", scale={"domain": [0, 1]}, axis={"values": []})
    lower = plot(
        by_frame(marks("acquisition", area, promise, x=x, y=height)),
        by_frame(marks("next point", rule, nexts, x=x)),
        height=70,
    )
    return {"concat": [upper, lower], "columns": 1, "spacing": 8}
