"""What the page shows of a scene, as data for its script."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from evolog import plots
from evolog.api import summary
from evolog.api.summary import brief, printable
from evolog.engine.outcome import headline
from evolog.engine.state.events import ObjectiveSet, Reported, StrategySet
from evolog.engine.state.run import RunState
from evolog.plots import document
from evolog.plots.axes import axis_names
from evolog.plots.scene import Scene

MAX_PARAMETER_COLUMNS = 30
MAX_METRIC_COLUMNS = 12
MAX_DETAILS = 100
MAX_PICKS = 1000
MAX_ELEMENTS = 200
METRICS_FROM = 200
"""The table's metrics are those of this many first and last trials."""


def page(name: str, data: dict[str, Any]) -> str:
    """The whole page. Without a report's `data`, its script asks the server."""
    body, style = (document.asset("dashboard", f"page.{kind}") for kind in ("html", "css"))
    script = "".join(document.asset("dashboard", f"{part}.js") for part in ("table", "page"))
    name = printable(name)
    return document.page(f"{name} - evolog", body, script, {"name": name, **data}, style)


def overview(scene: Scene) -> dict[str, Any]:
    """The head of the page, and which charts follow it."""
    event = scene.run_state.event(scene.seq)
    return {
        "seq": scene.seq,
        "moment": f"{event.kind}, {datetime.fromtimestamp(event.time):%Y-%m-%d %H:%M:%S}",
        "facts": summary.facts(scene),
        "charts": _charts(scene.run_state),
        "parameters": list(islice(axis_names(scene.space), MAX_PICKS)),
    }


class Table:
    """A scene's trials, as rows of text in any order."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        state, seq, n = scene.run_state, scene.seq, len(scene.trials)
        ends = [*range(n)[:METRICS_FROM], *range(n)[METRICS_FROM:][-METRICS_FROM:]]
        results = filter(None, (state.told(id, seq) for id in ends))
        metrics = dict.fromkeys(name for told in results for name in told.metrics)
        metrics.pop(scene.objective.goals.first if scene.objective else "", None)
        self._parameters = list(islice(scene.space or (), MAX_PARAMETER_COLUMNS))
        values = scene.values.tolist()

        def told(read: Callable[[Any], Any]) -> Callable[[int], Any]:
            return lambda id: (result := state.told(id, seq)) and read(result)

        def metric(name: str) -> Callable[[int], Any]:
            return told(lambda result: result.metrics.get(name))

        def parameter(name: str) -> Callable[[int], Any]:
            return lambda id: scene.point(id).get(name)

        self._columns: dict[str, Callable[[int], Any]] = {
            "trial": int,
            "status": scene.statuses.__getitem__,
            "value": lambda id: None if values[id] != values[id] else values[id],
            **{f"metrics.{name}": metric(name) for name in islice(metrics, MAX_METRIC_COLUMNS)},
            **{f"params.{name}": parameter(name) for name in self._parameters},
            "epoch": lambda id: state.asked(id).epoch,
            "seconds": told(lambda result: result.duration),
            "error": told(lambda result: headline(result.error) or None),
        }

    @property
    def columns(self) -> list[dict[str, str]]:
        """Each column's key for `order`, and its heading."""
        return [{"key": key, "title": brief(key.partition(".")[2] or key)} for key in self._columns]

    def order(self, column: str, ids: Sequence[int]) -> tuple[list[int], list[int]]:
        """Those of the trials that have a value in this column, ascending, and then the rest."""
        cells = dict(zip(ids, map(self._columns.get(column, int), ids), strict=True))
        read = cells.__getitem__
        texts = [id for id, cell in cells.items() if isinstance(cell, str)]
        numbers = [id for id, x in cells.items() if isinstance(x, int | float) and x == x]
        arrays = [id for id, cell in cells.items() if isinstance(cell, tuple)]
        arrays.sort(key=lambda id: [(isinstance(x, str), x) for x in cells[id]])
        blank = [id for id, cell in cells.items() if cell is None or cell != cell]
        return [*sorted(numbers, key=read), *sorted(texts, key=read), *arrays], blank

    def row(self, id: int) -> dict[str, Any]:
        """A trial's cells, and all about it in full, traceback included."""
        trial, captions = self._scene.trials[id], summary.captions(self._scene, id)
        cells = {key: read(id) for key, read in self._columns.items()}
        cells |= {f"params.{name}": captions.get(name) for name in self._parameters}
        cells |= {"value": trial.value, "error": headline(trial.error)}
        cells["seconds"] = trial.duration and float(f"{trial.duration:.3g}")
        point = self._scene.point(id)
        pairs = [*islice(point.items(), MAX_DETAILS), *islice(trial.metrics.items(), MAX_DETAILS)]
        lines = [f"{name} = {_in_full(x)}" for name, x in pairs]
        lines += ["", f"Folder: {trial.folder}"] if trial.folder else []
        return {
            "id": id,
            "status": trial.status,
            "cells": ["" if cell is None else brief(cell) for cell in cells.values()],
            "details": printable("\n".join([trial.error or "", "", *lines]).strip(), keep="\n"),
        }


def _in_full(value: Any) -> str:
    if isinstance(value, tuple) and len(value) <= MAX_ELEMENTS:
        return f"[{', '.join(map(str, value))}]"
    return str(value) if isinstance(value, float) else brief(value)


def _charts(state: RunState) -> list[str]:
    """Judged by the whole run, so that the page keeps its shape while the slider moves."""
    strategies = {event.name for event in state.every(StrategySet)}
    spaces = [*map(state.space, state.every(ObjectiveSet))]
    applies = {
        "posterior": "bayes" in strategies,
        "pareto": any(len(event.goals.directions) > 1 for event in state.every(ObjectiveSet)),
        "curves": bool(state.count(Reported)),
        "landscape": any(len(x) > 1 or x.dimensions > 1 for x in spaces),
        "importance": any(len(space) > 1 for space in spaces),
        "schedules": not strategies <= {"random", "grid", "tracker"},
    }
    return [name for name in plots.CHARTS if applies.get(name, True)]
