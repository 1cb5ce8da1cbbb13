import math
import random
import statistics

import numpy as np
import pytest

import evolog
from evolog import Choice, Float, Int, UsageError
from evolog.engine.decide.commands import Change
from evolog.strategies import Tracker
from evolog.testing import check_strategy, simulate
from evolog.testing.simulation import Simulation

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}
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


def median_best(loss, space, trials, **options):
    runs = (simulate(Tracker(), loss, space, trials=trials, seed=s, **options) for s in range(3))
    return statistics.median(history.best.value for history in runs)


@pytest.mark.parametrize("in_flight", [1, 8])
def test_ripples_at_every_scale_do_not_trap_it(in_flight):
    def loss(params):
        y = np.abs(np.array([*params.values()]) - 0.37)
        return np.linalg.norm(y * np.exp(0.6 * (np.sin(17 * np.log(y)) + np.sin(29 * np.log(y)))))

    space = {f"x{i}": Float(0, 1) for i in range(5)}
    assert median_best(loss, space, 1400, in_flight=in_flight) < 1e-3


def test_it_follows_a_curved_valley():
    def rosenbrock(params):
        return 100 * (params["y"] - params["x"] ** 2) ** 2 + (1 - params["x"]) ** 2

    assert median_best(rosenbrock, {"x": Float(-5, 5), "y": Float(-5, 5)}, 1000) < 1e-4


def test_it_reaches_a_corner():
    space = {f"x{i}": Float(0, 1) for i in range(5)}
    assert median_best(lambda params: sum(params.values()), space, 400) == 0


def test_noise_does_not_hold_it_on_the_first_peak():
    def loss(params):
        wide, narrow = (math.dist(params.values(), top) for top in TOPS[:2])
        return min(wide, 15 * narrow - 2) + rng.gauss(0, 0.05)

    rng = random.Random(0)
    assert median_best(loss, SQUARE, 900, noisy=True) < -1.5


def test_a_peak_far_below_the_best_costs_little_more_than_its_check():
    def loss(params):
        x, y = params.values()
        return min(math.hypot(x - 0.2 - 0.002 * epoch, y - 0.2), 0.3 + math.hypot(x - 0.8, y - 0.8))

    run = Simulation(Tracker(), SQUARE)
    for epoch in range(12):
        run.send(Change(tag=str(epoch)))
        run.run(loss, 200 * (epoch + 1))
    near = [t for t in run.history.trials[800:] if math.dist(t.params.values(), (0.8, 0.8)) < 0.03]
    assert {trial.epoch for trial in near} == set(range(4, 12))
    assert len(near) < 8 * 8


def test_it_gives_up_a_peak_on_which_everything_now_fails():
    def loss(params):
        return math.dist(params.values(), TOPS[1]) if params["x"] > 0.6 else math.nan

    run = Simulation(Tracker(), SQUARE, tag="first")
    run.run(lambda params: math.dist(params.values(), TOPS[0]), 200)
    run.send(Change(tag="second"))
    assert run.search(loss, 400).best.value < 0.01


async def test_a_trial_that_never_ends_holds_no_peak_up():
    async with evolog.open_run(None, SQUARE, strategy=Tracker(), seed=0) as run:
        for count in range(300):
            trial = await run.ask()
            if count % 5:
                await run.tell(trial.id, math.dist(trial.params.values(), TOPS[0]))
        assert run.history.best.value < 1e-3


def test_a_bad_setting_is_refused():
    with pytest.raises(UsageError, match="peaks"):
        Tracker(peaks=0)
