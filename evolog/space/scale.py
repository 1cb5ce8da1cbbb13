"""Converting many numbers, each on its own scale, to and from the unit interval at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolog.space.parameter import Cells, Ruler, Units


class Scale:
    """`Scalar.from_units` and `to_unit` for a whole matrix, with a column for each ruler.

    It costs a few numpy calls however many columns there are, and none for a kind that is absent.
    """

    def __init__(self, rulers: Sequence[Ruler]) -> None:
        self._all = _stacked(rulers)
        self._is_log, self._is_ladder = self._all.log > 0, self._all.step > 0
        self._has_logs, self._has_ladders = self._is_log.any(), self._is_ladder.any()
        self._step = np.where(self._is_ladder, self._all.step, 1.0)

    def to_cells(self, units: Units) -> Cells:
        """What lies outside [0, 1] is clipped."""
        ruler = self._all
        if self._has_logs or self._has_ladders:
            units = units.clip(0.0, 1.0)
        values: Cells = units * ruler.span
        values += ruler.origin
        if self._has_logs:
            np.exp(values, out=values, where=self._is_log)
        if self._has_ladders:
            rungs = units * ruler.size
            if self._has_logs:
                np.copyto(rungs, (values - ruler.low) / self._step, where=self._is_log)
            rungs = np.minimum(np.trunc(rungs), ruler.size - 1)
            on_rungs = (ruler.first + rungs * ruler.stride) / ruler.denominator
            np.copyto(values, on_rungs, where=self._is_ladder)
        np.maximum(values, ruler.low, out=values)
        np.minimum(values, ruler.high, out=values)
        return values

    def to_units(self, cells: Cells) -> Units:
        middles = self._scaled(cells)
        if self._has_ladders:
            middles = middles / 2 + self._scaled(cells + self._all.step) / 2
        units: Units = middles - self._all.origin
        units /= self._all.span
        return units

    def _scaled(self, cells: Cells) -> Cells:
        return np.log(cells, out=cells.copy(), where=self._is_log) if self._has_logs else cells


def _stacked(rulers: Sequence[Ruler]) -> Any:
    """One ruler whose fields are arrays."""
    return Ruler(*np.array(rulers, float).reshape(-1, len(Ruler._fields)).T.copy())
