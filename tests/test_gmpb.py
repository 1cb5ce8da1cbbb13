"""The landscape that the figures in docs/benchmarks/moving-peaks.md rest on."""

import itertools
import math

import numpy as np
import pytest

from benchmarks import gmpb, tracking
from evolog.strategies import Tracker


def changed(seed, times=3, **instance):
    landscape = gmpb.Landscape(gmpb.Instance(**instance), seed)
    for _ in range(times):
        landscape.change()
    return landscape


def by_definition(landscape, x):
    def peak(k):
        total = 0
        offsets = landscape.rotations[k] @ (x - landscape.centres[k])
        for y, width in zip(offsets, landscape.widths[k], strict=True):
            etas = landscape.frequencies[k, :2] if y > 0 else landscape.frequencies[k, 2:]
            ripples = sum(math.sin(eta * math.log(abs(y))) for eta in etas)
            total += width * (y * math.exp(landscape.strength[k] * ripples)) ** 2
        return landscape.height[k] - math.sqrt(total)

    return max(map(peak, range(len(landscape.height))))


def test_a_block_and_a_single_point_have_the_defined_values():
    landscape, points = changed(0), np.random.default_rng(0).uniform(-50, 50, (20, 5))
    expected = [by_definition(landscape, x) for x in points]
    assert landscape(points) == pytest.approx(expected)
    assert landscape(list(points[0])) == pytest.approx(expected[0])


def test_the_optimum_is_the_greatest_height_at_that_peaks_centre():
    landscape = changed(1)
    top = landscape.centres[landscape.height.argmax()]
    assert landscape(top) == landscape.height.max()
    assert landscape(np.random.default_rng(0).normal(top, 1, (500, 5))).max() < landscape(top)


@pytest.mark.parametrize("scale", [1, 1e-3, 1e-6])
def test_there_are_local_optima_at_every_scale(scale):
    landscape = changed(2, peaks=1)
    values = landscape(landscape.centres + np.geomspace(scale / 10, scale, 500)[:, None])
    assert ((values[1:-1] > values[:-2]) & (values[1:-1] > values[2:])).sum() >= 3


def test_a_change_moves_each_peak_by_the_shift_turns_it_and_keeps_it_in_range():
    landscape = changed(3, times=20, peaks=40, shift=2)
    centres, rotations = landscape.centres, landscape.rotations
    landscape.change()
    moved = np.linalg.norm(landscape.centres - centres, axis=1)
    assert moved[np.abs(centres).max(axis=1) < 48] == pytest.approx(2)
    assert np.abs(landscape.centres).max() <= 50
    for name, ((low, high), _) in gmpb.TRAITS.items():
        assert low < getattr(landscape, name).min() < getattr(landscape, name).max() < high
    for old, new in zip(rotations, landscape.rotations, strict=True):
        assert new @ new.T == pytest.approx(np.eye(5))
        assert not np.allclose(old, new)


def test_the_offline_error_starts_afresh_at_each_change_and_counts_lost_evaluations():
    periods = [([6, 4, 9, 10], 10), ([1, 3], 5)]
    assert tracking.offline_error(periods, 4) == (4 + 4 + 1 + 0 + 4 + 2 + 2 + 2) / 8


@pytest.mark.parametrize("settings", [{"is_vectorized": True}, {"units": (1e-4, 1e6)}], ids=str)
def test_the_direct_driver_gives_trackers_values_as_the_engine_does(settings):
    def periods(entrant):
        environments = itertools.islice(gmpb.environments(gmpb.Instance(), 0), 6)
        return [*entrant([gmpb.BOX] * 5, environments, 250, seed=3)]

    direct = tracking.Direct(Tracker(), **settings)
    assert periods(direct) == periods(tracking.Entrant(Tracker(), units=direct.units))
