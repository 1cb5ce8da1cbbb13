"""The chart of what was in flight when."""

import heapq
from bisect import bisect_left
from functools import partial
from itertools import pairwise

import numpy as np

from evolog.api.history import History
from evolog.engine.outcome import FAILURES
from evolog.engine.state.condition import last_held
from evolog.engine.state.events import Asked, Event, Opened, Stopped
from evolog.plots import chart, marks
from evolog.plots.axes import keyed, number
from evolog.plots.chart import Chart, Spec, layer, note, plot, rows
from evolog.plots.scene import Array, Scene, thin

MAX_BARS = 1500
"""With more attempts than this, the chart shows how many were in flight instead of each."""
BINS = 300
MAX_FAILURES = 200
MAX_RESTART_LABELS = 8
UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 0.001}
COLOURS = {
    "done": chart.BLUE,
    **marks.COLOURS,
    "running": chart.GREEN,
    "paused": chart.TEAL,
    "pruned": chart.FAINT,
    "failed": chart.RED,
    "timed_out": chart.PURPLE,
    "interrupted": chart.YELLOW,
    "abandoned": chart.BROWN,
    "retracted": chart.INK,
}

Attempt = tuple[int, Event, Event, str]
"""A trial, the events that began and ended one go at it, and how it ended."""


def timeline(history: History) -> Chart:
    """A bar for each attempt at a trial, in a lane for each slot, with failures and restarts."""
    scene = Scene.of(history)
    attempts = _attempts(scene)
    if not attempts:
        return note("Timeline", "There are no trials yet.")
    clock = _Clock(scene)
    starts, ends = clock.read([a[1] for a in attempts]), clock.read([a[2] for a in attempts])
    x = number("x", clock.unit, scale={"domain": [0, clock.end], "nice": False})
    x["axis"] = {"grid": False, "tickCount": 6}
    draw = partial(_bars, scene) if len(attempts) <= MAX_BARS else _load
    layers, height = draw(attempts, starts, np.maximum(starts, ends), x)
    restarts = [{"x": time, "tip": "restart"} for time in clock.read(clock.restarts).tolist()]
    labels = restarts if len(restarts) <= MAX_RESTART_LABELS else []
    text = {"type": "text", "y": -8, "color": chart.MUTED}
    body = plot(
        *layers,
        layer({"type": "rule", "color": chart.INK, "strokeDash": [4, 3]}, restarts, x=x),
        layer(text, labels, x=x, text={"field": "tip"}),
        height=height,
    )
    subtitle = "Trials in flight." + " Time between restarts is left out." * clock.skips
    return Chart("Timeline", subtitle, body)


class _Clock:
    """Time since the run began. It stands still between writers, unless trials go on outside."""

    def __init__(self, scene: Scene) -> None:
        state = scene.run_state
        self.restarts: list[Event] = [*state.every(Opened, scene.seq)[1:]]
        has_outside = any(asked.outside for asked in state.every(Asked, scene.seq))
        self.skips = bool(self.restarts) and not has_outside
        pauses = [self.skips * (e.time - last_held(state, e.seq - 1).time) for e in self.restarts]
        self._offsets, self._length = np.cumsum([state.event(1).time, *pauses]), 1.0
        last = state.event(scene.seq) if has_outside else last_held(state, scene.seq)
        (seconds,) = self.read([last])
        self.unit = next(
            (u for u, length in UNITS.items() if seconds >= 3 * length), "milliseconds"
        )
        self._length = UNITS[self.unit]
        self.end = max(float(seconds), 1e-6) / self._length

    def read(self, events: list[Event]) -> Array:
        """The time of each event, in `unit`."""
        spells = np.searchsorted([e.seq for e in self.restarts], [e.seq for e in events], "right")
        times: Array = (np.array([e.time for e in events]) - self._offsets[spells]) / self._length
        return times


def _attempts(scene: Scene) -> list[Attempt]:
    state, seq = scene.run_state, scene.seq
    # An evaluator's attempt can't outlast its search's stop, or the last event before a restart.
    cuts = sorted({e.seq - 1 for e in state.every(Opened)} | {e.seq for e in state.every(Stopped)})
    cuts = [*(cut for cut in cuts if cut <= seq), seq + 1]
    attempts: list[Attempt] = []
    for asked, status in zip(state.every(Asked, seq), scene.conditions, strict=True):
        told = state.told(asked.trial, seq)
        end = told or state.event(seq)
        freezes = state.freezes(asked.trial, seq)
        if asked.outside or (end.seq < cuts[bisect_left(cuts, asked.seq)] and not freezes):
            attempts.append((asked.trial, asked, end, status))
            continue
        retries = state.retries(asked.trial, seq)
        for start, until in pairwise([asked, *retries, end]):
            cut = cuts[bisect_left(cuts, start.seq)]
            if frozen := next((x for x in freezes if start.seq < x.seq <= until.seq), None):
                attempts.append((asked.trial, start, frozen, "paused"))
            elif cut < until.seq or (cut == until.seq and until is not told):
                attempts.append((asked.trial, start, state.event(cut), "interrupted"))
            else:
                attempts.append((asked.trial, start, until, status))
    return attempts


def _bars(
    scene: Scene, attempts: list[Attempt], starts: Array, ends: Array, x: Spec
) -> tuple[list[Spec], int]:
    """Each attempt takes the lowest lane that is free when it begins."""
    kinds = [(state == "done" and marks.label(scene, id)) or state for id, _, _, state in attempts]
    present = [kind for kind in COLOURS if kind in kinds]
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    bars: list[Spec] = []
    for row in sorted(range(len(attempts)), key=lambda row: attempts[row][1].seq):
        (trial, start, end, _), kind = attempts[row], kinds[row]
        while busy and busy[0][0] < start.seq:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(busy) + 1
        heapq.heappush(busy, (end.seq, lane))
        span = {"x": float(starts[row]), "x2": float(ends[row]), "y": lane}
        bars.append(span | {"key": present.index(kind), **_about(trial, kind)})
    colour = keyed({state: COLOURS[state] for state in present})
    y = {"field": "y", "type": "ordinal", "title": "slot"}
    bar = {"type": "bar", "stroke": "white", "strokeWidth": 0.5 if len(bars) < 400 else 0}
    cross = {"type": "point", "shape": "diamond", "filled": True, "size": 45, "opacity": 1}
    failed = [{**b, "x": b["x2"]} for b in bars if present[b["key"]] in FAILURES]
    layers = [
        layer(bar, bars, x=x, x2={"field": "x2"}, y=y, color=colour),
        layer(cross, failed, x=x, y=y, color=colour),  # a failure can be too quick for a bar
    ]
    return layers, min(30 * (len(busy) + len(free)), chart.HEIGHT)


def _load(attempts: list[Attempt], starts: Array, ends: Array, x: Spec) -> tuple[list[Spec], int]:
    """The mean number in flight in each stretch of time."""
    edges = np.linspace(0, x["scale"]["domain"][1], BINS + 1)

    def time_since(moments: Array) -> Array:
        moments = np.sort(moments)
        before = np.searchsorted(moments, edges)
        total: Array = before * edges - np.append(0, np.cumsum(moments))[before]
        return total

    means = np.diff(time_since(starts) - time_since(ends)) / np.diff(edges)
    load = rows(
        x=edges.tolist(), y=[*means.round(3).tolist(), float(means[-1])], key=[0] * len(edges)
    )
    failed = np.array([row for row, a in enumerate(attempts) if a[3] in FAILURES], int)
    rug = [
        {"x": float(ends[row]), "key": 1, **_about(attempts[row][0], attempts[row][3])}
        for row in failed[thin(failed, MAX_FAILURES)]
    ]
    colour = keyed({"in flight": chart.BLUE} | ({"failed": chart.RED} if rug else {}))
    area = {"type": "area", "interpolate": "step-after", "opacity": 0.7}
    y = number("y", "trials in flight", axis={"tickCount": 5})
    return [
        layer(area, load, x=x, y=y, color=colour),
        layer(marks.RUG, rug, x=x, color=colour),
    ], 200


def _about(trial: int, kind: str) -> Spec:
    return {"trial": trial, "tip": f"trial {trial}: {kind}"}
