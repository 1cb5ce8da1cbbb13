"""Crossover and mutation that suit each parameter's type.

Individuals are rows of the unit cube, a gene for each parameter, with NaN for an inactive one.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Choice, Parameter, Space, Units
from evolog.space.numeric import Numeric

Mixing: TypeAlias = Literal["uniform", "one-point"]
Mask: TypeAlias = NDArray[np.bool]

GENE_INDEX = 5.0
"""The distribution index of SBX gene by gene. A higher one keeps a child nearer to its parents."""
LINE_INDEX = 1.0
"""The same, for a child on the line through its parents."""
LINE_SHARE = 0.5
"""The share of crossed children that lie on that line."""
WIDEST_STEP = 0.3
"""The largest mean step of a mutation, as a share of the parameter's range."""
FINEST_STEP = 1e-12
EXTRA_GENES = 0.5
"""How many genes a mutation changes on average, besides the one that it must."""


class Genome:
    """The genetic operators for one space."""

    def __init__(self, space: Space) -> None:
        parameters = list(space.values())
        self._free = np.array([parameter.size != 1 for parameter in parameters])
        # How many values each unordered gene has, and 0 for a number.
        self._options = np.array([_options(parameter) for parameter in parameters])
        self._ladders = {
            gene: parameter
            for gene, parameter in enumerate(parameters)
            if isinstance(parameter, Numeric) and parameter.size and not self._options[gene]
        }

    def cross(self, rng: Generator, first: Units, second: Units, mixing: Mixing) -> Units:
        """A child of each pair of rows. Each gene comes from one parent, and SBX shifts numbers.

        Genes that are shifted one by one make progress only along the axes. So some children
        shift all their numbers by one factor, which follows a valley in any direction.
        """
        count, genes = first.shape
        first, second = _filled(first, second), _filled(second, first)
        if mixing == "uniform":
            swapped = rng.random((count, genes)) < 0.5
        else:
            swapped = np.arange(genes) >= rng.integers(1, max(genes, 2), (count, 1))
        mixed, rest = np.where(swapped, second, first), np.where(swapped, first, second)
        blended = mixed + _sbx_shifts(rng, (count, genes), GENE_INDEX) * (mixed - rest)
        on_line = first + _sbx_shifts(rng, (count, 1), LINE_INDEX) * (first - second)
        numbers = np.where(rng.random((count, 1)) < LINE_SHARE, on_line, blended)
        return np.where(self._options > 0, mixed, numbers.clip(0.0, 1.0))

    def mutate(self, rng: Generator, rows: Units, spreads: Units) -> Units:
        """Copies of the rows, each with another value for at least one active gene.

        `spreads` says how widely the population lies along each axis.
        """
        row, gene = np.nonzero(self._picked(rng, self._free & ~np.isnan(rows)))
        old, options = rows[row, gene], self._options[gene]
        new = np.where(
            options > 0, _resampled(rng, old, options), _polynomial(rng, old, spreads[gene])
        )
        for place, axis in enumerate(gene.tolist()):
            if axis in self._ladders:
                new[place] = _off_the_rung(self._ladders[axis], old[place], new[place])
        mutants = rows.copy()
        mutants[row, gene] = new
        return mutants

    def _picked(self, rng: Generator, eligible: Mask) -> Mask:
        draws = np.where(eligible, rng.random(eligible.shape), np.inf)
        picked = draws < EXTRA_GENES / np.maximum(eligible.sum(axis=1, keepdims=True), 1)
        picked[
            np.arange(len(draws)), np.where(eligible, rng.random(eligible.shape), -1).argmax(axis=1)
        ] = True
        return np.asarray(picked & eligible)


def _options(parameter: Parameter) -> int:
    if isinstance(parameter, Choice):
        return parameter.size
    is_switch = isinstance(parameter, Numeric) and parameter.size == 2 and not parameter.log
    return 2 if is_switch else 0


def _filled(rows: Units, spare: Units) -> Units:
    return np.where(np.isnan(rows), spare, rows)


def _sbx_shifts(rng: Generator, shape: tuple[int, int], index: float) -> Units:
    """How far a child lies beyond its nearer parent, in units of the gap between the two.

    This is (beta - 1) / 2 for the spread factor beta of simulated binary crossover (Deb and
    Agrawal, 1995).
    """
    draws = rng.random(shape)
    beta = np.where(draws < 0.5, 2 * draws, 0.5 / (1 - draws)) ** (1 / (index + 1))
    return (beta - 1) / 2


def _polynomial(rng: Generator, old: Units, spreads: Units) -> Units:
    """Polynomial mutation (Deb and Goyal, 1996), with its distribution index drawn afresh.

    No one index both refines a converged population and escapes from it. So the mean step is
    log-uniform, from the population's spread up to a good part of the range.
    """
    scale, size, side = rng.random((3, len(old)))
    finest = spreads.clip(FINEST_STEP, WIDEST_STEP)
    mean = finest * (WIDEST_STEP / finest) ** scale
    steps = 1 - size ** (mean / (1 - mean))
    upward = (old <= 0) | ((side < 0.5) & (old < 1))
    return np.where(upward, old + steps, old - steps).clip(0.0, 1.0)


def _resampled(rng: Generator, old: Units, options: NDArray[np.intp]) -> Units:
    """The middle of any other of the `options` equal cells."""
    cells = np.maximum(options, 2)
    return np.asarray((np.floor(old * cells) + rng.integers(1, cells) + 0.5) % cells / cells)


def _off_the_rung(parameter: Numeric, old: float, new: float) -> float:
    """`new`, or the next value that way if the step was too short to leave the old one."""
    assert parameter.size is not None and parameter.step is not None
    was, now = parameter.from_units(np.array([old, new]))
    if now != was:
        return new
    rung = round((was - parameter.low) / parameter.step)
    upward = rung == 0 or (new > old and rung < parameter.size - 1)
    return parameter.to_unit(parameter.at(rung + 1 if upward else rung - 1))
