"""Charts of a run. Each takes a History, so it works on a live run and at any past moment.

    plots.progress(evolog.replay("run.db")).save("progress.png")

A chart with nothing to show says so, and is never an error. docs/charts.md is the manual.
"""

import os
from collections.abc import Callable

from evolog.errors import UsageError
from evolog.plots.belief import posterior
from evolog.plots.chart import Chart
from evolog.plots.effects import importance
from evolog.plots.front import pareto
from evolog.plots.over_space import landscape, parallel, slices
from evolog.plots.over_time import curves, progress, schedules
from evolog.plots.slots import timeline
from evolog.plots.swarm import population

__all__ = [
    "Chart",
    "curves",
    "importance",
    "landscape",
    "parallel",
    "pareto",
    "population",
    "posterior",
    "progress",
    "save",
    "schedules",
    "slices",
    "timeline",
]

CHARTS: dict[str, Callable[..., Chart]] = {
    function.__name__: function
    for function in (
        *(progress, posterior, pareto, curves, population, landscape),
        *(importance, slices, parallel, schedules, timeline),
    )
}
"""Every chart by name, in the order of the dashboard."""


def named(name: str) -> Callable[..., Chart]:
    """The function that draws the chart of this name."""
    if name not in CHARTS:
        raise UsageError(f"There is no chart {name!r}. Choose from {', '.join(CHARTS)}.")
    return CHARTS[name]


def save(chart: Chart, file: str | os.PathLike[str]) -> None:
    """Write a chart as .png, .svg, .pdf, .html or, for an animation, .gif."""
    chart.save(file)
