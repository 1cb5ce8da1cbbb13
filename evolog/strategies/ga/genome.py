"""Crossover and mutation that suit each parameter's type.

Individuals are rows of the unit cube, a gene for each parameter, with NaN for an inactive one.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Choice, Parameter, Space, Units
from evolog.space.numeric import Numeric
from evolog.strategies.sampling import latin_hypercube

Mixing: TypeAlias = Literal["varied", "uniform", "one-point", "two-point"]
Mask: TypeAlias = NDArray[np.bool]

UNIFORM_SHARE = 0.5
"""The share of "varied" crossovers that are uniform. The rest keep neighbouring genes together."""
GENE_INDEX = 15.0
"""The distribution index of SBX gene by gene. A higher one keeps a child nearer to its parents."""
LINE_INDEX = 0.2
"""The same, for a child on the line through its parents."""
LINE_SHARE = 0.4
"""The share of crossed children that lie on that line."""
WIDEST_STEP = 0.15
"""The largest mean step of a mutation, as a share of the parameter's range."""
FINEST_STEP = 1e-12
WIDE_SHARE = 0.25
"""The share of mutations that take that step, however closely the population has converged."""
GENES_EXPONENT = 2.3
"""A mutation changes k genes with a probability that falls as k to this power."""
MANY_SWITCHES = 16
"""From this many on/off genes, the founders differ widely in how many are on."""


class Genome:
    """The genetic operators for one space."""

    def __init__(self, space: Space) -> None:
        parameters = list(space.axes)
        # How many values each unordered gene has, and 0 for a number.
        self._options = np.array([_options(parameter) for parameter in parameters])
        self._ladders = {
            gene: parameter
            for gene, parameter in enumerate(parameters)
            if isinstance(parameter, Numeric) and parameter.size and not self._options[gene]
        }
        self._finest = np.array([1 / p.size if p.size else FINEST_STEP for p in parameters])

    def spread(self, rng: Generator, count: int) -> Units:
        """A Latin hypercube whose rows run from few switches on to most, if there are many.

        Independent switches would have about half on in every row, far from a sparse optimum.
        """
        rows = latin_hypercube(rng, count, len(self._options))
        switches = np.flatnonzero(self._options == 2)
        if len(switches) >= MANY_SWITCHES:
            leanings = rng.normal(size=(count, 1)) + rng.normal(size=(count, len(switches)))
            ranks = leanings.argsort(axis=0, kind="stable").argsort(axis=0, kind="stable")
            rows[:, switches] = np.take_along_axis(np.sort(rows[:, switches], axis=0), ranks, 0)
        return rows

    def cross(self, rng: Generator, first: Units, second: Units, mixing: Mixing) -> Units:
        """A child of each pair of rows. Each gene comes from one parent, and SBX shifts numbers.

        Genes that are shifted one by one make progress only along the axes. So some children
        shift all their numbers by one factor, which follows a valley in any direction.
        """
        count, genes = first.shape
        first, second = _filled(first, second), _filled(second, first)
        swapped = _swapped(rng, count, genes, mixing)
        mixed, rest = np.where(swapped, second, first), np.where(swapped, first, second)
        blended = mixed + _sbx_shifts(rng, (count, genes), GENE_INDEX) * (mixed - rest)
        on_line = first + _sbx_shifts(rng, (count, 1), LINE_INDEX) * (first - second)
        numbers = np.where(rng.random((count, 1)) < LINE_SHARE, on_line, blended)
        return np.where(self._options > 0, mixed, numbers.clip(0.0, 1.0))

    def mutate(self, rng: Generator, rows: Units, spreads: Units | float) -> Units:
        """Copies of the rows, each with another value for at least one active gene.

        `spreads` says how widely the population lies along each axis.
        """
        row, gene = np.nonzero(_picked(rng, ~np.isnan(rows)))
        old, options = rows[row, gene], self._options[gene]
        finest = np.maximum(spreads, self._finest)[gene]
        new = np.where(options > 0, _resampled(rng, old, options), _polynomial(rng, old, finest))
        for place, axis in enumerate(gene.tolist()):
            if axis in self._ladders:
                new[place] = _off_the_rung(self._ladders[axis], old[place], new[place])
        mutants = rows.copy()
        mutants[row, gene] = new
        return mutants


def _swapped(rng: Generator, count: int, genes: int, mixing: Mixing) -> Mask:
    """Which genes each child takes from its second parent."""
    if mixing == "uniform":
        return rng.random((count, genes)) < 0.5
    if mixing == "varied":
        either = (_swapped(rng, count, genes, kind) for kind in ("uniform", "two-point"))
        return np.where(rng.random((count, 1)) < UNIFORM_SHARE, *either)
    cuts = rng.integers(1, max(genes, 2), (count, 1))
    if mixing == "one-point":
        return np.arange(genes) >= cuts
    return np.asarray((np.arange(genes) - rng.integers(genes, size=(count, 1))) % genes < cuts)


def _picked(rng: Generator, eligible: Mask) -> Mask:
    """Which genes to change in each row: mostly one, and now and then enough to cross a valley.

    The power law is that of the fast GA (Doerr, Le, Makhmara and Nguyen, 2017).
    """
    count, genes = eligible.shape
    draws = np.sort(keys := np.where(eligible, rng.random((count, genes)), np.inf), axis=1)
    wanted = np.minimum(rng.zipf(GENES_EXPONENT, count), genes)
    return np.asarray(eligible & (keys <= draws[np.arange(count), wanted - 1, None]))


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


def _polynomial(rng: Generator, old: Units, finest: Units) -> Units:
    """Polynomial mutation (Deb and Goyal, 1996), with its distribution index drawn afresh.

    No one index both refines a converged population and escapes from it. So the mean step is
    log-uniform, from the population's spread up to a good part of the range.
    """
    scale, size, side = rng.random((3, len(old)))
    fineness = np.maximum(scale - WIDE_SHARE, 0.0) / (1 - WIDE_SHARE)
    mean = WIDEST_STEP * np.minimum(finest / WIDEST_STEP, 1.0) ** fineness
    steps = 1 - size ** (mean / (1 - mean))
    upward = (old <= 0) | ((side < 0.5) & (old < 1))
    return np.asarray(np.where(upward, old + steps, old - steps).clip(0.0, 1.0))


def _resampled(rng: Generator, old: Units, options: NDArray[np.intp]) -> Units:
    """The middle of any other of the `options` equal cells."""
    cells = np.maximum(options, 2)
    return np.asarray((np.floor(old * cells) + rng.integers(1, cells) + 0.5) % cells / cells)


def _off_the_rung(parameter: Numeric, old: float, new: float) -> float:
    """`new`, or the next value that way if the step was too short to leave the old one."""
    assert parameter.size is not None
    assert parameter.step is not None
    was, now = parameter.from_units(np.array([old, new]))
    if now != was:
        return new
    rung = round((was - parameter.low) / parameter.step)
    upward = rung == 0 or (new > old and rung < parameter.size - 1)
    return parameter.to_unit(parameter.at(rung + 1 if upward else rung - 1))
