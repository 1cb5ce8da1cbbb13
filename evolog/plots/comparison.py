"""The chart of several runs' bests side by side, such as of two strategies over some seeds."""

from collections.abc import Iterable, Mapping
from itertools import cycle, repeat
from typing import cast

import numpy as np

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.errors import UsageError
from evolog.plots import chart
from evolog.plots.axes import Scores, legend, whole
from evolog.plots.chart import BEST_LINE, STRETCH, Chart, Spec, layer, note, plot, rows
from evolog.plots.scene import Array, Scene, goal_names

MAX_CORNERS = 600


class Group:
    """The best so far among the runs with one name, at each trial where that changes.

    A run with no feasible result yet counts as the worst, since leaving it out would flatter the
    others. One that has ended keeps its best, or the median would jump when it dropped out.
    """

    def __init__(self, name: str, given: History | Iterable[History]) -> None:
        is_one = isinstance(given, History | str) or not isinstance(given, Iterable)
        self.runs = [*map(Scene.of, cast(Iterable[History], [given] if is_one else given))]
        signs = {run.objective.goals.sign for run in self.runs if run.objective}
        if len(signs) > 1:
            raise UsageError(
                f"Some runs of {brief(name)!r} minimize and some maximize, so they have no median. "
                "Give them different names."
            )
        self.sign, lengths = min(signs, default=1.0), [len(run.trials) for run in self.runs]
        self.shortest, self.longest = min(lengths, default=0), max(lengths, default=0)
        self.starts = np.unique([first for run in self.runs for _, first, _ in run.stretches])
        self.trials = self._corners()
        losses = np.sort([self._losses(run) for run in self.runs], axis=0)
        self.best = self.median = self.worst = np.empty(0)
        if count := len(self.runs):
            quarter, half = (count - 1) // 4, (count - 1) // 2
            self.best, self.worst = self.sign * losses[[quarter, -1 - quarter]]
            self.median = self.sign * (losses[half] / 2 + losses[-1 - half] / 2)

    def band(self, scores: Scores) -> list[Spec]:
        """A row for each corner. Where the worse quartile has no result, it goes to the edge."""
        return rows(
            x=self.trials.tolist(),
            y=scores.places(self.best),
            worst=np.clip(self.worst, scores.low, scores.high).tolist(),
            stretch=self.stretches(),
        )

    def stretches(self) -> list[int]:
        """A number for each corner, which changes where a run's epoch does."""
        return list(np.searchsorted(self.starts, self.trials, "right").tolist())

    def _corners(self) -> Array:
        changes = [trials for run in self.runs for trials, _ in run.records]
        trials = np.unique(np.concatenate([np.arange(0), *changes]))
        picked = trials[:: len(trials) // MAX_CORNERS + 1]
        ends = [*self.starts - 1, *self.starts, self.shortest - 1, self.longest - 1]
        corners = np.union1d(picked, ends).astype(int)
        return corners[(corners >= 0) & (corners < self.longest)]

    def _losses(self, run: Scene) -> Array:
        losses = np.full(len(self.trials), np.inf)
        for (_, first, end), (trials, values) in zip(run.stretches, run.records, strict=True):
            (later,) = np.nonzero((self.trials >= first) & (first < end))
            known = np.append(np.inf, self.sign * values)
            losses[later] = known[np.searchsorted(trials, self.trials[later], "right")]
        return losses


def comparison(runs: Mapping[str, History | Iterable[History]], log: bool | None) -> Chart:
    """For each name, the best so far: of its one run, or the median and quartiles of several."""
    groups = {str(name): Group(str(name), given) for name, given in runs.items()}
    values = [x for group in groups.values() for x in (group.best, group.median, group.worst)]
    title = goal_names(run for group in groups.values() for run in group.runs)
    scores = Scores(title, np.concatenate([[], *values]), log)
    lines = {name: _line(name, group, scores) for name, group in groups.items()}
    bands = {name: g.band(scores) if len(g.runs) > 1 else [] for name, g in groups.items()}
    if not any([*lines.values(), *bands.values()]):
        return note("Progress", "No trial has a score yet.")
    series = {name: lines[name] + bands[name] for name in groups}
    last = max(group.longest for group in groups.values()) - 1
    common = {"x": whole("x", "trial", 0, last), "y": scores.channel("y"), "detail": STRETCH}
    common["color"] = legend(series, dict(zip(series, cycle(chart.PALETTE))))
    area = {"type": "area", "opacity": 0.18, "interpolate": "step-after"}
    solid = [row for name, g in groups.items() for row in lines[name] if row["x"] < g.shortest]
    dashed = [row for name, g in groups.items() if g.shortest < g.longest for row in lines[name]]
    edges = [row for band in bands.values() for row in band]
    body = plot(
        layer(area, edges, y2={"field": "worst"}, **common),
        layer({**BEST_LINE, "strokeDash": [5, 4], "strokeWidth": 1.5}, dashed, **common),
        layer(BEST_LINE, solid, **common),
    )
    return Chart("Progress", _subtitle(groups, lines), body)


def _line(name: str, group: Group, scores: Scores) -> list[Spec]:
    count = len(group.runs)
    return rows(
        x=group.trials.tolist(),
        y=scores.places(group.median),
        stretch=group.stretches(),
        tip=repeat(brief(name) + f": the median of {count} runs" * (count > 1)),
    )


def _subtitle(groups: dict[str, Group], lines: dict[str, list[Spec]]) -> str:
    counts = sorted({len(group.runs) for group in groups.values() if group.runs})
    if counts == [1]:
        text = "The best so far in each run."
    else:
        span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        text = f"The best so far: the median and quartiles of {span} runs."
    if any(group.shortest < group.longest for group in groups.values()):
        text += " Dashed where some have ended."
    if lacking := [brief(name) for name, line in lines.items() if not line]:
        text += f" Too few results for a line: {', '.join(lacking)}."
    return text
