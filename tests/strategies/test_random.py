import pytest

from evolog import Float
from evolog.errors import UsageError
from evolog.strategies import Random
from evolog.testing import check_strategy, simulate

SPACE = {"x": Float(0, 1), "y": Float(0, 1)}


def slices(strategy, name):
    history = simulate(strategy, lambda params: 0.0, SPACE, trials=32, in_flight=5)
    return [int(trial.params[name] * 32) for trial in history.trials]


@pytest.mark.parametrize("spread", [False, True])
def test_contract(spread):
    check_strategy(Random(spread=spread))


def test_a_spread_sample_leaves_no_gap_on_any_axis():
    xs, ys = slices(Random(spread=True), "x"), slices(Random(spread=True), "y")
    assert sorted(xs) == sorted(ys) == list(range(32))
    assert xs != ys
    assert len(set(slices(Random(), "x"))) < 32


def test_spread_must_be_a_bool():
    with pytest.raises(UsageError, match=r"Random's spread='sobol' must be True or False"):
        Random(spread="sobol")
