import math
import statistics

import pytest

from evolog import Choice, Float, Int, UsageError
from evolog.engine.decide.commands import Change
from evolog.strategies import Tracker
from evolog.testing import check_strategy, simulate
from evolog.testing.simulation import Simulation

TOPS = [(0.2, 0.2), (0.8, 0.3), (0.4, 0.8)]


def cones(epoch, length=1.0, height=1.0):
    """Three cones that drift, and take turns at being the highest, which is always 10."""

    def objective(params):
        x, y = (value / length for value in params.values())
        return height * max(
            10 - 2 * ((n - epoch) % 3) - 20 * math.hypot(x - a - 0.01 * epoch, y - b)
            for n, (a, b) in enumerate(TOPS)
        )

    return objective


def errors_soon_after_each_change(seed, in_flight, length=1.0, height=1.0):
    space = {"x": Float(0, length), "y": Float(0, length)}
    run, errors = Simulation(Tracker(), space, goal="maximize", seed=seed), []
    run.run(cones(0, length, height), 600, in_flight)
    for epoch in range(1, 5):
        run.send(Change(tag=str(epoch)))
        run.run(cones(epoch, length, height), len(run.history.trials) + 10 + in_flight, in_flight)
        errors.append(10 - run.history.best.value / height)
        run.run(cones(epoch, length, height), len(run.history.trials) + 150, in_flight)
    return errors


def test_it_keeps_the_contract():
    check_strategy(Tracker(), trials=70)


@pytest.mark.parametrize("in_flight", [1, 8])
def test_it_is_on_the_new_best_peak_within_a_few_trials(in_flight):
    errors = [e for seed in range(4) for e in errors_soon_after_each_change(seed, in_flight)]
    assert statistics.median(errors) < 0.5  # the second peak is lower by 2


def test_the_units_of_the_space_and_the_score_make_no_difference():
    scaled = errors_soon_after_each_change(0, 1, length=2.0**-20, height=2.0**30)
    assert scaled == pytest.approx(errors_soon_after_each_change(0, 1))


def test_it_climbs_a_mixed_space():
    space = {"x": Float(-5, 5), "n": Int(0, 30), "c": Choice(list("abcd"))}

    def loss(params):
        return params["x"] ** 2 + abs(params["n"] - 7) + (params["c"] != "b")

    bests = [simulate(Tracker(), loss, space, trials=400, seed=s).best.value for s in range(5)]
    assert statistics.median(bests) < 0.01


def test_a_bad_setting_is_refused():
    with pytest.raises(UsageError, match="peaks"):
        Tracker(peaks=0)
