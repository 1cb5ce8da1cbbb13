import asyncio

import pytest

import evolog
from evolog import Choice, Float, Int, UsageError
from evolog.space import Space
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker

STRATEGIES = [DE(), GA(), Bayes(), Random(), Grid(), Tracker()]
NESTED = {
    "solver": Choice(["sgd", "adam"]),
    "momentum": Choice([0.5, 0.9], when={"solver": "sgd"}),
    "nesterov": Choice([False, True], when={"momentum": 0.9}),
    "layers": Int(1, 3),
    "third": Int(8, 16, step=8, when={"layers": 3}),
}

each_strategy = pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda s: type(s).__name__)


@each_strategy
def test_a_small_space_is_exhausted(strategy):
    calls = []
    space = {"n": Int(1, 3), "on": Choice([False, True])}
    history = evolog.minimize(lambda p: calls.append(p) or 0, space, trials=50, strategy=strategy)
    assert len(calls) == len({str(params) for params in calls}) == 6
    assert history.stop_reason == "exhausted"


@each_strategy
def test_points_in_flight_count_as_taken(strategy):
    async def objective(params):
        await asyncio.sleep(0.001 * params["a"])
        return params["a"]

    space = dict.fromkeys("abc", Int(0, 1))
    history = evolog.minimize(objective, space, trials=50, strategy=strategy, concurrency=4)
    assert len(history.trials) == len({str(trial.params) for trial in history.trials}) == 8


def test_inactive_parameters_are_absent_and_make_no_two_points_differ(log):
    history = evolog.minimize(lambda p: len(p), NESTED, trials=99, strategy=Random(), log=log)
    assert len(history.trials) == (1 + 1 + 2) * (1 + 1 + 2)
    for params in (trial.params for trial in evolog.replay(log).trials):
        assert ("momentum" in params) == (params["solver"] == "sgd")
        assert ("nesterov" in params) == (params.get("momentum") == 0.9)
        assert ("third" in params) == (params["layers"] == 3)


def test_a_space_comes_back_from_its_data():
    space = Space({**NESTED, "lr": Float(1e-4, 1, log=True), "f": Choice({"one": 1, "f": abs})})
    assert Space.from_data(space.to_data()).to_data() == space.to_data()


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({}, "A space is a dict"),
        ({"x": (0, 1)}, "Use Float"),
        ({3: Float(0, 1)}, "printable text"),
        ({"a": Int(0, 1, when={"b": 1}), "b": Int(0, 1)}, "Put that before it"),
        ({"a": Float(0, 1), "b": Int(0, 1, when={"a": 0.5})}, "never be active"),
        ({"a": Choice(["x"]), "b": Int(0, 1, when={"a": "y"})}, "'y' is not a value of 'a'"),
        (dict.fromkeys(map(str, range(10_001)), Float(0, 1)), "the limit is 10,000"),
    ],
)
def test_a_bad_space_is_refused_before_a_log_is_made(log, space, cause):
    with pytest.raises(UsageError, match=cause):
        evolog.minimize(lambda _: 0, space, trials=1, log=log)
    assert not log.exists()


def test_the_largest_space_works(log):
    space = dict.fromkeys(map(str, range(10_000)), Float(0, 1))
    evolog.minimize(lambda p: sum(p.values()), space, trials=3, log=log)
    assert len(evolog.replay(log).best.params) == 10_000
