"""The spaces of GridSearchCV, RandomizedSearchCV and GASearchCV, in evolog's terms."""

import copy
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evolog.engine.state.events import ObjectiveSet
from evolog.engine.state.run import RunState
from evolog.errors import UsageError
from evolog.fingerprint.reader import digest
from evolog.space import Choice, Float, Int, Parameter, Space

GRID = "[grid]"
"""The axis that picks one of a list of spaces."""
TAIL = 1e-4
"""A distribution is searched without this much of each end, where it may be unbounded."""
NAMELESS = re.compile(r"\w+ [0-9a-f]{8}")
"""The label of an object with no name of its own: its type and a digest."""


class Translation:
    """A space for the engine, and the way back from its points to an estimator's parameters.

    An axis has its parameter's name. In a list of spaces that gains the space's number, as in
    "C [1]". A distribution with no range of its own is searched by "C (quantile)".
    """

    def __init__(self, given: Any) -> None:
        grids = [given] if isinstance(given, Mapping) else given
        if not isinstance(grids, Sequence) or not grids or not all(map(_is_grid, grids)):
            raise UsageError(
                "The space must be a dict from names to lists, distributions or evolog's "
                f"parameters, or a list of such dicts, not {given!r}."
            )
        self.names: list[list[str]] = [list(grid) for grid in grids]
        self._targets: dict[str, str] = {}
        self._distributions: dict[str, Any] = {}
        several = len(grids) > 1 or not grids[0]
        axes: dict[str, Parameter] = {GRID: Choice(range(len(grids)))} if several else {}
        for number, grid in enumerate(grids):
            axes |= self._axes(grid, number if several else None)
        self.space = Space(axes)
        is_listed = all(_is_list(values) for grid in grids for values in grid.values())
        sizes = (math.prod(map(len, grid.values())) for grid in grids)
        self.grid_size = sum(sizes) if is_listed else None
        """How many points GridSearchCV would try, if it could take this space."""

    @property
    def meanings(self) -> dict[str, Any]:
        """What the log's coordinates stand for, where they are quantiles."""
        quantiles = np.linspace(TAIL, 1 - TAIL, 9)
        shapes = {n: [_at(d, q) for q in quantiles] for n, d in self._distributions.items()}
        return {f"distribution of {name}": shape for name, shape in shapes.items()}

    def __call__(self, point: Mapping[str, Any]) -> tuple[dict[str, Any], None]:
        """The estimator's parameters at a point, and the columns to use: all of them."""
        params = {
            self._targets[axis]: _at(self._distributions[axis], value)
            if axis in self._distributions
            else value
            for axis, value in point.items()
            if axis != GRID
        }
        return params, None

    def _axes(self, grid: Mapping[str, Any], number: int | None) -> dict[str, Parameter]:
        suffix = "" if number is None else f" [{number}]"
        axes = {}
        # GridSearchCV's order, by which it breaks ties. A condition needs the order that it has.
        conditional = any(getattr(values, "when", None) for values in grid.values())
        for name in grid if conditional else sorted(grid):
            axis, parameter = name + suffix, _parameter(name, grid[name])
            if parameter is None:
                axis, parameter = f"{axis} (quantile)", Float(TAIL, 1 - TAIL)
                self._distributions[axis] = grid[name]
            if number is not None:
                when = {parent + suffix: values for parent, values in parameter.when.items()}
                parameter = copy.copy(parameter)
                parameter.when = {GRID: [number], **when}
            axes[axis], self._targets[axis] = parameter, name
        return axes


def _is_grid(grid: Any) -> bool:
    return isinstance(grid, Mapping) and all(isinstance(name, str) for name in grid)


def relabelled(space: Space, state: RunState) -> Space:
    """The space with the labels that a log has for its objects that have no names.

    Such a label holds a digest, which anything may change. An object keeps the label that had its
    digest, or else the one in its place in the list, whose results the engine then checks.
    """
    objective = state.latest(ObjectiveSet)
    known = state.identity(objective.epoch) if objective else None
    axes = dict(space)
    for name, choice in space.items():
        entry = objective.space.get(name, {}) if objective else {}
        logged = entry.get("captions", entry.get("choice", []))
        if isinstance(choice, Choice) and all(map(NAMELESS.fullmatch, [*choice.captions, *logged])):
            by_digest = {
                x: label for label, x in (known.choices.get(name, {}) if known else {}).items()
            }
            same = [by_digest.get(digest(value)) for value in choice.values]
            taken = {*same, *choice.captions}
            in_place = [None if label in taken else label for label in logged] + [
                None
            ] * choice.size
            labels = [a or b or c for a, b, c in zip(same, in_place, choice.captions, strict=False)]
            if len(set(labels)) == choice.size:
                axes[name] = Choice(dict(zip(labels, choice.values, strict=True)), when=choice.when)
    return Space(axes)


def _is_list(values: Any) -> bool:
    is_sequence = isinstance(values, Sequence) or getattr(values, "ndim", None) == 1
    return is_sequence and not isinstance(values, str | bytes)


def _parameter(name: str, values: Any) -> Parameter | None:
    """The parameter for these values, or None for a distribution that needs its quantiles."""
    if isinstance(values, Parameter):
        return values
    if type(values).__module__.startswith("sklearn_genetic."):
        return _genetic(values)
    if hasattr(values, "rvs") or hasattr(values, "icdf"):
        return _range(values)
    if not _is_list(values) or len(values) == 0:
        raise UsageError(
            f"The parameter {name!r} is {values!r}. Give a list with one value or more, a scipy "
            "distribution, or one of evolog's parameters, such as Float."
        )
    if isinstance(values, range) and values.step > 0:
        return Int(values[0], values[-1], step=values.step)
    return _choice(values)


def _choice(values: Any) -> Choice:
    try:
        return Choice(list(values))
    except UsageError:  # some have no name, or the same name
        unique = {digest(value): value for value in values}
        return Choice({f"{type(v).__name__} {key[:8]}": v for key, v in unique.items()})


def _genetic(dimension: Any) -> Parameter:
    if hasattr(dimension, "choices"):
        return _choice(dimension.choices)
    if type(dimension).__name__ == "Integer":
        return Int(dimension.lower, dimension.upper)
    return Float(dimension.lower, dimension.upper, log=dimension.distribution == "log-uniform")


def _range(distribution: Any) -> Parameter | None:
    kind = getattr(getattr(distribution, "dist", None), "name", None)
    if kind not in ("uniform", "randint", "loguniform", "reciprocal"):
        return None
    low, high = distribution.support()
    if kind == "uniform":
        return Float(low, high)
    if kind == "randint":
        return Int(low, high)
    unshifted = low > 0 and np.isclose(distribution.median(), np.sqrt(low * high), atol=0)
    return Float(low, high, log=True) if unshifted else None


def _at(distribution: Any, quantile: float) -> Any:
    if hasattr(distribution, "ppf") or hasattr(distribution, "icdf"):
        value = (getattr(distribution, "ppf", None) or distribution.icdf)(quantile)
    else:  # all it can do is draw, so the quantile seeds a draw
        value = distribution.rvs(random_state=np.random.RandomState(int(quantile * 2**32)))
    if not isinstance(value, numbers.Real):
        return value
    is_discrete = hasattr(distribution, "pmf") and not hasattr(distribution, "pdf")
    return int(value) if is_discrete or isinstance(value, numbers.Integral) else float(value)  # type: ignore[call-overload]
