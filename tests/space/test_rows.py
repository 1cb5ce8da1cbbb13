import json
import math
import pickle

import numpy as np
import pytest

from evolog import Choice, Float, Int, UsageError
from evolog.space import Permutation, Space

FLOATS = {"a": Float(-1, 1), "b": Float(0, 1e300)}
SCALARS = {
    "kind": Choice(["tree", None, [1, 2]]),
    "only": Choice(["one"], when={"kind": "tree"}),
    "depth": Int(1, 300, log=True, when={"only": "one"}),
    "rate": Float(1e-6, 1, log=True),
    "tenth": Float(-0.5, 0.8, step=0.1),
    "eleventh": Float(0, 1, step=1 / 11),
    "fixed": Float(2, 2),
}
LARGE = {"seed": Int(0, 2**63 - 1), "huge": Int(-(10**40), 10**40), **SCALARS}
spaces = pytest.mark.parametrize(
    "space", [Space(x) for x in (FLOATS, SCALARS, LARGE, {"fixed": Int(3, 3)})]
)


def drawn(space, count):
    return space.rows(np.random.default_rng(count).uniform(-0.1, 1.1, (count, space.dimensions)))


@spaces
@pytest.mark.parametrize("count", [0, 1, 60])
def test_every_form_of_a_row_tells_of_the_same_point(space, count):
    rows = drawn(space, count)
    points = [space.point_of(row) for row in rows]
    assert all(space.holds(point) for point in points)
    assert all(len(row) == 8 * space.width for row in rows)
    assert repr(space.points_of(rows)) == repr(points)
    assert [space.row(json.loads(json.dumps(point))) for point in points] == rows
    assert [space.row(dict(reversed(point.items()))) for point in points] == rows
    assert repr(space.params_of(rows)) == repr([space.params(point) for point in points])
    table = space.to_table(rows)
    assert json.dumps(table) == json.dumps([[*map(point.get, space)] for point in points])
    assert space.from_json(json.dumps(table).encode()) == rows
    assert space.units(rows).shape == (count, space.dimensions)
    assert pickle.loads(pickle.dumps(space)).points_of(rows) == points


def test_the_whole_matrix_converts_as_each_parameter_does_alone():
    space = Space(
        {name: p for name, p in SCALARS.items() if name != "depth"} | {"n": Int(1, 99, log=True)}
    )
    units = np.vstack([np.random.default_rng(0).random((200, 5)), np.zeros(5), np.ones(5)])
    rows = space.rows(units)
    for name, span in space.spans.items():
        for axis in space.axes[span]:
            coordinates = [point[name] for point in space.points_of(rows)]
            assert coordinates == axis.from_units(units[:, span.start])
            expected = [axis.to_unit(x) for x in coordinates]
            np.testing.assert_allclose(space.units(rows)[:, span.start], expected, atol=1e-14)


def test_a_parameter_with_one_value_has_no_axis():
    space = Space(SCALARS)
    assert list(space.axes) == [SCALARS[n] for n in SCALARS if n not in ("only", "fixed")]
    ((axis, wanted),) = space.gates("depth")
    assert (axis, wanted.tolist()) == (0, [1 / 6])
    row = space.row({"kind": "None", "rate": 1.0, "tenth": 0.0, "eleventh": 0.0, "fixed": 2.0})
    assert space.units([row], inactive=-1)[0, 1] == -1
    with pytest.raises(UsageError, match=r"space\.dimensions"):
        space.rows(np.zeros((1, len(space))))


@pytest.mark.parametrize("whole", [2**53 + 1, -(2**53) - 1, 10**40 - 1, -(10**40), 0, -1])
def test_large_whole_numbers_survive(whole):
    space = Space({"n": LARGE["huge"]})
    assert space.point_of(space.row({"n": whole})) == {"n": whole}
    assert space.columns([space.row({"n": whole})])["n"].tolist() == [whole]


def test_zero_has_one_row():
    space = Space(FLOATS)
    zero = space.row({"a": 0, "b": 0.0})
    assert space.row({"a": -0.0, "b": 0.0}) == zero


def test_columns_are_typed_and_writable_and_mark_what_is_inactive():
    space = Space(LARGE)
    rows = drawn(space, 30)
    columns = space.columns(rows)
    kinds = {name: column.dtype.kind for name, column in columns.items()}
    assert "".join(kinds.values()) == "iOOOfffff"
    assert all(column.flags.writeable for column in columns.values())
    for index, params in enumerate(space.params_of(rows)):
        assert {name: columns[name][index] for name in params} == params
        if "only" not in params:
            assert columns["only"][index] is None
            assert math.isnan(columns["depth"][index])


@pytest.mark.parametrize(
    "point",
    [
        {"other": 1},
        {"kind": "bush"},
        {"kind": 0},
        {"rate": "1"},
        {"depth": 1.5},
        {"depth": 2**60},
        {"depth": "1"},
    ],
)
def test_a_point_that_no_row_can_hold_is_refused(point):
    with pytest.raises(ValueError, match=next(iter(point))):
        Space(SCALARS).row(point)


@pytest.mark.parametrize(
    "table",
    [
        None,
        [1.0],
        ["ab"],
        [[1.0]],
        [[1.0, 2.0], [1.0]],
        [[1.0, "2"]],
        [[True, 1.0]],
        [[math.nan, 1.0]],
        [[[1.0], 1.0]],
        [[{}, 1.0]],
        [[10**400, 1.0]],
    ],
)
def test_a_malformed_table_is_refused(table):
    with pytest.raises(ValueError, match=r"point|entry|value|shape"):
        Space(FLOATS).from_json(json.dumps(table).encode())


@pytest.mark.parametrize(
    ("parameter", "cells"),
    [
        (Choice(["a", "b"]), [-1]),
        (Choice(["a", "b"]), [0.5]),
        (Int(0, 9), [1e300]),
        (Int(0, 9, shape=2), [1, 0.5]),
        (Float(0, 1, shape=2), [0.5, np.nan]),
        (Float(0, 1), [np.inf]),
        (Permutation(["a", "b"]), [0, 9]),
        (Permutation(2), [1, 1]),
    ],
    ids=repr,
)
def test_cells_that_are_no_point_are_refused(parameter, cells):
    with pytest.raises(ValueError, match="no value of 'p'"):
        Space({"p": parameter}).from_cells(np.array([cells], float))
