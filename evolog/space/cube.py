"""The unit cube, in which strategies work."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolog.space.parameter import Cells, Parameter, Scalar, Units, slices
from evolog.space.scale import Scale


class _Part(NamedTuple):
    parameter: Parameter
    cells: slice
    axes: slice


class Cube:
    """Converts between cells and positions, whether or not the parameters are active.

    A parameter with one value has no axis, so it changes no search. If all are so, positions have
    one column that stands for nothing, since no strategy is written for none.
    """

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.spans = slices({name: len(p.axes) for name, p in parameters.items()})
        self.axes: Sequence[Scalar] = tuple(axis for p in parameters.values() for axis in p.axes)
        places = slices({name: p.width for name, p in parameters.items()})
        self._fixed = np.zeros(sum(p.width for p in parameters.values()))
        self._others: list[_Part] = []
        rulers, cells, axes = [], [], []
        for name, parameter in parameters.items():
            if not parameter.axes:
                self._fixed[places[name]] = parameter.pack(parameter.at(0))
            elif isinstance(parameter, Scalar) and (ruler := parameter.ruler()):
                rulers.append(ruler)
                cells.append(places[name].start)
                axes.append(self.spans[name].start)
            else:
                self._others.append(_Part(parameter, places[name], self.spans[name]))
        self._scale = Scale(rulers)
        self._scaled_cells: NDArray[np.intp] = np.array(cells, np.intp)
        self._scaled_axes: NDArray[np.intp] = np.array(axes, np.intp)
        self._is_all_scaled = len(rulers) == len(parameters)

    def to_cells(self, units: Units) -> Cells:
        """What lies outside the cube is clipped."""
        if self._is_all_scaled:
            return self._scale.to_cells(units)
        cells = np.empty((len(units), len(self._fixed)))
        cells[:] = self._fixed
        if len(self._scaled_axes):
            cells[:, self._scaled_cells] = self._scale.to_cells(units[:, self._scaled_axes])
        for part in self._others:
            cells[:, part.cells] = part.parameter.to_cells(units[:, part.axes].clip(0.0, 1.0))
        return cells

    def to_units(self, cells: Cells) -> Units:
        """NaN gives NaN."""
        if self._is_all_scaled:
            return self._scale.to_units(cells)
        units = np.full((len(cells), len(self.axes) or 1), np.nan if self.axes else 0.5)
        if len(self._scaled_axes):
            units[:, self._scaled_axes] = self._scale.to_units(cells[:, self._scaled_cells])
        for part in self._others:
            blank = np.isnan(cells[:, part.cells.start])
            active = ~blank if blank.any() else slice(None)
            units[active, part.axes] = part.parameter.to_units(cells[active, part.cells])
        return units
