"""Charts of a run's course: progress, curves and schedules."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import cycle, repeat

import numpy as np

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.engine.outcome import FAILURES, Status, headline
from evolog.engine.state.events import StrategySet
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Strategy
from evolog.plots import chart, marks
from evolog.plots.axes import Scores, legend, whole
from evolog.plots.chart import BEST_LINE, STRETCH, Chart, Spec, layer, note, plot, rows
from evolog.plots.comparison import comparison
from evolog.plots.scene import Scene, Standing, goal_names, named, thin

MAX_DOTS = 1500
MAX_FAILURES = 200
MAX_SAMPLES = 400
MAX_EPOCH_LABELS = 8
MAX_CURVES = 120
MAX_STEPS = 100
STEADY = ("bayes", "ga", "grid", "random", "tracker")
"""The strategies that adapt no rate of their own accord."""

TRIAL, BEST, BAND = "trial", "best so far", "population"
FAILED = "failed or infinite"
COLOURS = {
    TRIAL: chart.BLUE,
    BEST: chart.ORANGE,
    BAND: chart.PALE_BLUE,
    FAILED: chart.RED,
}
CURVE_COLOURS = {
    "done": chart.BLUE,
    "pruned": chart.FAINT,
    "paused": chart.TEAL,
    "running": chart.GREEN,
    "interrupted": chart.PURPLE,
    "other": chart.RED,
    **marks.COLOURS,
    Standing.front: chart.YELLOW,
    "best": chart.ORANGE,
}


def progress(
    history: History | Mapping[str, History | Iterable[History]],
    *,
    log: bool | None = None,
    strategies: Iterable[type[Strategy]] = (),
) -> Chart:
    """Each trial's score, the best so far, and the population from its best to its worst.

    Given a dict of histories by name, it compares their bests. Where a name has several, such as
    one for each seed, it draws their median and quartiles. `log` forces the kind of axis. Name in
    `strategies` any classes of your own that the run used.
    """
    if isinstance(history, Mapping):
        return comparison(history, log)
    scene = Scene.of(history, strategies)
    if not scene.trials:
        return note("Progress", "There are no trials yet.")
    scores = Scores(goal_names([scene]), scene.values, log)
    dots = _dots(scene, scores)
    plain, apart = marks.sort(scene, dots)
    line, band, failures = _best_line(scene, scores), _band(scene, scores), _failures(scene)
    series = {TRIAL: plain, BEST: line, BAND: band, **apart, FAILED: failures}
    symbols = marks.symbols(series, COLOURS)
    colour, size = symbols["color"], 34 if len(dots) < 300 else 14
    x, y = whole("x", "trial", 0, len(scene.trials) - 1), scores.channel("y")
    area = {"type": "area", "opacity": 0.6, "interpolate": "step-after"}
    above = [layer(marks.RUG, failures, x=x, color=colour), *_epoch_marks(scene, x)]
    if not dots:
        return Chart("Progress", "No trial has a score yet.", plot(*above, height=30))
    ordinary = layer(
        {"type": "circle", "size": size, "opacity": 0.6}, plain, x=x, y=y, color=colour
    )
    body = plot(
        layer(area, band, x=x, y=y, y2={"field": "worst"}, color=colour, detail=STRETCH),
        layer(BEST_LINE, line, x=x, y=y, color=colour, detail=STRETCH),
        *marks.around(ordinary, apart, size + 12, symbols),
        layer(marks.RING, marks.best(scene, dots), x=x, y=y),
        *above,
    )
    subtitle = _headline(scene)
    if len(dots) < (scored := np.isfinite(scene.values).sum()):
        subtitle += f" Showing {len(dots):,} of {scored:,} results, with every improvement."
    return Chart("Progress", subtitle, body)


def curves(history: History, *, log: bool | None = None) -> Chart:
    """What each trial of the current epoch reported at each step, and where it was pruned."""
    scene = Scene.of(history)
    state, epoch = scene.run_state, scene.epochs.get(scene.epoch)
    ids = np.array([*filter(state.curve, state.ids(scene.epoch, scene.seq) if epoch else ())], int)
    ids = ids[thin(ids, MAX_CURVES, keep=epoch.improvements.ids if epoch else ())]
    reports = {id: curve for id in ids.tolist() if (curve := state.curve(id, scene.seq))}
    if epoch is None or not reports:
        return note("Curves", "No trial has called trial.report(step, value).")
    values = np.array([report.value for curve in reports.values() for report in curve])
    scores = Scores(f"reported {epoch.objective.goals.first}", values, log)
    series: dict[str, list[Spec]] = {name: [] for name in CURVE_COLOURS}
    ends = []
    for trial in rows(**scene.about(np.array([*reports]))):
        curve = reports[trial["trial"]]
        kept = curve[:: -math.ceil(len(curve) / MAX_STEPS)][::-1]
        heights = scores.places([report.value for report in kept])
        line = [row | trial for row in rows(x=[report.step for report in kept], y=heights)]
        series[_kind_of_curve(scene, trial["trial"])] += line
        ends += line[-1:]
    colour = legend(series, CURVE_COLOURS)
    steps = [report.step for curve in reports.values() for report in curve]
    x, y = whole("x", "step", min(steps), max(steps)), scores.channel("y")
    others = [row for name, part in series.items() if name != "best" for row in part]
    thin_line = {"type": "line", "strokeWidth": 1, "opacity": 0.7}
    body = plot(
        layer(thin_line, others, x=x, y=y, color=colour, detail={**STRETCH, "field": "trial"}),
        layer({"type": "circle", "size": 28, "opacity": 1}, ends, x=x, y=y, color=colour),
        layer({"type": "line", "strokeWidth": 2.5}, series["best"], x=x, y=y, color=colour),
    )
    counts = Counter(scene.statuses[id] for id in reports)
    cut = (f", {counts[x]:,} of them {x}" for x in (Status.pruned, Status.paused) if counts[x])
    subtitle = f"Reports of {len(reports):,} trials{''.join(cut)}."
    return Chart("Curves", subtitle + marks.other_epochs(scene), body)


def schedules(history: History, *, strategies: Iterable[type[Strategy]] = ()) -> Chart:
    """The strategy's scheduled or adapted rates, as they stood at each trial."""
    scene = Scene.of(history, strategies)
    samples = [sample for sample in scene.samples if sample.rates and sample.trials]
    series: dict[str, list[Spec]] = {}
    for sample in samples[:: -math.ceil(len(samples) / MAX_SAMPLES) or 1][::-1]:
        for name, rate in sample.rates.items():
            if math.isfinite(rate):
                row = {"x": sample.trials - 1, "y": float(rate)}
                series.setdefault(name, []).append(row | {"tip": f"{brief(name)} {brief(rate)}"})
    if not series:
        return note("Schedules", "There are no rates to show.")
    if all(len({row["y"] for row in line}) == 1 for line in series.values()):
        rates = ", ".join(line[0]["tip"] for line in series.values())
        return note("Schedules", f"No rate has changed: {rates}.")
    colour = legend(series, dict(zip(series, cycle(chart.PALETTE))))
    x = whole("x", "trial", 0, len(scene.trials) - 1)
    every = [row for line in series.values() for row in line]
    lines = layer(
        "line",
        every,
        x=x,
        y=Scores("rate", np.array([0, *(row["y"] for row in every)]), log=False).channel("y"),
        color=colour,
    )
    body = plot(lines, *_epoch_marks(scene, x))
    return Chart("Schedules", "The strategy's rates in force.", body)


def has_schedules(state: RunState) -> bool:
    """Whether a strategy of the run may have rates that change."""
    return any(
        event.name not in STEADY
        or any(isinstance(x, dict) and "schedule" in x for x in event.settings.values())
        for event in state.every(StrategySet)
    )


def _headline(scene: Scene) -> str:
    if not (scene.best and scene.objective and scene.best.value is not None):
        return "No trial is eligible as best."
    return f"Best: {named(scene.objective.goals.first, scene.best.value)}."


def _dots(scene: Scene, scores: Scores) -> list[Spec]:
    total = sum(len(epoch.values) for epoch in scene.epochs.values()) or 1
    shown = [
        epoch.results.ids[epoch.shown(math.ceil(MAX_DOTS * len(epoch.values) / total))]
        for epoch in scene.epochs.values()
    ]
    ids = np.concatenate(shown)
    return rows(x=ids.tolist(), y=scores.places(scene.values[ids]), **scene.about(ids))


def _kind_of_curve(scene: Scene, trial: int) -> str:
    if scene.standings[trial] is Standing.best:
        return "best"
    status = scene.conditions[trial]
    return marks.label(scene, trial) or (status if status in CURVE_COLOURS else "other")


def _best_line(scene: Scene, scores: Scores) -> list[Spec]:
    return [
        row
        for stretch, (trials, values) in enumerate(scene.records)
        for row in rows(x=trials.tolist(), y=scores.places(values), stretch=repeat(stretch))
    ]


def _band(scene: Scene, scores: Scores) -> list[Spec]:
    samples = [sample for sample in scene.samples if len(sample.members) > 1]
    step = len(scene.trials) // MAX_SAMPLES + 1
    firsts, band = [first for _, first, _ in scene.stretches], []
    for sample in {sample.trials // step: sample for sample in samples}.values():
        values = scene.values[sample.members]
        if len(values := values[np.isfinite(values)]):
            low, high = scores.places([values.min(), values.max()])
            stretch = int(np.searchsorted(firsts, sample.trials))
            band.append({"x": sample.trials - 1, "y": low, "worst": high, "stretch": stretch})
    return band


def _failures(scene: Scene) -> list[Spec]:
    failed = [id for id, status in enumerate(scene.statuses) if status in FAILURES]
    ids = np.union1d(np.array(failed, int), np.nonzero(np.isinf(scene.values))[0])
    trials = [scene.trials[id] for id in ids[thin(ids, MAX_FAILURES)].tolist()]
    return [
        {"x": t.id, "trial": t.id, "tip": f"trial {t.id}: {brief(headline(t.error) or t.value)}"}
        for t in trials
    ]


def _epoch_marks(scene: Scene, x: Spec) -> list[Spec]:
    starts = [
        {"x": first - 0.5, "tip": f"epoch {epoch}"} for epoch, first, _ in scene.stretches[1:]
    ]
    labels, colour = (starts, chart.MUTED) if len(starts) <= MAX_EPOCH_LABELS else ([], chart.FAINT)
    text = {"type": "text", "y": -12, "color": chart.MUTED}
    return [
        layer({"type": "rule", "color": colour, "strokeDash": [4, 3]}, starts, x=x),
        layer(text, labels, x=x, text={"field": "tip"}),
    ]
