"""Arrays, permutations and shares, as parameters."""

import itertools
import json
import math
import pickle

import numpy as np
import pytest
from scipy import stats

from evolog import Choice, Float, Int, Permutation, Shares, UsageError
from evolog.space import Space

KINDS = {
    "floats": Float(-5, 5, shape=7, default=0),
    "bounds": Float([0, 10, 3], [1, 20, 3]),
    "logs": Float(1e-6, [1, 10], log=True, shape=(3, 2)),
    "elevenths": Float(0, 1, step=1 / 11, shape=2),
    "bits": Int(0, 1, shape=(2, 3), default=[[0, 1, 0], [1, 1, 1]]),
    "odd": Int(np.array([1, 3]), 99, step=2, log=True),
    "fixed": Int(4, 4, shape=3),
    "route": Permutation(6, default=range(6)),
    "steps": Permutation(["cut", "1", 1, (2, "b"), None]),
    "alone": Permutation(1),
    "mix": Shares(4, default=[0.25] * 4),
    "all": Shares(1),
}
GATED = {
    "on": Choice([True, False]),
    "x": Float(0, 1, shape=2, when={"on": True}),
    "n": Int(0, 9, shape=2, when={"on": False}),
    "route": Permutation(["a", "b", "c"], when={"on": True}),
    "mix": Shares(3, when={"on": False}),
}
SPACES = {name: Space({"p": p}) for name, p in KINDS.items()}
SPACES |= {"together": Space(KINDS), "gated": Space(GATED)}
spaces = pytest.mark.parametrize("space", SPACES.values(), ids=list(SPACES))


def drawn(space, count=20):
    units = np.random.default_rng(1).uniform(-0.1, 1.1, (count, space.dimensions))
    return space.rows(np.vstack([units, np.zeros_like(units[:1]), np.ones_like(units[:1])]))


def as_text(values):
    return json.dumps(values, default=np.ndarray.tolist)


def values(parameter, count):
    space = Space({"p": parameter})
    units = np.random.default_rng(0).random((count, space.dimensions))
    return space.columns(space.rows(units))["p"]


@spaces
def test_every_form_tells_of_the_same_point(space):
    rows = drawn(space)
    points, params = space.points_of(rows), space.params_of(rows)
    assert all(map(space.holds, points))
    assert [space.row(json.loads(json.dumps(point))) for point in points] == rows
    assert space.from_json(json.dumps(space.to_table(rows)).encode()) == rows
    assert repr([space.params(point) for point in points]) == repr(params)
    assert [space.point(each) for each in params] == points
    assert [space.point(json.loads(as_text(each))) for each in params] == points
    assert [space.nearest(point) for point in points] == points
    columns = space.columns(rows)
    for index, each in enumerate(params):
        for name, value in each.items():
            assert (
                np.array(columns[name][index], object).tolist() == np.array(value, object).tolist()
            )
    again = space.cells(space.rows(space.units(rows)))
    np.testing.assert_allclose(again, space.cells(rows), rtol=1e-9, atol=1e-12)


@spaces
def test_a_space_comes_back_from_the_log_and_from_a_pickle(space):
    data = json.loads(json.dumps(space.to_data()))
    assert data == space.to_data()
    for copy in (Space.from_data(data), pickle.loads(pickle.dumps(space))):
        assert copy.to_data() == data
        assert [p.default for p in copy.values()] == [p.default for p in space.values()]
        assert repr(copy.params_of(drawn(copy))) == repr(space.params_of(drawn(space)))


def test_values_have_their_types_and_shapes_and_are_nobody_elses():
    space = SPACES["together"]
    first, second = space.params_of(drawn(space)[:1] * 2)
    assert (first["logs"].shape, first["logs"].dtype) == ((3, 2), float)
    assert (first["bits"].shape, first["bits"].dtype) == ((2, 3), np.int64)
    assert first["bounds"][2] == 3
    assert sorted(first["route"]) == [0, 1, 2, 3, 4, 5]
    assert {*map(type, first["route"])} == {int}
    assert sorted(map(repr, first["steps"])) == sorted(map(repr, KINDS["steps"].items))
    before = as_text(second)
    for value in first.values():
        value[:] = [0] * len(value) if isinstance(value, list) else 0
    assert as_text(second) == before


def test_only_elements_that_can_vary_have_axes():
    counts = {name: len(parameter.axes) for name, parameter in KINDS.items()}
    assert [counts[name] for name in ("bounds", "fixed", "alone", "all")] == [2, 0, 0, 0]
    assert [counts[name] for name in ("logs", "route", "mix")] == [6, 6, 4]


def test_every_order_and_every_mixture_is_as_likely():
    _, counts = np.unique(values(Permutation(4), 4800), axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.01
    mixtures = values(Shares(5), 3000)
    np.testing.assert_allclose(mixtures.sum(axis=1), 1, atol=1e-15)
    assert stats.kstest(mixtures[:, 2], stats.beta(1, 4).cdf).pvalue > 0.01


def test_a_lopsided_mixture_of_many_parts_keeps_its_position():
    space = Space({"p": Shares(200)})
    point = space.point({"p": [0.9, 0.1] + [0] * 198})
    np.testing.assert_allclose(space.decode(space.encode(point)[None])[0]["p"], point["p"])


def test_discrete_ones_are_listed_in_order():
    orders = [point["p"] for point in Space({"p": Permutation(4)}).points()]
    assert orders == list(itertools.permutations(range(4)))
    pairs = [point["p"] for point in Space({"p": Int([0, 5], [1, 7])}).points()]
    assert pairs == list(itertools.product([0, 1], [5, 6, 7]))


@pytest.mark.parametrize(
    ("parameter", "old", "new"),
    [
        (Float(0, 1, shape=3), (2.0, 0.25), (1.0, 0.25, 0.5)),
        (Float(0, 1, shape=3, default=0), (0.25,), (0.25, 0.0, 0.0)),
        (Int(0, 9, shape=2), (1.2, 3.0, 4.0), (1, 3)),
        (Int(0, 2, shape=2), "relu", (1, 1)),
        (Permutation(4), (2, 0, 1), (2, 0, 1, 3)),
        (Permutation(["a", "b", "d"]), ("c", "b", "a"), ("b", "a", "d")),
        (Permutation(2), 0.5, (0, 1)),
        (Shares(2), (0.125, 0.375, 0.5), (0.25, 0.75)),
        (Shares(3), (0.25, 0.75), (0.25, 0.75, 0.0)),
        (Shares(2), ("a", "b"), (0.5, 0.5)),
        (Float(0, 1), (0.1, 0.2), 0.5),
        (Choice(["a", "b"]), ("b", "a"), "a"),
    ],
)
def test_a_value_from_before_a_change_has_a_stand_in(parameter, old, new):
    space = Space({"p": parameter})
    assert not space.holds({"p": old})
    assert space.nearest({"p": old}) == {"p": new}
    assert np.array(space.params({"p": old})["p"]).tolist() == np.array(old).tolist()


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("floats", 1.0),
        ("floats", [0.0] * 6),
        ("floats", [0.0] * 6 + [6.0]),
        ("floats", [0.0] * 6 + [math.nan]),
        ("floats", [0.0] * 6 + [[0.0]]),
        ("floats", "zeros"),
        ("bits", np.zeros((3, 2))),
        ("bits", [np.zeros(3), np.zeros((3, 2))]),
        ("bits", np.full((2, 3), 0.5)),
        ("route", [0, 1, 2, 3, 4, 4]),
        ("route", [1, 2, 3, 4, 5, 6]),
        ("route", {0, 1, 2, 3, 4, 5}),
        ("steps", ["cut"]),
        ("mix", [0.5] * 4),
        ("mix", [1.5, -0.5, 0, 0]),
        ("mix", [1, 0, 0, math.nan]),
        ("mix", ["1", 0, 0, 0]),
    ],
)
def test_a_wrong_value_is_refused_with_what_would_do(name, given):
    with pytest.raises(UsageError, match=r"(?s)is not a value of 'p'.*Give"):
        SPACES[name].point({"p": given})


def test_a_value_may_be_flat_or_text_or_rounded():
    assert SPACES["bits"].point({"p": [0, 1, 0, 1, 1, 1.0]}) == {"p": KINDS["bits"].default}
    assert SPACES["route"].point({"p": "[0, 1, 2, 3, 5, 4]"}) == {"p": (0, 1, 2, 3, 5, 4)}
    assert SPACES["mix"].holds(SPACES["mix"].point({"p": [0.333333] * 3 + [0]}))
    assert SPACES["mix"].holds(SPACES["mix"].point({"p": np.float32([0.1, 0.2, 0.3, 0.4])}))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Float(0, 1, shape=0), "shape=0 must be a whole number from 1"),
        (lambda: Float(0, 1, shape=2.5), "shape=2.5 must be"),
        (lambda: Float(0, 1, shape=()), "must be a length"),
        (lambda: Float(0, 1, shape=(10**6, 10**6)), "at most 10,000 numbers"),
        (lambda: Float([0, 0], 1, shape=3), "don't fit shape=3"),
        (lambda: Float([0, 0], [1, 1, 1]), "don't fit each other"),
        (lambda: Float([[0], [0, 0]], 1), "differ in length"),
        (lambda: Float([], []), "whole number from 1"),
        (lambda: Float([0, 2], 1), "low above its high"),
        (lambda: Float([0, 1], 2, log=True), "must be above 0"),
        (lambda: Float(0, [1, math.inf]), "finite"),
        (lambda: Float(0, 1, shape=2, default=[0, 2]), "default="),
        (lambda: Int([0.5], 3), "must be whole"),
        (lambda: Int(0, 2**60, shape=2), "name each number"),
        (lambda: Permutation(0), "from 1 to 10,000 items"),
        (lambda: Permutation(10**12), "from 1 to 10,000 items"),
        (lambda: Permutation("abc"), "a count or a list"),
        (lambda: Permutation(2.0), "a count or a list"),
        (lambda: Permutation({1, 2}), "a count or a list"),
        (lambda: Permutation(["a", "a"]), "'a' twice"),
        (lambda: Permutation([len, max]), "Order names"),
        (lambda: Permutation([[0, 1], [2, 3]]), "Order names"),
        (lambda: Shares(0), "from 1"),
        (lambda: Shares(["a", "b"]), "whole number"),
        (lambda: Shares(2, default=[1, 1]), "sum to 1"),
        (lambda: Space({"a": Permutation(2), "b": Int(0, 1, when={"a": 0})}), "several elements"),
        (lambda: Space({name: Shares(6000) for name in "ab"}), "12,000 parameters"),
    ],
)
def test_a_wrong_definition_is_refused(make, words):
    with pytest.raises(UsageError, match=words):
        make()


@pytest.mark.parametrize("entry", [[0, 1], [0, 1, 2, 3, 4, 4], [0, 1, 2, 3, 4, [5]], 3, "012345"])
def test_a_table_with_no_order_in_it_is_refused(entry):
    with pytest.raises(ValueError, match="no table"):
        SPACES["route"].from_json(json.dumps([[entry]]).encode())


def test_a_data_frame_gives_its_cells_and_not_its_columns_names():
    pd = pytest.importorskip("pandas")
    assert Float(pd.DataFrame([[2, 3]]), 5).to_data() == {"float": [[[2, 3]], 5], "shape": [1, 2]}
