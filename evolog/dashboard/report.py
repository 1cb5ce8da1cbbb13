"""The page as one file."""

import os
from collections.abc import Iterable

import numpy as np

from evolog import plots
from evolog.api.history import History
from evolog.dashboard import content
from evolog.engine.outcome import Status
from evolog.engine.strategy import Strategy
from evolog.plots.scene import Scene, thin
from evolog.tables import writing

MAX_ROWS = 2000
"""Beyond this the table is thinned, with this many kept of the done trials and of the others."""


def write(
    history: History,
    file: str | os.PathLike[str],
    name: str = "Report",
    strategies: Iterable[type[Strategy]] = (),
) -> None:
    """Write a run's charts and trials as an HTML file that needs no other file and no network."""
    with writing(file, [".html"]) as path:
        scene = Scene.of(history, strategies)
        overview, table, ids = content.overview(scene), content.Table(scene), _listed(scene)
        report = {
            "overview": overview,
            "charts": {name: plots.CHARTS[name](scene).to_dict() for name in overview["charts"]},
            "trials": len(scene.trials),
            "columns": table.columns,
            "orders": {column["key"]: table.order(column["key"], ids) for column in table.columns},
            "rows": {id: table.row(id) for id in ids},
        }
        path.write_bytes(content.page(name, {"report": report}).encode())


def _listed(scene: Scene) -> list[int]:
    improvements = [id for epoch in scene.epochs.values() for id in epoch.improvements.ids]
    is_done = np.array([status is Status.done for status in scene.statuses], bool)
    (done,), (others,) = np.nonzero(is_done), np.nonzero(~is_done)
    kept = done[thin(done, MAX_ROWS, improvements)], others[thin(np.arange(len(others)), MAX_ROWS)]
    return sorted(np.concatenate(kept).tolist())
