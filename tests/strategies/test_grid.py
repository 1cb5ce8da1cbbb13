import pytest

from evolog import Choice, Float, Int
from evolog.engine.decide.commands import Add, Retract
from evolog.engine.outcome import Outcome
from evolog.errors import UsageError
from evolog.strategies import Grid
from evolog.testing import check_strategy, simulate
from evolog.testing.simulation import Simulation

SQUARE = {"a": Int(0, 2), "b": Int(0, 2)}


def flat(params):
    return 0.0


def points(history):
    return [tuple(trial.params.values()) for trial in history.trials]


def test_contract():
    check_strategy(Grid())


@pytest.mark.parametrize("in_flight", [1, 4])
def test_every_combination_comes_once_and_the_run_ends(in_flight):
    history = simulate(Grid(), flat, SQUARE, trials=50, in_flight=in_flight)
    assert points(history) == [(a, b) for a in range(3) for b in range(3)]
    assert history.stop_reason == "exhausted"


@pytest.mark.parametrize(
    ("parameter", "levels", "values"),
    [
        (Float(0.1, 0.5), 5, [0.1, 0.2, 0.3, 0.4, 0.5]),
        (Float(-0.1, 0.5), 7, [-0.1, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        (Float(1e-4, 0.1, log=True), 4, [1e-4, 1e-3, 1e-2, 0.1]),
        (Float(0, 0.3, step=0.1), 2, [0.0, 0.1, 0.2, 0.3]),
        (Float(2, 2), 3, [2.0]),
    ],
)
def test_levels_are_round_and_include_both_ends(parameter, levels, values):
    history = simulate(Grid(levels=levels), flat, {"x": parameter}, trials=50)
    assert [x for (x,) in points(history)] == values


def test_an_inactive_parameter_adds_no_points():
    space = {"solver": Choice(["adam", "sgd"]), "momentum": Float(0, 1, when={"solver": "sgd"})}
    history = simulate(Grid(levels=2), flat, space, trials=50)
    assert points(history) == [("adam",), ("sgd", 0.0), ("sgd", 1.0)]


def test_a_grid_too_large_to_list_still_starts():
    history = simulate(Grid(), flat, dict.fromkeys("abc", Int(1, 10**12)), trials=40)
    assert points(history)[-1] == (1, 1, 40)


def test_known_and_ruled_out_points_are_passed_over():
    run = Simulation(Grid(), SQUARE)
    run.send(Add({"a": 0, "b": 1}, Outcome.of(1.0)))
    history = run.search(flat, 50, allow=lambda params: params["a"] != 1)
    assert points(history) == [(0, 1), (0, 0), (0, 2), (2, 0), (2, 1), (2, 2)]


def test_a_retracted_point_is_offered_again_if_it_is_on_the_grid():
    run = Simulation(Grid(levels=3), {"x": Float(0, 1)})
    run.send(Add({"x": 0.123}, Outcome.of(1.0)))
    run.search(flat, 50)
    run.send(Retract(0, "bogus"))
    run.send(Retract(2, "bogus"))
    assert points(run.search(flat, 50)) == [(0.123,), (0.0,), (0.5,), (1.0,), (0.5,)]


def test_a_noisy_run_covers_the_grid_and_ends():
    history = simulate(Grid(), lambda params: params["a"], SQUARE, trials=500, noisy=True)
    assert len(set(points(history))) == 9
    assert history.stop_reason == "exhausted"


def test_one_level_is_refused():
    with pytest.raises(UsageError, match=r"Grid's levels=1 must be a whole number"):
        Grid(levels=1)
