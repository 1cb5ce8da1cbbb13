from importlib.util import find_spec

import numpy as np
import pytest
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

from evolog import Choice, Float, Int
from evolog.fingerprint.reader import digest
from evolog.sklearn.spaces import Translation


def draws(space, count=2000):
    translation = Translation(space)
    points = translation.space.decode(
        np.random.default_rng(0).random((count, translation.space.dimensions))
    )
    return [translation(translation.space.params(point))[0] for point in points]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (stats.uniform(2, 3), Float(2, 5)),
        (stats.loguniform(1e-3, 10), Float(1e-3, 10, log=True)),
        (stats.randint(2, 9), Int(2, 8)),
        (range(10, 100, 20), Int(10, 90, step=20)),
        (np.array([1, 5]), Choice([1, 5])),
        (("a", None, (3, 3)), Choice(["a", None, (3, 3)])),
        ([1, 2, 1], Choice([1, 2])),
    ],
)
def test_ranges_and_lists_become_parameters_that_the_log_can_show(given, expected):
    assert repr(Translation({"x": given}).space["x"]) == repr(expected)


@pytest.mark.skipif(not find_spec("sklearn_genetic"), reason="needs the `benchmarks` extra")
def test_the_dimensions_of_sklearn_genetic_opt_are_taken(script):
    output, errors = script("""
        import sys
        sys.modules["tensorflow"] = None  # which it would load, for nothing
        from sklearn_genetic.space import Categorical, Continuous, Integer
        from evolog.sklearn.spaces import Translation

        rate = Continuous(0.01, 0.5, distribution="log-uniform")
        space = {"a": rate, "b": Integer(2, 30), "c": Categorical([True, False])}
        print(list(Translation(space).space.values()))
    """).communicate()
    expected = [Float(0.01, 0.5, log=True), Int(2, 30), Choice([True, False])]
    assert output.strip() == repr(expected), errors


@pytest.mark.parametrize(
    ("distribution", "kind"),
    [
        (stats.expon(scale=10), float),
        (stats.loguniform(1, 100, loc=50), float),
        (stats.poisson(4), int),
    ],
)
def test_other_distributions_keep_their_shape(distribution, kind):
    values = [params["x"] for params in draws({"x": distribution}, 600)]

    assert {type(value) for value in values} == {kind}
    assert np.mean(values) == pytest.approx(distribution.mean(), abs=distribution.std() / 8)


def test_an_object_that_can_only_draw_is_drawn_from():
    class Layers:
        def rvs(self, random_state):
            return (8,) * random_state.randint(1, 4)

    assert {params["x"] for params in draws({"x": Layers()}, 30)} == {(8,), (8, 8), (8, 8, 8)}


def test_each_of_a_list_of_spaces_keeps_its_own_parameters_and_conditions():
    spaces = [
        {"solver": ["sgd", "adam"], "momentum": Float(0, 1, when={"solver": "sgd"})},
        {"solver": ["lbfgs"], "tol": stats.expon()},
    ]
    shapes = {(params["solver"], *sorted(params)) for params in draws(spaces, 60)}
    assert shapes == {("sgd", "momentum", "solver"), ("adam", "solver"), ("lbfgs", "solver", "tol")}


def test_values_with_no_name_get_labels_that_follow_their_content():
    def labels(power):
        steps = [FunctionTransformer(lambda x: x**power), FunctionTransformer(lambda x: x + 1)]
        return Translation({"step": steps}).space["step"].labels

    assert labels(2) == labels(2)
    assert len({*labels(2), *labels(3)}) == 3


def test_meanings_change_with_what_a_quantile_stands_for():
    def meaning(**space):
        return digest(Translation(space).meanings)

    assert meaning(x=stats.expon(scale=1)) != meaning(x=stats.expon(scale=2))
    assert meaning(x=[1, 2]) == meaning(x=[1, 2, (3, "three")])
