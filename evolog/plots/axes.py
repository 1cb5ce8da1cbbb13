"""Where values go on a chart, and how its axes say so.

Users' names never become field names, which Vega-Lite would parse. They appear as titles, as data,
or as JSON inside `labelled`.
"""

import json
import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.errors import UsageError
from evolog.plots.chart import Spec
from evolog.plots.scene import GOLDEN, Array
from evolog.space import Choice, Coordinate, Int, Parameter, Point, Space, Vector
from evolog.space.numeric import Numeric

JITTER = 0.5
"""The share of a choice's band that its dots spread over, so that they don't hide each other."""
MAX_CHOICE_TICKS = 16
LOG_RATIO = 1000
"""Scores get a log axis when the largest is this many times the smallest."""
LARGEST = 1e300
MISREAD = re.compile(
    r"if|constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
    r"|__\w+__"
)
"""Strings that Vega's parser takes for variables, even in quotes."""
NUMBER_LABEL = (
    "datum.value && (abs(datum.value) >= 1e6 || abs(datum.value) < 1e-3)"
    " ? format(datum.value, '.6~e') : format(datum.value, ',.10~f')"
)


class Axis:
    """One parameter, or one element of it, along one direction.

    A choice's values stand at 0, 1, 2 and so on, numbers first and in their order.
    """

    def __init__(self, name: str, owner: str, whole: Parameter, index: int = 0) -> None:
        self.name, self.owner, self._whole, self._index = name, owner, whole, index
        self.parameter = parameter = whole.elements[index] if isinstance(whole, Vector) else whole
        captions = _captions(parameter) if isinstance(parameter, Choice) else {}
        self.captions, self._labels = list(captions.values()), list(captions)
        self._places: dict[Coordinate, int] = {label: n for n, label in enumerate(captions)}
        self.is_conditional = bool(whole.when)
        self.log = isinstance(parameter, Numeric) and parameter.log
        if isinstance(parameter, Numeric):
            self.low, self.high = float(parameter.low), float(parameter.high)
        else:
            self.low, self.high = -0.5, len(self.captions) - 0.5

    def of(self, point: Point) -> Coordinate | None:
        """A point's coordinate along this axis, if it has one."""
        coordinate = point.get(self.owner)
        if isinstance(self._whole, Vector) and isinstance(coordinate, tuple):
            return coordinate[self._index] if self._index < len(coordinate) else None
        return None if isinstance(self._whole, Vector) else coordinate

    def moved(self, point: Point, coordinate: Coordinate) -> Point:
        """The point with this coordinate along this axis."""
        if isinstance(self._whole, Vector):
            elements: Any = self._whole.nearest(point.get(self.owner))
            coordinate = self._whole.replaced(elements, self._index, coordinate)
        return {**point, self.owner: coordinate}

    def place(self, coordinate: Coordinate | None, trial: int | None = None) -> float | None:
        """Where a coordinate goes, if anywhere. A choice is nudged aside by its `trial`."""
        if coordinate is None or isinstance(coordinate, str) != bool(self.captions):
            return None
        if isinstance(coordinate, int | float):
            return float(coordinate) if self.low <= float(coordinate) <= self.high else None
        if coordinate not in self._places:
            return None
        # Two choices on one chart need different nudges, or their dots would line up.
        turn = GOLDEN * math.sqrt(2 + sum(self.name.encode()))
        nudge = 0 if trial is None else (trial * turn % 1 - 0.5) * JITTER
        return round(self._places[coordinate] + nudge, 3)

    def places(self, history: History, trials: Iterable[int]) -> list[float | None]:
        """Where each of these trials goes."""
        ids = list(map(int, trials))
        coordinates = (self.of(history.point(id)) for id in ids)
        return list(map(self.place, coordinates, ids))

    def share(self, places: Any) -> Array:
        """How far along the axis these places lie, from 0 to 1."""
        scaled = np.log if self.log else np.asarray
        low, high = scaled(self.low), scaled(self.high)
        shares: Array = (scaled(np.array(places, float)) - low) / (high - low or 1)
        return shares

    def spread(self, n: int) -> Array:
        """`n` places at equal distances on the chart, from end to end."""
        places = (np.geomspace if self.log else np.linspace)(self.low, self.high, n)
        return np.clip(places, self.low, self.high)

    def coordinate(self, place: float) -> Coordinate:
        """The parameter's value nearest to a place."""
        if self.captions:
            return self._labels[min(max(round(place), 0), len(self._labels) - 1)]
        return self.parameter.nearest(float(place))

    def channel(self, field: str) -> Spec:
        """The encoding for a field of places."""
        scale = {"domain": [self.low, self.high], "nice": False}
        if self.captions:
            ticks = range(0, len(self.captions), math.ceil(len(self.captions) / MAX_CHOICE_TICKS))
            axis = {"values": list(ticks), "grid": False, **labelled(self.captions)}
        elif self.log:
            scale, axis = {**scale, "type": "log"}, _log_axis(self.low, self.high)
        else:
            steps = self.high - self.low if isinstance(self.parameter, Int) else math.inf
            axis = {"labelExpr": NUMBER_LABEL, "tickCount": min(steps or 1, 5)}
        return number(field, brief(self.name), scale=scale, axis=axis)


class Scores:
    """A metric along one direction or as a colour, on a log scale if it spans decades."""

    def __init__(self, title: str, values: Array, log: bool | None = None) -> None:
        finite = np.clip(values[np.isfinite(values)], -LARGEST, LARGEST)
        positive = finite[finite > 0]
        can_log = bool(len(positive)) and finite.min() >= 0
        if log and len(finite) and not can_log:
            raise UsageError(f"A log axis needs scores above 0, and one is {finite.min():g}.")
        self.title = brief(title)
        self.log = can_log and bool(
            positive.max() / LOG_RATIO > positive.min() if log is None else log
        )
        shown = positive if self.log else finite if len(finite) else np.zeros(1)
        self.low, self.high = float(shown.min()), float(shown.max())
        if self.log:
            foot = self.low if finite.min() else self.low / 10  # where a score of 0 goes
            self.low = max(foot, self.high / LARGEST, 1 / LARGEST)
            self.high = max(self.high, self.low)
        if self.low == self.high:
            margin = abs(self.low) / 10 or 1
            self.low, self.high = self.low - margin, self.high + margin

    def places(self, values: Any) -> list[float | None]:
        """Where values go: nowhere unless finite, and 0 at the foot of a log axis."""
        inside = np.clip(values, self.low, self.high).tolist()
        return [x if ok else None for x, ok in zip(inside, np.isfinite(values), strict=True)]

    def share(self, values: Any) -> Array:
        """How far along the axis these values lie, from 0 to 1."""
        scaled = np.log if self.log else np.asarray
        low, high = scaled(self.low), scaled(self.high)
        shares: Array = (scaled(np.clip(values, self.low, self.high)) - low) / (high - low)
        return shares

    def channel(self, field: str) -> Spec:
        """The encoding for a field of places."""
        scale = {"domain": [self.low, self.high], "nice": False, "padding": 10}
        scale |= {"type": "log"} if self.log else {}
        flush = {"labelFlush": 20} if field == "x" else {}  # or a label near an end is cut off
        return number(field, self.title, scale=scale, axis=self._ticks(6) | flush)

    def colour(self, field: str, sign: float) -> Spec:
        """The same as a colour, darkest where it is best."""
        scale = {"domain": [self.low, self.high], "scheme": "viridis", "reverse": sign < 0}
        scale |= {"clamp": True, "type": "log" if self.log else "linear"}
        return number(field, self.title, scale=scale, legend=self._ticks(4))

    def _ticks(self, n: int) -> Spec:
        if self.log:
            return _log_axis(self.low, self.high, n)
        return {"labelExpr": NUMBER_LABEL, "tickCount": n}


def axes(
    history: History, names: Iterable[str] | str | None, limit: int, among: Iterable[int] = ()
) -> list[Axis]:
    """The axes of these parameters and elements, or else of the first `limit` that vary.

    An array's name stands for its first `limit` elements. A conditional parameter is picked only
    if it is active in one of the trials `among`.
    """
    space = history.space
    if space is None:
        return []
    known = axis_names(space)
    if names is None:
        idle = _inactive(history, space, among)
        active = ((name, *place) for name, place in known.items() if place[0] not in idle)
        each = (Axis(name, owner, space[owner], index) for name, owner, index in active)
        varying = (axis for axis in each if 1 not in (space[axis.owner].size, axis.parameter.size))
        names = [axis.name for axis in islice(varying, limit)] or list(known)[:limit]
    names = [names] if isinstance(names, str) else list(names)
    if not names or any(name not in space and name not in known for name in names):
        raise UsageError(f"Choose parameters from {brief(list(known))}, not {names!r}.")
    chosen = []
    for name in names:
        chosen += [name] if name in known else [x for x in known if known[x][0] == name][:limit]
    return [Axis(name, known[name][0], space[known[name][0]], known[name][1]) for name in chosen]


def axis_names(space: Space | None) -> dict[str, tuple[str, int]]:
    """All that a chart can have along an axis, each with its parameter and its place in that."""
    return {
        name + subscript: (name, index)
        for name, parameter in (space or {}).items()
        for index, subscript in enumerate(
            parameter.subscripts() if isinstance(parameter, Vector) else [""]
        )
    }


def number(field: str, title: str | None = None, **options: Any) -> Spec:
    """The encoding of a numeric field."""
    return {"field": field, "type": "quantitative", "title": title and _literal(title), **options}


def whole(field: str, title: str, low: float, high: float) -> Spec:
    """The encoding of a field that counts."""
    scale = {"domain": [low, max(high, low + 1)], "nice": False, "padding": 8}
    axis = {"format": ",d", "grid": False, "tickCount": min(max(high - low, 1), 8)}
    return number(field, title, scale=scale, axis=axis)


def keyed(colours: dict[str, str]) -> Spec:
    """The colour for a field `key` that holds positions in this dict of colours by label."""
    scale = {"domain": list(range(len(colours))), "range": list(colours.values())}
    guide = labelled([brief(label) for label in colours])
    return {"field": "key", "type": "nominal", "title": None, "scale": scale, "legend": guide}


def legend(series: dict[str, list[Spec]], colours: dict[str, str]) -> Spec:
    """The colour encoding for the series that have rows. It gives each row its `key`."""
    present = [name for name in series if series[name]]
    for key, name in enumerate(present):
        for row in series[name]:
            row["key"] = key
    return keyed({name: colours[name] for name in present})


def labelled(labels: Sequence[str]) -> Spec:
    """The options of an axis or a legend that show 0, 1, 2 and so on as these labels."""
    return {"labelExpr": f"{json.dumps([_literal(label) for label in labels])}[datum.value]"}


def _inactive(history: History, space: Space, trials: Iterable[int]) -> set[str]:
    """The conditional parameters that none of these trials has."""
    idle = {name for name in space if space[name].when}
    for id in trials:
        if not idle:
            break
        idle -= history.point(int(id)).keys()
    return idle


def _captions(choice: Choice) -> dict[str, str]:
    """The caption of each label, in the order of the axis."""
    keys = [(0, x) if type(x) in (int, float) and x == x else (1, 0) for x in choice.values]
    order = sorted(range(choice.size), key=keys.__getitem__)
    return {choice.labels[n]: brief(choice.captions[n]) for n in order}


def _literal(text: str) -> str:
    return f"{text} " if MISREAD.fullmatch(text) else text


def _log_axis(low: float, high: float, n: int = 6) -> Spec:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    leads = (1,) if high / low > 200 else (1, 2, 5) if high / low > 4 else range(1, 10)
    ticks = [x for k in decades for lead in leads if low <= (x := float(f"{lead}e{k}")) <= high]
    values = ticks[:: math.ceil(len(ticks) / (n + 1))] if len(ticks) > 1 else [low, high]
    return {"values": values, "labelExpr": NUMBER_LABEL}
