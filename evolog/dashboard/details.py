"""All about one trial, for the panel that a click opens."""

import math
from itertools import islice
from typing import Any

from evolog.api.summary import brief, captions, printable
from evolog.dashboard.merit import Merit
from evolog.dashboard.overview import clock
from evolog.engine.outcome import headline
from evolog.plots.scene import Scene

MAX_ENTRIES = 200
MAX_ELEMENTS = 200
MAX_STEPS = 200
MAX_CHARACTERS = 2000


def details(scene: Scene, merit: Merit, id: int) -> dict[str, Any] | None:
    """With exact values, and the whole traceback. None before the trial was asked."""
    if not 0 <= id < len(scene.trials):
        return None
    trial, shown = scene.trials[id], captions(scene, id)
    point = {name: shown[name] if isinstance(x, str) else x for name, x in scene.point(id).items()}
    curve = [(step, x) for step, x in trial.reports.items() if math.isfinite(x)]
    mean = merit.means.get(id)
    about = {
        "Rank": merit.ranks[id] and f"{merit.ranks[id]:,}",
        "Mean": mean and f"{brief(_first_goal(scene, mean.score.losses))}, of {mean.samples:,}",
        "Epoch": str(trial.epoch),
        "Origin": trial.origin,
        "Asked": clock(scene.run_state.asked(id).time),
        "Took": trial.duration is not None and f"{trial.duration:.3g} s",
    }
    return {
        "status": scene.conditions[id],
        "marks": merit.marks(id),
        "about": [(name, text) for name, text in about.items() if text],
        "params": _pairs(point),
        "metrics": _pairs(trial.metrics),
        "headline": printable(headline(trial.error)),
        "error": printable(trial.error or "", keep="\n\t"),
        "curve": curve[:: -math.ceil(len(curve) / MAX_STEPS) or 1][::-1],
        "folder": printable(str(trial.folder or "")),
    }


def _first_goal(scene: Scene, losses: tuple[float, ...]) -> float:
    return losses[0] * (scene.objective.goals.sign if scene.objective else 1)


def _pairs(values: dict[str, Any]) -> list[tuple[str, str]]:
    """Not a dict, since JavaScript would move names such as "1" to the front."""
    return [(printable(name), _in_full(x)) for name, x in islice(values.items(), MAX_ENTRIES)]


def _in_full(value: Any) -> str:
    if isinstance(value, tuple):
        is_short = len(value) <= MAX_ELEMENTS
        return printable(f"[{', '.join(map(str, value))}]") if is_short else brief(value)
    text = str(value)
    return printable(text[:MAX_CHARACTERS], keep="\n") + "..." * (len(text) > MAX_CHARACTERS)
