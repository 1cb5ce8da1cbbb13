"""The default DE's local searches: what they find, when they give way, and that they resume."""

import math
import random
import statistics
from functools import cache

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

import evolog
from evolog import Float, Permutation, Shares
from evolog.engine.decide.commands import Retract
from evolog.engine.state.events import Asked
from evolog.engine.state.goals import Score
from evolog.engine.strategy import Problem, Results, Starts
from evolog.space import Space
from evolog.strategies import DE
from evolog.strategies.de import memos
from evolog.strategies.de.local import surrogate
from evolog.strategies.de.local.bench import Probe
from evolog.strategies.de.local.normal import Normal
from evolog.strategies.de.local.quadratic import constrained_step
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LOSS = {"loss": "minimize"}


def box(dimensions):
    return {"x": Float(-5, 5, shape=dimensions)}


@cache
def rotation(dimensions):
    return np.linalg.qr(np.random.default_rng(0).standard_normal((dimensions, dimensions))).Q


def rotated(x):
    return rotation(len(x)) @ (x - 1)


def rastrigin(z):
    return float(np.sum(z**2 + 10 - 10 * np.cos(2 * np.pi * z)))


def separable(params):
    return rastrigin(params["x"] - 1)


def rosenbrock(params):
    x = params["x"]
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def rippled_valley(params):
    """Its curvature swings at every scale, so no quadratic fits it well."""
    z = rotated(params["x"])
    ripples = 1 + 0.2 * np.sin(8 * np.log(np.abs(z) + 1e-300))
    return float(np.logspace(0, 5, len(z)) @ (z**2 * ripples))


def ridge(params):
    z = rotated(params["x"])
    return float(z[0] ** 2 + 100 * np.linalg.norm(z[1:]))


def ackley(params):
    z = 6 * rotated(params["x"])
    waves = math.exp(np.cos(2 * np.pi * z).mean())
    return 20 - 20 * math.exp(-0.2 * math.sqrt(z @ z / len(z))) + math.e - waves


METHODS = pytest.mark.parametrize(
    ("objective", "count"), [(separable, 10), (rosenbrock, 15), (ackley, 15), (ridge, 10)]
)
"""Lines, principal axes and a descent, and CMA-ES with no model and with one."""


def search(objective, space, trials, seed=0, in_flight=16, **more):
    return simulate(DE(), objective, space, trials=trials, seed=seed, in_flight=in_flight, **more)


def median_best(*arguments, **more):
    return statistics.median(search(*arguments, seed=s, **more).best.value for s in range(3))


def asks(history):
    return [(event.point, event.memo) for event in history.run_state.every(Asked)]


def probe_share(history):
    return statistics.fmean(memos.is_probe(memo) for _, memo in asks(history))


def test_line_searches_solve_a_rugged_separable_objective():
    assert median_best(separable, box(12), 1500) < 1e-8


def test_principal_axes_solve_a_narrow_valley_with_ripples():
    assert search(rippled_valley, box(15), 1800).best.value < 1e-5


def test_a_model_leads_cma_down_a_sharp_ridge():
    assert search(ridge, box(10), 1000).best.value < 0.1


def test_a_valley_that_runs_into_the_bounds_does_not_mislead_the_model():
    """With many in flight, the distribution once grew thinner and thinner on mirrored points."""
    assert search(rippled_valley, box(10), 2000, in_flight=64).best.value < 1e-3


@pytest.mark.parametrize(("results", "terms"), [(15, "linear"), (25, "diagonal"), (80, "full")])
def test_the_model_grows_with_its_results_and_is_exact_for_its_kind(results, terms):
    rng, normal = np.random.default_rng(0), Normal.round(np.full(10, 0.5), 0.1)
    root = {"linear": 0 * rotation(10), "diagonal": np.eye(10), "full": rotation(10)}[terms]
    hessian = root.T * np.arange(1, 11) @ root
    probes = [*map(Probe, normal.draw(rng, results))]
    for probe in probes:
        probe.loss = probe.row.sum() + probe.row @ hessian @ probe.row
    model = surrogate.fit(normal, probes)
    assert model.is_trusted
    assert model.is_full == (terms == "full")
    assert model.hessian() * np.abs(hessian).max() == pytest.approx(
        hessian * np.abs(model.hessian()).max(), abs=1e-3
    )


def test_the_model_is_not_trusted_on_noise_and_there_is_none_on_a_plateau():
    rng, normal = np.random.default_rng(0), Normal.round(np.full(10, 0.5), 0.1)
    probes = [*map(Probe, normal.draw(rng, surrogate.depth(10)))]
    for probe in probes:
        probe.loss = rng.random()
    assert not surrogate.fit(normal, probes).is_trusted
    for probe in probes:
        probe.loss = 1.0
    with np.errstate(all="ignore"):
        assert surrogate.fit(normal, probes) is None


def test_cma_looks_past_the_ripples_of_a_rotated_funnel():
    assert search(ackley, box(20), 4000).best.value < 0.05


def test_a_descent_in_many_dimensions():
    weights = np.logspace(0, 2, 80)
    history = search(lambda p: float(weights @ np.diff(p["x"], prepend=1) ** 2), box(80), 4000)
    assert history.best.value < 1e-3 * min(trial.value for trial in history.trials[:100])


def test_a_descent_ends_on_the_bounds_that_hold_it():
    def tilted(params):
        return float(np.sum(np.diff(params["x"][2:]) ** 2) + np.sum((params["x"][:3] - 9) ** 2))

    assert search(tilted, box(10), 800, in_flight=1).best.value < 48 + 1e-9


def test_steps_leave_nearly_all_trials_to_the_population():
    history = search(lambda p: float(np.floor(np.abs(rotated(p["x"]))).sum()), box(15), 1500)
    assert 0 < probe_share(history) < 0.1


@pytest.mark.parametrize(
    ("space", "more"), [(box(10), {"noisy": True}), ({"x": Permutation(10)}, {})]
)
def test_there_are_none_under_declared_noise_or_on_orders(space, more):
    assert probe_share(search(lambda p: float(p["x"][0]), space, 200, **more)) == 0


def test_undeclared_noise_does_not_trap_it():
    noise = random.Random(0)
    history = search(lambda p: float(p["x"] @ p["x"]) + noise.gauss(0, 0.1), box(10), 1500)
    assert history.best.params["x"] @ history.best.params["x"] < 0.2


def test_shares_and_a_range_too_narrow_for_differences():
    space = {"x": Shares(10), "y": Float(1e9, 1e9 + 1)}
    history = search(lambda p: float(np.sum((p["x"] - 0.1) ** 2) * (2 + p["y"] - 1e9)), space, 1500)
    assert len(history.trials) == 1500
    assert all(memo for _, memo in asks(history))  # The engine never had to step in.
    assert history.best.value < 1e-4


@METHODS
def test_it_resumes_exactly_within_each_method(objective, count):
    whole = search(objective, box(count), 900, in_flight=5, ordered=5)
    assert probe_share(whole) > 0.3
    asked = whole.run_state.every(Asked)
    for trial in (104, 190, 870):
        run = Simulation(DE(), box(count), events=whole.events[: asked[trial].seq])
        run.run(objective, trial + 25, 5, ordered=5)
        assert asks(run.history) == asks(whole)[: trial + 25]


def test_a_resume_long_after_the_last_local_search_begins_no_other():
    def sphere(params):
        return 1 + float(params["x"] @ params["x"])

    whole = search(sphere, box(10), 1200, in_flight=1)
    assert not any(memos.is_probe(memo) for _, memo in asks(whole)[700:])
    run = Simulation(DE(), box(10), events=whole.events[: whole.run_state.every(Asked)[1000].seq])
    assert asks(run.search(sphere, 1200)) == asks(whole)


@pytest.mark.parametrize(("count", "trials"), [(6, 2500), (15, 6000)])
def test_batches_are_filled_and_the_local_search_still_gets_on(count, trials):
    def valley(columns):
        return [rippled_valley({"x": x}) for x in columns["x"]]

    history = evolog.minimize(valley, box(count), trials=trials, batch=64, strategy=DE(), seed=0)
    assert 0.1 < probe_share(history) < 0.95
    assert history.best.value < 1e-5


@METHODS
def test_the_scale_of_the_objective_changes_no_probe(objective, count):
    plain = search(objective, box(count), 900)
    assert asks(search(lambda p: 2.0**-200 * objective(p), box(count), 900)) == asks(plain)


@METHODS
def test_how_facts_are_cut_into_blocks_changes_nothing(objective, count):
    space = Space(box(count))
    problem = Problem(
        space=space, goals=1, constraints=0, noisy=False, leads=(), taken=lambda _: False
    )
    whole, single, asked = DE().start(problem), DE().start(problem), 0
    while asked < 900:
        block = whole.propose(np.random.default_rng(asked))
        trials = range(asked, asked := asked + len(block.rows))
        scores = [Score(0.0, (objective(params),)) for params in space.params_of(block.rows)]
        columns = space, trials, block.rows, block.memos
        results = Results(*columns, scores, *([x] * len(trials) for x in ((), 1, None)))
        whole.started(Starts(*columns))
        whole.scored(results)
        for fact in (*Starts(*columns).facts(), *results.facts()):
            single.observe(fact)
    assert whole.propose(np.random.default_rng(0)) == single.propose(np.random.default_rng(0))


@METHODS
def test_it_goes_on_after_probes_are_retracted(objective, count):
    run = Simulation(DE(), box(count))
    before = run.search(objective, 600, 8)
    probes = [trial for trial, (_, memo) in enumerate(asks(before)) if memos.is_probe(memo)]
    for trial in probes[20::100]:
        run.send(Retract(trial, "bogus"))
    history = run.search(objective, 1800, 8)
    assert all(memo for _, memo in asks(history))
    assert history.best.value < before.best.value


@pytest.mark.parametrize(("force", "cost"), [(1.0, 1.0), (1e-6, 1e6), (1e6, 1e-6)])
def test_equalities_as_bands_in_any_units(force, cost):
    """Lampinen's problem 8, as in scipy's tests."""

    def dispatch(params):
        a, b, u, v = params.values()
        sines = np.sin(np.array([[-u, -v], [u, u - v], [v, v - u]]) - 0.25).sum(axis=1)
        return {
            "loss": cost * (3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3),
            "balance": force * (1000 * sines + (894.8 - a, 894.8 - b, 1294.8)),
            "gap": u - v,
        }

    space = {"a": Float(0, 1200), "b": Float(0, 1200)} | dict.fromkeys("uv", Float(-0.55, 0.55))
    constraints = {"balance": (-1e-3 * force, 1e-3 * force), "gap": (-0.55, 0.55)}
    best = median_best(dispatch, space, 600, goal=LOSS, constraints=constraints)
    assert best / cost == pytest.approx(5126.4981, abs=0.02)


def test_the_quadratic_step_agrees_with_slsqp():
    rng = np.random.default_rng(0)
    for _ in range(10):
        root, normals = rng.standard_normal((5, 5)), rng.standard_normal((7, 5))
        hessian, gradient = root @ root.T + np.eye(5), 5 * rng.standard_normal(5)
        room = normals @ rng.standard_normal(5) + rng.random(7)
        whitening = np.linalg.inv(np.linalg.cholesky(hessian))
        step, multipliers = constrained_step(whitening, gradient, normals, room)
        expected = minimize(
            lambda d, h, g: g @ d + d @ h @ d / 2,
            np.zeros(5),
            (hessian, gradient),
            method="SLSQP",
            constraints=LinearConstraint(normals, ub=room),
            tol=1e-12,
        )
        assert step == pytest.approx(expected.x, abs=1e-4)
        assert hessian @ step + gradient == pytest.approx(-multipliers @ normals, abs=1e-8)
    assert constrained_step(np.eye(1), np.ones(1), np.array([[1.0], [-1.0]]), -np.ones(2)) is None


def test_it_finds_the_true_front_of_zdt4():
    def zdt4(params):
        x = params["x"]
        distance = 1 + float(np.sum(x**2 + 10 - 10 * np.cos(4 * np.pi * x)))
        return {"a": params["a"], "b": distance - math.sqrt(params["a"] * distance)}

    space = {"a": Float(0, 1), "x": Float(-5, 4, shape=9)}
    history = search(zdt4, space, 4000, goal={"a": "minimize", "b": "minimize"})
    front = np.array(sorted((t.metrics["a"], t.metrics["b"]) for t in history.pareto_front))
    assert np.median(front[:, 1] - (1 - np.sqrt(front[:, 0]))) < 0.01
    assert np.diff([0, *front[:, 0], 1]).max() < 0.15
