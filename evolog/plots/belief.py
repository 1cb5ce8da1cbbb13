"""The chart of what Bayes believed, step by step."""

import math
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from evolog import checks
from evolog.api.history import History
from evolog.api.summary import brief
from evolog.plots import chart, marks
from evolog.plots.animation import FRAMES, Function, captions, evaluate, paced
from evolog.plots.axes import Axis, Scores, axes, axis_names, number
from evolog.plots.chart import Chart, Spec, by_frame, layer, note, plot, rows
from evolog.plots.marks import Series
from evolog.plots.scene import Epoch, Scene
from evolog.space import Point

if TYPE_CHECKING:
    from evolog.posterior import Posterior

CURVE_POINTS, TRUE_CURVE_POINTS = 200, 600

MEAN, BAND, RESULTS = "mean", "95% band", "results"
ACQUISITION, NEXT, TRUTH = "acquisition", "next point", "true function"
COLOURS = {
    MEAN: chart.BLUE,
    BAND: chart.PALE_BLUE,
    RESULTS: chart.INK,
    ACQUISITION: chart.GREEN,
    NEXT: chart.ORANGE,
    TRUTH: chart.MUTED,
}


def posterior(
    history: History,
    param: str | None = None,
    *,
    function: Function | None = None,
    frames: int = FRAMES,
) -> Chart:
    """Bayes's model step by step: its mean and 95% band, the acquisition and the next point.

    It runs along one parameter, with any others as in the best trial that has it. Given the
    objective as `function`, it draws the true curve too.
    """
    scene = Scene.of(history)
    epoch, space, frames = scene.current, scene.space, checks.whole("frames", frames, 1)
    if not (scene.strategy and scene.strategy.name == "bayes"):
        return note("Posterior", "Only the Bayes strategy has a posterior.", frames=1)
    if epoch is None or space is None or not (ids := _inside(scene)):
        return note("Posterior", "No trial of this epoch has a score yet.", frames=1)
    ranked = [*scene.leader.tolist() * bool(scene.best), *_best_first(epoch, ids)]
    varying = sorted(scene.point(ranked[0]), key=lambda name: -(space[name].size or math.inf))
    (axis,) = axes(scene, [param or varying[0]], 1)
    through = next((point for point in map(scene.point, ranked) if axis.owner in point), None)
    if through is None:
        return note("Posterior", f"No scored trial has {brief(axis.owner)}.", frames=1)
    places, points = _line(scene, axis, through, CURVE_POINTS)
    steps = _steps(scene, points, frames)
    series: Series = {name: [] for name in COLOURS}
    texts = []
    for frame, step in enumerate(steps):
        known = np.array([id for id in ids if scene.run_state.told(id, step.seq)], int)
        texts.append(f"after {len(known)} result{'s' * (len(known) != 1)}")
        offered = axis.of(space.point(step.next)) if step.next else None
        shares = step.acquisition / (step.acquisition.max() or 1)
        columns: dict[str, Spec] = {
            MEAN: {"x": places, "y": step.mean.tolist()},
            BAND: {"x": places, "y": step.low.tolist(), "high": step.high.tolist()},
            RESULTS: {"x": axis.places(scene, known), "y": scene.values[known].tolist()}
            | scene.about(known),
            ACQUISITION: {"x": places, "y": shares.round(4).tolist()},
            NEXT: {"x": [axis.place(offered)]},
        }
        for name, each in columns.items():
            series[name] += rows(**each, frame=repeat(frame))
    if function:
        places, points = _line(scene, axis, through, TRUE_CURVE_POINTS)
        values = [evaluate(scene, function, params) for params in points]
        series[TRUTH] = rows(x=places, y=[y if math.isfinite(y) else None for y in values])
    scores = _scale(epoch.objective.goals.first, series)
    series[RESULTS], apart = marks.sort(scene, series[RESULTS])
    series |= apart
    cut = " along one parameter, through the best trial" * (len(axis_names(space)) > 1)
    body = _layout(axis, scores, series, captions(texts))
    return Chart("Posterior", f"The Gaussian process{cut}.", body, len(steps))


def _inside(scene: Scene) -> list[int]:
    """The current epoch's trials that lie in the current space and have a finite value."""
    epoch = scene.epochs[scene.epoch]
    space = scene.run_state.space(epoch.objective)
    ids = epoch.results.ids[np.isfinite(epoch.values)].tolist()
    return [id for id in ids if space.holds(scene.point(id))]


def _best_first(epoch: Epoch, ids: list[int]) -> list[int]:
    results = epoch.results.take(np.isin(epoch.results.ids, ids))
    return list(results.ids[np.lexsort((results.losses[:, 0], ~results.counts))].tolist())


def _line(scene: Scene, axis: Axis, through: Point, n: int) -> tuple[list[Any], list[Spec]]:
    """The places and parameters of up to `n` points along an axis."""
    space = scene.run_state.space(scene.epochs[scene.epoch].objective)
    coordinates = dict.fromkeys(map(axis.coordinate, axis.spread(n)))
    points = [space.params(space.nearest(axis.moved(through, x))) for x in coordinates]
    return list(map(axis.place, coordinates)), points


def _steps(scene: Scene, points: list[Spec], frames: int) -> list["Posterior"]:
    """The model before trials since the last change, and then as it stands."""
    from evolog import posterior as model

    since = max(event.seq if event else 0 for event in (scene.objective, scene.strategy))
    first, end = len(scene.at(since).trials), len(scene.trials)
    trials = range(first, end) if end - first < frames else paced(first, end, frames)[:-1]
    return [*model.steps(scene, points, trials), model.posterior(scene, points)]


def _scale(metric: str, series: Series) -> Scores:
    """One scale for all frames. It may cut off an early band, which can dwarf the results."""
    known = [row["y"] for name in (RESULTS, TRUTH, MEAN) for row in series[name]]
    low, high = min(known), max(known)
    reach = (high - low) / 2 or abs(high) or 1
    ends = [row[end] for row in series[BAND] for end in ("y", "high")]
    return Scores(metric, np.append(np.clip(ends, low - reach, high + reach), known), log=False)


def _layout(axis: Axis, scores: Scores, series: Series, caption: Spec) -> Spec:
    """The model above its acquisition."""
    symbols = marks.symbols(series, COLOURS)
    colour = symbols["color"]

    def drawn(name: str, mark: Spec, **encoding: Spec) -> Spec:
        made = layer({**mark, "clip": True}, series[name], color=colour, **encoding)
        return made if name == TRUTH else by_frame(made)

    x, y = axis.channel("x"), scores.channel("y")
    bare = {**x, "title": None}
    area, rule = {"type": "area", "opacity": 0.6}, {"type": "rule", "strokeWidth": 2}
    dot = {"type": "circle", "size": 45, "opacity": 1}
    results = layer(dot, series[RESULTS], x=bare, y=y, color=colour)
    upper = plot(
        drawn(BAND, area, x=bare, y=y, y2={"field": "high"}),
        drawn(TRUTH, {"type": "line", "strokeWidth": 1}, x=bare, y=y),
        drawn(MEAN, {"type": "line"}, x=bare, y=y),
        drawn(NEXT, rule, x=bare),
        *map(by_frame, marks.around(results, series, 60, symbols)),
        caption,
        height=250,
    )
    share = number("y", ACQUISITION, scale={"domain": [0, 1]}, axis={"values": []})
    lower = plot(drawn(ACQUISITION, area, x=x, y=share), drawn(NEXT, rule, x=x), height=70)
    return {"concat": [upper, lower], "columns": 1, "spacing": 8}
