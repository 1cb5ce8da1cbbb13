"""The default DE, judged on what it finds. Each claim is about several seeds."""

import math
import random
import statistics
from itertools import pairwise

import numpy as np
import pytest

from evolog import Choice, Float, Int, Permutation, Shares, UsageError, inspect
from evolog.engine.decide.commands import Add, Change, Retract
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Asked
from evolog.strategies import DE
from evolog.strategies.de import memos
from evolog.strategies.schedules import Exponential
from evolog.testing import check_strategy, simulate
from evolog.testing.simulation import Simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def box(dimensions):
    return {f"x{axis}": Float(-5, 5) for axis in range(dimensions)}


def sphere(params):
    return sum((x - 1) ** 2 for x in params.values())


def rosenbrock(params):
    x = list(params.values())
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in pairwise(x))


def rastrigin(params):
    return sum((x - 1) ** 2 + 10 - 10 * math.cos(2 * math.pi * (x - 1)) for x in params.values())


def searches(objective, space, trials, seeds=3, strategy=None, in_flight=16, **more):
    return [
        simulate(
            strategy or DE(), objective, space, trials=trials, seed=s, in_flight=in_flight, **more
        )
        for s in range(seeds)
    ]


def median_best(*arguments, **more):
    return statistics.median(history.best.value for history in searches(*arguments, **more))


def points(history):
    return [trial.params for trial in history.trials]


def rounds(history):
    """How many restarts came before each of the population's trials."""
    notes = [event.memo for event in history.run_state.every(Asked)]
    return [memo // memos.ROUND - 1 for memo in notes if memo and not memos.is_probe(memo)]


def stepped(dimensions):
    """A space that is left to the population."""
    return {f"x{axis}": Float(-5, 5, step=2**-30) for axis in range(dimensions)}


@pytest.mark.parametrize("strategy", [DE(population=6), DE(population=5, F=Exponential(1, 0.3, 1))])
def test_it_keeps_the_contract(strategy):
    check_strategy(strategy)


def test_fifty_trials_go_a_long_way():
    assert median_best(lambda p: sphere(p) ** 0.75, box(3), 50, in_flight=1) < 0.05


def test_the_model_learns_a_narrow_rotated_valley():
    rotation, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 8)))
    stretched = rotation * np.logspace(0, 3, 8)[:, None]

    def ellipsoid(params):
        return float(np.sum((stretched @ (np.array([*params.values()]) - 1)) ** 2))

    assert median_best(ellipsoid, stepped(8), 600) < 1e-8


def test_it_follows_a_curved_valley():
    assert median_best(rosenbrock, box(5), 1500) < 1e-6


def test_it_reaches_an_optimum_on_the_bounds():
    assert median_best(lambda params: sum(params.values()), box(6), 200) == -30


def test_restarts_leave_local_optima():
    histories = searches(rastrigin, stepped(5), 4000)
    assert all(max(rounds(history)) >= 1 for history in histories)
    assert statistics.median(history.best.value for history in histories) < 1e-3


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_scale_of_the_objective_changes_no_point(factor):
    (plain,) = searches(rastrigin, box(2), 1200, seeds=1)
    (scaled,) = searches(lambda params: factor * rastrigin(params), box(2), 1200, seeds=1)
    assert max(rounds(plain)) >= 2
    assert points(scaled) == points(plain)


def test_it_resumes_exactly_around_each_restart():
    whole = simulate(DE(), sphere, box(2), trials=500, in_flight=3, ordered=3)
    asked = whole.run_state.every(Asked)
    firsts = [b for a, b in pairwise(asked) if a.memo // memos.ROUND != b.memo // memos.ROUND]
    assert len(firsts) >= 2
    for cut in (first.seq + shift for first in firsts[:2] for shift in (-1, 0, 3)):
        run = Simulation(DE(), box(2), events=whole.events[:cut])
        resumed = run.search(sphere, 500, 3, ordered=3)
        assert points(resumed) == points(whole)


def test_a_retraction_keeps_the_round_and_drops_the_result():
    run = Simulation(DE(), box(2))
    run.run(rastrigin, 900, 4)
    before, best = rounds(run.history)[-1], run.history.best.id
    for trial in (0, 1, best):
        run.send(Retract(trial, "bogus"))
    history = run.search(rastrigin, 905, 4)
    assert 0 < before <= rounds(history)[-1] <= before + 1
    assert best not in [trial.id for trial in inspect.population(history)]


def test_a_long_history_from_elsewhere_is_bred_from_and_not_abandoned():
    run, rng = Simulation(DE(population=8), box(2)), random.Random(0)
    for params in [{"x0": 1.01, "x1": 1.01}] + [
        {"x0": rng.uniform(-5, 5), "x1": rng.uniform(-5, 5)} for _ in range(400)
    ]:
        run.send(Add(params, Outcome.of(sphere(params))))
    history = run.search(sphere, 410)
    assert set(rounds(history)) == {0}
    assert history.best.value < 1e-6


def test_after_a_change_it_looks_near_the_old_optimum_and_far_from_it():
    run = Simulation(DE(), box(4))
    run.run(sphere, 150)
    run.send(Change(tag="moved"))
    history = run.search(lambda params: sphere(params) + 1, 150 + 3 + 16)
    distances = [sphere(params) for params in points(history)[153:]]
    assert sum(distance < 1 for distance in distances) >= 4
    assert sum(distance > 10 for distance in distances) >= 4


@pytest.mark.parametrize(("dimensions", "trials", "share"), [(1, 40, 1e-9), (40, 1200, 1e-3)])
def test_few_and_many_dimensions(dimensions, trials, share):
    assert median_best(sphere, box(dimensions), trials, in_flight=4) < share * dimensions


def test_a_thousand_dimensions_improve_on_the_first_population():
    (history,) = searches(sphere, box(1000), 700, seeds=1)
    assert history.best.value < 0.5 * min(trial.value for trial in history.trials[:100])
    assert inspect.search_at(history).slow


def test_integers_choices_and_conditions():
    space = {
        "solver": Choice(["adam", "sgd", "lbfgs", "newton"]),
        "momentum": Float(0, 1, when={"solver": "sgd"}),
        "width": Int(1, 1000, log=True),
        "depth": Int(1, 20),
        "rate": Float(1e-5, 1, log=True),
        "bias": Choice([False, True]),
    }

    def loss(p):
        solver = (p["momentum"] - 0.9) ** 2 if p["solver"] == "sgd" else 1
        numbers = abs(math.log(p["width"] / 3)) + abs(p["depth"] - 7) + abs(math.log(p["rate"]) + 5)
        return solver + numbers + p["bias"]

    assert median_best(loss, space, 600) < 0.02


def test_a_space_of_choices_alone():
    space = {f"gene{index}": Choice(list("abcd")) for index in range(12)}
    assert median_best(lambda p: sum(v != "c" for v in p.values()), space, 400) == 0


def test_it_crosses_plateaus():
    assert median_best(lambda p: sum(abs(round(x - 1)) for x in p.values()), box(6), 600) == 0


def test_on_a_constant_it_keeps_exploring():
    (history,) = searches(lambda params: 0.0, box(2), 600, seeds=1)
    assert statistics.stdev(params["x0"] for params in points(history)[-100:]) > 1


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1.7e308, 1e10])
def test_an_optimum_at_the_edge_of_a_bad_region(bad):
    histories = searches(lambda p: bad if p["x0"] > 0.5 else sphere(p), box(3), 700)
    assert statistics.median(history.best.value for history in histories) < 0.25 + 1e-3


@pytest.mark.parametrize("bad", [math.nan, 1e10])
def test_few_trials_are_spent_in_a_failing_or_penalised_region(bad):
    histories = searches(lambda p: bad if p["x0"] > 0.5 else sphere(p), box(5), 400)
    assert statistics.fmean(p["x0"] > 0.5 for h in histories for p in points(h)) < 0.3


def test_it_starts_from_nothing_but_infinities():
    def needle(params):
        return sphere(params) if sphere(params) < 2 else math.inf

    assert median_best(needle, box(2), 400) < 1e-4


def test_noise_is_averaged_away():
    noise = random.Random(0)
    histories = searches(lambda p: sphere(p) + noise.gauss(0, 1), box(4), 800, noisy=True)
    assert statistics.median(sphere(history.best.params) for history in histories) < 0.3
    for history in histories:
        members = [tuple(trial.params.values()) for trial in inspect.population(history)]
        assert len(set(members)) == len(members)


def test_an_optimum_on_a_constraint():
    histories = searches(
        lambda params: {"loss": sphere(params), "sum": sum(params.values())},
        box(4),
        1000,
        goal={"loss": "minimize"},
        constraints={"sum": (None, -8)},
    )
    assert statistics.median(history.best.value for history in histories) < 36 + 1e-2


def test_two_goals_give_a_close_and_well_spread_front():
    def concave(params):
        first, *rest = params.values()
        distance = 1 + 9 * statistics.fmean(rest)
        return {"a": first, "b": distance * (1 - (first / distance) ** 2)}

    space = {f"x{axis}": Float(0, 1) for axis in range(6)}
    for history in searches(concave, space, 1200, goal={"a": "minimize", "b": "minimize"}):
        front = np.array(sorted((t.metrics["a"], t.metrics["b"]) for t in history.pareto_front))
        assert np.median(front[:, 1] - (1 - front[:, 0] ** 2)) < 0.01
        assert np.diff([0, *front[:, 0], 1]).max() < 0.15


def test_rates_adapt_unless_they_are_given():
    (history,) = searches(rastrigin, box(5), 300, seeds=1, strategy=DE(F=0.6))
    rates = inspect.search_at(history).rates()
    assert rates["F"] == 0.6
    assert 0 < rates["CR"] <= 1
    assert rates["CR"] != 0.8


def test_the_population_is_full_only_once_it_is_scored():
    (history,) = searches(sphere, box(3), 12, seeds=1, strategy=DE(population=12), in_flight=1)
    assert inspect.search_at(history).is_full()
    assert not inspect.search_at(history.at(history.seq - 3)).is_full()
    assert inspect.population(history)[0] == history.best


@pytest.mark.parametrize("variant", ["adaptive", "rand/1/bin"])
def test_the_first_points_are_a_latin_hypercube(variant):
    (history,) = searches(sphere, box(3), 10, 1, DE(variant=variant, population=10), in_flight=1)
    for name in box(3):
        assert sorted(math.floor(p[name]) for p in points(history)) == list(range(-5, 5))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("variant", "rand/2/bin"),
        ("population", 3),
        ("population", 10.5),
        ("F", 2.5),
        ("F", "0.5"),
        ("CR", -0.1),
        ("CR", Exponential(0.5, 1.5, 0.1)),
        ("rival", "best"),
        ("rival", "parent"),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=f"DE's {name}="):
        DE(**{name: value})


def test_a_rule_that_allows_only_a_thin_band_never_traps_the_search():
    (history,) = searches(sphere, box(2), 700, 1, allow=lambda p: abs(p["x0"] - p["x1"]) < 0.09)
    assert (len(history.trials), history.stop_reason) == (700, "budget")
    assert max(rounds(history)) >= 2
    assert history.best.value < 1e-8


ON = {"on": True}


@pytest.mark.parametrize("variant", ["adaptive", "rand/1/bin"])
@pytest.mark.parametrize(
    "vector",
    [Shares(3, when=ON), Permutation(3, when=ON), Float(0, 1, shape=3, when=ON)],
    ids=["shares", "order", "array"],
)
def test_a_vector_may_be_inactive(variant, vector):
    space = {"on": Choice([False, True]), "x": vector, "y": Float(0, 1)}
    history = simulate(
        DE(variant=variant), lambda p: p["y"] + abs(p.get("x", [2])[0] - 1), space, trials=200
    )
    assert history.best.value < 0.5
