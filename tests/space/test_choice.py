import math

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import evolog
from evolog import Choice, UsageError
from evolog.strategies import GA, Random


def test_equal_values_of_different_types_stay_apart(log):
    values, given = [1, 1.0, True, None, (50,), (50, 50)], []

    def objective(params):
        given.append(params["c"])
        return -(params["c"] is True)

    history = evolog.minimize(objective, {"c": Choice(values)}, trials=50, log=log, strategy=GA())
    replayed = evolog.replay(log)
    expected = sorted(map(repr, values))
    assert sorted(map(repr, given)) == expected
    assert sorted(repr(trial.params["c"]) for trial in replayed.trials) == expected
    assert history.best.params["c"] is True
    assert replayed.best.params["c"] is True


@pytest.mark.parametrize(
    "value",
    ["1", "None", "", " a", "a\nb", "\ud800", "'", b"x", math.inf, [1, (2,)], {"a": [None]}, ()],
    ids=ascii,
)
def test_awkward_data_comes_back_from_the_log_as_it_was(log, value):
    space = {"c": Choice([value, 1, None])}
    evolog.minimize(lambda p: p["c"] != value, space, trials=3, log=log, strategy=Random())
    found = evolog.replay(log).best.params["c"]
    assert (found, type(found)) == (value, type(value))


def test_objects_are_matched_by_label_after_a_restart(log):
    def search(trials):
        models = {"weak": Ridge(alpha=9.0), "strong": Ridge(alpha=1.0)}
        space = {"model": Choice(models), "f": Choice([math.sqrt, math.exp])}
        history = evolog.minimize(
            lambda p: p["f"](p["model"].alpha), space, trials=trials, log=log, strategy=Random()
        )
        return history, models

    search(3)
    history, models = search(10)
    assert len(history.trials) == 4
    assert history.best.params == {"model": models["strong"], "f": math.sqrt}
    assert evolog.replay(log).best.params == {"model": "strong", "f": "sqrt"}


@pytest.mark.parametrize("concurrency", [1, 2])
def test_each_trial_gets_its_own_copy_of_a_list(concurrency):
    def objective(params):
        params["sizes"].append(10)
        return len(params["sizes"])

    space = {"sizes": Choice([[64]]), "n": evolog.Int(1, 4)}
    history = evolog.minimize(objective, space, strategy=Random(), concurrency=concurrency)
    assert [(trial.value, trial.params["sizes"]) for trial in history.trials] == [(2, [64])] * 4


def test_numpy_values_become_plain():
    assert [type(value) for value in Choice(np.array([1, 2])).values] == [int, int]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([], "no values"),
        ("abc", "list or a dict"),
        ({1, 2}, "list or a dict"),
        (["a", "a"], "two values labelled a"),
        ([lambda: 0], "Label it with a dict"),
        ([object()], "Label it with a dict"),
    ],
)
def test_bad_choices_are_refused_on_construction(values, cause):
    with pytest.raises(UsageError, match=cause):
        Choice(values)
