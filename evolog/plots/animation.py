"""What the charts that move have in common."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from evolog.api.summary import brief
from evolog.engine.outcome import as_number
from evolog.engine.state.goals import VALUE
from evolog.errors import UsageError
from evolog.plots import chart
from evolog.plots.chart import Spec, by_frame, layer
from evolog.plots.scene import Scene

Function = Callable[[dict[str, Any]], Any]

FRAMES = 40
CAPTION = {"type": "text", "align": "left", "x": 0, "y": -10, "fontSize": 12, "color": chart.INK}


def paced(first: int, last: int, frames: int) -> list[int]:
    """Up to `frames` counts that end at `last`, closer together early, when most is moving."""
    shares = np.linspace(1, 0, frames) ** 2
    return sorted({round(first + share * (last - first)) for share in shares.tolist()})


def captions(texts: Iterable[str]) -> Spec:
    """A line of text above each frame."""
    marks = [{"frame": frame, "text": text} for frame, text in enumerate(texts)]
    return by_frame(layer(CAPTION, marks, text={"field": "text"}))


def evaluate(scene: Scene, function: Function, params: dict[str, Any]) -> float:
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
