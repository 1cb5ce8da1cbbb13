import numpy as np
import pytest

from evolog.strategies.bayes.warp import Warp, margins

LOSSES = np.random.default_rng(0).lognormal(size=40)


def test_the_targets_keep_the_order_and_ignore_offset_and_scale():
    targets = Warp(LOSSES)(LOSSES)
    assert (np.argsort(targets) == np.argsort(LOSSES)).all()
    assert (targets.mean(), targets.std()) == pytest.approx((0, 1))
    moved = 1e-30 * (LOSSES - 1000)
    assert Warp(moved)(moved) == pytest.approx(targets)


@pytest.mark.parametrize("outlier", [1e6, 1e308, -1e308])
def test_an_outlier_leaves_the_rest_apart(outlier):
    assert Warp(np.append(LOSSES, outlier))(LOSSES).std() > 0.6


def test_undo_is_the_inverse_and_goes_on_rising_beyond_what_was_seen():
    warp = Warp(LOSSES)
    assert warp.undo(warp(LOSSES)) == pytest.approx(LOSSES)
    assert (np.diff(warp.undo(np.linspace(-9, 9, 50))) > 0).all()


@pytest.mark.parametrize(
    "excesses", [[-3, -1e-9, 1e-9, 2], [0, 0, 0, 5], [-np.inf, 0, 1, np.inf], [4, 4, 4, 4]]
)
def test_margins_put_exactly_the_kept_constraints_below_the_limit(excesses):
    targets, limit = margins(np.array(excesses, float))
    assert np.isfinite(targets).all()
    assert (targets < limit).tolist() == [excess <= 0 for excess in excesses]
