import math
import tomllib

import msgspec
import numpy as np
import pytest

from evolog.errors import UsageError
from evolog.strategies.schedules import Constant, Exponential, Inverse, Potential, Rate, rate_at


@pytest.mark.parametrize(
    ("rate", "values"),
    [
        (0.8, [0.8, 0.8, 0.8]),
        (Constant(0.8), [0.8, 0.8, 0.8]),
        (Constant(0.8, 0.2, 0.1), [0.8, 0.8, 0.8]),
        (Exponential(0.8, 0.2, 0.1), [0.8, 0.7429, 0.6912]),
        (Inverse(0.8, 0.2, 0.1), [0.8, 0.7455, 0.7]),
        (Potential(0.8, 0.2, 0.1), [0.8, 0.74, 0.686]),
        (Potential(0.2, 0.8, 1), [0.2, 0.8, 0.8]),
    ],
)
def test_values_and_the_way_through_json(rate, values):
    assert [rate_at(rate, t) for t in range(3)] == pytest.approx(values, abs=5e-5)
    assert msgspec.json.decode(msgspec.json.encode(rate), type=Rate) == rate


@pytest.mark.parametrize("kind", [Exponential, Inverse, Potential])
def test_a_schedule_may_rise_and_settles_at_its_end(kind):
    schedule = kind(0.1, 0.2, 0.1)
    assert 0.1 < schedule.at(0.5) < schedule.at(1) < schedule.at(10) < 0.2
    assert schedule.at(1e12) == pytest.approx(0.2)


def test_a_schedule_is_read_from_toml():
    table = tomllib.loads('F = { schedule = "exponential", start = 1, end = 0.2, rate = 0.1 }')
    assert msgspec.convert(table["F"], Rate) == Exponential(1.0, 0.2, 0.1)


def test_numpy_numbers_become_plain():
    assert msgspec.json.encode(Constant(np.float32(0.5))) == b'{"schedule":"constant","start":0.5}'


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (Constant, ["0.8"], "Constant's start='0.8'"),
        (Exponential, [0.8, math.nan, 0.1], "Exponential's end=nan"),
        (Inverse, [0.8, 0.2, -1], "Inverse's rate=-1 must be a finite number of at least 0"),
        (Potential, [0.8, 0.2, 1.5], "Potential's rate=1.5 must be .* from 0 to 1"),
    ],
)
def test_bad_numbers_are_refused_by_name(kind, arguments, message):
    with pytest.raises(UsageError, match=message):
        kind(*arguments)
