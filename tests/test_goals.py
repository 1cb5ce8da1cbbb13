"""Several goals, constraints, `allow` and conditional parameters, in every strategy."""

import math
import random
import statistics

import pytest

import evolog
from evolog import Choice, Float, Int
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker

STRATEGIES = {
    "DE": DE(population=5),
    "classic DE": DE(variant="rand/1/bin", population=5),
    "GA": GA(population=5),
    "Bayes": Bayes(initial=4),
    "Tracker": Tracker(),
    "Random": Random(),
    "Grid": Grid(),
}
SPACE = {
    "x": Float(0, 1),
    "solver": Choice(["adam", "sgd"]),
    "momentum": Float(0, 1, when={"solver": "sgd"}),
}
SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}
BOTH = {"error": "minimize", "speed": "maximize"}
PROBLEMS = {
    "one goal": {"goal": {"error": "minimize"}},
    "two goals": {"goal": BOTH},
}


def model(params):
    waste = abs(params.get("momentum", 0.6) - 0.8)
    return {"error": params["x"] + waste, "speed": math.sqrt(params["x"]), "memory": params["x"]}


def slower_model(params):
    return {**model(params), "error": model(params)["error"] + 10}


def allowed(params):
    return not 0.3 < params.get("momentum", 0) < 0.6


def points(history):
    return [trial.params for trial in history.trials]


def unbeaten(trials, goal):
    def losses(trial):
        return [trial.metrics[m] * (1 if way == "minimize" else -1) for m, way in goal.items()]

    def beats(one, other):
        return one != other and all(a <= b for a, b in zip(one, other, strict=True))

    return {t.id for t in trials if not any(beats(losses(u), losses(t)) for u in trials)}


def median_of_seeds(measure, objective, space, **options):
    runs = (evolog.optimize(objective, space, seed=seed, **options) for seed in range(3))
    return statistics.median(map(measure, runs))


@pytest.mark.parametrize(
    ("name", "problem"),
    [(n, p) for n in STRATEGIES for p in PROBLEMS if (n, p) != ("Tracker", "two goals")],
)
def test_all_at_once_resumes_exactly_verifies_and_crosses_an_epoch(name, problem, tmp_path):
    options = {
        **PROBLEMS[problem],
        "constraints": {"memory": (None, 0.7)},
        "allow": allowed,
        "strategy": STRATEGIES[name],
        "seed": 3,
    }
    budget, log = 9 if name == "Bayes" else 18, tmp_path / "run.db"
    whole = evolog.optimize(model, SPACE, trials=budget, **options)
    evolog.optimize(model, SPACE, trials=budget - 3, log=log, **options)
    resumed = evolog.optimize(model, SPACE, trials=budget, log=log, **options)
    assert points(resumed) == points(whole)

    changed = evolog.optimize(slower_model, SPACE, trials=2 * budget, log=log, **options)
    assert evolog.verify(log).ok
    assert all(map(allowed, points(changed)))
    assert all(("momentum" in p) == (p["solver"] == "sgd") for p in points(changed))
    for epoch, history in enumerate([resumed, changed, evolog.replay(log)]):
        current = [t for t in history.trials if t.epoch == min(epoch, 1)]
        feasible = [t for t in current if t.metrics["memory"] <= 0.7]
        assert len(current) == budget
        assert history.best.value == min(trial.value for trial in feasible)
        assert {t.id for t in history.pareto_front} == unbeaten(feasible, options["goal"])


def test_the_tracker_refuses_several_goals_by_name():
    with pytest.raises(evolog.UsageError, match="Tracker follows one goal"):
        evolog.optimize(model, SPACE, goal=BOTH, trials=5, strategy=Tracker())


@pytest.mark.parametrize("goals", [2, 3, 4])
def test_the_front_is_what_brute_force_finds_among_ties(goals):
    rng = random.Random(goals)
    goal = {f"m{index}": ("minimize", "maximize")[index % 2] for index in range(goals)}
    history = evolog.optimize(
        lambda params: {name: rng.randrange(5) for name in [*goal, "size"]},
        SQUARE,
        goal=goal,
        constraints={"size": (1, 3)},
        trials=120,
        strategy=Random(),
    )
    feasible = [trial for trial in history.trials if 1 <= trial.metrics["size"] <= 3]
    assert {trial.id for trial in history.pareto_front} == unbeaten(feasible, goal)


async def test_a_retraction_brings_back_what_the_trial_had_beaten():
    async with evolog.open_run(None, SQUARE, goal=BOTH) as run:
        for x, (error, speed) in enumerate([(1, 1), (2, 2), (0, 9)]):
            await run.add({"x": x / 2, "y": 0}, {"error": error, "speed": speed})
        assert [trial.id for trial in run.history.pareto_front] == [2]
        await run.retract(2)
        assert [trial.id for trial in run.history.pareto_front] == [0, 1]


def test_a_new_goal_or_constraint_ranks_the_same_trials_anew(tmp_path):
    options = {"trials": 30, "log": tmp_path / "run.db", "strategy": GA(), "seed": 0}
    first = evolog.optimize(model, SPACE, goal={"error": "minimize"}, **options)
    second = evolog.optimize(model, SPACE, goal=BOTH, constraints={"speed": (0.5, None)}, **options)
    fast = [trial for trial in first.trials if trial.metrics["speed"] >= 0.5]
    assert (second.epoch, points(second)) == (0, points(first))
    assert {trial.id for trial in second.pareto_front} == unbeaten(fast, BOTH)


def test_with_no_feasible_trial_there_is_no_best_and_no_front():
    impossible = {"memory": (None, -1)}
    history = evolog.optimize(
        model, SPACE, goal=BOTH, constraints=impossible, trials=10, strategy=GA()
    )
    assert (len(history.trials), history.best, history.pareto_front) == (10, None, [])


@pytest.mark.parametrize("strategy", [DE(), GA()], ids=["DE", "GA"])
def test_the_search_covers_a_front_that_random_points_miss(strategy):
    space = {f"x{axis}": Float(0, 1) for axis in range(5)}

    def costs(params):
        x, *rest = params.values()
        waste = sum(abs(value - 0.3) for value in rest)
        return {"a": x + waste, "b": 1 - x + waste}

    def widest_gap(history):
        """How far the worst-served point of the true front, a + b = 1, is from being matched."""
        found = [trial.metrics for trial in history.pareto_front]
        return max(min(max(m["a"] - a / 20, m["b"] - 1 + a / 20) for m in found) for a in range(21))

    options = {"goal": {"a": "minimize", "b": "minimize"}, "trials": 700}
    assert median_of_seeds(widest_gap, costs, space, strategy=strategy, **options) < 0.15


@pytest.mark.parametrize(
    ("strategy", "trials"),
    [(DE(), 300), (GA(), 300), (Tracker(), 300), (Bayes(), 25)],
    ids=["DE", "GA", "Tracker", "Bayes"],
)
def test_the_search_is_led_into_a_small_feasible_region_and_to_its_edge(strategy, trials):
    def measure(params):
        x, y = params.values()
        return {"cost": x + y, "miss": math.hypot(x - 0.8, y - 0.7)}

    cost = median_of_seeds(
        lambda history: history.best.value if history.best else math.inf,
        measure,
        SQUARE,
        goal={"cost": "minimize"},
        constraints={"miss": (None, 0.05)},
        trials=trials,
        strategy=strategy,
    )
    assert cost == pytest.approx(1.5 - 0.05 * math.sqrt(2), abs=0.03)


@pytest.mark.parametrize("name", STRATEGIES)
def test_inactive_and_refused_points_cost_no_trial(name):
    space = {"layers": Int(1, 3), "third": Choice([8, 16, 32], when={"layers": 3})}
    history = evolog.minimize(
        lambda params: sum(params.values()),
        space,
        trials=20,
        allow=lambda params: params.get("third") != 16,
        strategy=STRATEGIES[name],
        seed=0,
    )
    assert sorted(tuple(p.values()) for p in points(history)) == [(1,), (2,), (3, 8), (3, 32)]
    assert history.stop_reason == "exhausted"
