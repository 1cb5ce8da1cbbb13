"""How trials that stand apart are marked, in the same way in every chart."""

from collections.abc import Iterable

from evolog.plots import chart
from evolog.plots.axes import legend
from evolog.plots.chart import Spec, layer
from evolog.plots.scene import Scene, Standing

COLOURS: dict[str, str] = {
    Standing.old: chart.SAND,
    Standing.outside: chart.MUTED,
    Standing.infeasible: chart.PINK,
    Standing.front: chart.ORANGE,
}
"""In the order of drawing, so that what counts most lies on top."""
SALTIRE = "M-1,-.6L-.6,-1 0,-.4 .6,-1 1,-.6 .4,0 1,.6 .6,1 0,.4 -.6,1 -1,.6 -.4,0Z"
SHAPES: dict[str, str] = {
    Standing.old: "square",
    Standing.outside: "triangle-up",
    Standing.infeasible: SALTIRE,
    Standing.front: "diamond",
}
RING = {"type": "point", "size": 170, "strokeWidth": 2.5, "color": chart.ORANGE, "opacity": 1}
RUG = {"type": "point", "shape": "triangle-down", "filled": True, "size": 45, "y": -2}
"""For a failure, along the top."""

Series = dict[str, list[Spec]]


def label(scene: Scene, trial: int) -> str | None:
    """The legend's word for a trial, if it stands apart. With several goals the best does too."""
    standing: Standing = scene.standings[trial]
    if standing is Standing.best and len(scene.front):
        return Standing.front
    return standing if standing in COLOURS else None


def sort(scene: Scene, rows: Iterable[Spec]) -> tuple[list[Spec], Series]:
    """The rows of ordinary trials, and those of the others by label."""
    plain: list[Spec] = []
    apart: Series = {name: [] for name in COLOURS}
    for row in rows:
        (apart[name] if (name := label(scene, row["trial"])) else plain).append(row)
    return plain, apart


def joined(panels: Iterable[Series]) -> Series:
    """The series of several panels together, so that they can share a legend."""
    every: Series = {}
    for series in panels:
        for name, rows in series.items():
            every.setdefault(name, []).extend(rows)
    return every


def symbols(series: Series, colours: dict[str, str] | None = None) -> Spec:
    """The colour and the shape for the series that have rows, with one legend for both."""
    colour = legend(series, COLOURS | (colours or {}))
    shapes = [SHAPES.get(name, "circle") for name in series if series[name]]
    return {"color": colour, "shape": {**colour, "scale": {**colour["scale"], "range": shapes}}}


def around(ordinary: Spec, apart: Series, size: int, symbols: Spec) -> list[Spec]:
    """The layer of the ordinary dots, over those that can't be best and under the front."""
    mark = {"type": "point", "filled": True, "size": size, "opacity": 0.9}
    place = {channel: ordinary["encoding"][channel] for channel in "xy"}
    behind = [row for name in COLOURS if name != Standing.front for row in apart[name]]
    under, over = (
        [layer(mark, rows, **place, **symbols)] if rows else []
        for rows in (behind, apart[Standing.front])
    )
    return [*under, ordinary, *over]


def best(scene: Scene, rows: Iterable[Spec]) -> list[Spec]:
    """Those of the rows that are the best trial's."""
    return [row for row in rows if scene.standings[row["trial"]] == Standing.best]


def other_epochs(scene: Scene) -> str:
    """A sentence for a chart that shows only the current epoch, if there are others."""
    return f" Only epoch {scene.epoch} is shown." * (len(scene.epochs) > 1)
