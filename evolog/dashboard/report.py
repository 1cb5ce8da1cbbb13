"""The page as one file, which holds what a server would answer at some moments of the run."""

import base64
import gzip
import os
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from evolog import plots
from evolog.api.history import History
from evolog.dashboard import pages
from evolog.dashboard.details import details
from evolog.dashboard.merit import Merit
from evolog.dashboard.overview import condition, overview
from evolog.dashboard.table import Table
from evolog.engine.outcome import Status
from evolog.engine.strategy import Strategy
from evolog.plots.scene import Digest, Scene, thin
from evolog.tables import writing

MOMENTS = 12
"""The slider's stops."""
MAX_ROWS = 2000
"""Beyond this the table is thinned, with this many kept of the done trials and of the others."""
TOP = 100
"""So many of the best at each moment are kept in any case."""
ANIMATIONS = ("population", "posterior")


def write(
    history: History,
    file: str | os.PathLike[str],
    name: str = "Report",
    strategies: Iterable[type[Strategy]] = (),
) -> None:
    """Write a run's charts and trials as an HTML file that needs no other file and no network."""
    with writing(file, [".html"]) as path:
        digest, last = Digest(history.run_state, strategies), history.seq
        stops = sorted({-(-last * n // MOMENTS) for n in range(1, MOMENTS + 1)})
        scenes = [Scene(digest, seq, seq == last, history.chosen_epoch) for seq in stops]
        digest.trace.finish(last)
        ids, merit = _listed(scenes), Merit(scenes[-1])
        report = {
            "condition": condition(history),
            "stops": stops,
            "moments": {
                scene.seq: _packed(_moment(scene, ids, scene.seq == last)) for scene in scenes
            },
            "details": _packed({id: details(scenes[-1], merit, id) for id in ids}),
        }
        path.write_bytes(pages.report(name, report).encode())


def _listed(scenes: Sequence[Scene]) -> list[int]:
    kept = [id for epoch in scenes[-1].epochs.values() for id in epoch.improvements.ids]
    kept += [*scenes[-1].front[thin(scenes[-1].front, MAX_ROWS)]]
    for ranks in (Merit(scene).ranks for scene in scenes):
        kept += [*np.flatnonzero((ranks > 0) & (ranks <= TOP))]
    is_done = np.array([status is Status.done for status in scenes[-1].statuses], bool)
    done, others = np.flatnonzero(is_done), np.flatnonzero(~is_done)
    spread = done[thin(done, MAX_ROWS)], others[thin(np.arange(len(others)), MAX_ROWS)]
    return sorted({*np.concatenate([np.array(kept, int), *spread]).tolist()})


def _moment(scene: Scene, listed: Sequence[int], is_last: bool) -> dict[str, Any]:
    """Before the last moment an animation is a still, as the slider moves it."""
    head, table = overview(scene), Table(scene)
    ids = [id for id in listed if id < len(scene.trials)]
    keys = [key for key, column in table.columns.items() if column.is_shown or "." not in key]
    options = {} if is_last else {name: {"frames": 1} for name in ANIMATIONS}
    return {
        "overview": head,
        "charts": {
            x: plots.CHARTS[x](scene, **options.get(x, {})).to_dict() for x in head["charts"]
        },
        "trials": len(scene.trials),
        "columns": table.described(keys),
        "rows": table.rows(keys, ids),
        "orders": {key: table.order(key, ids) for key in keys},
    }


def _packed(data: Any) -> str:
    """A fifth of the size, and a browser unpacks only the moments that are looked at."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), 6, mtime=0)).decode()
