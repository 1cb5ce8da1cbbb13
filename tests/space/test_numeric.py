import math
from collections import Counter

import numpy as np
import pytest

import evolog
from evolog import Float, Int, UsageError
from evolog.strategies import Grid

EVEN = (np.arange(4000) + 0.5) / 4000


def seen(parameter):
    history = evolog.minimize(lambda _: 0, {"p": parameter}, trials=99, strategy=Grid(levels=99))
    return [trial.params["p"] for trial in history.trials]


def test_int_steps_are_python_ints_and_equally_likely():
    assert sorted(seen(Int(1, 10, step=3))) == [1, 4, 7, 10]
    assert {type(value) for value in seen(Int(np.int64(1), 10, step=3))} == {int}
    assert Counter(Int(1, 10, step=3).from_units(EVEN)) == dict.fromkeys([1, 4, 7, 10], 1000)


def test_a_high_between_steps_is_never_passed():
    assert sorted(seen(Int(1, 9, step=3))) == [1, 4, 7]


@pytest.mark.parametrize("parameter", [Int(5, 5), Float(5, 5), Float(5, 5, log=True)], ids=repr)
def test_a_range_of_one_value(parameter):
    assert seen(parameter) == [5]


def test_float_steps_are_the_decimals_that_users_mean():
    values = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    assert sorted(seen(Float(0, 1, step=0.1))) == values
    assert sorted(seen(Float(-0.15, 0.3, step=0.15))) == [-0.15, 0.0, 0.15, 0.3]


def test_a_log_scale_gives_each_decade_the_same_share():
    decades = Counter(math.floor(math.log10(x)) for x in Float(1e-4, 1, log=True).from_units(EVEN))
    assert decades == dict.fromkeys([-4, -3, -2, -1], 1000)


@pytest.mark.parametrize(
    "parameter",
    [
        Float(0.1, 0.7),
        Float(1e-4, 0.1, log=True),
        Float(0.5, 8, step=0.25, log=True),
        Int(8, 512, log=True),
        Int(-3, 2**70),
    ],
    ids=repr,
)
def test_both_ends_are_reached_and_never_passed(parameter):
    values = parameter.from_units(np.array([0, *EVEN, 1]))
    assert all(map(parameter.holds, values))
    assert (values[0], values[-1]) == pytest.approx((parameter.low, parameter.high))


@pytest.mark.parametrize("parameter", [Int(1, 300, log=True), Float(0, 1, step=0.01)], ids=repr)
def test_a_discrete_value_comes_back_from_its_position(parameter):
    values = [parameter.at(index) for index in range(parameter.size)]
    assert parameter.from_units(np.array([parameter.to_unit(x) for x in values])) == values


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Float(2, 1), "low above its high"),
        (lambda: Int(2, 1), "low above its high"),
        (lambda: Float(0, 1, log=True), "above 0"),
        (lambda: Int(-1, 5, log=True), "above 0"),
        (lambda: Float(math.nan, 1), "finite"),
        (lambda: Float(0, math.inf), "finite"),
        (lambda: Float("0", 1), "finite number"),
        (lambda: Float(-1e308, 1e308), "wider"),
        (lambda: Float(0, 1, step=0), "step above 0"),
        (lambda: Int(0.5, 2), "Use Float"),
        (lambda: Float(1, 2, log="false"), "True or False"),
    ],
)
def test_a_bad_range_is_refused_on_construction(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()
